"""A round's requests, compiled once for each objective that implements the two generics."""

from typing import Any, NamedTuple

from clients.kernels.jit import helper, inline, kernel
from clients.kernels.noise import NoiseSource, add_noise
from clients.kernels.packs import WIDTH, Pack, load, repeat, store
from clients.kernels.tiles import (
    Tile,
    Workspace,
    add_difference,
    add_scaled,
    add_to_lanes,
    clear,
    consecutive,
    lane_values,
    set_scaled,
    transpose_lanes,
)
from clients.protocol.calls import Sums
from clients.support.arrays import Floats, Ints
from clients.support.streams import Key


class Samples(NamedTuple):
    """A call's samples and turns."""

    row_key: Key
    epoch_key: Key
    trials: Ints
    first_client: int
    first: int
    work: Ints
    """Every client's samples in a round. It is empty unless they differ and epochs must know."""
    most_work: int
    clients: Ints
    lanes: Ints
    """Each turn's lane. It is empty where each client has a turn in every lane."""
    counts: Floats
    weights: Floats


class Steps(NamedTuple):
    """A `DescentCall`'s steps. The options that it lacks are empty."""

    step: Floats
    factors: Floats
    momentum: Floats
    prox: Floats
    averaging: Floats
    correction: Floats


def gradient(
    data: Any,
    client: int,
    y: Tile,
    samples: Samples,
    trials: Pack,
    first: int,
    counts: Pack,
    work: Workspace,
) -> Pack:
    """Generic: set `work.gradient` to the mean gradient at y of `counts` samples from `first`.

    Objectives with training sets return the samples' mean loss, and the rest zero.
    """


def loss_and_gradient(data: Any, work: Workspace) -> Pack:
    """Generic: return the exact loss at `work.x`, and set `work.gradient`."""


@inline
def extent(samples: Samples, x: Floats) -> int:
    """Return the number of columns that a call's tiles have in all."""
    return len(samples.lanes) or len(x) * (len(samples.clients) > 0)


@helper
def open_tile(samples: Samples, start: int, x: Floats, work: Workspace) -> tuple[int, int, int]:
    """Load the next lanes into `work`, and return their number and the range of their turns.

    A tile is WIDTH lanes with all their clients, or else up to WIDTH of one client's turns.
    """
    if len(samples.lanes):
        end = start + 1
        while (
            end < min(start + WIDTH, len(samples.lanes))
            and samples.clients[end] == samples.clients[start]
        ):
            end += 1
        filled, first, last = consecutive(start, end, work.lanes), start, start + 1
        for column in range(WIDTH):
            work.lanes[column] = samples.lanes[work.lanes[column]]
    else:
        filled, first, last = consecutive(start, len(x), work.lanes), 0, len(samples.clients)
    work.filled[0] = filled
    work.epoch[0] = -1  # other trials have other shuffles
    transpose_lanes(x, work.lanes, work.x)
    clear(work.total)
    return filled, first, last


@inline
def turn_values(samples: Samples, values: Floats, turn: int, filled: int, work: Workspace) -> Pack:
    """Return the pack of the counts or the weights of a tile's turns."""
    if not len(samples.lanes):
        return repeat(values[turn])
    for column in range(WIDTH):
        work.reals[0, column] = values[turn + min(column, filled - 1)]
    return load(work.reals, 0)


@inline
def _add_losses(losses: Floats, filled: int, update: int, pack: Pack, work: Workspace) -> None:
    store(work.reals, 0, pack)
    for column in range(filled):
        losses[work.lanes[column], update] += work.reals[0, column]


@kernel
def mean_gradient(
    data: Any, noise: NoiseSource, samples: Samples, x: Floats, sums: Sums, work: Workspace
) -> None:
    first, start = samples.first, 0
    while start < extent(samples, x):
        filled, begin, end = open_tile(samples, start, x, work)
        trials = lane_values(samples.trials, work.lanes, work.words)
        for turn in range(begin, end):
            number = samples.clients[turn]
            client = number - samples.first_client
            counts = turn_values(samples, samples.counts, turn, filled, work)
            weight = turn_values(samples, samples.weights, turn, filled, work)
            loss = gradient(data, client, work.x, samples, trials, first, counts, work)
            add_noise(noise, trials, number, first, counts, work)
            add_scaled(work.total, weight, work.gradient)
            if len(sums.losses):
                _add_losses(sums.losses, filled, 0, weight * loss, work)
        add_to_lanes(work.total, work.lanes, filled, sums.result)
        start += filled


@kernel
def descend(
    data: Any,
    noise: NoiseSource,
    samples: Samples,
    steps: Steps,
    x: Floats,
    sums: Sums,
    work: Workspace,
) -> None:
    one, start = repeat(1.0), 0
    direction = work.velocity if len(steps.momentum) else work.gradient
    while start < extent(samples, x):
        filled, begin, end = open_tile(samples, start, x, work)
        trials = lane_values(samples.trials, work.lanes, work.words)
        step = lane_values(steps.step, work.lanes, work.reals)
        if len(steps.correction):
            transpose_lanes(steps.correction, work.lanes, work.correction)
        if len(steps.prox):
            store(work.keys, 0, lane_values(steps.prox, work.lanes, work.reals))
        if len(steps.momentum):
            store(work.keys, 1, lane_values(steps.momentum, work.lanes, work.reals))
        clear(work.iterates)
        for turn in range(begin, end):
            number = samples.clients[turn]
            client = number - samples.first_client
            weight = turn_values(samples, samples.weights, turn, filled, work)
            set_scaled(work.y, one, work.x)
            clear(direction)
            for t in range(len(steps.factors)):
                index = samples.first + t
                if len(steps.averaging):
                    add_scaled(work.iterates, weight * steps.averaging[t], work.y)
                loss = gradient(data, client, work.y, samples, trials, index, one, work)
                if len(sums.losses):
                    _add_losses(sums.losses, filled, t, weight * loss, work)
                add_noise(noise, trials, number, index, one, work)
                if len(steps.correction):
                    add_scaled(work.gradient, one, work.correction)
                if len(steps.prox):
                    add_difference(work.gradient, load(work.keys, 0), work.y, work.x)
                if len(steps.momentum):
                    for j in range(len(direction)):
                        kept = load(work.keys, 1) * load(direction, j)
                        store(direction, j, kept + load(work.gradient, j))
                add_scaled(work.y, step * -steps.factors[t], direction)
            add_difference(work.total, weight, work.x, work.y)
        add_to_lanes(work.total, work.lanes, filled, sums.result)
        add_to_lanes(work.iterates, work.lanes, filled, sums.iterates)
        start += filled


@kernel
def evaluate(data: Any, x: Floats, losses: Floats, gradients: Floats, work: Workspace) -> None:
    for start in range(0, len(x), WIDTH):
        filled = work.filled[0] = consecutive(start, len(x), work.lanes)
        transpose_lanes(x, work.lanes, work.x)
        store(work.reals, 0, loss_and_gradient(data, work))
        add_to_lanes(work.reals, work.lanes, filled, losses)
        add_to_lanes(work.gradient, work.lanes, filled, gradients)
