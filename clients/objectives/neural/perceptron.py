"""The built-in MLP under cross-entropy, with its backward pass written out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clients.objectives.neural.at_once import even_parts
from clients.objectives.neural.descent import step_sizes
from clients.objectives.neural.trainer import Trainer, Turn
from clients.protocol.calls import DescentCall, Sums
from clients.support.arrays import Floats, Ints

_VALUES_ABREAST = 2**20
"""The most parameters of the turns that step together. More would leave the cache."""
_LINE = 16
"""The numbers in a line of the cache. A product's rounding depends on where in one it starts."""

Stacks = list[Tensor]
"""Each layer's weights as [turns, inputs, outputs], and its biases as [turns, 1, outputs]."""


class PerceptronTrainer(Trainer):
    """Each layer's gradient is added where it is needed by the product that computes it.

    Autograd would store it first, and spend as long again on bookkeeping. `Trainer` is the test
    oracle.
    """

    def add_gradients(
        self, total: Tensor, scales: Floats, turn: Turn, drawn: Iterable[Ints]
    ) -> None:
        if self.noise.kind != "none":
            return super().add_gradients(total, scales, turn, drawn)
        totals, stacks = self._stacks(total[None]), self._stacks(self.net.vector[None])
        return self._add(totals, stacks, scales[:, None], (rows[None] for rows in drawn))

    def descend_abreast(self, call: DescentCall, spread: Callable[..., Iterator[Any]]) -> Sums:
        """Return plain SGD's sums. A few turns step together, and so share the cost of torch's calls."""
        turns, x = call.turns.listed(len(call.x)), self.net.tensor(call.x)
        assert turns.lanes is not None and self.batches
        lanes, starts, dim = turns.lanes, torch.empty_like(x), x.shape[1]
        steps = np.stack([-step_sizes(call, lane, x) for lane in range(len(x))], axis=1)
        torch._foreach_copy_(self._stacks(starts, turned=True), self._stacks(x))

        def moves(part: slice) -> Tensor:
            own = lanes[part]
            vectors = x.new_empty(len(own), dim + -dim % _LINE)[:, :dim]
            stacks, before = self._stacks(vectors, turned=True), [starts[lane] for lane in own]
            torch._foreach_copy_(vectors.unbind(), before)
            drawn = self.batches_of_each(call.samples, own, turns.clients[part], len(steps))
            self._add(stacks, stacks, steps[:, own], drawn)
            torch._foreach_sub_(vectors.unbind(), before)
            return vectors

        most = min(_VALUES_ABREAST // dim, self.profile.rows_fused // self.batches.size)
        parts = list(even_parts(0 * lanes, max(most, 1)))
        total = torch.zeros_like(x, dtype=torch.float64)
        wide = torch.empty_like(total)
        for part, moved in zip(parts, spread(moves, parts), strict=True):
            for lane, weight, move in zip(lanes[part], turns.weights[part], moved, strict=True):
                total[lane].sub_(wide[0].copy_(move), alpha=weight)
        torch._foreach_copy_(self._stacks(wide), self._stacks(total, turned=True))
        return Sums(wide.cpu().numpy())

    def _stacks(self, vectors: Tensor, turned: bool = False) -> Stacks:
        """If `turned`, the vectors hold hidden layers' weights transposed, for quicker products."""
        views = self.net.views(vectors)
        stacks = [view.mT if view.ndim == 3 else view[:, None] for view in views]
        if turned:
            stacks[:-2:2] = [view.view(view.mT.shape) for view in views[:-2:2]]
        return stacks

    def _add(self, totals: Stacks, stacks: Stacks, scales: Floats, drawn: Iterable[Ints]) -> None:
        """Add scales[t, i] times turn i's gradient on its sample t, at `stacks`, to its `totals`."""
        for scale, places in zip(self.net.tensor(scales[..., None, None]), drawn, strict=True):
            (rows,), _, targets = self.examples.take(places)
            shares = scale / places.shape[1]
            inputs, errors = _backpropagate(stacks, rows.flatten(2), targets, shares)
            if self.l2:
                for total, stack in zip(totals, stacks, strict=True):
                    total.addcmul_(stack, scale, value=self.l2)
            layers = zip(totals[::2], totals[1::2], inputs, errors, strict=True)
            for weight, bias, given, error in layers:
                weight.baddbmm_(given.mT, error)
                bias.add_(error.sum(1, keepdim=True))


def _backpropagate(
    stacks: Stacks, rows: Tensor, targets: Tensor, scales: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """Return each layer's input, and the scaled gradient of the batch's summed loss at its output."""
    inputs, weights, biases = [rows], stacks[::2], stacks[1::2]
    for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
        inputs.append(torch.baddbmm(bias, inputs[-1], weight).relu_())
    # A few classes would not fill the CPU's vectors, so the batch is the last axis here.
    shares = torch.baddbmm(biases[-1].mT, weights[-1].mT, inputs[-1].mT).softmax(1)
    errors = [shares.scatter_(1, targets[:, None], -1.0, reduce="add").mul_(scales).mT]
    for weight, given in zip(weights[:0:-1], inputs[:0:-1], strict=True):
        errors.insert(0, torch.bmm(errors[0], weight.mT).mul_(given.sign()))
    return inputs, errors
