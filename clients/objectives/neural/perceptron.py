"""The built-in MLP under cross-entropy, with its backward pass written out."""

import torch
from torch import Tensor

from clients.objectives.neural.trainer import Trainer, Turn
from clients.support.arrays import Floats


class PerceptronTrainer(Trainer):
    """Each layer's gradient is added where it is needed by the product that computes it.

    Autograd would store it first, and spend as long again on bookkeeping. `Trainer` is the test
    oracle.
    """

    def add_gradients(self, total: Tensor, scales: Floats, turn: Turn) -> None:
        if self.noise.kind != "none":
            return super().add_gradients(total, scales, turn)
        net = self.net
        vector, layers, sums = net.vector, _layers(net.views(net.vector)), _layers(net.views(total))
        drawn = self.rows_of_each(turn, len(scales))
        for scale, places in zip(scales.tolist(), drawn, strict=True):
            (rows,), _, targets = self.examples.take(places)
            inputs, errors = _backpropagate(layers, rows.flatten(1), targets)
            if self.l2:
                total.add_(vector, alpha=scale * self.l2)
            for (weight, bias), given, error in zip(sums, inputs, errors, strict=True):
                weight.addmm_(error.T, given, alpha=scale / len(places))
                bias.add_(error.sum(0), alpha=scale / len(places))
        return None


def _layers(views: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    return list(zip(views[::2], views[1::2], strict=True))


def _backpropagate(
    layers: list[tuple[Tensor, Tensor]], rows: Tensor, targets: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """Return each layer's input, and the gradient of the batch's summed loss at its output."""
    inputs = [rows]
    for weight, bias in layers[:-1]:
        inputs.append(torch.nn.functional.linear(inputs[-1], weight, bias).relu_())
    shares = torch.nn.functional.linear(inputs[-1], *layers[-1]).softmax(1)
    errors = [shares.scatter_(1, targets[:, None], -1.0, reduce="add")]
    for (weight, _), given in zip(layers[:0:-1], inputs[:0:-1], strict=True):
        errors.insert(0, (errors[0] @ weight).mul_(given.sign()))
    return inputs, errors
