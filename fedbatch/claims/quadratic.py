"""The problem that the high-probability paper's claims share, and its closed form."""

import math
from typing import Any

import numpy as np

from clients.support.arrays import Floats
from fedbatch.results.summary import Row

QUADRATIC: dict[str, Any] = {
    "M": 1,
    "objective": {"kind": "quadratic", "dim": 10, "mu": 1, "L": 4},
    "noise": {"kind": "gaussian", "sigma": 1},
    "strategies": [{"kind": "batched_fl", "step": "theory"}],
    "delta": 0.05,
    "trials": 1000,
}
ALIGNED = QUADRATIC | {"M": 8, "objective": QUADRATIC["objective"] | {"aligned": True}}
_SPECTRUM = np.linspace(1, 4, 10)


def squares(curvatures: Floats, step: float, start: float, K: Any, samples: int) -> Floats:
    """Return E x² of each coordinate after K steps of Batched FL, under Gaussian noise with σ = 1.

    It is written out here, so that it shares no code with what it is to check.
    """
    kept, variance = (1 - step * curvatures) ** 2, (1 - math.exp(-2 / len(curvatures))) / 2
    return kept**K * start**2 + step**2 * variance / samples * (1 - kept**K) / (1 - kept)


def closed_form(row: Row) -> float:
    """Return the mean error of Batched FL on `QUADRATIC`, at the row's M, H and K."""
    return float(_SPECTRUM @ squares(_SPECTRUM, 1 / 8, 0.1**0.5, row.K, row.M * row.H)) / 2


def verdicts(rows: list[Row]) -> set[str]:
    """Return what the trials say of each bound. "missing" stands for a row without the published one."""
    found = {check.verdict for row in rows for check in row.bounds.checks}
    if not all(any(check.bound == "published" for check in row.bounds.checks) for row in rows):
        return {*found, "missing"}
    return {*found}
