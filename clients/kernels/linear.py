"""Kernels for linear models on sparse rows."""

from typing import Any, NamedTuple

import numpy as np

from clients import losses
from clients.arrays import Floats, Ints
from clients.kernels import rounds
from clients.kernels.functions import clip, exp, log1p
from clients.kernels.jit import implements, inline, kernel
from clients.kernels.packs import (
    WIDTH,
    Pack,
    absolute,
    anywhere,
    load,
    prefetch,
    repeat,
    store,
    where,
)
from clients.kernels.streams import fraction
from clients.kernels.tiles import (
    Tile,
    Workspace,
    add_scaled,
    clear,
    dot,
    lane_values,
    read_lanes,
    set_scaled,
    write_lanes,
)

LOGISTIC, HUBER = map(losses.KINDS.index, ("logistic", "huber"))


class Rows(NamedTuple):
    """A CSR matrix with its targets and loss. Unsigned indices spare numba's check for negatives."""

    offsets: Any
    columns: Any
    values: Floats
    all_ones: bool
    """Then, as with one-hot features, sampled rows never load their values."""
    targets: Floats
    loss: int
    tau: float


class Clients(NamedTuple):
    rows: Rows
    l2: float
    starts: Ints
    sizes: Ints
    batch: int
    """0 for all of a client's rows."""


class Pool(NamedTuple):
    rows: Rows
    l2: float
    row_weights: Floats


@inline
def _slope(rows: Rows, margin: Pack, target: Pack) -> Pack:
    if rows.loss == LOGISTIC:
        return target / (-1.0 - exp(target * margin))
    return clip(margin - target, rows.tau) if rows.loss == HUBER else margin - target


@inline
def _loss(rows: Rows, margin: Pack, target: Pack, slope: Pack) -> Pack:
    if rows.loss == LOGISTIC:
        z = target * margin
        return where(z > 0.0, 0.0, 0.0 - z) + log1p(exp(0.0 - absolute(z)))
    return slope * (margin - target - 0.5 * slope)  # both least squares and Huber


@inline
def _shared_margin(rows: Rows, row: int, y: Tile) -> Pack:
    margin = repeat(0.0)
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        margin += rows.values[entry] * load(y, rows.columns[entry])
    return margin


@inline
def _add_shared_row(rows: Rows, row: int, factor: Pack, out: Tile) -> None:
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        column = rows.columns[entry]
        store(out, column, load(out, column) + rows.values[entry] * factor)


@inline
def _draw_slopes(
    data: Clients,
    client: int,
    y: Tile,
    scale: Pack,
    samples: rounds.Samples,
    trials: Pack,
    index: int,
    position: int,
    slot: int,
    work: Workspace,
) -> None:
    """Draw a row for each lane, and keep in `slot` its extent and the loss's slope at scale·y."""
    rows, reals, extents = data.rows, work.reals, work.words
    first, second = 2 * slot, 2 * slot + 1
    drawn = fraction(samples.row_key, trials, samples.first_client + client, index, position)
    store(reals, first, drawn * data.sizes[client])
    for lane in range(WIDTH):  # all the cache misses at once, before any row is needed
        row = np.uint64(data.starts[client] + int(reals[first, lane]))
        begin, end = rows.offsets[row], rows.offsets[row + np.uint64(1)]
        extents[first, lane], extents[second, lane] = begin, end
        reals[second, lane] = rows.targets[row]
        prefetch(rows.columns, begin)
        prefetch(rows.columns, end)
        if not rows.all_ones:
            prefetch(rows.values, begin)
            prefetch(rows.values, begin + np.uint64(8))
            prefetch(rows.values, end)
    for lane in range(WIDTH):
        margin = 0.0
        for entry in range(extents[first, lane], extents[second, lane]):
            coordinate = y[rows.columns[entry], lane]
            margin += coordinate if rows.all_ones else rows.values[entry] * coordinate
        reals[first, lane] = margin
    store(reals, first, _slope(rows, scale * load(reals, first), load(reals, second)))


@inline
def _add_drawn_rows(rows: Rows, slot: int, factor: Pack, out: Tile, work: Workspace) -> None:
    first, second = 2 * slot, 2 * slot + 1
    store(work.reals, first, factor * load(work.reals, first))
    for lane in range(WIDTH):
        slope = work.reals[first, lane]
        for entry in range(work.words[first, lane], work.words[second, lane]):
            out[rows.columns[entry], lane] += slope if rows.all_ones else slope * rows.values[entry]


@implements(rounds.gradient, Clients)
def _gradient(
    data: Clients,
    client: int,
    y: Tile,
    samples: rounds.Samples,
    trials: Pack,
    first: int,
    counts: Pack,
    work: Workspace,
) -> None:
    rows, one = data.rows, repeat(1.0)
    set_scaled(work.gradient, repeat(data.l2), y)
    if data.batch == 0:
        start, size = data.starts[client], data.sizes[client]
        for row in range(start, start + size):
            slope = _slope(rows, _shared_margin(rows, row, y), repeat(rows.targets[row]))
            _add_shared_row(rows, row, slope * (1 / size), work.gradient)
        return
    share, offset, slot = 1.0 / (counts * data.batch), 0, np.int64(0)
    while anywhere(counts > offset):
        for position in range(data.batch):
            _draw_slopes(
                data, client, y, one, samples, trials, first + offset, position, slot, work
            )
            _add_drawn_rows(rows, slot, where(counts > offset, share, 0.0), work.gradient, work)
        offset += 1


@implements(rounds.loss_and_gradient, Pool)
def _loss_and_gradient(data: Pool, work: Workspace) -> Pack:
    rows, x = data.rows, work.x
    set_scaled(work.gradient, repeat(data.l2), x)
    total = 0.5 * dot(work.gradient, x, len(x))
    for row in range(len(rows.targets)):
        margin, target = _shared_margin(rows, row, x), repeat(rows.targets[row])
        slope = _slope(rows, margin, target)
        total += data.row_weights[row] * _loss(rows, margin, target, slope)
        _add_shared_row(rows, row, data.row_weights[row] * slope, work.gradient)
    return total


@kernel
def descend_sparsely(
    data: Clients,
    samples: rounds.Samples,
    steps: rounds.Steps,
    x: Floats,
    total: Floats,
    work: Workspace,
) -> None:
    """`rounds.descend` without noise or momentum, where a step costs only its non-zeros.

    The iterate is kept as scale·u, so the ridge shrinks one number instead of every coordinate.
    """
    u = work.y
    for start in range(0, len(x), WIDTH):
        trials = lane_values(samples.trials, start, work.words)
        step = lane_values(steps.step, start, work.reals)
        read_lanes(x, start, work.x)
        clear(work.total)
        for client in range(len(samples.weights)):
            scale = repeat(1.0)
            set_scaled(u, scale, work.x)
            for t in range(len(steps.factors)):
                index = samples.first + t
                for slot in range(data.batch):
                    _draw_slopes(data, client, u, scale, samples, trials, index, slot, slot, work)
                eta = step * steps.factors[t]
                scale *= 1.0 - eta * data.l2
                vanishing = absolute(scale) < 1e-9
                if anywhere(vanishing):  # fold it into u before dividing by it
                    set_scaled(u, where(vanishing, scale, 1.0), u)
                    scale = where(vanishing, 1.0, scale)
                for slot in range(data.batch):
                    _add_drawn_rows(data.rows, slot, eta / (scale * -data.batch), u, work)
            weight = lane_values(samples.weights[client], start, work.reals)
            add_scaled(work.total, weight * scale, u)
        write_lanes(work.total, start, total)
