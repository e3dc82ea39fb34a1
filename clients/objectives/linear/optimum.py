"""The optimum and the smoothness of a convex linear model, from all its rows."""

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg, eigsh
from threadpoolctl import ThreadpoolController

from clients.cohorts.cohort import Reference
from clients.data.shards import Shards
from clients.kernels.losses import Loss
from clients.objectives.linear.gram import gram
from clients.support.arrays import Floats

_DENSE_UP_TO = 1000
"""The most features for which Hessians are formed. Beyond it, only their products are."""
_NOT_ATTAINED = (
    "No optimum is attained: some rows can be classified with ever more confidence, so the "
    "weights grow without bound. Suboptimality is measured from the infimum. "
    "Set objective.l2, such as 1e-3."
)

_on_one_thread = ThreadpoolController().wrap(limits=1)
"""LAPACK's threads spin while they wait for each other, which on a busy machine takes longer than the work."""


@_on_one_thread
def linear_reference(shards: Shards, weights: Floats, loss: Loss, l2: float) -> Reference:
    X, y, row_weights = shards.features, shards.targets, shards.row_weights(weights)
    lowest, highest = extreme_eigenvalues(X, row_weights)
    L = loss.largest_curvature * highest + l2
    mu = l2 + (lowest if loss.kind == "least_squares" else 0.0)

    if not loss.is_convex:  # its least value cannot be certified, nor is it strongly convex
        return Reference(L=L, mu=0.0)

    def value(w: Floats) -> float:
        return float(row_weights @ loss.value(X @ w, y) + l2 / 2 * w @ w)

    w = np.zeros(X.shape[1])
    start = current = value(w)
    damping, may_separate = 1e-3, loss.kind == "logistic" and l2 == 0
    for _ in range(150):
        margins = X @ w
        if may_separate and (margins * y)[row_weights > 0].min() > 1e-6:  # longer weights lose less
            return Reference(0.0, None, L, mu, [_NOT_ATTAINED])
        gradient = X.T @ (row_weights * loss.slope(margins, y)) + l2 * w
        curvatures = loss.curvature(margins, y)
        if loss.kind == "huber":  # flat rows can leave the Hessian singular
            curvatures += damping * loss.tau / np.maximum(np.abs(margins - y), loss.tau)
        direction = _solve(X, row_weights * curvatures, l2, -gradient)
        decrement = -gradient @ direction
        if decrement <= 1e-14 * max(current, 1e-3 * start):
            break
        length = 1.0
        while value(w + length * direction) > current - length * decrement / 4 and length > 1e-12:
            length /= 2
        damping = float(np.clip(damping / 10 if length == 1 else damping / length, 1e-9, 1))
        w = w + length * direction
        current = value(w)
    else:
        warning = "The optimum could not be computed, so suboptimality is left out. Add l2."
        return Reference(L=L, mu=mu, warnings=[warning])

    # Near a minimizer Newton's steps vanish. Along a separating direction they stay of order 1.
    if may_separate and np.abs(X @ direction).max() > 0.1:
        return Reference(current, None, L, mu, [_NOT_ATTAINED])
    return Reference(min(current, value(w + direction)), w + direction, L, mu)


def _gram_operator(X: sparse.csr_array, row_weights: Floats, l2: float) -> LinearOperator:
    shape = (X.shape[1], X.shape[1])
    return LinearOperator(shape, lambda v: X.T @ (row_weights * (X @ v)) + l2 * v, dtype=float)


def _solve(X: sparse.csr_array, row_weights: Floats, l2: float, right: Floats) -> Floats:
    """Return (XᵀDX + l2)⁻¹·right, scaled to a unit diagonal so that the features' units don't matter."""
    if X.shape[1] > _DENSE_UP_TO:
        inverse_diagonal = sparse.diags_array(_scale(X.power(2).T @ row_weights + l2) ** 2)
        operator = _gram_operator(X, row_weights, l2)
        return cg(operator, right, rtol=1e-4, maxiter=500, M=inverse_diagonal)[0]
    hessian = gram(X, row_weights) + l2 * np.eye(len(right))
    scale = _scale(hessian.diagonal())
    hessian *= np.outer(scale, scale)
    return scale * linalg.lstsq(hessian, scale * right, cond=1e-13, lapack_driver="gelsy")[0]


def _scale(diagonal: Floats) -> Floats:
    return np.where(diagonal > 0, diagonal, 1.0) ** -0.5


def extreme_eigenvalues(X: sparse.csr_array, row_weights: Floats) -> tuple[float, float]:
    """Return XᵀDX's lowest and highest eigenvalue. The lowest is 0 unless known to be more."""
    if X.shape[1] > _DENSE_UP_TO:
        start = np.cos(np.arange(X.shape[1]))
        return 0.0, float(eigsh(_gram_operator(X, row_weights, 0.0), k=1, v0=start)[0][0])
    lowest, highest = np.linalg.eigvalsh(gram(X, row_weights))[[0, -1]]
    return float(lowest if lowest > 1e-12 * highest else 0.0), float(highest)


def lowest_found(shards: Shards, loss: Loss, l2: float) -> tuple[float, Floats]:
    """Return the least value of a non-convex loss on shared rows that was found, and its place.

    It is the better of local searches from 0 and from Huber's fit.
    """
    X, y = shards.features, shards.targets

    def value_and_gradient(w: Floats) -> tuple[float, Floats]:
        margins = X @ w
        gradient = X.T @ loss.slope(margins, y) / len(y) + l2 * w
        return loss.value(margins, y).mean() + l2 / 2 * w @ w, gradient

    starts = np.zeros(X.shape[1]), linear_reference(shards, np.ones(1), Loss("huber"), l2).minimizer
    options = {"ftol": 1e-15, "gtol": 1e-10}
    fits = [
        optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        for start in starts
        if start is not None
    ]
    best = min(fits, key=lambda fit: fit.fun)
    return float(best.fun), best.x
