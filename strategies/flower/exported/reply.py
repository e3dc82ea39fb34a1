"""The answer of a ClientApp in any framework, from a function that gives gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict

from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.requests import Train
from strategies.flower.exported.instruction import FOLLOWED_KEY, CannotFollow
from strategies.flower.exported.node import NodeTurn
from strategies.flower.layout import Layout

GradientFunction = Callable[[list[Any]], list[Any]]


def reply(
    message: Message, gradient: GradientFunction, num_examples: int, context: Context | None = None
) -> Message:
    """Return a ClientApp's answer to one of fedbatch's Flower strategies.

    Args:
        message: The message that the ClientApp got.
        gradient: A function that takes the model as a list of NumPy arrays, and returns its gradient on a fresh sample.
        num_examples: The client's number of examples, which is its weight.
        context: The node's context, which holds its state under a method that has any.

    Returns:
        The reply, for the ClientApp's `train` function to return.

    >>> app = ClientApp()  # doctest: +SKIP
    >>> @app.train()  # doctest: +SKIP
    ... def train(message, context):
    ...     return fedbatch.reply(message, lambda arrays: [2 * x for x in arrays], 100, context)
    """
    turn = NodeTurn(message, context)
    buffers = turn.layout.evident_buffers
    trained = turn.layout.only(name for name in turn.arrays if name not in buffers)
    start = {name: array.numpy() for name, array in turn.arrays.items()}
    reached = turn.take(list(trained.shapes), _Function(gradient, start, trained))
    content = RecordDict(
        {
            "arrays": ArrayRecord({**turn.arrays, **trained.unflatten(reached)}),
            "metrics": MetricRecord({turn.instruction.size_key: num_examples}),
            FOLLOWED_KEY: turn.followed,
        }
    )
    return Message(content, reply_to=message)


@dataclass(frozen=True)
class _Function:
    """A user's function as the source of a solver's gradients."""

    gradient: GradientFunction
    start: dict[str, Any]
    trained: Layout

    def has_kernel(self, request: Train) -> bool:
        return False

    def descend(self, call: DescentCall) -> Sums:
        raise NotImplementedError

    def mean_gradient(self, call: GradientCall) -> Sums:
        model, total = self.start | self.trained.split(call.x), np.zeros(call.x.shape)
        for _ in range(count := call.turns.counts.item()):
            found = list(self.gradient(list(model.values())))
            shapes, wanted = list(map(np.shape, found)), [each.shape for each in model.values()]
            if shapes != wanted:
                raise CannotFollow(f"its gradient has the shapes {shapes}, and the model {wanted}.")
            own = (g for name, g in zip(model, found, strict=True) if name in self.trained.shapes)
            total += np.concatenate(list(map(np.ravel, own)))
        return Sums(total / count)
