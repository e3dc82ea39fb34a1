"""The kernel of `private_mean_gradient`, for linear and softmax models."""

import math
from typing import NamedTuple

import numpy as np

from clients.kernels import linear, rounds, softmax
from clients.kernels.functions import log
from clients.kernels.jit import implements
from clients.kernels.noise import GAUSSIAN, fill_noise
from clients.kernels.packs import WIDTH, Pack, absolute, anywhere, load, repeat, sqrt, store, where
from clients.kernels.streams import fraction
from clients.kernels.tiles import Tile, Workspace, add_scaled, dot, lane_values, set_scaled
from clients.support.arrays import Floats
from clients.support.streams import Key


class Clients(NamedTuple):
    model: softmax.Clients
    """With one class, it stands for a linear model."""
    lengths: Floats
    """The length of each row."""
    clip: Floats
    multipliers: Floats
    key: Key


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
    clients, classes, reals, one = data.model.clients, data.model.classes, work.reals, repeat(1.0)
    number, size, slot = samples.first_client + client, clients.sizes[client], np.int64(0)
    store(reals, 0, counts)  # a tile's turns are one client's, and so of equal counts
    rate = min(1.0, reals[0, 0] * clients.batch / size) if clients.batch else 1.0
    bound = lane_values(data.clip, work.lanes, reals)
    fill_noise(GAUSSIAN, 0.0, data.key, trials, number, first, len(y), work.noise)
    set_scaled(work.gradient, bound * data.multipliers[number], work.noise)
    places, position, stretch = repeat(-1.0), 0, 1 / math.log1p(-rate)
    while True:
        store(
            reals,
            0,
            log(1.0 - fraction(samples.row_key, trials, number, first, position)) * stretch,
        )
        for lane in range(WIDTH):
            reals[0, lane] = np.floor(reals[0, lane])
        places, position = places + load(reals, 0) + 1.0, position + 1
        if not anywhere(places < size):
            break
        drawn = where(places < size, places, 0.0)
        store(reals, 0, drawn)
        for lane in range(work.filled[0]):
            reals[1, lane] = data.lengths[clients.starts[client] + int(reals[0, lane])]
        length = load(reals, 1)
        if classes == 1:
            linear.find_slopes(clients, client, drawn, y, one, slot, work)
            length *= absolute(load(reals, 0))
        else:
            softmax.find_slopes(data.model, client, drawn, one, y, work)
            length *= sqrt(dot(work.noise, work.noise, classes))
        factor = where(places < size, bound / where(length > bound, length, bound), 0.0)
        if classes == 1:
            linear.add_drawn_rows(clients.rows, slot, factor, work.gradient, work)
        else:
            for c in range(classes):
                store(work.noise, c, factor * load(work.noise, c))
            softmax.add_drawn_rows(data.model, client, work)
    set_scaled(work.gradient, repeat(1 / (rate * size)), work.gradient)
    add_scaled(work.gradient, repeat(clients.l2), y)
    return repeat(0.0)
