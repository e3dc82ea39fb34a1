"""The stability paper's claims under the PL inequality."""

from typing import Any

import numpy as np

from fedbatch.base.numbers import short, times
from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import mean, slope, span
from fedbatch.claims.runner import ClaimRunner
from fedbatch.claims.sphere import (
    RATE,
    SIZES,
    all_held,
    checks_of,
    excess,
    minibatch,
    risk_rate,
    slacks,
    theorem,
)
from fedbatch.theory.stability import error_under_pl, gap_under_pl

_CONDITIONS = "It needs a of order κ, and PL for each training set and not just on average."
_NOISE, _RIDGE, _MU = 0.3, 0.2, 0.06


@Claim(
    "Theorem 8 and Lemma 17",
    "If every training set is PL, the last iterate's excess risk is of order L/(nμ).",
    _CONDITIONS,
    "This problem is PL, but also convex. It meets Lemma 16's L ≤ nμ/4, on which the theorem rests.",
    setup="Least squares in five dimensions, with μ = 0.1, b = 8, K = n and n from 256 to 4,096.",
    control_kind=Control.IGNORED,
)
def pl_risk(runner: ClaimRunner) -> Finding:
    step = theorem(8, mu=0.1)
    return risk_rate(
        runner,
        "Lemma 17",
        lambda n: minibatch(n, 8, n, step),
        "K kept at 256",
        lambda n, _: minibatch(n, 8, 256, step),
    )


def _shape_of_every_training_set() -> tuple[float, float]:
    """Return the least PL constant and the least curvature of any training objective, on a grid.

    In one dimension a training set is settled by its share of labels that are too high.
    """
    w, share = np.linspace(-30, 30, 60_001), np.linspace(0, 1, 41)[:, None]
    high, low = ((w - 1 - noise) ** 2 / (1 + (w - 1 - noise) ** 2) for noise in (_NOISE, -_NOISE))
    values = share * high + (1 - share) * low + _RIDGE * w**2 / 2
    slopes, errors = np.gradient(values, w, axis=1), values - values.min(axis=1, keepdims=True)
    away = errors > 1e-4  # nearer, the grid's own error would decide
    bends = np.gradient(slopes, w, axis=1).min(axis=1)
    return float((slopes[away] ** 2 / (2 * errors[away])).min()), float(bends.max())


@Claim(
    "Theorem 8 without convexity",
    "That rate holds where neither the loss nor any training objective is convex.",
    _CONDITIONS,
    "PL is checked on a grid, for every training set that can be drawn.",
    setup="The loss e²/(1 + e²) with a ridge of 0.2 in one dimension, from where it is concave; b = 8 and K = n.",
    control_kind=Control.IGNORED,
)
def nonconvex_pl_risk(runner: ClaimRunner) -> Finding:
    problem: Any = {"dim": 1, "loss": "robust", "l2": _RIDGE, "noise": _NOISE}
    rows, broken = (
        [
            runner.row(minibatch(n, 8, K or n, theorem(8, mu=_MU), **problem) | {"x0": -0.2})
            for n in SIZES
        ]
        for K in (None, 256)
    )
    (mu, bend), L, bounds = _shape_of_every_training_set(), rows[0].L, []
    for n, row in zip(SIZES, rows, strict=True):
        # The loss's slope is below 0.65, and the loss at the start bounds the error there.
        error = error_under_pl(L, _MU, n, 8, row.start + row.least_risk, 0.65**2)
        bounds.append((n, gap_under_pl(L, _MU, n, mean(row, "loss"), error) + error))
    ratios = [bound / risk for (_, bound), (_, risk) in zip(bounds, excess(rows), strict=True)]
    measured, sabotaged = slope(excess(rows)), slope(excess(broken))
    return Finding(
        mu >= _MU
        and bend < 0
        and SIZES[0] * _MU >= 4 * L
        and measured <= RATE
        and min(ratios) >= 1,
        f"slope {measured:.2f}, where at most {RATE} passes; slack {span(ratios)}; every training "
        f"objective has a curvature below {short(bend, 2)} somewhere, and μ above {short(mu, 2)}",
        sabotaged > RATE,
        f"K kept at 256: slope {sabotaged:.2f}",
        "n",
        "excess risk",
        {"measured": excess(rows), "K kept at 256": excess(broken), "bound": bounds},
    )


@Claim(
    "Lemma 16",
    "Under PL and with L ≤ nμ/4, the training loss and the optimization error bound the generalization gap.",
    caveat="The control lies outside the lemma's stated condition. It shows that the condition is needed.",
    setup="Least squares with b = 8: n = 256 in five dimensions, and n = 10 in forty for the control.",
    control_kind=Control.BROKEN,
)
def pl_generalization(runner: ClaimRunner) -> Finding:
    checks = checks_of([runner.row(minibatch(256, 8, 256, theorem(8, mu=0.1)))], "Lemma 16")
    keys = minibatch(10, 8, 3000, 1, dim=40)
    overfit, cohort = runner.row(keys), runner.population(keys)
    sets = (cohort.training_set(f"{runner.seed}/run", t).features for t in range(keys["trials"]))
    mu = min(np.linalg.eigvalsh((rows @ rows.T).toarray())[0] for rows in sets) / 10
    # Ten examples in forty dimensions can be fitted exactly, so the loss is the optimization error.
    loss, gap = mean(overfit, "loss"), mean(overfit, "generalization_gap")
    bound = gap_under_pl(overfit.L, mu, 10, loss, loss)
    places = "n = 256, d = 5", "n = 10, d = 40"
    return Finding(
        all_held(checks),
        f"slack {slacks(checks)}",
        gap > bound,
        f"L is {times(4 / (10 * mu), 2)} nμ/4: a gap of {short(gap, 2)} against the same bound, now {short(bound, 2)}",
        "",
        "generalization gap",
        {
            "measured": list(zip(places, (checks[0].mean, gap), strict=True)),
            "bound": list(zip(places, (checks[0].value, bound), strict=True)),
        },
    )
