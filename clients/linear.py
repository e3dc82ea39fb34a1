"""Clients that hold rows of data and fit a linear model: mean loss + l2·|w|²/2."""

from functools import cached_property

import numpy as np

from clients import losses, streams
from clients.arrays import Floats
from clients.cohort import Reference
from clients.compiled import CompiledCohort
from clients.data.splits import Shards, shared
from clients.kernels import linear
from clients.kernels.tiles import workspace
from clients.noise import Noise
from clients.requests import Descend, Reply, Samples

_HESSIAN_BUDGET = 1e9


class LinearCohort(CompiledCohort):
    def __init__(
        self,
        ids: range,
        noise: Noise,
        shards: Shards,
        loss: losses.Loss,
        l2: float,
        batch_size: int | None,
    ) -> None:
        """`shards` holds these clients' rows. A `batch_size` of None uses all of them each time."""
        super().__init__(ids, shards.features.shape[1], noise)
        self.shards, self.row_loss, self.l2, self.batch_size = shards, loss, l2, batch_size

    def loss(self, client: int, x: Floats) -> Floats:
        features, targets = self.shards.of(client)
        mean = self.row_loss.value(features @ x.T, targets[:, None]).mean(axis=0)
        return mean + self.l2 / 2 * np.sum(x * x, axis=1)

    def gradient(self, client: int, x: Floats) -> Floats:
        features, targets = self.shards.of(client)
        slopes = self.row_loss.slope(features @ x.T, targets[:, None])
        return (features.T @ slopes).T / len(targets) + self.l2 * x

    def sample_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        if self.batch_size is None:
            return self.gradient(client, x)
        key, shards = streams.stream_key(samples.stream, "rows"), self.shards
        total = np.zeros_like(x)
        for position in range(self.batch_size):
            drawn = streams.fractions(key, samples.trials, self.ids[client], index, position)
            rows = shards.starts[client] + (drawn * shards.sizes[client]).astype(np.int64)
            features = shards.features[rows].toarray()
            slopes = self.row_loss.slope(np.sum(features * x, axis=1), shards.targets[rows])
            total += slopes[:, None] * features
        return total / self.batch_size + self.l2 * x

    def describe(self) -> Reply:
        shards = self.shards
        norms2 = shards.features.power(2).sum(axis=1)
        means = [norms2[a : a + n].mean() for a, n in zip(shards.starts, shards.sizes, strict=True)]
        return {
            "rows": shards.sizes.astype(np.float64),
            "curvature": self.row_loss.largest_curvature * np.array(means) + self.l2,
            "start": np.zeros(self.dim),
        }

    def hessian(self, client: int, x: Floats) -> Floats | None:
        if len(self.ids) * self.dim**3 > _HESSIAN_BUDGET:
            return None
        features, targets = self.shards.of(client)
        curvatures = self.row_loss.curvature(features @ x, targets)[:, None] / len(targets)
        return (features.T @ features.multiply(curvatures)).toarray() + self.l2 * np.eye(self.dim)

    def client_minimizer(self, client: int) -> Floats | None:
        from clients.optimum import linear_reference

        own = shared(*self.shards.of(client), range(1))
        return linear_reference(own, np.ones(1), self.row_loss, self.l2).minimizer

    def reference(self, weights: Floats) -> Reference:
        from clients.optimum import linear_reference  # nodes never need SciPy's solvers

        return linear_reference(self.shards, weights, self.row_loss, self.l2)

    @cached_property
    def kernel_data(self) -> linear.Clients:
        shards = self.shards
        rows = linear.Rows(
            shards.features.indptr.astype(np.uint64),
            shards.features.indices.astype(np.uint32),
            shards.features.data,
            bool((shards.features.data == 1).all()),
            shards.targets,
            losses.KINDS.index(self.row_loss.kind),
            float(self.row_loss.tau),
        )
        return linear.Clients(
            rows, float(self.l2), shards.starts, shards.sizes, self.batch_size or 0
        )

    def pooled_kernel_data(self, weights: Floats) -> linear.Pool:
        l2 = float(self.l2 * weights.sum())
        return linear.Pool(self.kernel_data.rows, l2, self.shards.row_weights(weights))

    def descend(self, request: Descend) -> Reply:
        if self.batch_size is None or request.momentum or self.noise.kind != "none":
            return super().descend(request)
        total = np.empty(request.x.shape)
        linear.descend_sparsely(
            self.kernel_data,
            self.kernel_samples(request.samples),
            self.kernel_steps(request),
            np.array(request.x, order="C"),
            total,
            workspace(self.dim, self.batch_size),
        )
        return {"endpoint": total}
