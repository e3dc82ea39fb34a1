"""A module seen as flat vectors."""

from collections.abc import Container, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from clients.objectives.neural.copying import working_copy
from clients.support.arrays import Floats
from clients.support.errors import DataError


class Flat:
    """A copy of a module, whose trained parameters are views of one `vector`. Tied ones count once.

    The vector has the widest of their types. Those of another type are copied from it at each call.
    """

    def __init__(self, module: nn.Module, every_buffer: bool = False) -> None:
        """Unless `every_buffer`, those that are not stored or lie in `eval_layers` are constants."""
        self.module = module = working_copy(module)
        self.eval_layers = [
            layer for layer in module.modules() if module.training and not layer.training
        ]
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.names, self.parameters = list(trained), list(trained.values())
        if not self.parameters:
            raise DataError("the model needs trainable parameters", "objective.model")
        self.vector = self.joined([p.detach() for p in self.parameters])
        self._shapes = [as_real(p).shape for p in self.parameters]
        pairs = list(zip(self.parameters, self.views(self.vector), strict=True))
        self._aliased = [(p, view) for p, view in pairs if p.dtype == view.dtype]
        self._copied = [(p, view) for p, view in pairs if p.dtype != view.dtype]
        if copied := self._copied:
            module.register_forward_pre_hook(lambda *_: _fill(copied))
        self.realias()
        stored = module.state_dict()
        self.buffer_names = [
            name
            for name, _ in module.named_buffers()
            if every_buffer
            or (
                name in stored
                and not _is_pruning_mask(name, stored)
                and module.get_submodule(name.rpartition(".")[0]) not in self.eval_layers
            )
        ]

    def realias(self) -> None:
        """Take back parameters that a forward pass moved, as `flatten_parameters` does on CUDA."""
        for parameter, view in self._aliased:
            if parameter.data_ptr() != view.data_ptr():
                parameter.data = view.copy_(parameter.detach())

    def load(self, x: Tensor, buffers: Floats | None, training: bool) -> None:
        """Set the module's parameters, buffers and mode.

        Layers that the factory put in evaluation mode, such as a frozen BatchNorm, stay there.
        """
        self.vector.copy_(x)
        _fill(self._copied)
        if buffers is not None and len(buffers):
            self.buffers = buffers
        self.module.train(training)
        for layer in self.eval_layers:
            layer.training = False

    def gradients(self, loss: Tensor) -> tuple[Tensor, ...]:
        """Return each parameter's gradient, which is zero if the loss does not use it."""
        return torch.autograd.grad(loss, self.parameters, materialize_grads=True)

    @staticmethod
    def joined(tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([as_real(tensor).reshape(-1) for tensor in tensors])

    def views(self, vectors: Tensor) -> list[Tensor]:
        """Return each parameter's part of the last axis, in its own shape."""
        pieces = vectors.split([shape.numel() for shape in self._shapes], dim=-1)
        return [
            piece.view(vectors.shape[:-1] + shape)
            for piece, shape in zip(pieces, self._shapes, strict=True)
        ]

    def tensor(self, values: Floats) -> Tensor:
        return torch.tensor(values, dtype=self.vector.dtype, device=self.vector.device)

    @property
    def is_mixed(self) -> bool:
        """Whether some parameters have another type than the vector."""
        return bool(self._copied)

    def perturbed(self, scale: float) -> Tensor:
        """Return the vector plus Gaussian noise of this scale, the same at each call."""
        noise = torch.randn(self.vector.shape, generator=torch.Generator().manual_seed(0))
        return self.vector + scale * noise.to(self.vector)

    def zero_sum(self) -> Tensor:
        """Return zeros to add gradients to. In half precision, a long sum would stop growing."""
        return torch.zeros_like(
            self.vector, dtype=torch.promote_types(self.vector.dtype, torch.float32)
        )

    def frozen(self) -> dict[str, Tensor]:
        """Return the tensors of the state_dict that training leaves as they are."""
        moving = {*map(id, self.parameters), *map(id, self._buffers())}
        stored = self.module.state_dict(keep_vars=True).items()
        return {name: v for name, v in stored if torch.is_tensor(v) and id(v) not in moving}

    @property
    def tensors(self) -> list[Tensor]:
        """The trained parameters, and then the buffers."""
        return [*self.parameters, *self._buffers()]

    def _buffers(self) -> list[Tensor]:
        return [self.module.get_buffer(name) for name in self.buffer_names]

    def frozen_summary(self) -> Floats:
        """Return two numbers for each frozen tensor: its length and a projection.

        Unlike a hash, they survive the rounding of another machine.
        """
        summary = []
        for tensor in self.frozen().values():
            if tensor.is_floating_point():
                values = tensor.detach().to_dense().reshape(-1).float().nan_to_num(0, 0, 0)
                signs = torch.arange(len(values), device=values.device)
                signs.mul_(7919).remainder_(13).sub_(6)
                summary.append([values.norm().item(), (values * signs).sum().item() / 6])
        return np.array(summary)

    @property
    def buffers(self) -> Floats:
        own = map(as_real, self._buffers())
        return np.concatenate([np.zeros(0), *(as_numbers(buffer).ravel() for buffer in own)])

    @buffers.setter
    def buffers(self, values: Floats) -> None:
        for buffer, piece in zip(self._buffers(), self.as_buffers(values), strict=True):
            as_real(buffer).copy_(piece)

    def as_buffers(self, values: Floats) -> list[Tensor]:
        """Return each buffer's part of the last axis, in its own shape and type."""
        start, pieces = 0, []
        for buffer in map(as_real, self._buffers()):
            piece = torch.tensor(values[..., start : start + buffer.numel()])
            piece = piece.reshape(values.shape[:-1] + buffer.shape).contiguous()
            pieces.append((piece if buffer.is_floating_point() else piece.round()).to(buffer.dtype))
            start += buffer.numel()
        return pieces


def as_real(tensor: Tensor) -> Tensor:
    """Return a complex tensor with a last axis for its two parts, and any other as it is."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _fill(pairs: list[tuple[nn.Parameter, Tensor]]) -> None:
    for parameter, view in pairs:
        as_real(parameter.data).copy_(view)


def _is_pruning_mask(name: str, stored: Container[str]) -> bool:
    return name.endswith("_mask") and f"{name.removesuffix('_mask')}_orig" in stored


def as_numbers(tensor: Tensor) -> Floats:
    return tensor.detach().to("cpu", torch.float64, copy=True).numpy()
