"""The built-in MLP under cross-entropy, with its backward pass written out."""

import torch
from torch import Tensor

from clients.arrays import Floats
from clients.objectives.neural.cohort import TorchCohort
from clients.requests import Samples


class PerceptronCohort(TorchCohort):
    """Each layer's gradient is added where it is needed by the product that computes it.

    Autograd would store it first, and spend as long again on bookkeeping. `TorchCohort` is the
    test oracle.
    """

    def add_gradients(
        self, total: Tensor, scales: Floats, client: int, samples: Samples, lane: int
    ) -> None:
        if self.noise.kind != "none":
            return super().add_gradients(total, scales, client, samples, lane)
        vector = self.net.vector
        layers, sums = _layers(self.net.views(vector)), _layers(self.net.views(total))
        drawn = self._places(client, samples, lane, len(scales))
        for scale, places in zip(scales.tolist(), drawn, strict=True):
            rows, targets = self.training.batch(client, places)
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
    """Each layer's input, and the gradient of the batch's summed loss at its output."""
    inputs = [rows]
    for weight, bias in layers[:-1]:
        inputs.append(torch.nn.functional.linear(inputs[-1], weight, bias).relu_())
    shares = torch.nn.functional.linear(inputs[-1], *layers[-1]).softmax(1)
    errors = [shares.scatter_(1, targets[:, None], -1.0, reduce="add")]
    for (weight, _), given in zip(layers[:0:-1], inputs[:0:-1], strict=True):
        errors.insert(0, (errors[0] @ weight).mul_(given.sign()))
    return inputs, errors
