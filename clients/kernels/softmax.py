"""Kernels for softmax regression on sparse rows. Weight (j, c) is coordinate j·classes + c."""

from typing import NamedTuple

from clients.kernels import linear, rounds
from clients.kernels.functions import exp, log
from clients.kernels.jit import helper, implements
from clients.kernels.packs import Pack, absolute, anywhere, load, repeat, store, where
from clients.kernels.tiles import Tile, Workspace, dot, set_scaled


class Clients(NamedTuple):
    clients: linear.Clients
    classes: int


class Pool(NamedTuple):
    pool: linear.Pool
    classes: int


@helper
def _to_slopes(logits: Tile, classes: int, targets: Pack, weight: Pack) -> Pack:
    """Replace the logits by the weighted loss's slopes in them, and return that loss."""
    top, total, own = load(logits, 0), repeat(0.0), repeat(0.0)
    for c in range(1, classes):
        top = where(load(logits, c) > top, load(logits, c), top)
    for c in range(classes):
        shifted = load(logits, c) - top
        own += where(absolute(targets - c) < 0.5, shifted, 0.0)
        store(logits, c, exp(shifted))
        total += load(logits, c)
    for c in range(classes):
        store(
            logits,
            c,
            weight * (load(logits, c) / total - where(absolute(targets - c) < 0.5, 1.0, 0.0)),
        )
    return weight * (log(total) - own)


@helper
def _add_shared_row(
    rows: linear.Rows, classes: int, row: int, weight: float, y: Tile, work: Workspace
) -> Pack:
    logits, out = work.noise, work.gradient
    for c in range(classes):
        logit = repeat(0.0)
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            logit += rows.values[entry] * load(y, rows.columns[entry] * classes + c)
        store(logits, c, logit)
    loss = _to_slopes(logits, classes, repeat(rows.targets[row]), repeat(weight))
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        for c in range(classes):
            place = rows.columns[entry] * classes + c
            store(out, place, load(out, place) + rows.values[entry] * load(logits, c))
    return loss


@helper
def find_slopes(
    data: Clients, client: int, places: Pack, weight: Pack, y: Tile, work: Workspace
) -> None:
    """Keep each lane's row in `work`, and the weighted loss's slopes in its logits."""
    rows, classes, logits, reals = data.clients.rows, data.classes, work.noise, work.reals
    store(reals, 0, places)
    for lane in range(work.filled[0]):
        row = data.clients.starts[client] + int(reals[0, lane])
        reals[1, lane] = rows.targets[row]
        for c in range(classes):
            logit = 0.0
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                logit += rows.values[entry] * y[rows.columns[entry] * classes + c, lane]
            logits[c, lane] = logit
    _to_slopes(logits, classes, load(reals, 1), weight)


@helper
def add_drawn_rows(data: Clients, client: int, work: Workspace) -> None:
    rows, classes, logits, reals = data.clients.rows, data.classes, work.noise, work.reals
    for lane in range(work.filled[0]):
        row = data.clients.starts[client] + int(reals[0, lane])
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            for c in range(classes):
                work.gradient[rows.columns[entry] * classes + c, lane] += (
                    rows.values[entry] * logits[c, lane]
                )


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
    clients, offset = data.clients, 0
    set_scaled(work.gradient, repeat(clients.l2), y)
    if clients.batch == 0:
        start, size = clients.starts[client], clients.sizes[client]
        for row in range(start, start + size):
            _add_shared_row(clients.rows, data.classes, row, 1 / size, y, work)
    while clients.batch and anywhere(counts > offset):
        share = where(counts > offset, 1.0 / (counts * clients.batch), 0.0)
        for position in range(clients.batch):
            places = linear.draw(clients, client, samples, trials, first + offset, position, work)
            find_slopes(data, client, places, share, y, work)
            add_drawn_rows(data, client, work)
        offset += 1
    return repeat(0.0)


@implements(rounds.loss_and_gradient, Pool)
def _loss_and_gradient(data: Pool, work: Workspace) -> Pack:
    pool = data.pool
    set_scaled(work.gradient, repeat(pool.l2), work.x)
    total = 0.5 * dot(work.gradient, work.x, len(work.x))
    for row in range(len(pool.rows.targets)):
        total += _add_shared_row(pool.rows, data.classes, row, pool.row_weights[row], work.x, work)
    return total
