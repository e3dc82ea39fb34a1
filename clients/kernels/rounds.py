"""A round's requests, compiled once for each objective that implements the two generics."""

from typing import Any, NamedTuple

from clients.arrays import Floats, Ints
from clients.kernels.jit import kernel
from clients.kernels.noise import NoiseLaw, add_noise
from clients.kernels.packs import WIDTH, Pack, load, repeat, store
from clients.kernels.tiles import (
    Tile,
    Workspace,
    add_scaled,
    clear,
    lane_values,
    read_lanes,
    set_scaled,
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


def gradient(
    data: Any,
    client: int,
    y: Tile,
    samples: Samples,
    trials: Pack,
    first: int,
    counts: Pack,
    work: Workspace,
) -> None:
    """Generic: set `work.gradient` to the mean gradient at y of `counts` samples from `first`."""


def loss_and_gradient(data: Any, work: Workspace) -> Pack:
    """Generic: return the exact loss at `work.x`, and set `work.gradient`."""


@kernel
def mean_gradient(
    data: Any, law: NoiseLaw, samples: Samples, x: Floats, total: Floats, work: Workspace
) -> None:
    for start in range(0, len(x), WIDTH):
        trials = lane_values(samples.trials, start, work.words)
        read_lanes(x, start, work.x)
        clear(work.total)
        for client in range(len(samples.weights)):
            number, first = samples.first_client + client, samples.first
            counts = lane_values(samples.counts[client], start, work.reals)
            gradient(data, client, work.x, samples, trials, first, counts, work)
            add_noise(
                law, samples.noise_key, trials, number, first, counts, work.gradient, work.noise
            )
            weight = lane_values(samples.weights[client], start, work.reals)
            add_scaled(work.total, weight, work.gradient)
        write_lanes(work.total, start, total)


@kernel
def descend(
    data: Any,
    law: NoiseLaw,
    samples: Samples,
    steps: Steps,
    x: Floats,
    total: Floats,
    work: Workspace,
) -> None:
    one = repeat(1.0)
    direction = work.velocity if steps.momentum else work.gradient
    for start in range(0, len(x), WIDTH):
        trials = lane_values(samples.trials, start, work.words)
        step = lane_values(steps.step, start, work.reals)
        read_lanes(x, start, work.x)
        clear(work.total)
        for client in range(len(samples.weights)):
            number = samples.first_client + client
            set_scaled(work.y, one, work.x)
            clear(direction)
            for t in range(len(steps.factors)):
                index = samples.first + t
                gradient(data, client, work.y, samples, trials, index, one, work)
                add_noise(
                    law, samples.noise_key, trials, number, index, one, work.gradient, work.noise
                )
                if steps.momentum:
                    for j in range(len(direction)):
                        kept = steps.momentum * load(direction, j)
                        store(direction, j, kept + load(work.gradient, j))
                add_scaled(work.y, step * -steps.factors[t], direction)
            add_scaled(work.total, lane_values(samples.weights[client], start, work.reals), work.y)
        write_lanes(work.total, start, total)


@kernel
def evaluate(data: Any, x: Floats, losses: Floats, gradients: Floats, work: Workspace) -> None:
    for start in range(0, len(x), WIDTH):
        read_lanes(x, start, work.x)
        store(work.reals, 0, loss_and_gradient(data, work))
        write_lanes(work.reals, start, losses)
        write_lanes(work.gradient, start, gradients)
