"""Cohorts that answer through compiled kernels. `Cohort`'s plain methods are their test oracle."""

import sys
from abc import abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np

from clients import kernels
from clients.cohorts.cohort import Cohort
from clients.cohorts.kept_noise import kept_noise
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.replies import Evaluation
from clients.protocol.requests import Evaluate, Samples, Train
from clients.protocol.turns import Turns
from clients.support import noise, streams
from clients.support.arrays import Floats

_WORTH_LOADING_SECONDS = 0.1
_NO_NUMBERS, _NO_INTEGERS, _NO_ROWS = np.empty(0), np.empty(0, np.int64), np.empty((0, 0))


class CompiledCohort(Cohort):
    _pooled: tuple[Floats, Any] = (_NO_NUMBERS, None)

    @property
    def _kernels_are_free(self) -> bool:
        """Whether the time to load the kernels is of no account. In a short-lived process it counts."""
        return not self.short_lived or self.noise.fast or "numba" in sys.modules

    def has_kernel(self, request: Train) -> bool:
        return self._trains_in_kernels(request.x, request.turns)

    def _trains_in_kernels(self, x: Floats, turns: Turns) -> bool:
        return self._kernels_are_free or self._repays_loading(x, turns)

    def _repays_loading(self, x: Floats, turns: Turns) -> bool:
        gradients = sum(turns.counts[rows].max() for _, rows in turns.by_client())
        return gradients * self.rows_a_sample * (5e-4 + x.size * 1e-7) > _WORTH_LOADING_SECONDS

    @property
    def values_held(self) -> float:
        return len(self.ids) * self.dim**2

    @property
    def rows_a_sample(self) -> float:
        return 1

    @abstractmethod
    def kernel_data(self, samples: Samples) -> Any:
        """Return the clients as a named tuple, whose class `rounds.gradient` knows."""

    @abstractmethod
    def pooled_kernel_data(self, weights: Floats) -> Any:
        """Return their weighted sum as a named tuple, whose class `rounds.loss_and_gradient` knows."""

    def kernel_samples(self, call: GradientCall | DescentCall) -> Any:
        samples, turns = call.samples, call.turns
        return kernels.rounds.Samples(
            streams.stream_key(samples.stream, "rows"),
            streams.stream_key(samples.stream, "epochs"),
            plain(samples.trials, np.int64),
            self.ids.start,
            samples.first,
            _NO_INTEGERS if samples.work is None else plain(samples.work, np.int64),
            0 if samples.work is None else int(samples.work.max()),
            plain(turns.clients, np.int64),
            _NO_INTEGERS if turns.lanes is None else plain(turns.lanes, np.int64),
            plain(turns.counts),
            plain(turns.weights),
        )

    def mean_gradient(self, call: GradientCall) -> Sums:
        if not self._trains_in_kernels(call.x, call.turns):
            return super().mean_gradient(call)
        sums, work = self._blank(call, updates=1, iterates=False), kernels.tiles.workspace(self.dim)
        data, drawn = self.kernel_data(call.samples), self.kernel_samples(call)
        kernels.rounds.mean_gradient(
            data, self.kernel_noise(call.samples), drawn, plain(call.x), sums, work
        )
        return sums

    def descend(self, call: DescentCall) -> Sums:
        sums = self._blank(call, len(call.factors), iterates=call.averaging is not None)
        data, drawn = self.kernel_data(call.samples), self.kernel_samples(call)
        steps, work = self.kernel_steps(call), kernels.tiles.workspace(self.dim)
        kernels.rounds.descend(
            data, self.kernel_noise(call.samples), drawn, steps, plain(call.x), sums, work
        )
        return sums

    def evaluate(self, request: Evaluate) -> Evaluation:
        seconds = self.values_held * len(request.x) * 2e-8
        if not (self._kernels_are_free or seconds > _WORTH_LOADING_SECONDS):
            return super().evaluate(request)
        weights, pooled = self._pooled  # pooling costs all the clients, and a round only some
        if not np.array_equal(weights, request.weights):
            pooled = self.pooled_kernel_data(request.weights[self.held])
            self._pooled = request.weights, pooled
        return self.evaluate_on(pooled, request.x)

    def evaluate_on(self, pooled: Any, x: Floats) -> Evaluation:
        loss, gradient = np.zeros((len(x), 1)), np.zeros(x.shape)
        kernels.rounds.evaluate(pooled, plain(x), loss, gradient, kernels.tiles.workspace(self.dim))
        return Evaluation(loss[:, 0], gradient)

    @staticmethod
    def kernel_steps(call: DescentCall) -> Any:
        options = call.momentum, call.prox, call.averaging
        return kernels.rounds.Steps(
            plain(call.step),
            plain(call.factors),
            *(_NO_NUMBERS if option is None else plain(option) for option in options),
            _NO_ROWS if call.correction is None else plain(call.correction),
        )

    def kernel_noise(self, samples: Samples) -> Any:
        return kernels.noise.NoiseSource(
            noise.KINDS.index(self.noise.kind),
            self.noise.scale(self.dim),
            float(self.noise.nu),
            self.noise.averages_at_once,
            streams.stream_key(samples.stream, "noise"),
            *kept_noise(samples.stream, self.ids.stop, self.dim),
        )

    @staticmethod
    def _blank(call: GradientCall | DescentCall, updates: int, iterates: bool) -> Sums:
        return Sums(
            np.zeros(call.x.shape),
            np.zeros(call.x.shape) if iterates else _NO_ROWS,
            np.zeros((len(call.x), updates)) if call.samples.training_sets else _NO_ROWS,
        )


def plain(array: Any, dtype: type = np.float64) -> Any:
    """Return the array in the one layout that kernels take. Any other would be compiled anew."""
    array = np.ascontiguousarray(array, dtype)
    if not array.flags.writeable:  # kernels only read it, though numba would compile them again
        array = array.view()
        with suppress(ValueError):
            array.flags.writeable = True
    return array if array.flags.writeable else array.copy()
