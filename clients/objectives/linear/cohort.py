"""Clients that hold rows of data and fit a linear model: mean loss + l2·|w|²/2."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from clients import kernels
from clients.cohorts.cohort import Reference
from clients.cohorts.compiled import CompiledCohort, plain
from clients.cohorts.private_rows import private_mean_gradient
from clients.data.client_data import ClientData
from clients.data.drawing import Batches
from clients.data.shards import Shards, shared
from clients.kernels import losses
from clients.objectives.linear.gram import gram
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.replies import Description, Evaluation, OwnModels
from clients.protocol.requests import Evaluate, Samples
from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.noise import Noise

_HESSIAN_BUDGET = 1e9


class LinearCohort(CompiledCohort):
    has_intercept = False

    def __init__(
        self,
        ids: range,
        noise: Noise,
        client_data: ClientData,
        loss: losses.Loss,
        l2: float,
        batches: Batches | None,
    ) -> None:
        """Without `batches`, a sample is all of a client's rows."""
        self.client_data = client_data
        shards = replace(client_data.training, targets=loss.coded(client_data.training.targets))
        super().__init__(ids, shards.features.shape[1], noise)
        self.shards, self.row_loss, self.l2, self.batches = shards, loss, l2, batches
        self.batch_size = batches.size if batches else None
        self.starts, self.sizes = shards.starts, shards.sizes

    def loss(self, client: int, x: Floats) -> Floats:
        features, targets = self.shards.of(client)
        mean = self.row_loss.value(features @ x.T, targets[:, None]).mean(axis=0)
        return mean + self.l2 / 2 * np.sum(x * x, axis=1)

    def gradient(self, client: int, x: Floats) -> Floats:
        features, targets = self.shards.of(client)
        slopes = self.row_loss.slope(features @ x.T, targets[:, None])
        return (features.T @ slopes).T / len(targets) + self.l2 * x

    def sample_rows(
        self, client: int, samples: Samples, index: int
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield every lane's features and target, for each row of sample `index`."""
        for rows in self.sample_places(client, samples, index):
            yield self.shards.features[rows].toarray(), self.shards.targets[rows]

    def sample_places(self, client: int, samples: Samples, index: int) -> Iterator[Ints]:
        size, lanes = self.sizes[client], len(samples.trials)
        places = (
            np.tile(np.arange(size), (lanes, 1))
            if self.batches is None
            else self.batches.places(samples, slice(None), self.ids[client], index, size)
        )
        yield from self.starts[client] + places.T

    def sample_gradient(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        gradients = [
            self.row_loss.slope(np.sum(features * x, axis=1), targets)[:, None] * features
            for features, targets in self.sample_rows(client, samples, index)
        ]
        return np.mean(gradients, axis=0) + self.l2 * x

    def sample_loss(self, client: int, x: Floats, samples: Samples, index: int) -> Floats:
        values = [
            self.row_loss.value(np.sum(features * x, axis=1), targets)
            for features, targets in self.sample_rows(client, samples, index)
        ]
        return np.mean(values, axis=0) + self.l2 / 2 * np.sum(x * x, axis=1)

    def row_gradients(
        self, client: int, x: Floats, places: Ints, drawn: tuple[str, str]
    ) -> Iterator[Floats]:
        rows = self.starts[client] + places
        features = self.shards.features[rows]
        slopes = self.slopes(features, self.shards.targets[rows], x)
        yield (features.toarray()[:, :, None] * slopes[:, None]).reshape(len(places), self.dim)

    def slopes(self, features: Any, targets: Floats, w: Floats) -> Floats:
        """Return the slopes of each row's loss in its outputs, at one model."""
        return self.row_loss.slope(features @ w, targets)[:, None]

    def mean_gradient(self, call: GradientCall) -> Sums:
        if call.samples.privacy and not self._trains_in_kernels(call.x, call.turns):
            return private_mean_gradient(self, call)
        return super().mean_gradient(call)

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(self.shards.features.power(2).sum(axis=1))

    @cached_property
    def _row_norms(self) -> list[Floats]:
        """The lengths of each client's rows."""
        norms, shards = self._lengths, self.shards
        return [norms[a : a + n] for a, n in zip(shards.starts, shards.sizes, strict=True)]

    def describe(self) -> Description:
        means = np.array([np.mean(norms**2) for norms in self._row_norms])
        curvature = self.row_loss.largest_curvature * means + self.l2
        described = self.client_data.describe(curvature, np.zeros(self.dim))
        intercepts = self.has_intercept * self.dim // self.shards.features.shape[1]
        return replace(
            described,
            rows=self.sizes.astype(np.float64),
            tensors=[self.dim - intercepts, intercepts],
            layers={"intercept": [1]} if intercepts else {},
        )

    def hessian(self, client: int, x: Floats) -> Floats | None:
        if len(self.ids) * self.dim**3 > _HESSIAN_BUDGET:
            return None
        features, targets = self.shards.of(client)
        curvatures = self.row_loss.curvature(features @ x, targets) / len(targets)
        return gram(features, curvatures) + self.l2 * np.eye(self.dim)

    def client_minimizer(self, client: int) -> Floats | None:
        return self._solved(shared(*self.shards.of(client), range(1)), np.ones(1)).minimizer

    def ridge_fits(self, number: int, ridges: Floats) -> Floats:
        """Return a client's converged model at each ridge, given its number in the whole federation."""
        from clients.objectives.linear.own_fit import ridge_fits

        features, targets = self.shards.of(number - self.ids.start)
        classifies, outputs = bool(self.client_data.classes), self.dim // features.shape[1]
        first = np.full(outputs, 0 if classifies else np.median(targets))
        return ridge_fits(
            features.toarray(),
            partial(self.losses_and_slopes, targets),
            ridges,
            first if self.has_intercept else None,
            classifies,
            outputs,
        ).reshape(len(ridges), -1)

    def losses_and_slopes(self, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        targets = targets[:, None, None]
        return self.row_loss.value(outputs, targets), self.row_loss.slope(outputs, targets)

    def reference(self, weights: Floats) -> Reference:
        return replace(self._solved(self.shards, weights), row_sigma=self.row_sigma)

    def _solved(self, shards: Shards, weights: Floats) -> Reference:
        from clients.objectives.linear import optimum  # nodes never need SciPy's solvers

        return optimum.linear_reference(shards, weights, self.row_loss, self.l2)

    @property
    def row_sigma(self) -> float | None:
        """A bound on the length of a row's gradient less the mean, anywhere. The ridge cancels."""
        slope = self.row_loss.largest_slope
        length = max(norms.max() + norms.mean() for norms in self._row_norms)
        return 0.0 if self.batch_size is None else slope and float(slope * length)

    def score(self, rows: Shards, w: Floats) -> tuple[Floats, Floats]:
        margins = rows.features @ w
        return self.row_loss.value(margins, self.row_loss.coded(rows.targets)), margins[:, None]

    def evaluate(self, request: Evaluate) -> Evaluation:
        def score(role: str, by_fold: bool, lane: int) -> tuple[Floats, Floats]:
            return self.score(self.client_data.held_out[role].shards, request.x[lane])

        return self.client_data.tested(super().evaluate(request), request, self.held, score)

    def evaluate_own(self, request: Evaluate, models: OwnModels) -> Evaluation:
        training, weights = self.client_data.training, request.weights[self.held]
        if training.sizes.sum() > len(training.targets):  # the clients share their rows
            found = super().evaluate_own(request, models)
        else:
            shares, honest = training.row_weights(weights), weights > 0
            loss = (
                self.l2 / 2 * weights[honest] @ np.einsum("clj,clj->cl", models.x, models.x)[honest]
            )
            for lane in range(len(loss)):
                losses = self.score(training.apart, models.x[:, lane].ravel())[0]
                loss[lane] += shares[shares > 0] @ losses[shares > 0]
            found = Evaluation(loss)

        def score(role: str, by_fold: bool, lane: int) -> tuple[Floats, Floats]:
            rows = self.client_data.held_out[role].shards.apart
            return self.score(rows, models.x[:, lane].ravel())

        return self.client_data.tested(found, request, self.held, score)

    @property
    def values_held(self) -> float:
        return self.sizes.sum() * (self.dim + 10)

    @property
    def rows_a_sample(self) -> float:
        return self.batch_size or self.sizes.max()

    def kernel_rows(self, features: sparse.csr_array, targets: Floats) -> Any:
        return kernels.linear.Rows(
            # Narrow indices keep more rows in the cache.
            features.indptr.astype(np.uint32 if features.nnz < 2**32 else np.uint64),
            features.indices.astype(np.uint16 if features.shape[1] <= 2**16 else np.uint32),
            features.data,
            bool((features.data == 1).all()),
            features.nnz == math.prod(features.shape) and features.has_sorted_indices,
            targets,
            (*losses.KINDS, "softmax").index(self.row_loss.kind),
            float(self.row_loss.tau),
        )

    @cached_property
    def kernel_clients(self) -> Any:
        rows = self.kernel_rows(self.shards.features, self.shards.targets)
        batches = self.batch_size or 0, bool(self.batches and self.batches.shuffled)
        no_sets = np.empty((0, 0), np.uint32), np.empty(0, np.int64)
        return kernels.linear.Clients(
            rows, float(self.l2), self.starts, self.sizes, *batches, *no_sets
        )

    def kernel_data(self, samples: Samples) -> Any:
        return self.private_kernel_data(samples) or self.kernel_clients

    def private_kernel_data(self, samples: Samples) -> Any:
        if not (privacy := samples.privacy):
            return None
        model = kernels.softmax.Clients(
            self.kernel_clients, self.dim // self.shards.features.shape[1]
        )
        key = streams.stream_key(samples.stream, "privacy")
        return kernels.private.Clients(
            model, self._lengths, plain(privacy.clip), plain(privacy.multipliers), key
        )

    def pooled_kernel_data(self, weights: Floats) -> Any:
        l2 = float(self.l2 * weights.sum())
        return kernels.linear.Pool(self.kernel_clients.rows, l2, self.shards.row_weights(weights))

    def descend(self, call: DescentCall) -> Sums:
        is_plain = call.is_plain and self.noise.kind == "none"
        if not (self.batch_size and is_plain) or self.kernel_clients.rows.is_dense:
            return super().descend(call)
        total, samples = np.zeros(call.x.shape), self.kernel_samples(call)
        steps, work = self.kernel_steps(call), kernels.tiles.workspace(self.dim, self.batch_size)
        kernels.linear.descend_sparsely(
            self.kernel_clients, samples, steps, plain(call.x), total, work
        )
        return Sums(total)
