"""The claims of "High-Probability Convergence of SGD via Batched Updates"."""

import math
from typing import Any

import numpy as np

from clients.arrays import Floats
from clients.calls import GradientCall
from clients.requests import Samples
from clients.turns import Turns
from fedbatch.base.numbers import number, short, times
from fedbatch.base.statistics import violation_rate
from fedbatch.claims.runner import (
    ClaimRunner,
    Finding,
    Paper,
    Sabotage,
    cloned,
    mean,
    repeated,
    slope,
    span,
)
from fedbatch.results.summary import Row
from fedbatch.scenario.problem import Problem
from fedbatch.study.cohorts import whole_cohort

PAPER = Paper("High-Probability Convergence of SGD via Batched Updates")

QUADRATIC: dict[str, Any] = {
    "M": 1,
    "objective": {"kind": "quadratic", "dim": 10, "mu": 1, "L": 4},
    "noise": {"kind": "gaussian", "sigma": 1},
    "strategies": [{"kind": "batched_fl", "step": "theory"}],
    "delta": 0.05,
    "trials": 1000,
}
ALIGNED = QUADRATIC | {"M": 8, "objective": QUADRATIC["objective"] | {"aligned": True}}
BUMP = QUADRATIC | {"objective": {"kind": "bump", "dim": 10}}
CLIENTS = [1, 4, 16, 64]


def _noise2(runner: ClaimRunner, noise: Any, trials: int, rounds: int, H: int) -> Floats:
    """The largest squared mean noise of any round, in one dimension: a client's replies at x*."""
    line = {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}
    client = whole_cohort(Problem.model_validate({"M": 1, "objective": line, "noise": noise}))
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
        {"confirmed": True, "refuted": False}.get(honest["verdict"]),
        f"violated in {honest['rate']:.2%} of {len(values):,} trials, where {delta:.0%} is allowed",
        broken["verdict"] == "refuted",
        f"{control_name}: violated in {broken['rate']:.2%}",
        "share of trials above",
        "squared noise over its bound",
        lines | {"the bound": [(shares[0], 1), (shares[-1], 1)]},
    )


@PAPER.claim(
    "Lemma 2",
    "With probability 1 − δ, none of T samples' noise has a squared norm above σ²(1 + ln(T/δ)).",
    erratum="It covers the first T samples, not all t.",
)
def largest_noise(runner: ClaimRunner) -> Finding:
    limit = 1 + math.log(1000 / 0.05)
    light, heavy = (_noise2(runner, noise, 2000, 1000, 1) for noise in ("gaussian", "student"))
    return _noise_finding(0.05, light, limit, "Student noise with ν = 3", heavy, limit)


@PAPER.claim(
    "Lemma 4",
    "The mean of N noise vectors has a squared norm below c²σ²·ln(2d/δ)/N, with probability 1 − δ.",
    caveat="The paper leaves c open. √3 is our own derivation, and no c below √2 can work.",
)
def averaged_noise(runner: ClaimRunner) -> Finding:
    values, unit = _noise2(runner, "rademacher", 100_000, 1, 100), math.log(2 / 0.01) / 100
    return _noise_finding(0.01, values, 3 * unit, "c = 1", values, unit)


@PAPER.claim(
    "Lemma 5",
    "That bound holds in all K rounds at once, at the price of ln(2K/δ) in place of ln(2/δ).",
    caveat="This tests our sharper form. The published one has ln(2dT/δ), which is larger.",
)
def noise_in_every_round(runner: ClaimRunner) -> Finding:
    limit = 3 * math.log(2 * 100 / 0.01) / 4
    light, heavy = (
        _noise2(runner, noise, 4000, 100, 4)
        for noise in ("gaussian", {"kind": "pareto", "nu": 2.5})
    )
    return _noise_finding(0.01, light, limit, "Pareto noise with ν = 2.5", heavy, limit)


def _quantile(row: Row) -> float:
    return number(row["final"][row["metric"]]["tail"][0]["value"])


def _rate(
    runner: ClaimRunner,
    keys: dict[str, Any],
    expected: float,
    control_name: str,
    control: Sabotage | dict[str, Any],
    per_round: bool = False,
    tolerance: float = 0.05,
) -> Finding:
    """The slope of the 95% quantile along the sweep. Over K, it sheds the rate's logarithm."""
    (key,) = keys["sweep"]
    rows = runner.rows(keys)
    broken = (
        runner.rows(keys | control) if isinstance(control, dict) else runner.rows(keys, control)
    )

    def line(of: list[Row], value: Any = _quantile) -> list[tuple[float, float]]:
        return [(row["point"][key], value(row) / (row["K"] if per_round else 1)) for row in of]

    checks = [
        [c for row in rows for c in row["bounds"]["checks"] if c["bound"] == n]
        for n in ("published", "sharp")
    ]
    confirmed = all(
        len(found) == len(rows) and {c["verdict"] for c in found} == {"confirmed"}
        for found in checks
    )
    slacks = [span([check["slack"] for check in found]) for found in checks]
    measured, sabotaged = slope(line(rows)), slope(line(broken))
    return Finding(
        confirmed and abs(measured - expected) <= tolerance,
        f"slope {measured:.2f}, where {expected:g} ± {tolerance} passes; "
        f"slack {slacks[0]} as published, {slacks[1]} sharpened",
        abs(sabotaged - expected) > tolerance,
        f"{control_name}: slope {sabotaged:.2f}",
        key,
        f"95% quantile of {rows[0]['metric']}" + ", over K" * per_round,
        {
            "measured": line(rows),
            control_name: line(broken),
            "published bound": line(rows, lambda row: row["bounds"]["checks"][0]["value"]),
            "sharper bound": line(rows, lambda row: row["bounds"]["checks"][1]["value"]),
        },
    )


_ENOUGH_SAMPLES = "It needs 4κ·ln(MT) ≤ T, which the paper does not say."
_LOOSE = "Even Student noise stays under a bound this loose. The slope is the test."
_MOSTLY_START = "The slope mostly reflects the r₀/K term, and not the noise."


@PAPER.claim("Lemma 3", "Once the start is forgotten, the error falls as 1/H.", caveat=_LOOSE)
def batching(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | {"K": 100, "sweep": {"H": [4**n for n in range(6)]}}
    return _rate(runner, keys, -1, "one sample repeated H times", repeated)


@PAPER.claim(
    "Theorem 1",
    "Under strong convexity or PL, the last iterate's error is of order ln(T)·ln(T/δ)/T.",
    _ENOUGH_SAMPLES,
    _LOOSE,
)
def strongly_convex_rate(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | {"K": "theory", "sweep": {"T": [4**n for n in range(5, 10)]}}
    return _rate(runner, keys, -1, "K fixed at 4", {"K": 4}, per_round=True)


@PAPER.claim(
    "Theorem 2",
    "Without convexity, the mean squared gradient is of order ln(T/δ)/√T.",
    "The paper allows any step up to 1/(2L), but its constant needs exactly that step.",
    _MOSTLY_START,
)
def nonconvex_rate(runner: ClaimRunner) -> Finding:
    keys = BUMP | {"K": "theory", "sweep": {"T": [4**n for n in range(4, 9)]}}
    return _rate(runner, keys, -0.5, "K fixed at 16", {"K": 16})


@PAPER.claim("Theorem 3", "M clients divide the error by M.", _ENOUGH_SAMPLES, _LOOSE)
def linear_speedup(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | {"K": "theory", "T": 4**7, "sweep": {"M": CLIENTS}}
    return _rate(
        runner, keys, -1, "clients share their noise", cloned, per_round=True, tolerance=0.06
    )


@PAPER.claim(
    "Theorem 4", "Without convexity, M clients divide it by √M.", "It needs M ≤ T.", _MOSTLY_START
)
def nonconvex_speedup(runner: ClaimRunner) -> Finding:
    keys = BUMP | {"K": "theory", "T": 1024, "sweep": {"M": CLIENTS}}
    return _rate(runner, keys, -0.5, "clients share their noise", cloned)


@PAPER.claim(
    "Theorem 3: no bias",
    "Heterogeneity does not move Batched FL's iterates at all, and their error is that of gradient "
    "descent plus the noise of MH samples.",
)
def no_heterogeneity_bias(runner: ClaimRunner) -> Finding:
    strategies = [*QUADRATIC["strategies"], {"kind": "fedavg", "step": 1 / 32}]
    levels = [0, 0.25, 0.5, 1]
    results = runner.run(
        ALIGNED, K=40, H=16, strategies=strategies, sweep={"heterogeneity": levels}
    )
    models = np.reshape([model["x"] for model in results.models], (len(levels), 2, -1))
    batched, local = np.linalg.norm(models - models[0], axis=2).T

    spectrum = np.linspace(1, 4, 10)
    kept, variance = (1 - spectrum / 8) ** 2, (1 - math.exp(-0.2)) / 2 / (8 * 16) / 8**2
    exact = spectrum @ (kept**40 / 10 + variance * (1 - kept**40) / (1 - kept)) / 2
    error = results.summary["results"][-2]["final"]["suboptimality"]
    as_expected = abs(number(error["mean"]) - exact) < 4.5 * number(error["stderr"])
    return Finding(
        bool(batched.max() < 1e-10 and as_expected),
        f"the iterates move by {short(batched.max(), 2)}; the mean error is {short(error['mean'])}, "
        f"and in closed form {short(float(exact))}",
        bool(local.max() > 1e-10),
        f"FedAvg at a step of 1/32: they move by {short(local.max(), 2)}",
        "heterogeneity",
        "distance from the iterate with identical clients",
        {
            "Batched FL": list(zip(levels, batched, strict=True)),
            "FedAvg": list(zip(levels, local, strict=True)),
        },
    )


@PAPER.claim(
    "A light tail",
    "The error grows only with ln(1/δ): the worst run in a thousand is within 5× the median.",
)
def light_tail(runner: ClaimRunner) -> Finding:
    deltas = [0.5, 0.1, 0.01, 0.001]
    rows = runner.rows(
        QUADRATIC, K=40, H=4, trials=10_000, delta=deltas, sweep={"noise": ["gaussian", "student"]}
    )
    tails = [
        [(t["delta"], number(t["value"])) for t in row["final"]["suboptimality"]["tail"]]
        for row in rows
    ]
    light, heavy = (tail[-1][1] / tail[0][1] for tail in tails)
    lines: Any = dict(zip(("Gaussian noise", "Student noise with ν = 3"), tails, strict=True))
    measured = f"{times(light, 2)} the median"
    return Finding(
        light < 5,
        measured,
        heavy >= 5,
        f"Student noise: {times(heavy, 2)}",
        "δ",
        "1 − δ quantile",
        lines,
    )


@PAPER.claim(
    "Where the advice loses",
    "This one is ours. With like clients and few rounds, tuned FedAvg beats tuned Batched FL by far, "
    "and the prescribed K and step are well short of tuned ones.",
    caveat="Batching saves communication, not samples.",
)
def where_the_advice_loses(runner: ClaimRunner) -> Finding:
    keys, levels, rounds = ALIGNED | {"T": 4096, "trials": 400}, [0, 0.25, 1], [4, 16, 167]
    rows = runner.rows(
        keys, strategies=["batched_fl", "fedavg"], sweep={"heterogeneity": levels, "K": rounds}
    )
    errors = np.reshape([mean(row, "suboptimality") for row in rows], (len(levels), len(rounds), 2))
    ratios = errors[..., 1] / errors[..., 0]
    prescribed = mean(runner.rows(keys, K="theory")[0], "suboptimality") / errors[0, -1, 0]
    return Finding(
        bool(ratios[0, 0] < 0.1 and prescribed > 2),
        f"FedAvg wins {times(1 / ratios[0, 0], 2)} at K = 4 with identical clients; "
        f"the prescribed step is {times(prescribed, 2)} worse than a tuned one",
        bool(ratios[-1, 0] >= 0.1),
        f"at heterogeneity 1, FedAvg's error is {span(ratios[-1])} Batched FL's",
        "K, at T = 4096",
        "FedAvg's error over Batched FL's",
        {
            f"heterogeneity {level}": list(zip(rounds, line, strict=True))
            for level, line in zip(levels, ratios, strict=True)
        },
    )
