"""What one client could fit to its own rows, with all the time that it likes."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from clients.support.arrays import Floats

_PULL_ON_A_CLASS = 0.05
"""The ridge on a classifier's intercepts, which a class without rows would send to infinity."""

RowLoss = Callable[[Floats], tuple[Floats, Floats]]
"""Given outputs as [rows, fits, outputs], it returns the losses and their slopes in the outputs."""


def ridge_fits(
    features: Floats,
    row_loss: RowLoss,
    ridges: Floats,
    first_intercepts: Floats | None,
    classifies: bool,
    outputs: int,
) -> Floats:
    """Return the minimizers of Σ loss + ridge·s²·|w|²/2, as [ridges, features, outputs].

    s² is the features' mean variance. With `first_intercepts`, the last feature is a constant whose
    weights go free. The search runs along the principal axes, scaled to equal curvature.
    """
    rows, is_centred = len(features), first_intercepts is not None
    centre = features[:, :-1].mean(axis=0)
    left, lengths, right = np.linalg.svd(
        features[:, :-1] - centre if is_centred else features, full_matrices=False
    )
    unit = (lengths**2).sum() / (rows * max(right.shape[1], 1)) or 1.0
    axes, pulls = left * lengths, np.outer(np.full(len(lengths), unit), ridges)
    if is_centred:
        axes = np.c_[axes, np.ones(rows)]
        pulls = np.r_[pulls, np.full((1, len(ridges)), _PULL_ON_A_CLASS * classifies)]
    curvatures = (axes**2).sum(axis=0)[:, None] * (0.15 if classifies else 1)
    scale, pulls = (curvatures + pulls)[..., None] ** -0.5, pulls[..., None]
    first = np.zeros((*scale.shape[:2], outputs))
    if is_centred:
        first[-1] = first_intercepts

    def total(w: Floats) -> tuple[float, Floats]:
        losses, slopes = row_loss(np.tensordot(axes, w, 1))
        return losses.sum() + (pulls * w * w).sum() / 2, np.tensordot(axes.T, slopes, 1) + pulls * w

    size = np.sqrt(total(first)[0]) or 1.0  # so that the target's unit does not matter

    def scaled(v: Floats) -> tuple[float, Floats]:
        value, gradient = total(first + size * scale * v.reshape(first.shape))
        return value / size**2, (scale * gradient).ravel() / size

    options = {"ftol": 1e-11, "gtol": 1e-9, "maxiter": 200}
    fit = optimize.minimize(scaled, 0 * first.ravel(), jac=True, method="L-BFGS-B", options=options)
    along = first + size * scale * fit.x.reshape(first.shape)
    weights = np.tensordot(right.T, along[: len(lengths)], 1)
    if is_centred:
        weights = np.r_[weights, along[-1:] - np.tensordot(centre, weights, 1)]
    return weights.swapaxes(0, 1)
