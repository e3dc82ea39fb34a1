"""Which of a client's rows each sample has."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.protocol.requests import Samples
from clients.support import streams
from clients.support.arrays import Ints


@dataclass(frozen=True)
class Batches:
    """A sample is `size` rows, drawn with replacement or taken in turn from shuffled epochs."""

    size: int
    shuffled: bool = False

    def places(self, samples: Samples, lanes: Any, clients: Any, indices: Any, rows: Any) -> Ints:
        """Return where a sample's rows lie among its client's `rows`, on a new last axis.

        The arguments broadcast, and `clients` are numbered as in the whole federation.
        """
        trial, client, index, count = (
            np.asarray(part)[..., None] for part in (samples.trials[lanes], clients, indices, rows)
        )
        if not self.shuffled:
            key = streams.stream_key(samples.stream, "rows")
            drawn = streams.fractions(key, trial, client, index, np.arange(self.size))
            return (drawn * count).astype(np.int64)
        if (work := samples.work) is not None:  # a slow client goes on where it stopped
            index = index // work.max() * work[client] + index % work.max()
        epoch, turn = np.divmod(index * self.size + np.arange(self.size), count)
        words = streams.philox(
            streams.stream_key(samples.stream, "epochs"), trial, client, epoch, 0
        )
        return _permuted(turn, count, words[..., 0] << 32 | words[..., 1])


def _permuted(places: Ints, count: Ints, seeds: Any) -> Ints:
    """Return where each seed's shuffle of `count` items takes a place, without listing them all.

    This is Hoang, Morris and Rogaway's swap-or-not shuffle, after a random rotation.
    """
    size = count.astype(np.uint64)
    place = (places.astype(np.uint64) + seeds % size) % size
    for swap in range(streams.SWAPS):
        seeds = streams.mixed(seeds + swap)
        partner = (seeds % size + size - place) % size
        place = np.where(streams.mixed(seeds ^ np.maximum(place, partner)) >> 63, partner, place)
    return place.astype(np.int64)
