"""Kernels for fᵢ(x) = ½xᵀAᵢx − bᵢᵀx."""

from typing import NamedTuple

from clients.kernels import rounds
from clients.kernels.jit import implements, inline, kernel
from clients.kernels.noise import NoiseSource, add_noise
from clients.kernels.packs import Pack, load, repeat, sqrt, store
from clients.kernels.tiles import Tile, Workspace, add_difference, add_to_lanes, clear, lane_values
from clients.support.arrays import Floats


class Quadratics(NamedTuple):
    A: Floats
    b: Floats


class Eigenbases(NamedTuple):
    """Aᵢ = Q·diag(values)·Qᵀ, and bᵢ in that basis."""

    into: Floats
    back: Floats
    values: Floats
    b: Floats
    zeros: Floats


@inline
def _set_affine(A: Floats, b: Floats, y: Tile, out: Tile) -> None:
    """Set `out` to A·y − b."""
    dim = len(b)
    # Two rows at a time share their loads of y, which would otherwise set the pace.
    for upper in range(0, dim, 2):
        lower = min(upper + 1, dim - 1)
        first, second = repeat(-b[upper]), repeat(-b[lower])
        for j in range(dim):
            coordinate = load(y, j)
            first += A[upper, j] * coordinate
            second += A[lower, j] * coordinate
        store(out, upper, first)
        store(out, lower, second)


@implements(rounds.gradient, Quadratics)
def _gradient(
    data: Quadratics,
    client: int,
    y: Tile,
    samples: rounds.Samples,
    trials: Pack,
    first: int,
    counts: Pack,
    work: Workspace,
) -> Pack:
    _set_affine(data.A[client], data.b[client], y, work.gradient)
    return repeat(0.0)


@implements(rounds.loss_and_gradient, Quadratics)
def _loss_and_gradient(data: Quadratics, work: Workspace) -> Pack:
    _set_affine(data.A[0], data.b[0], work.x, work.gradient)
    twice = repeat(0.0)
    for j in range(len(work.x)):
        twice += load(work.x, j) * (load(work.gradient, j) - data.b[0, j])
    return 0.5 * twice


@kernel
def mean_gradient_pooled(
    pooled: Quadratics,
    noise: NoiseSource,
    samples: rounds.Samples,
    x: Floats,
    total: Floats,
    work: Workspace,
) -> None:
    """Do as `rounds.mean_gradient` where every client has a turn in every lane, with one product."""
    start = 0
    while start < rounds.extent(samples, x):
        filled, begin, end = rounds.open_tile(samples, start, x, work)
        trials = lane_values(samples.trials, work.lanes, work.words)
        _set_affine(pooled.A[0], pooled.b[0], work.x, work.gradient)
        for turn in range(begin, end):
            number, counts = samples.clients[turn], repeat(samples.counts[turn])
            add_noise(noise, trials, number, samples.first, counts, work, samples.weights[turn])
        add_to_lanes(work.gradient, work.lanes, filled, total)
        start += filled


@kernel
def descend_at_once(
    data: Eigenbases,
    noise: NoiseSource,
    samples: rounds.Samples,
    steps: rounds.Steps,
    x: Floats,
    total: Floats,
    work: Workspace,
) -> None:
    """Do as `rounds.descend` under Gaussian noise, with one draw for all of a client's steps.

    That is exact in distribution, since the client's endpoint is Gaussian.
    """
    one, start = repeat(1.0), 0
    while start < rounds.extent(samples, x):
        filled, begin, end = rounds.open_tile(samples, start, x, work)
        trials = lane_values(samples.trials, work.lanes, work.words)
        step = lane_values(steps.step, work.lanes, work.reals)
        for turn in range(begin, end):
            number = samples.clients[turn]
            client = number - samples.first_client
            clear(work.gradient)
            add_noise(noise, trials, number, samples.first, one, work)
            # Rotating the draw makes the result independent of which eigenvectors were picked.
            _set_affine(data.into[client], data.zeros, work.gradient, work.noise)
            _set_affine(data.into[client], data.zeros, work.x, work.y)
            for j in range(len(work.y)):
                mean, variance = load(work.y, j), repeat(0.0)
                for factor in steps.factors:
                    eta = step * factor
                    kept = 1.0 - eta * data.values[client, j]
                    mean = kept * mean + eta * data.b[client, j]
                    variance = kept * kept * variance + eta * eta
                store(work.y, j, mean + sqrt(variance) * load(work.noise, j))
            _set_affine(data.back[client], data.zeros, work.y, work.gradient)
            weight = rounds.turn_values(samples, samples.weights, turn, filled, work)
            add_difference(work.total, weight, work.x, work.gradient)
        add_to_lanes(work.total, work.lanes, filled, total)
        start += filled
