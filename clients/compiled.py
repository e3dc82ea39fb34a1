"""Cohorts that answer through compiled kernels. `Cohort`'s plain methods are their test oracle."""

from abc import abstractmethod
from typing import Any

import numpy as np

from clients import noise, streams
from clients.arrays import Floats
from clients.cohort import Cohort
from clients.kernels import rounds
from clients.kernels.noise import NoiseLaw
from clients.kernels.tiles import workspace
from clients.requests import Descend, Evaluate, MeanGradient, Reply, Samples


class CompiledCohort(Cohort):
    @property
    @abstractmethod
    def kernel_data(self) -> Any:
        """The clients as a named tuple, whose class `rounds.gradient` knows."""

    @abstractmethod
    def pooled_kernel_data(self, weights: Floats) -> Any:
        """Their weighted sum as a named tuple, whose class `rounds.loss_and_gradient` knows."""

    @property
    def held(self) -> slice:
        return slice(self.ids.start, self.ids.stop)

    def kernel_samples(self, samples: Samples) -> rounds.Samples:
        return rounds.Samples(
            streams.stream_key(samples.stream, "noise"),
            streams.stream_key(samples.stream, "rows"),
            _plain(samples.trials, np.int64),
            self.ids.start,
            samples.first,
            _plain(samples.counts[self.held]),
            _plain(samples.weights[self.held]),
        )

    def mean_gradient(self, request: MeanGradient) -> Reply:
        total = np.empty(request.x.shape)
        rounds.mean_gradient(
            self.kernel_data,
            self._noise_law(),
            self.kernel_samples(request.samples),
            _plain(request.x),
            total,
            workspace(self.dim),
        )
        return {"gradient": total}

    def descend(self, request: Descend) -> Reply:
        total = np.empty(request.x.shape)
        rounds.descend(
            self.kernel_data,
            self._noise_law(),
            self.kernel_samples(request.samples),
            self.kernel_steps(request),
            _plain(request.x),
            total,
            workspace(self.dim),
        )
        return {"endpoint": total}

    def evaluate(self, request: Evaluate) -> Reply:
        loss, gradient = np.empty((len(request.x), 1)), np.empty(request.x.shape)
        pooled = self.pooled_kernel_data(request.weights[self.held])
        rounds.evaluate(pooled, _plain(request.x), loss, gradient, workspace(self.dim))
        return {"loss": loss[:, 0], "gradient": gradient}

    @staticmethod
    def kernel_steps(request: Descend) -> rounds.Steps:
        return rounds.Steps(_plain(request.step), _plain(request.factors), float(request.momentum))

    def _noise_law(self) -> NoiseLaw:
        kind = noise.KINDS.index(self.noise.kind)
        return NoiseLaw(kind, self.noise.scale(self.dim), self.noise.averages_at_once)


def _plain(array: Any, dtype: type = np.float64) -> Any:
    """Each other layout or flag would have numba compile the kernel again."""
    return np.require(array, dtype, ["C", "W"])
