"""The high-probability paper's rates, each with its level where a closed form gives one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import is_at, of_levels, slope, span
from fedbatch.claims.quadratic import QUADRATIC, closed_form, squares, verdicts
from fedbatch.claims.runner import ClaimRunner, Sabotage, cloned, repeated
from fedbatch.results.summary import Row

BUMP = QUADRATIC | {"objective": {"kind": "bump", "dim": 10}}
CLIENTS = [1, 4, 16, 64]
_LONG = {"K": "theory", "sampling": "fast"}
"""Keys that draw a round's mean noise at once, which is exact in law. Lemma 3 draws each sample."""


def _quantile(row: Row) -> float:
    return row.ranked.tail[0].value


def _rate(
    runner: ClaimRunner,
    keys: dict[str, Any],
    expected: float,
    control_name: str,
    control: Sabotage | dict[str, Any],
    per_round: bool = False,
    tolerance: float = 0.05,
    level: Callable[[Row], float] | None = closed_form,
) -> Finding:
    """Return the test of the 95% quantile's slope along the sweep, and of each mean's level.

    `per_round` divides the quantile by K, which sheds the rate's logarithm.
    """
    (key,) = keys["sweep"]
    rows = runner.rows(keys)
    broken = (
        runner.rows(keys | control) if isinstance(control, dict) else runner.rows(keys, control)
    )

    def line(of: list[Row], value: Any = _quantile) -> list[tuple[float, float]]:
        return [(row.point[key], value(row) / (row.K if per_round else 1)) for row in of]

    def published(row: Row) -> float:
        return next(c.value for c in row.bounds.checks if c.bound == "published")

    def least(row: Row) -> float:
        return min(check.value for check in row.bounds.checks)

    metric, measured, sabotaged = rows[0].metric, slope(line(rows)), slope(line(broken))
    slacks = [
        span([bound(row) / (_quantile(row) or math.nan) for row in rows])
        for bound in (published, least)
    ]
    at_levels = not level or all(is_at(row, metric, level(row)) for row in rows)
    return Finding(
        verdicts(rows) == {"confirmed"} and abs(measured - expected) <= tolerance and at_levels,
        f"slope {measured:.2f}, where {expected:g} ± {tolerance} passes; "
        + (f"{of_levels(rows, metric, list(map(level, rows)))}; " if level else "")
        + f"slack {slacks[0]} as published, {slacks[1]} for the least bound",
        abs(sabotaged - expected) > tolerance,
        f"{control_name}: slope {sabotaged:.2f}",
        key,
        f"95% quantile of {metric}" + ", over K" * per_round,
        {
            "measured": line(rows),
            control_name: line(broken),
            "published bound": line(rows, published),
            "least bound": line(rows, least),
        },
    )


_ENOUGH_SAMPLES = "It needs 4κ·ln(MT) ≤ T, which the paper does not say."
_LOOSE = "Even Student noise stays under the published bound. The slope and the level are the test."


@Claim(
    "Lemma 3",
    "Once the start is forgotten, the error falls as 1/H.",
    caveat=_LOOSE,
    setup="The quadratic in ten dimensions with κ = 4, one client, K = 100 and H from 1 to 1,024.",
    control_kind=Control.FAULT,
)
def batching(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | {"K": 100, "sweep": {"H": [4**n for n in range(6)]}}
    return _rate(runner, keys, -1, "one sample repeated H times", repeated)


@Claim(
    "Theorem 1",
    "Under strong convexity or PL, the last iterate's error is of order ln(T)·ln(T/δ)/T.",
    _ENOUGH_SAMPLES,
    _LOOSE,
    setup="The quadratic in ten dimensions with κ = 4, one client, the theorem's K and T from 4⁵ to 4⁹.",
    control_kind=Control.IGNORED,
)
def strongly_convex_rate(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | _LONG | {"sweep": {"T": [4**n for n in range(5, 10)]}}
    return _rate(runner, keys, -1, "K fixed at 4", {"K": 4}, per_round=True)


@Claim(
    "Theorem 1 under PL",
    "That rate needs no convexity: the PL inequality is enough.",
    _ENOUGH_SAMPLES,
    _LOOSE,
    setup="wiggle, x² + 3·sin²x in ten dimensions, from where it is concave, with T from 4⁸ to 4¹¹.",
    control_kind=Control.IGNORED,
)
def pl_rate(runner: ClaimRunner) -> Finding:
    def level(row: Row) -> float:
        """Return the mean error. So near its minimum, `wiggle` is 4x²."""
        return 4 * float(squares(np.full(10, 8.0), 1 / 16, 0, row.K, row.H).sum())

    keys = QUADRATIC | _LONG | {"objective": {"kind": "wiggle", "dim": 10}}
    keys |= {"sweep": {"T": [4**n for n in range(8, 12)]}}
    return _rate(runner, keys, -1, "K fixed at 8", {"K": 8}, per_round=True, level=level)


@Claim(
    "Theorem 2",
    "Without convexity, the mean squared gradient is of order ln(T/δ)/√T.",
    "The paper allows any step up to 1/(2L), but its constant needs exactly that step.",
    "This tests the term of the start, r₀/K. Theorem 4's experiment tests that of the noise.",
    setup="bump, x²/(1 + x²) in ten dimensions, with the theorem's K and T from 4⁴ to 4⁸.",
    control_kind=Control.IGNORED,
)
def nonconvex_rate(runner: ClaimRunner) -> Finding:
    keys = BUMP | {"K": "theory", "sweep": {"T": [4**n for n in range(4, 9)]}}
    return _rate(runner, keys, -0.5, "K fixed at 16", {"K": 16}, level=None)


@Claim(
    "Theorem 3",
    "M clients divide the error by M.",
    _ENOUGH_SAMPLES,
    _LOOSE,
    setup="The quadratic in ten dimensions with κ = 4, the theorem's K, T = 4⁷ and 1 to 64 clients.",
    control_kind=Control.BROKEN,
)
def linear_speedup(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | _LONG | {"T": 4**7, "sweep": {"M": CLIENTS}}
    return _rate(
        runner, keys, -1, "clients share their noise", cloned, per_round=True, tolerance=0.06
    )


@Claim(
    "Theorem 4",
    "Without convexity, M clients divide it by √M.",
    "It needs M ≤ T.",
    "From a far start the slope is −0.5 even without noise, so this run starts at the minimum.",
    setup="bump in ten dimensions from its minimum, σ = 0.2, the theorem's K, T = 4,096 and 1 to 64 clients.",
    control_kind=Control.BROKEN,
)
def nonconvex_speedup(runner: ClaimRunner) -> Finding:
    def level(row: Row) -> float:
        """Return the mean squared gradient. So near its minimum, `bump` is x²."""
        rounds = np.arange(row.K)[:, None]
        along = squares(np.full(10, 2.0), 1 / 4, 0, rounds, row.M * row.H)
        return 0.2**2 * 4 * float(along.sum(axis=1).mean())

    keys = BUMP | _LONG | {"T": 4096, "x0": 0, "sweep": {"M": CLIENTS}}
    keys["noise"] = {"kind": "gaussian", "sigma": 0.2}
    return _rate(runner, keys, -0.5, "clients share their noise", cloned, level=level)
