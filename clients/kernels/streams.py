"""The draws of `clients.support.streams`, for a pack of trials."""

from typing import Any

import numpy as np

from clients.kernels.functions import to_real
from clients.kernels.jit import helper, inline, kernel
from clients.kernels.packs import WIDTH, Pack, load, repeat, store
from clients.kernels.tiles import Tile, Workspace, consecutive, lane_values
from clients.support.streams import KEY_INCREMENTS, MULTIPLIERS, ROUNDS, WORD, Key


@inline
def _round(key: Key, number: int, words: Any) -> Any:
    # The words' upper halves are left dirty: the 32-bit multiply ignores them for free.
    a, b, c, d = words
    low, high = key[0] + number * KEY_INCREMENTS[0], key[1] + number * KEY_INCREMENTS[1]
    first, second = (a & WORD) * MULTIPLIERS[0], (c & WORD) * MULTIPLIERS[1]
    return (second >> 32) ^ b ^ low, second, (first >> 32) ^ d ^ high, first


@inline
def philox(key: Key, trials: Pack, client: Any, sample: int, block: int) -> Any:
    # LLVM would not unroll a loop over the rounds, which then spills and takes twice as long.
    words = trials, repeat(0) + client, repeat(sample), repeat(block)
    words = _round(key, 4, _round(key, 3, _round(key, 2, _round(key, 1, _round(key, 0, words)))))
    words = _round(key, 9, _round(key, 8, _round(key, 7, _round(key, 6, _round(key, 5, words)))))
    return words[0] & WORD, words[1] & WORD, words[2] & WORD, words[3] & WORD


@inline
def fill_uniforms(key: Key, trials: Pack, client: int, sample: int, size: int, out: Tile) -> None:
    """Fill `size` rows of `out` with uniform draws, rounded up to whole blocks of four rows."""
    for block in range((size + 3) // 4):
        words = philox(key, trials, client, sample, block)
        for position in range(4):
            store(out, 4 * block + position, to_real(words[position]) * 2.0**-32 + 2.0**-33)


@inline
def fraction(key: Key, trials: Pack, client: Any, sample: int, position: int) -> Pack:
    words = philox(key, trials, client, sample, position)
    return to_real(words[0] << 20 | words[1] >> 12) * 2.0**-52


@kernel
def count_picks(
    key: Key, trials: Any, sample: int, picks: int, edges: Any, counts: Any, work: Workspace
) -> None:
    """Add to `counts[i, lane]` how many of `picks` fractions first fall below `edges[lane, i]`.

    One row of edges may serve all lanes.
    """
    last, drawn = edges.shape[1] - 1, work.reals
    for start in range(0, len(trials), WIDTH):
        consecutive(start, len(trials), work.lanes)
        pack = lane_values(trials, work.lanes, work.words)
        for pick in range(picks):
            store(drawn, 0, fraction(key, pack, 0, sample, pick))
            for lane in range(min(WIDTH, len(trials) - start)):
                value, own = drawn[0, lane], edges[min(start + lane, len(edges) - 1)]
                index = int(value * len(own))  # right at once when the edges are even
                while index < last and value >= own[index]:
                    index += 1
                while index > 0 and value < own[index - 1]:
                    index -= 1
                counts[index, start + lane] += 1


@kernel
def fill_fractions(key: Key, trials: Any, sample: int, out: Any, work: Workspace) -> None:
    """Set `out[lane, client]` to that client's fraction in that lane's trial."""
    M = out.shape[1]
    for column in range(WIDTH):
        work.words[0, column] = column
    for lane in range(len(trials)):
        for start in range(0, M, WIDTH):
            clients = load(work.words, 0) + start
            store(work.reals, 0, fraction(key, repeat(trials[lane]), clients, sample, 0))
            for column in range(min(WIDTH, M - start)):
                out[lane, start + column] = work.reals[0, column]


@helper
def one_uniform(key: Key, trial: int, client: int, sample: int) -> float:
    """Return the first draw of `streams.uniforms`, for a kernel that goes through its lanes one by one."""
    word, half = np.uint64(WORD), np.uint64(32)
    a, b, c, d = np.uint64(trial), np.uint64(client), np.uint64(sample), np.uint64(0)
    low, high = np.uint64(key[0]), np.uint64(key[1])
    for _ in range(ROUNDS):
        first, second = (
            (a & word) * np.uint64(MULTIPLIERS[0]),
            (c & word) * np.uint64(MULTIPLIERS[1]),
        )
        a, b, c, d = (second >> half) ^ b ^ low, second, (first >> half) ^ d ^ high, first
        low, high = low + np.uint64(KEY_INCREMENTS[0]), high + np.uint64(KEY_INCREMENTS[1])
    return (float(a & word) + 0.5) / 2.0**32
