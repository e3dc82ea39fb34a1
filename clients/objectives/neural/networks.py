"""The built-in networks, and a module seen as flat vectors."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from clients.arrays import Floats
from clients.errors import DataError


def mlp(shape: Sequence[int], hidden: Sequence[int], outputs: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, width in itertools.pairwise([math.prod(shape), *hidden, outputs]):
        layers += [nn.Linear(inputs, width), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def cnn(shape: Sequence[int], outputs: int) -> nn.Module:
    """For images of [channels, height, width]."""
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise DataError(
            "cnn needs images of at least 4 × 4, from an .npz or idx file. Use mlp.",
            "objective.model",
        )
    channels, height, width = shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), outputs)),
    )


class Flat:
    """A module whose trained parameters are views of one `vector`. Tied ones count once."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.resting = [
            layer for layer in module.modules() if module.training and not layer.training
        ]
        self.parameters = [p for p in module.parameters() if p.requires_grad]
        if len({p.dtype for p in self.parameters}) != 1:
            raise DataError(
                "the model needs trainable parameters, all of one dtype", "objective.model"
            )
        self.vector = self.joined([p.detach() for p in self.parameters])
        for parameter, view in zip(self.parameters, self.views(self.vector), strict=True):
            parameter.data = view

    def set_training(self, training: bool) -> None:
        """Layers that the factory put in evaluation mode, such as a frozen BatchNorm, stay there."""
        self.module.train(training)
        for layer in self.resting:
            layer.training = False

    @staticmethod
    def joined(tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([tensor.reshape(-1) for tensor in tensors])

    def views(self, vector: Tensor) -> list[Tensor]:
        pieces = vector.split([p.numel() for p in self.parameters])
        return [piece.view(p.shape) for piece, p in zip(pieces, self.parameters, strict=True)]

    def tensor(self, values: Floats) -> Tensor:
        return torch.tensor(values, dtype=self.vector.dtype, device=self.vector.device)

    @property
    def buffers(self) -> Floats:
        return np.concatenate(
            [
                np.zeros(0),
                *(b.detach().double().cpu().numpy().ravel() for b in self.module.buffers()),
            ]
        )

    @buffers.setter
    def buffers(self, values: Floats) -> None:
        start = 0
        for buffer in self.module.buffers():
            piece = torch.tensor(values[start : start + buffer.numel()]).view(buffer.shape)
            buffer.copy_(piece if buffer.is_floating_point() else piece.round())
            start += buffer.numel()
