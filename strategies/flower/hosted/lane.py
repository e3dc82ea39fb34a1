"""One lane's strategy, whose `start` is held up at each round until the clients have replied."""

import gc
import logging
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp.strategy import Strategy
from flwr.supercore.task_identity import TaskIdentity

from clients.support import global_generators, plugins
from clients.support.arrays import Floats
from clients.support.errors import DataError
from strategies.flower.hosted.arguments import is_stock
from strategies.flower.hosted.grid import ClientGrid
from strategies.flower.hosted.records import WHAT_CLIENTS_SEND, Order, Unmet
from strategies.flower.layout import Layout
from strategies.flower.suspended import suspended


class Guest:
    """Call `go_on` with None, and then with the replies to each `order`, all while `hosting`.

    Attributes:
        x: The strategy's model, as [1, dim].
        order: What it asks for now. It is None once the strategy has ended.
    """

    def __init__(
        self, make: Callable[[], Strategy], layout: Layout, x: Floats, step: float, M: int, K: int
    ) -> None:
        self.x, self._layout, self._step = x, layout, step
        self.order: Order | None = None
        self._rounds = suspended(partial(_run, make, layout.unflatten(x), step, M, K))

    def go_on(self, replies: list[Message] | None) -> None:
        self.order = None
        try:
            messages, model = self._rounds.send(replies)
        except StopIteration as end:
            model = end.value
        else:
            self.order = Order.of(messages, self._layout, self._step)
            self.x = self.order.x
        if model:  # which need not be the one that it sends
            if difference := self._layout.difference(model):
                raise Unmet(f"returns a result in which {difference}.")
            self.x = self._layout.flatten(model)


@np.errstate(all="ignore")  # a diverging lane is a result, not a fault
def _run(
    make: Callable[[], Strategy],
    start: ArrayRecord,
    step: float,
    M: int,
    K: int,
    ask: Callable[[Any], Any],
) -> ArrayRecord | None:
    strategy, grid = make(), ClientGrid(M, lambda messages: ask((messages, grid.model)))
    grid.watches_evaluation = not is_stock(type(strategy).aggregate_evaluate)
    result = strategy.start(
        grid=grid,
        initial_arrays=start,
        num_rounds=K,
        train_config=ConfigRecord({"lr": step}),
        evaluate_fn=grid.note_model,
    )
    if not isinstance(getattr(result, "arrays", None), ArrayRecord):
        raise Unmet("returns no Result from its `start`.")
    return result.arrays or grid.model


@contextmanager
def hosting(name: str) -> Iterator[None]:
    """Make this process fit for running strategies, and turn their errors into one message."""
    log = logging.getLogger("flwr")
    for attribute in (
        "task_id",
        "run_id",
        "node_id",
    ):  # private to Flower, but no Message can be made without
        try:
            getattr(TaskIdentity, attribute)
        except RuntimeError:
            setattr(TaskIdentity, attribute, 1)
    with (
        global_generators.held(),
        mock.patch.object(log, "disabled", True),  # a dozen lines for each round of each trial
        mock.patch.object(gc, "collect", lambda *_: 0),  # QFedAvg has it called for each reply
        # A generator that is made without a seed takes one from here.
        mock.patch.object(np.random.bit_generator, "randbits", random.getrandbits, create=True),
    ):
        try:
            yield
        except Unmet as need:
            raise DataError(f"{name} {need}") from None
        except (Exception, SystemExit) as error:
            if isinstance(error, DataError):
                raise
            place = f", at {line}," if (line := plugins.users_line(error)) else ""
            cause = " ".join(str(error).split()).rstrip(".")
            raise DataError(
                f"{name}{place} raised {type(error).__name__}: {cause}. {WHAT_CLIENTS_SEND}"
            ) from error
