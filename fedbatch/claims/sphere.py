"""Experiments on the sphere population, which the stability paper's claims share."""

from collections.abc import Callable
from typing import Any

from fedbatch.base.numbers import times
from fedbatch.claims.claim import Finding
from fedbatch.claims.measures import mean, slope, span
from fedbatch.claims.runner import ClaimRunner
from fedbatch.results.summary import MeanCheck, Row

SIZES = (256, 1024, 4096)
RATE = -0.75
"""The slope along n that an excess risk must reach."""


def _sphere(
    n: int,
    strategy: dict[str, Any],
    dim: int = 5,
    loss: str = "least_squares",
    l2: float = 0,
    noise: float = 1,
) -> dict[str, Any]:
    population = {"kind": "sphere", "n": n, "dim": dim, "noise": noise}
    return {
        "objective": {"kind": loss, "l2": l2, "intercept": False},
        "data": {"population": population, "split": "shared"},
        "strategies": [strategy],
        "trials": 400,
    }


def minibatch(n: int, b: int, K: int, step: Any, **problem: Any) -> dict[str, Any]:
    """Return a scenario in which b clients give one example each, so that a control can clone them."""
    return _sphere(n, {"kind": "minibatch", "step": step}, **problem) | {"M": b, "H": 1, "K": K}


def local(n: int, M: int, T: int, step: Any, **problem: Any) -> dict[str, Any]:
    return _sphere(n, {"kind": "local_sgd", "step": step}, **problem) | {"M": M, "H": 4, "T": T}


def checks_of(rows: list[Row], bound: str) -> list[MeanCheck]:
    bounds = [row.stability for row in rows if row.stability]
    found = [c for each in bounds for c in each.checks if c.bound.startswith(bound)]
    if len(found) < len(rows):
        raise ValueError(f"{bound} did not apply: {[each.fails for each in bounds]}")
    return found


def all_held(checks: list[MeanCheck]) -> bool | None:
    verdicts = {check.verdict for check in checks}
    return False if "refuted" in verdicts else verdicts == {"held"} or None


def slacks(checks: list[MeanCheck]) -> str:
    return " and ".join(times(check.slack, 2) for check in checks)


def theorem(number: int, **keys: float) -> dict[str, Any]:
    return {"kind": "theory", "theorem": number, **keys}


def excess(rows: list[Row]) -> list[tuple[int, float]]:
    return [(n, mean(row, "excess_risk")) for n, row in zip(SIZES, rows, strict=True)]


def risk_rate(
    runner: ClaimRunner,
    bound: str,
    keys_at: Callable[[int], dict[str, Any]],
    frozen: str,
    control_at: Callable[[int, float], dict[str, Any]],
) -> Finding:
    """Return the test of the excess risk's slope along n. The control gets the first n's step."""
    rows = [runner.row(keys_at(n)) for n in SIZES]
    broken = [runner.row(control_at(n, rows[0].step)) for n in SIZES]
    checks = checks_of(rows, bound)
    measured, sabotaged = slope(excess(rows)), slope(excess(broken))
    return Finding(
        all_held(checks_of(rows, "")) and measured <= RATE,
        f"slope {measured:.2f}, where at most {RATE} passes; {bound}'s slack {span([c.slack for c in checks])}",
        sabotaged > RATE,
        f"{frozen}: slope {sabotaged:.2f}",
        "n",
        "excess risk",
        {"measured": excess(rows), frozen: excess(broken)},
    )
