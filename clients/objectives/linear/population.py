"""Linear clients whose training set each trial draws anew from a population."""

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clients.cohorts.cohort import Reference
from clients.cohorts.compiled import plain
from clients.data.client_data import ClientData
from clients.data.drawing import Batches
from clients.data.populations import Population
from clients.data.shards import Shards, shared
from clients.data.splits.mixed import mixed_partition
from clients.kernels import linear
from clients.kernels.losses import Loss
from clients.objectives.linear.cohort import LinearCohort
from clients.protocol.replies import Evaluation
from clients.protocol.requests import Evaluate, Samples, TrainingSets
from clients.support import streams
from clients.support.arrays import Floats
from clients.support.noise import Noise

_KEPT = 2 * (os.cpu_count() or 1) + 2
_keeping = threading.Lock()


class Drawn(NamedTuple):
    """Some training sets, and the rows that they are made of."""

    features: sparse.csr_array
    targets: Floats
    clients: linear.Clients
    """The kernels' data, whose `members` are each set's rows, client after client."""


class PopulationCohort(LinearCohort):
    """`shards` stands for the population, and `starts` and `sizes` count within a training set."""

    def __init__(
        self,
        ids: range,
        noise: Noise,
        population: Population,
        loss: Loss,
        l2: float,
        batches: Batches | None,
        *,
        n: int,
        M: int,
        heterogeneity: float | None,
    ) -> None:
        """Without a `heterogeneity`, every client samples the whole training set."""
        population = replace(population, targets=loss.coded(population.targets))
        whole = ClientData(shared(population.features, population.targets, ids))
        super().__init__(ids, noise, whole, loss, l2, batches)
        self.population, self.n, self.M, self.heterogeneity = population, n, M, heterogeneity
        self.sizes = np.full(len(ids), n)
        if heterogeneity is not None:
            sizes = n // M + (np.arange(M) < n % M)
            self.starts, self.sizes = (np.cumsum(sizes) - sizes)[self.held], sizes[self.held]
        self._recent: dict[Any, Drawn] = {}

    def drawn(self, sets: TrainingSets | None) -> Drawn:
        """Return these training sets. Each round asks for the same again, so the last few are kept."""
        assert sets
        name = sets.stream, sets.trials.tobytes(), sets.twins.tobytes()
        found = self._recent.get(name) or self._draw(sets)
        with _keeping:
            self._recent.pop(name, None)
            self._recent[name] = found
            if len(self._recent) > _KEPT:
                del self._recent[next(iter(self._recent))]
        of_lane = plain(sets.of_lane, np.int64)
        return found._replace(clients=found.clients._replace(set_of_lane=of_lane))

    def _draw(self, sets: TrainingSets) -> Drawn:
        trials, of_lane = np.unique(sets.trials, return_inverse=True, axis=0)
        key = streams.stream_key(sets.stream, "training set")
        features, targets, picks = self.population.draw(key, trials, self.n + 1)
        fresh, members = picks[:, 0], picks[:, 1:]  # a larger n keeps a smaller one's examples
        if self.heterogeneity:
            for rows in members:
                row_indices = mixed_partition(
                    targets[rows], self.M, self.heterogeneity, sets.stream
                )
                rows[:] = rows[np.concatenate(row_indices)]
        members, twins = members[of_lane].astype(np.uint32), np.flatnonzero(sets.twins)
        own = sets.trials.reshape(len(members), -1)[twins, 0]
        where = streams.fractions(streams.stream_key(sets.stream, "twin"), own, 0, 0, 0)
        members[twins, (where * self.n).astype(np.int64)] = fresh[of_lane[twins]]
        clients = self.kernel_clients._replace(members=np.ascontiguousarray(members))
        if features is not self.population.features:
            clients = clients._replace(rows=self.kernel_rows(features, targets))
        return Drawn(features, targets, clients)

    def sample_rows(
        self, client: int, samples: Samples, index: int
    ) -> Iterator[tuple[Floats, Floats]]:
        features, targets, clients = self.drawn(samples.training_sets)
        for places in self.sample_places(client, samples, index):
            rows = clients.members[clients.set_of_lane, places]
            yield features[rows].toarray(), targets[rows]

    def kernel_data(self, samples: Samples) -> linear.Clients:
        return self.drawn(samples.training_sets).clients

    def evaluate(self, request: Evaluate) -> Evaluation:
        weights = request.weights[self.held]
        clients = self.drawn(request.training_sets).clients._replace(
            l2=float(self.l2 * weights.sum())
        )
        own = linear.OwnSets(
            clients, weights.sum(keepdims=True) if self.heterogeneity is None else weights.copy()
        )
        return replace(self.evaluate_on(own, request.x), risk=super().evaluate(request).loss)

    def own_loss(self, number: int, x: Floats, buffers: Floats | None, samples: Samples) -> Floats:
        alone = (np.arange(self.M) == number).astype(float)
        return self.evaluate(Evaluate(x, alone, samples.training_sets)).loss

    def training_set(self, stream: str, trial: int) -> Shards:
        features, targets, clients = self._draw(
            TrainingSets(stream, np.array([trial]), *np.zeros((2, 1), np.int64))
        )
        return shared(features[clients.members[0]], targets[clients.members[0]], range(1))

    def training_reference(self, stream: str, trial: int) -> Reference:
        """Return what is known of one trial's training objective."""
        return self._solved(self.training_set(stream, trial), np.ones(1))

    @property
    def radius(self) -> float:
        """The longest feature vector of the population."""
        return float(np.sqrt(self.shards.features.power(2).sum(axis=1).max()))

    def largest_gradient(self, length: float) -> float:
        """Return a bound on any example's gradient, at any model no longer than `length`."""
        slope = self.row_loss.largest_slope or self.radius * length + self.population.largest_target
        return slope * self.radius + self.l2 * length

    def reference(self, weights: Floats) -> Reference:
        from clients.objectives.linear.optimum import lowest_found

        found = super().reference(weights)
        if not self.row_loss.is_convex:
            whole = shared(self.shards.features, self.shards.targets, range(1))
            warning = "The loss is not convex, so excess risk counts from the least risk found by local search."
            found = Reference(*lowest_found(whole, self.row_loss, self.l2), warnings=[warning])
        L = self.row_loss.largest_curvature * self.radius**2 + self.l2
        mu = self.l2 if self.row_loss.is_convex else 0.0
        return replace(found, optimum=None, risk=found.optimum, L=L, mu=mu)
