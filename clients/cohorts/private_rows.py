"""Gradients that keep each row private, in plain NumPy. The linear models' kernel is held to this."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from clients.protocol.calls import GradientCall, Sums
from clients.support import streams
from clients.support.arrays import Floats, Ints
from clients.support.noise import Noise
from clients.uploads.clip import clipped


class HasRows(Protocol):
    ids: range
    noise: Noise

    @property
    def sizes(self) -> Ints: ...

    @property
    def batch_size(self) -> int | None: ...

    @property
    def l2(self) -> float: ...

    def row_gradients(
        self, client: int, x: Floats, places: Ints, drawn: tuple[str, str]
    ) -> Iterator[Floats]:
        """Yield the gradients of some of a client's rows at one model, without the ridge, as [rows, dim].

        `drawn` is the stream and the purpose of any random numbers of the model's own.
        """


def private_mean_gradient(cohort: HasRows, call: GradientCall) -> Sums:
    """Return the call's sums, where all of a turn's samples are one Poisson batch."""
    samples, turns, total = call.samples, call.turns.listed(len(call.x)), np.zeros(call.x.shape)
    privacy, dim = samples.privacy, call.x.shape[1]
    assert privacy and turns.lanes is not None
    rows, noise, added = (
        streams.stream_key(samples.stream, use) for use in ("rows", "privacy", "noise")
    )
    for number, lane, count, weight in zip(
        turns.clients, turns.lanes, turns.counts, turns.weights, strict=True
    ):
        client, trial, x = number - cohort.ids.start, samples.trials[lane], call.x[lane]
        size, bound = cohort.sizes[client], privacy.clip[lane]
        rate = min(1, count * (cohort.batch_size or size) / size)
        places = poisson_batch(rows, trial, number, samples.first, rate, size)
        gradient = (
            privacy.multipliers[number]
            * bound
            * streams.normals(noise, trial, number, samples.first, dim)
        )
        drawn = samples.stream, f"torch {trial} {number} {samples.first}"
        for each in cohort.row_gradients(client, x, places, drawn):
            gradient += clipped(each, bound).sum(axis=0)
        more = cohort.noise.mean(added, trial[None], number, samples.first, count[None], dim)[0]
        total[lane] += weight * (gradient / (rate * size) + cohort.l2 * x + more)
    return Sums(total)


def poisson_batch(
    key: streams.Key, trial: int, client: int, sample: int, rate: float, size: int
) -> Ints:
    """Return the places of the rows that join, each with the chance `rate`. The gaps between them are drawn."""
    if rate == 1:
        return np.arange(size)
    places, count = np.zeros(1), int(rate * size) + 16
    while places[-1] < size:
        draws = streams.fractions(key, trial, client, sample, np.arange(count := 2 * count))
        places = np.cumsum(np.floor(np.log(1 - draws) / np.log1p(-rate)) + 1) - 1
    return places[places < size].astype(np.int64)
