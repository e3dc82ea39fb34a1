"""The two names that make an ordinary torch ClientApp follow our strategies."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

from flwr.app import Context, Message

from strategies.flower.exported.instruction import FOLLOWED_KEY, CannotFollow
from strategies.flower.exported.node import NodeTurn, instruction_in

if TYPE_CHECKING:
    from strategies.flower.exported.torch_batches import Batches

TrainFunction = Callable[[Message, Context], Message]


@dataclass
class _Call:
    """A call of the app's train function. Under another strategy than ours, it has no turn."""

    turn: NodeTurn | None
    batches: "Batches | None" = None


_current_call: ContextVar[_Call] = ContextVar("call")


def follow(train: TrainFunction) -> TrainFunction:
    """Have a torch app's train function follow fedbatch's strategies. Its loop must use `batches`.

    Under any other strategy, the function runs as it did before.

    Args:
        train: The function. This goes below `@app.train()`.

    >>> @app.train()  # doctest: +SKIP
    ... @fedbatch.follow
    ... def train(message, context): ...
    """

    @wraps(train)
    def following(message: Message, context: Context) -> Message:
        return _answer(train, message, context)

    return following


def batches(model: Any, loader: Any, epochs: int = 1) -> Any:
    """Return the H batches that the server asks for, in place of the loader.

    The loop's `optimizer.step()` then hands each gradient to the server's method, which moves the model.

    Args:
        model: The module that the loop trains, with the server's weights.
        loader: A DataLoader, or anything else that gives batches.
        epochs: The number of passes that the loop makes. They share the H batches equally.

    >>> loss = train(model, fedbatch.batches(model, loader), lr=0.1)  # doctest: +SKIP
    """
    if (call := _current_call.get(None)) is None:
        raise CannotFollow("put @fedbatch.follow on its train function, below @app.train().")
    if call.turn is None:
        return loader
    if call.batches is not None:
        raise CannotFollow("it calls fedbatch.batches twice. Call it once, before the loop.")
    from strategies.flower.exported.torch_batches import Batches  # only now is torch needed

    call.batches = Batches(call.turn, model, loader, epochs)
    return call.batches


def _answer(train: TrainFunction, message: Message, context: Context) -> Message:
    call = _Call(NodeTurn(message, context) if instruction_in(message) else None)
    token = _current_call.set(call)
    try:
        reply = train(message, context)
    finally:
        _current_call.reset(token)
        if call.batches is not None:
            call.batches.close()
    if call.turn is None or reply.has_error():
        return reply
    if call.batches is None:
        raise CannotFollow("its loop must go over fedbatch.batches(model, loader).")
    call.batches.finish(reply.content)
    reply.content[FOLLOWED_KEY] = call.turn.followed
    return reply
