"""A round's requests, compiled once for each objective that implements the two generics."""

from typing import Any, NamedTuple

from clients.arrays import Floats, Ints
from clients.kernels.jit import inline, kernel
from clients.kernels.noise import NoiseLaw, add_noise
from clients.kernels.packs import WIDTH, Pack, anywhere, load, repeat, store
from clients.kernels.tiles import (
    Tile,
    Workspace,
    add_scaled,
    add_weighted,
    clear,
    lane_values,
    read_lanes,
    set_scaled,
    transpose_lanes,
    write_lanes,
)
from clients.streams import Key


class Samples(NamedTuple):
    """`requests.Samples`, cut to one cohort."""

    noise_key: Key
    row_key: Key
    trials: Ints
    first_client: int
    first: int
    counts: Floats
    weights: Floats


class Steps(NamedTuple):
    step: Floats
    factors: Floats
    momentum: float
    averaging: Floats
    """Empty unless the iterates are wanted."""
    prox: float
    corrections: Floats
    """[clients, lanes, dim], or empty."""


class Sums(NamedTuple):
    """What a kernel writes. Those that are not wanted have no lanes."""

    result: Floats
    iterates: Floats
    losses: Floats
    endpoints: Floats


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
def _add_losses(losses: Floats, start: int, update: int, pack: Pack, work: Workspace) -> None:
    store(work.reals, 0, pack)
    for lane in range(min(WIDTH, len(losses) - start)):
        losses[start + lane, update] += work.reals[0, lane]


@kernel
def mean_gradient(
    data: Any, law: NoiseLaw, samples: Samples, x: Floats, sums: Sums, work: Workspace
) -> None:
    key, first = samples.noise_key, samples.first
    for start in range(0, len(x), WIDTH):
        trials = lane_values(samples.trials, start, work.words)
        read_lanes(x, start, work)
        clear(work.total)
        for client in range(len(samples.weights)):
            number = samples.first_client + client
            counts = lane_values(samples.counts[client], start, work.reals)
            if not anywhere(counts > 0.0):
                continue
            weight = lane_values(samples.weights[client], start, work.reals)
            loss = gradient(data, client, work.x, samples, trials, first, counts, work)
            add_noise(law, key, trials, number, first, counts, work.gradient, work.noise)
            add_scaled(work.total, weight, work.gradient)
            _add_losses(sums.losses, start, 0, weight * loss, work)
        write_lanes(work.total, start, sums.result)


@kernel
def descend(
    data: Any, law: NoiseLaw, samples: Samples, steps: Steps, x: Floats, sums: Sums, work: Workspace
) -> None:
    one, key = repeat(1.0), samples.noise_key
    direction = work.velocity if steps.momentum else work.gradient
    for start in range(0, len(x), WIDTH):
        trials = lane_values(samples.trials, start, work.words)
        step = lane_values(steps.step, start, work.reals)
        read_lanes(x, start, work)
        clear(work.total)
        clear(work.iterates)
        for client in range(len(samples.weights)):
            number = samples.first_client + client
            weight = lane_values(samples.weights[client], start, work.reals)
            if not anywhere(weight > 0.0):
                continue
            if len(steps.corrections):
                transpose_lanes(steps.corrections[client], work.lanes, work.correction)
            set_scaled(work.y, one, work.x)
            clear(direction)
            for t in range(len(steps.factors)):
                index = samples.first + t
                if len(steps.averaging):
                    add_weighted(work.iterates, weight * steps.averaging[t], work.y)
                loss = gradient(data, client, work.y, samples, trials, index, one, work)
                if len(sums.losses):
                    _add_losses(sums.losses, start, t, weight * loss, work)
                add_noise(law, key, trials, number, index, one, work.gradient, work.noise)
                if len(steps.corrections):
                    add_scaled(work.gradient, one, work.correction)
                if steps.prox:
                    for j in range(len(direction)):
                        pull = steps.prox * (load(work.y, j) - load(work.x, j))
                        store(work.gradient, j, load(work.gradient, j) + pull)
                if steps.momentum:
                    for j in range(len(direction)):
                        kept = steps.momentum * load(direction, j)
                        store(direction, j, kept + load(work.gradient, j))
                add_scaled(work.y, step * -steps.factors[t], direction)
            add_weighted(work.total, weight, work.y)
            if len(sums.endpoints):
                write_lanes(work.y, start, sums.endpoints[client])
        write_lanes(work.total, start, sums.result)
        write_lanes(work.iterates, start, sums.iterates)


@kernel
def evaluate(data: Any, x: Floats, losses: Floats, gradients: Floats, work: Workspace) -> None:
    for start in range(0, len(x), WIDTH):
        read_lanes(x, start, work)
        store(work.reals, 0, loss_and_gradient(data, work))
        write_lanes(work.reals, start, losses)
        write_lanes(work.gradient, start, gradients)
