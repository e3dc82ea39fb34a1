"""Kernels for fᵢ(x) = ½xᵀAᵢx − bᵢᵀx."""

from typing import NamedTuple

from clients.arrays import Floats
from clients.kernels import rounds
from clients.kernels.jit import implements, inline
from clients.kernels.packs import Pack, load, repeat, store
from clients.kernels.tiles import Tile, Workspace


class Quadratics(NamedTuple):
    A: Floats
    b: Floats


@inline
def _set_gradient(data: Quadratics, client: int, y: Tile, out: Tile) -> None:
    A, b, dim = data.A[client], data.b[client], len(y)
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
) -> None:
    _set_gradient(data, client, y, work.gradient)


@implements(rounds.loss_and_gradient, Quadratics)
def _loss_and_gradient(data: Quadratics, work: Workspace) -> Pack:
    _set_gradient(data, 0, work.x, work.gradient)
    twice = repeat(0.0)
    for j in range(len(work.x)):
        twice += load(work.x, j) * (load(work.gradient, j) - data.b[0, j])
    return 0.5 * twice
