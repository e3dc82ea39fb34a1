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
from flwr.serverapp.strategy import FedAvg, Strategy
from flwr.supercore.task_identity import TaskIdentity

from clients.support import global_generators, plugins
from clients.support.arrays import Floats
from clients.support.errors import DataError
from strategies.flower.hosted.arguments import is_stock
from strategies.flower.hosted.grid import ClientGrid
from strategies.flower.hosted.records import (
    WHAT_CLIENTS_SEND,
    StrictMetrics,
    TrainRequest,
    UnmetNeed,
)
from strategies.flower.layout import Layout
from strategies.flower.suspended import suspended


class StrategyLane:
    """Call `go_on` with None, and then with the replies to each `request`, all while `hosting`.

    Attributes:
        x: The strategy's model, as [1, dim].
        request: What it asks for now. It is None once the strategy has ended.
    """

    def __init__(
        self, make: Callable[[], Strategy], layout: Layout, x: Floats, step: float, M: int, K: int
    ) -> None:
        self.x, self._layout, self._step = x, layout, step
        self.request: TrainRequest | None = None
        self._rounds = suspended(partial(_run, make, layout.unflatten(x), step, M, K))

    def go_on(self, replies: list[Message] | None) -> None:
        self.request = None
        try:
            messages, model = self._rounds.send(replies)
        except StopIteration as end:
            model = end.value
        except (UnmetNeed, DataError):
            raise
        except (Exception, SystemExit) as error:
            raise UnmetNeed(_in_words(error, replies)) from error
        else:
            idle = TrainRequest({}, self.x, self._step, 0.0)
            self.request = TrainRequest.of(messages, self._layout, self._step) if messages else idle
            self.x = self.request.x
        if model:  # which need not be the one that it sends
            if difference := self._layout.difference(model):
                raise UnmetNeed(f"returns a result in which {difference}.")
            self.x = self._layout.flatten(model)

    def go_on_or_diverge(self, replies: list[Message]) -> None:
        """Go on from replies that have blown up, on which an error is no fault of the strategy."""
        try:
            self.go_on(replies)
        except UnmetNeed:
            self.x = np.full_like(self.x, np.nan)

    @property
    def has_diverged(self) -> bool:
        return not np.isfinite(self.x).all()


def _in_words(error: BaseException, replies: list[Message] | None) -> str:
    """Return a strategy's error, with what about a scenario may have caused it."""
    place = f" at {line}" if (line := plugins.users_line(error)) else ""
    cause, hint = " ".join(str(error).split()).rstrip("."), ""
    if "Missing key(s) in state_dict" in cause:
        hint = (
            " In a scenario it gets the trained parameters alone, so load them with strict=False."
        )
    elif isinstance(error, AttributeError):
        hint = " If it must be set up first, name a function that returns it, as `strategy: file.py:function`."
    elif replies == []:
        hint = " No node answered in that round."
    elif replies:
        hint = f" {WHAT_CLIENTS_SEND}"
    return f"raised {type(error).__name__}{place}: {cause}.{hint}"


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
    if isinstance(strategy, FedAvg):
        if not grid.watches_evaluation:
            strategy.fraction_evaluate = 0.0  # no one would answer
        aggregate = strategy.train_metrics_aggr_fn
        strategy.train_metrics_aggr_fn = lambda *given: StrictMetrics(dict(aggregate(*given)))
    # A user's own rule may reject every update of a step that tuning tries, and is right to.
    aggregated = _note_aggregates(strategy) if is_stock(type(strategy).aggregate_train) else []
    result = strategy.start(
        grid=grid,
        initial_arrays=start,
        num_rounds=K,
        train_config=ConfigRecord({"lr": step}),
        evaluate_fn=grid.note_model,
    )
    if not isinstance(getattr(result, "arrays", None), ArrayRecord):
        raise UnmetNeed("returns no Result from its `start`.")
    if aggregated and not any(aggregated) and not result.arrays:
        raise _NeverAggregates("returns no model from aggregate_train in any round.")
    return result.arrays or grid.model


def _note_aggregates(strategy: Any) -> list[bool]:
    """Return a list that will say, for each round with replies, whether the strategy made a model of them."""
    aggregate, made = strategy.aggregate_train, []

    def noting(server_round: int, replies: Any) -> Any:
        result = aggregate(server_round, replies)
        if replies:
            made.append(result[0] is not None)
        return result

    strategy.aggregate_train = noting
    return made


class _NeverAggregates(UnmetNeed):
    """Flower's strategies say why in a warning, as Bulyan does with too few nodes."""


@contextmanager
def hosting(name: str) -> Iterator[None]:
    """Make this process fit for running strategies, and turn their errors into one message."""
    log, warnings = logging.getLogger("flwr"), list[logging.LogRecord]()
    # This is private to Flower, but no Message can be made without it.
    for attribute in ("task_id", "run_id", "node_id"):
        try:
            getattr(TaskIdentity, attribute)
        except RuntimeError:
            setattr(TaskIdentity, attribute, 1)
    with (
        global_generators.held(),
        # Flower logs a dozen lines for each round of each trial.
        mock.patch.object(log, "isEnabledFor", lambda level: level >= logging.WARNING),
        mock.patch.object(log, "handle", warnings.append),
        mock.patch.object(gc, "collect", lambda *_: 0),  # QFedAvg has it called for each reply
        # A generator that is made without a seed takes one from here.
        mock.patch.object(np.random.bit_generator, "randbits", random.getrandbits, create=True),
    ):
        try:
            yield
        except UnmetNeed as need:
            why = warnings[-1:] if isinstance(need, _NeverAggregates) else []
            raise DataError(
                " ".join([name, str(need), *(each.getMessage() for each in why)])
            ) from need.__cause__
