"""The stability paper's bounds that both a run's report and the claims use."""

import math


def gap_from_stability(L: float, l2_squared: float, loss: float) -> float:
    """Return Lemma 1's bound for smooth losses, with its free parameter optimized."""
    return L * l2_squared / 2 + math.sqrt(2 * L * loss * l2_squared)


def gap_under_pl(L: float, mu: float, n: int, loss: float, error: float) -> float:
    """Return Lemma 16's bound on the generalization gap, which needs L ≤ nμ/4."""
    return 16 * L * loss / (n * mu) + L / mu * error / 2


def error_under_pl(L: float, mu: float, K: int, b: int, start: float, variance: float) -> float:
    """Return Lemma 17's bound on the optimization error, given that error at the start."""
    a = 4 * L / mu
    return (a * (a - 1) * start + 4 * L * K * variance / (b * mu**2)) / ((K + a) * (K + a - 1))
