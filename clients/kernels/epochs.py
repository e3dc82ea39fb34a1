"""The shuffled epochs of `clients.data.drawing`, for a pack of trials."""

from clients.kernels import rounds
from clients.kernels.functions import nearest, to_real, to_words
from clients.kernels.jit import helper, inline
from clients.kernels.packs import Pack, load, reinterpret, store, where
from clients.kernels.streams import philox
from clients.kernels.tiles import Workspace
from clients.support import streams
from clients.support.streams import SWAPS

_mixed = inline(streams.mixed)
_THIRD = 2**21 - 1


@inline
def _remainder(words: Pack, size: int) -> Pack:
    """Return words % size as reals, which is exact for sizes up to 2²⁹. Vectors cannot divide words."""
    value = to_real(words >> 42) * (2**42 % size) + to_real(words >> 21 & _THIRD) * (2**21 % size)
    value += to_real(words & _THIRD)
    return _wrapped(value - nearest(value * (1 / size)) * size, size)


@inline
def _wrapped(place: Pack, size: int) -> Pack:
    return where(place < 0.0, place + size, place)


@helper
def _shuffle(
    samples: rounds.Samples, trials: Pack, client: int, epoch: int, size: int, work: Workspace
) -> None:
    """Keep the seed and the pivot of each of an epoch's swaps, and then its rotation."""
    words = philox(samples.epoch_key, trials, client, epoch, 0)
    seeds = words[0] << 32 | words[1]
    store(work.swaps, 2 * SWAPS, _remainder(seeds, size))
    for swap in range(SWAPS):
        seeds = _mixed(seeds + swap)
        store(work.swaps, 2 * swap, reinterpret(seeds))
        store(work.swaps, 2 * swap + 1, _remainder(seeds, size))
    work.epoch[0], work.epoch[1] = client, epoch


@helper
def place(
    samples: rounds.Samples, trials: Pack, client: int, taken: int, size: int, work: Workspace
) -> Pack:
    """Return the place among a client's `size` rows of the one that follows `taken` others."""
    epoch, turn = divmod(taken, size)
    if work.epoch[0] != client or work.epoch[1] != epoch:
        _shuffle(samples, trials, client, epoch, size, work)
    found = _wrapped(load(work.swaps, 2 * SWAPS) + (turn - size), size)
    for swap in range(SWAPS):
        partner = _wrapped(load(work.swaps, 2 * swap + 1) - found, size)
        higher = to_words(where(partner > found, partner, found))
        coin = _mixed(reinterpret(load(work.swaps, 2 * swap)) ^ higher) >> 63
        found = where(to_real(coin) > 0.0, partner, found)
    return found
