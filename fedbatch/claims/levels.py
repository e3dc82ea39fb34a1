"""The stability paper's methods against closed forms, which see the constants that slopes cannot.

In one dimension the sphere has two points, and least squares is linear in the labels' noise. The
steps and weights are written out from the theorems, and share no code with the runs.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.protocol.requests import Train
from clients.protocol.schedules import Schedule
from clients.support.arrays import Floats
from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import is_at, mean, of_levels, span
from fedbatch.claims.runner import ClaimRunner, Sabotage
from fedbatch.claims.sphere import local, minibatch, theorem
from fedbatch.results.summary import Row


@dataclass(frozen=True)
class _Run:
    """SGD on n examples with a label noise of ±1, and b of them behind each update."""

    n: int
    b: int
    steps: Floats
    weights: Floats | None = None
    """The weights of the iterates before each update, or None if the output is the last."""
    ridge: float = 0.0
    start: float = 0.0

    def _responses(self) -> tuple[float, Floats]:
        """Return how the output follows the start, and each update's mean noise."""
        last = self.weights is None
        weights = 0 * self.steps if self.weights is None else self.weights / self.weights.sum()
        to_iterate, to_noise = float(last), []
        for step, weight in zip(self.steps[::-1], weights[::-1], strict=True):
            to_noise.append(step * to_iterate)
            to_iterate = weight + (1 - step * (1 + self.ridge)) * to_iterate
        return to_iterate, np.array(to_noise)

    @property
    def excess_risk(self) -> float:
        (to_start, c), curvature = self._responses(), 1 + self.ridge
        variance = c.sum() ** 2 / self.n + (1 - 1 / self.n) * (c @ c) / self.b
        return float(curvature / 2 * ((to_start * (self.start - 1 / curvature)) ** 2 + variance))

    @property
    def stability(self) -> float:
        """ε₁, where no step overshoots. Half of the replacements move a label, by 2."""
        return float(self._responses()[1].sum() / self.n)


def _at_levels(
    rows: dict[str, Row], broken: list[Row], control: str, levels: list[float], metric: str
) -> Finding:
    def line(values: Any) -> list[tuple[str, float]]:
        return list(zip(rows, values, strict=True))

    honest, faulty = (
        [is_at(row, metric, level) for row, level in zip(of, levels, strict=True)]
        for of in (rows.values(), broken)
    )
    return Finding(
        all(honest),
        of_levels(list(rows.values()), metric, levels),
        not all(faulty),
        f"{control}: {of_levels(broken, metric, levels)}",
        "",
        metric.replace("_", " "),
        {
            "closed form": line(levels),
            "measured": line(mean(row, metric) for row in rows.values()),
            control: line(mean(row, metric) for row in broken),
        },
    )


def _risk_levels(
    runner: ClaimRunner,
    cases: dict[str, tuple[dict[str, Any], _Run]],
    control: str,
    fault: Sabotage,
) -> Finding:
    rows, broken = (
        {name: runner.row(keys | {"trials": 4000}, sabotage) for name, (keys, _) in cases.items()}
        for sabotage in (None, fault)
    )
    levels = [run.excess_risk for _, run in cases.values()]
    return _at_levels(rows, list(broken.values()), control, levels, "excess_risk")


@Claim(
    "Theorems 3 and 10: the level",
    "The excess risk is that of fresh draws from all n examples, to its constant.",
    setup="Least squares in one dimension with n = 64, b = 4 and 64 updates, at each theorem's step.",
    control_kind=Control.FAULT,
)
def whole_training_set(runner: ClaimRunner) -> Finding:
    cases: Any = {"minibatch SGD": (minibatch, 3, 1 / 2), "local SGD": (local, 10, 1 / 8)}
    rows, halved, levels = {}, [], []
    for name, (keys, number, step) in cases.items():
        rows[name] = runner.row(keys(64, 4, 64, theorem(number), dim=1) | {"trials": 4000})
        half = keys(32, 4, 64, step, dim=1) | {"trials": 4000}
        half["strategies"][0]["output"] = "average"
        halved.append(runner.row(half))
        levels.append(_Run(64, 4, np.full(64, step), np.ones(64)).excess_risk)
    return _at_levels(rows, halved, "only half of the examples are drawn", levels, "excess_risk")


class _ByRounds(Schedule):
    def factors(self, first: int, count: int, total: float) -> Floats:
        return np.repeat(super().factors(first // count, 1, total // count), count)


@Claim(
    "Theorem 11: the schedule",
    "Local SGD's step falls as 4/(μ(a + t)), where t counts local steps across rounds.",
    setup="Least squares in one dimension with a ridge of 0.5, n = 256, M = 4 and H = 4, at the last iterate.",
    control_kind=Control.FAULT,
)
def local_schedule(runner: ClaimRunner) -> Finding:
    def by_rounds(request: Train) -> Train:
        schedule = _ByRounds(**vars(request.steps.schedule))
        return replace(request, steps=replace(request.steps, schedule=schedule))

    cases = {}
    for T in (16, 64):
        keys = local(256, 4, T, theorem(11), dim=1, l2=0.5)
        keys["strategies"][0]["output"] = "last"
        cases[f"T = {T}"] = keys, _Run(256, 4, 8 / (7 + np.arange(T)), ridge=0.5)
    return _risk_levels(runner, cases, "the schedule counts rounds", by_rounds)


@Claim(
    "Theorems 6 and 11: the output",
    "The output weights later iterates more, and so forgets a far start sooner than their mean does.",
    setup="Least squares in one dimension with a ridge of 0.5, n = 256, b = 4 and 32 updates, from 200.",
    control_kind=Control.FAULT,
)
def weighted_output(runner: ClaimRunner) -> Finding:
    t, j = np.linspace(1, 32, 32), np.linspace(1, 16, 16)
    halfway = np.r_[np.full(16, 1 / 3), 4 / (12 + j)], np.r_[np.zeros(16), 11 + j]
    cases = {
        name: (
            keys(256, 4, 32, theorem(number), dim=1, l2=0.5) | {"x0": 200},
            _Run(256, 4, steps, weights, ridge=0.5, start=200),
        )
        for name, keys, number, (steps, weights) in (
            ("Theorem 6", minibatch, 6, halfway),
            ("Theorem 11", local, 11, (8 / (6 + t), 6 + t)),
        )
    }
    return _risk_levels(
        runner,
        cases,
        "equal weights",
        lambda asked: replace(asked, wanted=replace(asked.wanted, output="average")),
    )


@Claim(
    "Theorem 9: any number of clients",
    "ℓ1 stability does not depend on M. More clients meet the replaced example more often, and each counts less.",
    setup="Local SGD with n = 64, T = 32 and a step of 0.02, in one dimension for the level and in five.",
    control_kind=Control.FAULT,
)
def stability_ignores_clients(runner: ClaimRunner) -> Finding:
    def summed(request: Train) -> Train:
        return replace(request, turns=replace(request.turns, weights=np.ones(len(request.turns))))

    def rows(dim: int, sabotage: Sabotage | None = None) -> list[Row]:
        twins = {"stability": True, "trials": 8000}
        return [runner.row(local(64, M, 32, 0.02, dim=dim) | twins, sabotage) for M in (1, 4, 16)]

    named = dict(zip(("M = 1", "M = 4", "M = 16"), rows(1), strict=True))
    levels = [_Run(64, 1, np.full(32, 0.02)).stability] * 3
    found = _at_levels(
        named, rows(1, summed), "clients are summed, not averaged", levels, "stability_l1"
    )
    serial, *parallel = (mean(row, "stability_l1") for row in rows(5))
    ratios = [own / serial for own in parallel]
    return replace(
        found,
        held=found.held and all(0.85 < ratio < 1.15 for ratio in ratios),
        measured=f"{found.measured}; in five dimensions more clients give {span(ratios)} one client's, "
        "where 1 ± 0.15 passes",
    )
