"""A call's mean gradients from many batches at a time. Going turn by turn is the plain twin."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clients.data.shards import places_within
from clients.objectives.neural import stacking
from clients.objectives.neural.trainer import Trainer, sample_seed
from clients.protocol.calls import GradientCall, Sums
from clients.support.arrays import Floats, Ints


def mean_gradient_at_once(
    trainer: Trainer,
    call: GradientCall,
    spread: Callable[..., Iterator[Any]],
    fused: bool,
    most: int,
) -> Sums:
    """Return the call's sums, from up to `most` batches at a time: of one lane if `fused`, or else of any."""
    turns, samples, profile = call.turns.listed(len(call.x)), call.samples, trainer.profile
    assert turns.lanes is not None and call.buffers is not None
    order = np.argsort(turns.lanes, kind="stable")
    owners, offsets = np.repeat(order, turns.counts[order]), places_within(turns.counts[order])
    lanes, clients, indices = turns.lanes[owners], turns.clients[owners], samples.first + offsets
    scales, buffers = (turns.weights / turns.counts)[owners], call.buffers[turns.lanes]
    starts = trainer.net.tensor(call.x)

    def gradients(part: Ints) -> tuple[Tensor, Floats]:
        net, task, own, before = trainer.net, trainer.task, lanes[part], buffers[owners[part]]
        batches = trainer.examples.take(trainer.rows(samples, own, clients[part], indices[part]))
        drawn = np.c_[own, clients[part], indices[part]].tolist() if profile.random else []
        seeds, shares = [sample_seed(samples, *each) for each in drawn], net.tensor(scales[part])
        net.load(starts[own[0]], None, training=True)
        if fused:
            last = profile.channels_last
            return stacking.fused_gradient(net, task, batches, shares, seeds, last)[None], before
        vectors = starts[torch.from_numpy(own)]
        each, after = stacking.stacked_gradients(net, task, batches, vectors, seeds, before)
        return each.mul_(shares[:, None]), after

    total = torch.zeros(call.x.shape, dtype=torch.float64)
    # A batch needs the buffers that the one before it in its turn has left.
    waves = offsets if buffers.size else 0 * offsets
    for wave in (np.flatnonzero(waves == number) for number in range(waves.max() + 1)):
        parts = [wave[part] for part in even_parts(lanes[wave] * fused, most)]
        for part, (found, after) in zip(parts, spread(gradients, parts), strict=True):
            total.index_add_(0, torch.from_numpy(lanes[part][: len(found)]), found.double())
            buffers[owners[part]] = after
    result, statistics = total.numpy(), np.zeros(call.buffers.shape)
    if trainer.l2:
        result += trainer.l2 * turns.totals(turns.weights, len(call.x)) * call.x
    np.add.at(statistics, turns.lanes, turns.weights[:, None] * buffers)
    return Sums(result, buffers=statistics)


def even_parts(groups: Ints, most: int) -> Iterator[slice]:
    """Yield slices of at most so many entries, each within one run of equal `groups`."""
    edges = [*np.flatnonzero(np.diff(groups, prepend=-1)).tolist(), len(groups)]
    for start, end in pairwise(edges):
        size = -(-(end - start) // -(-(end - start) // most))
        yield from (slice(first, min(first + size, end)) for first in range(start, end, size))
