"""Multinomial logistic regression. The model is a [features, classes] matrix, flattened."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from clients import kernels
from clients.cohorts.cohort import Cohort, Reference
from clients.cohorts.compiled import CompiledCohort
from clients.data.client_data import ClientData
from clients.data.drawing import Batches
from clients.data.shards import Shards
from clients.kernels.losses import Loss
from clients.objectives.linear.cohort import LinearCohort
from clients.protocol.calls import DescentCall, Sums
from clients.protocol.requests import Samples
from clients.support.arrays import Floats
from clients.support.noise import Noise

_OPTIMUM_BUDGET = 5e7
"""The most non-zeros times classes for which the optimum is sought. More would take minutes."""


def log_probabilities(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


class SoftmaxCohort(LinearCohort):
    def __init__(
        self, ids: range, noise: Noise, client_data: ClientData, l2: float, batches: Batches | None
    ) -> None:
        super().__init__(ids, noise, client_data, Loss("softmax"), l2, batches)
        self.classes = client_data.classes
        self.dim *= self.classes

    def _rows(self, features: Any, targets: Floats, w: Floats) -> tuple[Floats, Floats]:
        """Return each row's loss, and its slope in each logit, at one model."""
        logs = log_probabilities(features @ w.reshape(-1, self.classes))
        truth = targets[:, None] == np.arange(self.classes)
        return -logs[truth], np.exp(logs) - truth

    def slopes(self, features: Any, targets: Floats, w: Floats) -> Floats:
        return self._rows(features, targets, w)[1]

    def losses_and_slopes(self, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        logs, truth = log_probabilities(outputs), targets[:, None, None] == np.arange(self.classes)
        return -logs * truth, np.exp(logs) - truth

    def loss(self, client: int, x: Floats) -> Floats:
        features, targets = self.shards.of(client)
        return np.array(
            [self._rows(features, targets, w)[0].mean() + self.l2 / 2 * w @ w for w in x]
        )

    def gradient(self, client: int, x: Floats) -> Floats:
        features, targets = self.shards.of(client)
        sums = [(features.T @ self._rows(features, targets, w)[1]).ravel() for w in x]
        return np.array(sums) / len(targets) + self.l2 * x

    def sample_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        gradients = []
        for features, targets in self.sample_rows(client, samples, index):
            logits = np.einsum("lj,ljc->lc", features, x.reshape(*features.shape, -1))
            truth = targets[:, None] == np.arange(self.classes)
            slopes = np.exp(log_probabilities(logits)) - truth
            gradients.append((features[:, :, None] * slopes[:, None, :]).reshape(x.shape))
        return np.mean(gradients, axis=0) + self.l2 * x

    def score(self, rows: Shards, w: Floats) -> tuple[Floats, Floats]:
        logs = log_probabilities(rows.features @ w.reshape(-1, self.classes))
        return -logs[np.arange(len(logs)), rows.targets.astype(int)], logs

    hessian, client_minimizer = Cohort.hessian, Cohort.client_minimizer

    def kernel_data(self, samples: Samples) -> Any:
        return self.private_kernel_data(samples) or kernels.softmax.Clients(
            self.kernel_clients, self.classes
        )

    def pooled_kernel_data(self, weights: Floats) -> Any:
        return kernels.softmax.Pool(super().pooled_kernel_data(weights), self.classes)

    def descend(self, call: DescentCall) -> Sums:
        return CompiledCohort.descend(self, call)

    def reference(self, weights: Floats) -> Reference:
        from scipy import optimize

        from clients.objectives.linear.optimum import extreme_eigenvalues

        X = self.shards.features
        y = self.shards.targets
        row_weights = self.shards.row_weights(weights)
        if X.nnz * self.classes > _OPTIMUM_BUDGET:
            return Reference(row_sigma=self.row_sigma)
        known = Reference(
            L=extreme_eigenvalues(X, row_weights)[1] / 2 + self.l2,
            mu=self.l2,
            row_sigma=self.row_sigma,
        )
        # The search runs on features of equal size, or their units would decide its speed.
        scale = np.repeat((X.power(2).T @ row_weights + self.l2 + 1e-300) ** -0.5, self.classes)
        weighted = sparse.csr_array(X.multiply(row_weights[:, None]).T)

        def value_and_gradient(v: Floats) -> tuple[float, Floats]:
            w = scale * v
            losses, slopes = self._rows(X, y, w)
            gradient = (weighted @ slopes).ravel() + self.l2 * w
            return row_weights @ losses + self.l2 / 2 * w @ w, scale * gradient

        options = {"ftol": 0, "gtol": 1e-10, "maxiter": 3000, "maxcor": 30}
        fit = optimize.minimize(
            value_and_gradient, np.zeros(self.dim), jac=True, method="L-BFGS-B", options=options
        )
        separating = (
            not self.l2 and np.ptp(X @ (scale * fit.x).reshape(X.shape[1], -1), axis=1).max() > 30
        )
        if separating or np.abs(fit.jac).max() > 1e-6:
            warning = "No optimum was found, so suboptimality is left out. Set objective.l2, such as 1e-3."
            return replace(known, warnings=[warning])
        return replace(known, optimum=float(fit.fun), minimizer=scale * fit.x)
