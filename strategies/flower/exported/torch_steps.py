"""Taking the gradients of a user's own torch loop, and moving its model as the server's method says."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import torch
from flwr.app import ArrayRecord
from torch import Tensor, nn
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from clients.objectives.neural.descent import descent
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.requests import Train
from strategies.flower.exported.instruction import CannotFollow
from strategies.flower.exported.node import NodeTurn
from strategies.flower.suspended import suspended


class Steps:
    """A hook on `optimizer.step()`. It hides each gradient from the optimizer, so that one moves nothing.

    Attributes:
        taken: The number of steps so far.
        is_done: Whether the model holds the turn's result.
    """

    def __init__(self, turn: NodeTurn, model: nn.Module) -> None:
        self._turn, self._named = turn, _trained_by_name(turn.arrays, model)
        # A tied parameter has several names, and counts once.
        self._names = list({id(p): name for name, p in reversed(self._named.items())}.values())
        self._names.sort(key=list(self._named).index)
        self._parameters = [self._named[name] for name in self._names]
        turn.followed["buffers"] = [name for name in turn.arrays if name not in self._named]
        wide = any(p.dtype == torch.float64 for p in self._parameters)
        self._vector = self._parameters[0].new_empty(
            sum(p.numel() for p in self._parameters), dtype=torch.float64 if wide else torch.float32
        )
        self._weights = self._views(self._vector)
        self.taken, self.is_done, self._depth = 0, False, 0
        self._progress = self._run()
        next(self._progress, None)
        self._handles = (
            register_optimizer_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(self._after_step),
        )

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._progress.close()

    def require_result(self, reply: ArrayRecord) -> None:
        for name, weights in zip(self._names, self._weights, strict=True):
            if name in reply and not _holds(
                weights.to(self._named[name].dtype), reply[name].numpy()
            ):
                raise CannotFollow(
                    f"its reply does not hold the {name!r} that the round reached. Reply with the model's "
                    "weights as the loop leaves them, and clip or add noise in a mod."
                )

    def _run(self) -> Generator[None, None, None]:
        """Serve the solver's calls. Each `yield` waits for the next gradient."""
        turn, names, vector = self._turn, self._names, self._vector
        solver, answer = suspended(lambda ask: turn.take(names, _Asking(ask))), None
        while True:
            try:
                call = solver.send(answer)
            except StopIteration as end:
                vector.copy_(torch.from_numpy(end.value[0]))
                break
            start = torch.tensor(call.x[0], dtype=vector.dtype, device=vector.device)
            vector.copy_(start)
            result = yield from (
                self._descend(call, start) if isinstance(call, DescentCall) else self._average(call)
            )
            answer = Sums(result.cpu().double().numpy()[None])
        self._load()
        self.is_done = True

    def _average(self, call: GradientCall) -> Generator[None, None, Tensor]:
        total, count = torch.zeros_like(self._vector), call.turns.counts.item()
        views = self._views(total)
        self._load()
        for _ in range(count):
            yield
            self._add_gradients(views, 1.0)
        return total.div_(count)

    def _descend(self, call: DescentCall, start: Tensor) -> Generator[None, None, Tensor]:
        views = None
        for total, factor in descent(call, 0, self._vector):
            self._load()
            yield
            self._add_gradients(views := views or self._views(total), factor)
        return start.sub_(self._vector)

    def _before_step(self, optimizer: Optimizer, args: Any, keywords: dict[str, Any]) -> Any:
        if not self._is_ours(optimizer):
            return None
        self._depth += 1
        if self._depth > 1:  # the same step, in a base class or an optimizer within
            return None
        closure, loss = args[1] if args[1:] else keywords.get("closure"), None
        if closure:
            with torch.enable_grad():
                loss = closure()
        self._gradients = [parameter.grad for parameter in self._parameters]
        if any(gradient is not None for gradient in self._gradients):
            self._check(optimizer)
            self.taken += 1
            next(self._progress, None)
        for parameter in self._parameters:
            parameter.grad = None
        return (args[:1], keywords | {"closure": lambda: loss}) if closure else None

    def _after_step(self, optimizer: Optimizer, *_: Any) -> None:
        if not self._is_ours(optimizer):
            return
        self._depth -= 1
        if not self._depth:  # the loop may still look at its gradients
            for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
                parameter.grad = gradient

    def _is_ours(self, optimizer: Optimizer) -> bool:
        """Return whether it holds any of the model's parameters. The hooks see every optimizer."""
        return not _held_by(optimizer.param_groups).isdisjoint(map(id, self._parameters))

    def _check(self, optimizer: Optimizer) -> None:
        H = self._turn.instruction.samples
        if self.is_done:
            raise CannotFollow(
                f"its loop calls optimizer.step() more than once for each of H = {H} batches."
            )
        if getattr(optimizer, "grad_scale", None) is not None:
            raise CannotFollow(
                "its fused optimizer gets scaled gradients. Call scaler.unscale_ before the step."
            )
        # An lr of 0 beside other rates is a way to freeze a group.
        held = _held_by(
            [g for g in optimizer.param_groups if g.get("lr") != 0] or optimizer.param_groups
        )
        for name, parameter in self._named.items():
            if parameter.grad is not None and id(parameter) not in held:
                raise CannotFollow(
                    f"{name!r} has a gradient, and the optimizer leaves it out. Use one optimizer for all "
                    "that is trained, and freeze the rest with requires_grad_(False)."
                )
        if self.taken in (1, H - 1):  # a look at every step would slow the loop
            for name, parameter, weights in zip(
                self._names, self._parameters, self._weights, strict=True
            ):
                if not torch.allclose(parameter, weights.to(parameter), 0, 0, equal_nan=True):
                    raise CannotFollow(
                        f"its loop changes {name!r} itself. Only optimizer.step() may."
                    )
        if not (self.taken or self._turn.instruction.round):
            logging.getLogger("flwr").info(
                "The strategy takes the steps, so the lr, momentum and weight decay of the app's %s are not used.",
                type(optimizer).__name__,
            )

    @torch.no_grad()
    def _add_gradients(self, views: list[Tensor], factor: float) -> None:
        pairs = [
            (v, p.grad) for v, p in zip(views, self._parameters, strict=True) if p.grad is not None
        ]
        gradients = [gradient.to_dense().to(view.device) for view, gradient in pairs]
        torch._foreach_add_([view for view, _ in pairs], gradients, alpha=factor)

    @torch.no_grad()
    def _load(self) -> None:
        torch._foreach_copy_(self._parameters, self._weights)

    def _views(self, vector: Tensor) -> list[Tensor]:
        pieces = vector.split([p.numel() for p in self._parameters])
        return [piece.view(p.shape) for piece, p in zip(pieces, self._parameters, strict=True)]


@dataclass(frozen=True)
class _Asking:
    """A source of gradients that passes each call on to the loop."""

    ask: Callable[[GradientCall | DescentCall], Sums]

    def has_kernel(self, request: Train) -> bool:
        return True

    def descend(self, call: DescentCall) -> Sums:
        return self.ask(call)

    def mean_gradient(self, call: GradientCall) -> Sums:
        return self.ask(call)


def _held_by(groups: list[dict[str, Any]]) -> set[int]:
    return {id(parameter) for group in groups for parameter in group["params"]}


def _trained_by_name(arrays: ArrayRecord, model: nn.Module) -> dict[str, Any]:
    """Return the parameters that are trained, under the message's names and in its order.

    An app may name them otherwise than the module does, so they are also matched by their order.
    """
    stored, parameters = model.state_dict(keep_vars=True), list(model.parameters())
    by_name = [stored[name] for name in arrays if name in stored]
    shapes = [tuple(array.shape) for array in arrays.values()]
    for tensors in (
        by_name,
        [*stored.values()],
        parameters,
        [p for p in parameters if p.requires_grad],
    ):
        if [getattr(tensor, "shape", None) for tensor in tensors] == shapes:
            break
    else:
        raise CannotFollow(
            "the message's arrays match the model's neither by name nor in their order."
        )
    trained = {name: p for name, p in zip(arrays, tensors, strict=True) if p.requires_grad}
    if not trained:
        raise CannotFollow("none of the message's arrays is a parameter that requires a gradient.")
    for name, parameter in trained.items():
        if not _holds(parameter, torch.from_numpy(arrays[name].numpy()).to(parameter.dtype)):
            raise CannotFollow(
                f"the model does not hold the server's {name!r} as the loop begins. Load it first."
            )
    return trained


def _holds(tensor: Tensor, values: Any) -> bool:
    """Return whether the tensor has these values, as far as their type can tell."""
    values = torch.as_tensor(values)
    own = tensor.detach().to(values)
    return own.shape == values.shape and torch.allclose(own, values, 0, 0, equal_nan=True)
