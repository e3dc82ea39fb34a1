"""Kernels for linear models on sparse rows."""

from typing import Any, NamedTuple

import numpy as np

from clients.kernels import epochs, losses, rounds
from clients.kernels.functions import clip, exp, log1p
from clients.kernels.jit import helper, implements, inline, kernel
from clients.kernels.packs import (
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
    add_difference,
    add_scaled,
    add_to_lanes,
    dot,
    lane_values,
    set_scaled,
)
from clients.support.arrays import Floats, Ints

LOGISTIC, HUBER, ROBUST = map(losses.KINDS.index, ("logistic", "huber", "robust"))


class Rows(NamedTuple):
    """A CSR matrix with its targets and loss. Unsigned indices spare numba's check for negatives."""

    offsets: Any
    columns: Any
    values: Floats
    all_ones: bool
    """Whether every value is 1, as with one-hot features, so sampled rows never load theirs."""
    is_dense: bool
    """Whether each row has every column, so that drawn rows are worth copying into a tile."""
    targets: Floats
    loss: int
    tau: float


class Clients(NamedTuple):
    rows: Rows
    l2: float
    starts: Ints
    sizes: Ints
    batch: int
    """The number of rows in a sample, or 0 for all of a client's rows."""
    shuffled: bool
    members: Any
    """Each training set's rows as [sets, n]. It is empty where all lanes have the same rows."""
    set_of_lane: Ints


class OwnSets(NamedTuple):
    """The weighted sum of the clients' losses, on each lane's own training set."""

    clients: Clients
    weights: Floats


class Pool(NamedTuple):
    """The weighted sum of all rows' losses."""

    rows: Rows
    l2: float
    row_weights: Floats


@inline
def _slope(rows: Rows, margin: Pack, target: Pack) -> Pack:
    if rows.loss == LOGISTIC:
        return target / (-1.0 - exp(target * margin))
    if rows.loss == ROBUST:
        spread = 1.0 + (margin - target) * (margin - target)
        return 2.0 * (margin - target) / (spread * spread)
    return clip(margin - target, rows.tau) if rows.loss == HUBER else margin - target


@inline
def _loss_and_slope(rows: Rows, margin: Pack, target: Pack) -> tuple[Pack, Pack]:
    if rows.loss == LOGISTIC:  # one exponential serves both
        z = target * margin
        odds = exp(0.0 - absolute(z))
        slope = where(z > 0.0, odds, 1.0) * target / (-1.0 - odds)
        return where(z > 0.0, 0.0, 0.0 - z) + log1p(odds), slope
    slope = _slope(rows, margin, target)
    if rows.loss == ROBUST:
        square = (margin - target) * (margin - target)
        return square / (1.0 + square), slope
    return slope * (margin - target - 0.5 * slope), slope  # both least squares and Huber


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
def draw(
    data: Clients,
    client: int,
    samples: rounds.Samples,
    trials: Pack,
    index: int,
    position: int,
    work: Workspace,
) -> Pack:
    """Return a place among the client's rows, for each lane."""
    number, size = samples.first_client + client, data.sizes[client]
    if not data.shuffled:
        return fraction(samples.row_key, trials, number, index, position) * size
    if len(samples.work):  # a slow client goes on where it stopped
        index = index // samples.most_work * samples.work[number] + index % samples.most_work
    return epochs.place(samples, trials, number, index * data.batch + position, size, work)


@inline
def find_slopes(
    data: Clients, client: int, places: Pack, y: Tile, scale: Pack, slot: int, work: Workspace
) -> Pack:
    """Keep in `slot` the extent of each lane's row, and the loss's slope at scale·y.

    Dense rows have one slot only. With training sets, returns the rows' losses.
    """
    rows, reals, extents = data.rows, work.reals, work.words
    first, second = 2 * slot, 2 * slot + 1
    store(reals, first, places)
    for lane in range(work.filled[0]):  # all the cache misses at once, before any row is needed
        row = np.uint64(data.starts[client] + int(reals[first, lane]))
        if len(data.members):
            row = np.uint64(data.members[data.set_of_lane[work.lanes[lane]], row])
        begin, end = rows.offsets[row], rows.offsets[row + np.uint64(1)]
        extents[first, lane], extents[second, lane] = begin, end
        reals[second, lane] = rows.targets[row]
        prefetch(rows.columns, begin)
        prefetch(rows.columns, end)
        if not rows.all_ones:
            prefetch(rows.values, begin)
            prefetch(rows.values, begin + np.uint64(8))
            prefetch(rows.values, end)
    if rows.is_dense:
        for lane in range(np.uint64(work.filled[0])):
            begin = extents[first, lane]
            for j in range(np.uint64(len(y))):
                work.rows[j, lane] = rows.values[begin + j]
        store(reals, first, dot(work.rows, y, len(y)))
    for lane in range(0 if rows.is_dense else work.filled[0]):
        margin = 0.0
        for entry in range(extents[first, lane], extents[second, lane]):
            coordinate = y[rows.columns[entry], lane]
            margin += coordinate if rows.all_ones else rows.values[entry] * coordinate
        reals[first, lane] = margin
    margins, targets = scale * load(reals, first), load(reals, second)
    if len(data.members):
        row_losses, slopes = _loss_and_slope(rows, margins, targets)
    else:
        row_losses, slopes = repeat(0.0), _slope(rows, margins, targets)
    store(reals, first, slopes)
    return row_losses


@inline
def add_drawn_rows(rows: Rows, slot: int, factor: Pack, out: Tile, work: Workspace) -> None:
    first, second = 2 * slot, 2 * slot + 1
    if rows.is_dense:
        add_scaled(out, factor * load(work.reals, first), work.rows)
        return
    store(work.reals, first, factor * load(work.reals, first))
    for lane in range(work.filled[0]):
        slope = work.reals[first, lane]
        for entry in range(work.words[first, lane], work.words[second, lane]):
            out[rows.columns[entry], lane] += slope if rows.all_ones else slope * rows.values[entry]


@helper
def _add_own_rows(data: Clients, client: int, y: Tile, weight: float, work: Workspace) -> Pack:
    """Add the client's exact gradient on each lane's training set, and return its loss."""
    loss, share, slot = repeat(0.0), weight / data.sizes[client], np.int64(0)
    for place in range(data.sizes[client]):
        loss += share * find_slopes(data, client, repeat(float(place)), y, repeat(1.0), slot, work)
        add_drawn_rows(data.rows, slot, repeat(share), work.gradient, work)
    return loss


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
) -> Pack:
    rows, one, loss = data.rows, repeat(1.0), repeat(0.0)
    set_scaled(work.gradient, repeat(data.l2), y)
    if len(data.members):
        loss = 0.5 * dot(work.gradient, y, len(y))
        if data.batch == 0:
            return loss + _add_own_rows(data, client, y, 1.0, work)
    if data.batch == 0:
        start, size = data.starts[client], data.sizes[client]
        for row in range(start, start + size):
            slope = _slope(rows, _shared_margin(rows, row, y), repeat(rows.targets[row]))
            _add_shared_row(rows, row, slope * (1 / size), work.gradient)
        return loss
    offset, slot = 0, np.int64(0)
    while anywhere(counts > offset):
        share = where(counts > offset, 1.0 / (counts * data.batch), 0.0)
        for position in range(data.batch):
            places = draw(data, client, samples, trials, first + offset, position, work)
            loss += share * find_slopes(data, client, places, y, one, slot, work)
            add_drawn_rows(rows, slot, share, work.gradient, work)
        offset += 1
    return loss


@implements(rounds.loss_and_gradient, OwnSets)
def _own_loss_and_gradient(data: OwnSets, work: Workspace) -> Pack:
    set_scaled(work.gradient, repeat(data.clients.l2), work.x)
    total = 0.5 * dot(work.gradient, work.x, len(work.x))
    for client in range(len(data.weights)):
        total += _add_own_rows(data.clients, client, work.x, data.weights[client], work)
    return total


@implements(rounds.loss_and_gradient, Pool)
def _loss_and_gradient(data: Pool, work: Workspace) -> Pack:
    rows, x = data.rows, work.x
    set_scaled(work.gradient, repeat(data.l2), x)
    total = 0.5 * dot(work.gradient, x, len(x))
    for row in range(len(rows.targets)):
        margin, target = _shared_margin(rows, row, x), repeat(rows.targets[row])
        loss, slope = _loss_and_slope(rows, margin, target)
        total += data.row_weights[row] * loss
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
    """Do as `rounds.descend` without noise or options, where a step costs only its non-zeros.

    The iterate is kept as scale·u, so the ridge shrinks one number instead of every coordinate.
    """
    u, start = work.y, 0
    while start < rounds.extent(samples, x):
        filled, begin, end = rounds.open_tile(samples, start, x, work)
        trials = lane_values(samples.trials, work.lanes, work.words)
        step = lane_values(steps.step, work.lanes, work.reals)
        for turn in range(begin, end):
            client, scale = samples.clients[turn] - samples.first_client, repeat(1.0)
            set_scaled(u, scale, work.x)
            for t in range(len(steps.factors)):
                index = samples.first + t
                for slot in range(data.batch):
                    places = draw(data, client, samples, trials, index, slot, work)
                    find_slopes(data, client, places, u, scale, slot, work)
                eta = step * steps.factors[t]
                scale *= 1.0 - eta * data.l2
                vanishing = absolute(scale) < 1e-9
                if anywhere(vanishing):  # fold it into u before dividing by it
                    set_scaled(u, where(vanishing, scale, 1.0), u)
                    scale = where(vanishing, 1.0, scale)
                for slot in range(data.batch):
                    add_drawn_rows(data.rows, slot, eta / (scale * -data.batch), u, work)
            set_scaled(u, scale, u)
            weight = rounds.turn_values(samples, samples.weights, turn, filled, work)
            add_difference(work.total, weight, work.x, u)
        add_to_lanes(work.total, work.lanes, filled, total)
        start += filled
