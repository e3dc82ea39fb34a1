"""Cohorts that answer through compiled kernels. `Cohort`'s plain methods are their test oracle."""

import sys
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from clients import kernels, noise, streams
from clients.arrays import Floats
from clients.cohort import Cohort
from clients.requests import Descend, Evaluate, MeanGradient, Reply, Samples

_WORTH_LOADING_SECONDS = 0.1


class CompiledCohort(Cohort):
    def compiles(self, x: Floats, samples: Samples | None = None) -> bool:
        """Whether to use a kernel. A short-lived process is better off without for a small request."""
        if not self.short_lived or self.noise.fast or "numba" in sys.modules:
            return True
        if samples is None:
            return self.values_held * len(x) * 2e-8 > _WORTH_LOADING_SECONDS
        gradients = samples.counts[self.held].max(axis=1).sum() * self.rows_a_sample
        return gradients * (5e-4 + x.size * 1e-7) > _WORTH_LOADING_SECONDS

    @property
    def values_held(self) -> float:
        return len(self.ids) * self.dim**2

    @property
    def rows_a_sample(self) -> float:
        return 1

    @abstractmethod
    def kernel_data(self, samples: Samples) -> Any:
        """The clients as a named tuple, whose class `rounds.gradient` knows."""

    @abstractmethod
    def pooled_kernel_data(self, weights: Floats) -> Any:
        """Their weighted sum as a named tuple, whose class `rounds.loss_and_gradient` knows."""

    def kernel_samples(self, samples: Samples) -> Any:
        return kernels.rounds.Samples(
            streams.stream_key(samples.stream, "noise"),
            streams.stream_key(samples.stream, "rows"),
            plain(samples.trials, np.int64),
            self.ids.start,
            samples.first,
            plain(samples.counts[self.held]),
            plain(samples.weights[self.held]),
        )

    def mean_gradient(self, request: MeanGradient) -> Reply:
        if not self.compiles(request.x, request.samples):
            return super().mean_gradient(request)
        samples, sums = request.samples, self._sums(request.samples, updates=1, iterates=False)
        data, law, drawn = self.kernel_data(samples), self.noise_law, self.kernel_samples(samples)
        kernels.rounds.mean_gradient(
            data, law, drawn, plain(request.x), sums, kernels.tiles.workspace(self.dim)
        )
        return _wanted(gradient=sums.result, losses=sums.losses)

    def descend(self, request: Descend) -> Reply:
        if not self.compiles(request.x, request.samples):
            return super().descend(request)
        samples, steps = request.samples, self.kernel_steps(request)
        sums = self._sums(samples, len(request.factors), iterates=request.averaging is not None)
        if request.corrections is not None:
            steps = steps._replace(corrections=plain(request.corrections[self.held]))
            sums = sums._replace(endpoints=np.zeros(steps.corrections.shape))
        data, law, drawn = self.kernel_data(samples), self.noise_law, self.kernel_samples(samples)
        kernels.rounds.descend(
            data, law, drawn, steps, plain(request.x), sums, kernels.tiles.workspace(self.dim)
        )
        return _wanted(
            endpoint=sums.result,
            iterates=sums.iterates,
            losses=sums.losses,
            each_endpoint=sums.endpoints,
        )

    def evaluate(self, request: Evaluate) -> Reply:
        if not self.compiles(request.x):
            return super().evaluate(request)
        return self.evaluate_on(self.pooled_kernel_data(request.weights[self.held]), request.x)

    def evaluate_on(self, pooled: Any, x: Floats) -> Reply:
        loss, gradient = np.empty((len(x), 1)), np.empty(x.shape)
        kernels.rounds.evaluate(pooled, plain(x), loss, gradient, kernels.tiles.workspace(self.dim))
        return {"loss": loss[:, 0], "gradient": gradient}

    @staticmethod
    def kernel_steps(request: Descend) -> Any:
        averaging = plain(() if request.averaging is None else request.averaging)
        return kernels.rounds.Steps(
            plain(request.step),
            plain(request.factors),
            float(request.momentum),
            averaging,
            float(request.prox),
            np.empty((0, 0, 0)),
        )

    @cached_property
    def noise_law(self) -> Any:
        kind, scale = noise.KINDS.index(self.noise.kind), self.noise.scale(self.dim)
        return kernels.noise.NoiseLaw(
            kind, scale, float(self.noise.nu), self.noise.averages_at_once
        )

    def _sums(self, samples: Samples, updates: int, iterates: bool) -> Any:
        lanes = len(samples.trials)
        return kernels.rounds.Sums(
            np.empty((lanes, self.dim)),
            np.empty((lanes * iterates, self.dim)),
            np.zeros((lanes * bool(samples.training_sets), updates)),
            np.empty((0, 0, 0)),
        )


def _wanted(**sums: Floats) -> Reply:
    return {name: values for name, values in sums.items() if len(values)}


def plain(array: Any, dtype: type = np.float64) -> Any:
    """Each other layout or flag would have numba compile the kernel again."""
    return np.require(array, dtype, ["C", "W"])
