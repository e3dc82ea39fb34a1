"""Cohorts that answer through compiled kernels. `Cohort`'s plain methods are their test oracle."""

from abc import abstractmethod
from functools import cached_property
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
    @abstractmethod
    def kernel_data(self, samples: Samples) -> Any:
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
            plain(samples.trials, np.int64),
            self.ids.start,
            samples.first,
            plain(samples.counts[self.held]),
            plain(samples.weights[self.held]),
        )

    def mean_gradient(self, request: MeanGradient) -> Reply:
        samples, sums = request.samples, self._sums(request.samples, updates=1, iterates=False)
        data, law, drawn = self.kernel_data(samples), self.noise_law, self.kernel_samples(samples)
        rounds.mean_gradient(data, law, drawn, plain(request.x), sums, workspace(self.dim))
        return _wanted(gradient=sums.result, losses=sums.losses)

    def descend(self, request: Descend) -> Reply:
        samples, steps = request.samples, self.kernel_steps(request)
        sums = self._sums(samples, len(request.factors), iterates=request.averaging is not None)
        data, law, drawn = self.kernel_data(samples), self.noise_law, self.kernel_samples(samples)
        rounds.descend(data, law, drawn, steps, plain(request.x), sums, workspace(self.dim))
        return _wanted(endpoint=sums.result, iterates=sums.iterates, losses=sums.losses)

    def evaluate(self, request: Evaluate) -> Reply:
        return self.evaluate_on(self.pooled_kernel_data(request.weights[self.held]), request.x)

    def evaluate_on(self, pooled: Any, x: Floats) -> Reply:
        loss, gradient = np.empty((len(x), 1)), np.empty(x.shape)
        rounds.evaluate(pooled, plain(x), loss, gradient, workspace(self.dim))
        return {"loss": loss[:, 0], "gradient": gradient}

    @staticmethod
    def kernel_steps(request: Descend) -> rounds.Steps:
        averaging = plain(() if request.averaging is None else request.averaging)
        return rounds.Steps(
            plain(request.step), plain(request.factors), float(request.momentum), averaging
        )

    @cached_property
    def noise_law(self) -> NoiseLaw:
        kind, scale = noise.KINDS.index(self.noise.kind), self.noise.scale(self.dim)
        return NoiseLaw(kind, scale, float(self.noise.nu), self.noise.averages_at_once)

    def _sums(self, samples: Samples, updates: int, iterates: bool) -> rounds.Sums:
        lanes = len(samples.trials)
        return rounds.Sums(
            np.empty((lanes, self.dim)),
            np.empty((lanes * iterates, self.dim)),
            np.zeros((lanes * bool(samples.training_sets), updates)),
        )


def _wanted(**sums: Floats) -> Reply:
    return {name: values for name, values in sums.items() if len(values)}


def plain(array: Any, dtype: type = np.float64) -> Any:
    """Each other layout or flag would have numba compile the kernel again."""
    return np.require(array, dtype, ["C", "W"])
