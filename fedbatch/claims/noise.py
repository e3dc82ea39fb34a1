"""The high-probability paper's claims on the noise, and on how the error grows with ln(1/δ)."""

import math
from typing import Any

import numpy as np
from scipy import special

from clients.protocol.calls import GradientCall
from clients.protocol.requests import Samples
from clients.protocol.turns import Turns
from clients.support.arrays import Floats
from fedbatch.base.numbers import times
from fedbatch.base.statistics import violation_rate
from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import span
from fedbatch.claims.quadratic import QUADRATIC, squares
from fedbatch.claims.runner import ClaimRunner
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.problem import Problem

_LINE = {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}
_AT_REST = QUADRATIC | {"objective": _LINE, "x0": 0, "H": 1, "K": 10}


def _noise2(runner: ClaimRunner, noise: Any, trials: int, rounds: int, H: int) -> Floats:
    """Return each trial's largest squared mean noise of any round, from a client's replies at x*."""
    client = whole_cohort(Problem.model_validate({"M": 1, "objective": _LINE, "noise": noise}))
    x, worst = np.zeros((trials, 1)), np.zeros(trials)
    turn = Turns(np.zeros(1, np.int64), np.full(1, H), np.ones(1))
    for index in range(rounds):
        samples = Samples(f"{runner.seed}/run", np.arange(trials), index * H)
        worst = np.maximum(
            worst, client.mean_gradient(GradientCall(x, samples, turn)).result[:, 0] ** 2
        )
    return worst


def _noise_finding(
    delta: float,
    values: Floats,
    limit: float,
    control_name: str,
    control: Floats,
    control_limit: float,
) -> Finding:
    ratios = {"measured": values / limit, control_name: control / control_limit}
    honest, broken = (violation_rate(int((r > 1).sum()), len(r), delta) for r in ratios.values())
    shares = np.geomspace(1 / len(values), 0.5, 12)
    lines: Any = {
        name: list(zip(shares, np.quantile(r, 1 - shares), strict=True))
        for name, r in ratios.items()
    }
    return Finding(
        {"confirmed": True, "refuted": False}.get(honest.verdict),
        f"violated in {honest.rate:.2%} of {len(values):,} trials, where {delta:.0%} is allowed",
        broken.verdict == "refuted",
        f"{control_name}: violated in {broken.rate:.2%}",
        "share of trials above",
        "squared noise over its bound",
        lines | {"the bound": [(shares[0], 1), (shares[-1], 1)]},
    )


@Claim(
    "Lemma 2",
    "With probability 1 − δ, none of T samples' noise has a squared norm above σ²(1 + ln(T/δ)).",
    erratum="It covers the first T samples, not all t.",
    setup="One dimension, T = 1,000 and δ = 0.05, with 2,000 trials.",
    control_kind=Control.BROKEN,
)
def largest_noise(runner: ClaimRunner) -> Finding:
    limit = 1 + math.log(1000 / 0.05)
    light, heavy = (_noise2(runner, noise, 2000, 1000, 1) for noise in ("gaussian", "student"))
    return _noise_finding(0.05, light, limit, "Student noise with ν = 3", heavy, limit)


@Claim(
    "Lemma 4",
    "The mean of N noise vectors has a squared norm below c²σ²·ln(2d/δ)/N, with probability 1 − δ.",
    caveat="The paper leaves c open. √3 is our own derivation, and no c below √2 can work.",
    setup="Rademacher noise in one dimension, N = 100 and δ = 0.01, with 100,000 trials.",
    control_kind=Control.WEAKER,
)
def averaged_noise(runner: ClaimRunner) -> Finding:
    values, unit = _noise2(runner, "rademacher", 100_000, 1, 100), math.log(2 / 0.01) / 100
    return _noise_finding(0.01, values, 3 * unit, "c = 1", values, unit)


@Claim(
    "Lemma 5",
    "That bound holds in all K rounds at once, at the price of ln(2K/δ) in place of ln(2/δ).",
    caveat="This tests our sharper form. The published one has ln(2dT/δ), which is larger.",
    setup="One dimension, K = 100, H = 4 and δ = 0.01, with 4,000 trials.",
    control_kind=Control.BROKEN,
)
def noise_in_every_round(runner: ClaimRunner) -> Finding:
    limit = 3 * math.log(2 * 100 / 0.01) / 4
    light, heavy = (
        _noise2(runner, noise, 4000, 100, 4)
        for noise in ("gaussian", {"kind": "pareto", "nu": 2.5})
    )
    return _noise_finding(0.01, light, limit, "Pareto noise with ν = 2.5", heavy, limit)


def _chi_squared_tail(deltas: list[float]) -> Floats:
    """Return the quantiles of the error on `_AT_REST`, which is a multiple of a χ² variable."""
    return squares(np.ones(1), 1 / 2, 0, 10, 1)[0] / 2 * special.chdtri(1, deltas)


@Claim(
    "A light tail",
    "The error grows only with ln(1/δ): each factor of 100 in δ adds about as much as the one before.",
    setup="One dimension, H = 1 and K = 10, from the optimum, with 2,000,000 trials.",
    control_kind=Control.BROKEN,
)
def light_tail(runner: ClaimRunner) -> Finding:
    deltas, noises = [1e-1, 1e-3, 1e-5], ["gaussian", {"kind": "pareto", "nu": 5}]
    rows = runner.rows(_AT_REST, trials=2_000_000, delta=deltas, sweep={"noise": noises})
    light, heavy = (
        np.array([tail.value for tail in row.final["suboptimality"].tail]) for row in rows
    )
    growth, heavy_growth = ((q[2] - q[1]) / (q[1] - q[0]) for q in (light, heavy))
    ratios = light / _chi_squared_tail(deltas)
    tails = {
        "Gaussian noise": light,
        "Pareto noise with ν = 5": heavy,
        "closed form": light / ratios,
    }
    return Finding(
        bool(growth < 1.5 and np.abs(ratios - 1).max() < 0.12),
        f"the second factor adds {times(growth, 2)} the first, where under 1.5× passes; "
        f"the quantiles are {span(ratios, 3)} their closed forms",
        not heavy_growth < 1.5,
        f"Pareto noise with ν = 5: {times(heavy_growth, 2)}",
        "δ",
        "1 − δ quantile",
        {name: list(zip(deltas, tail, strict=True)) for name, tail in tails.items()},
    )


@Claim(
    "Theorem 1: the logarithm",
    "Each bound has its factor of ln(1/δ): it stays above the true quantile, and rises at least as fast.",
    caveat="The published bound is so loose that only its growth and its formula can be tested.",
    setup="One dimension, H = 1 and K = 10, from the optimum, where the true quantile is a χ² law's.",
    control_kind=Control.WEAKER,
)
def bounds_follow_the_tail(runner: ClaimRunner) -> Finding:
    deltas = [1e-1, 1e-3, 1e-6, 1e-9, 1e-12]
    (row,), truth = runner.rows(_AT_REST, delta=deltas), _chi_squared_tail(deltas)
    bounds = {
        name: np.array([c.value for c in row.bounds.checks if c.bound == name])
        for name in ("published", "sharp", "moment", "anchored", "chernoff")
    }

    def follows(bound: Floats) -> bool:
        return bool((bound >= truth).all() and (np.diff(bound) >= np.diff(truth)).all())

    logarithm = np.log(20 / np.array(deltas))  # 2dT and 2K are both 20
    as_written = np.allclose(
        [bounds["published"], bounds["sharp"]], [12 * logarithm, 1.5 * logarithm]
    )
    exact = [tail.exact for tail in row.final["suboptimality"].tail]
    frozen = {name: np.full(len(deltas), bound[0]) for name, bound in bounds.items()}
    lines = {"true quantile": truth, "published bound": bounds["published"]}
    lines |= {"Chernoff's bound": bounds["chernoff"], "kept at δ = 0.1": frozen["chernoff"]}
    return Finding(
        all(map(follows, bounds.values())) and as_written and np.allclose(exact, truth, 1e-8, 0),
        f"the five bounds' slack is {span([b[-1] / truth[-1] for b in bounds.values()])} at δ = 1e-12",
        not any(map(follows, frozen.values())),
        f"each bound kept at its value for δ = 0.1: slack {span([b[-1] / truth[-1] for b in frozen.values()])}",
        "δ",
        "1 − δ quantile",
        {name: list(zip(deltas, line, strict=True)) for name, line in lines.items()},
    )
