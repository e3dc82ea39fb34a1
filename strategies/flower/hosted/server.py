"""Rounds whose server is a Flower Strategy, with an instance of its own in each lane."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from clients.protocol.replies import Description, Update
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support import global_generators
from clients.support.arrays import Floats
from clients.support.errors import DataError
from strategies.aggregators.inbox import Inbox
from strategies.federation.costs import Costs
from strategies.federation.server import Asked, Server, ServerState
from strategies.flower.hosted import arguments
from strategies.flower.hosted.algorithm import LOSS, PROX, Flower
from strategies.flower.hosted.lane import StrategyLane, hosting
from strategies.flower.hosted.records import TrainRequest, UnmetNeed
from strategies.flower.layout import SIZE_KEY, Layout
from strategies.schedulers import Attendance

_BLOWN_UP = 1e6
"""A strategy that raises on models this many times the first one's size has diverged, and is not at fault."""


@dataclass(frozen=True, kw_only=True)
class HostingServer(Server):
    """The strategy sees all the clients as nodes. Of those that it asks, the scenario's absent ones stay silent."""

    algorithm: Flower
    layout: Layout
    rows: float
    """The number of all the clients' rows."""
    scale: float
    """The size of the first model, and at least 1."""
    strategies: list[StrategyLane] = field(default_factory=list)
    """Each lane's strategy, from the first round on."""

    @classmethod
    def of(cls, server: Server, described: Description) -> Self:
        shapes = {name: tuple(shape) for name, shape in described.shapes.items()}
        shapes = shapes or {"0": described.start.shape}  # as ArrayRecord([x]) names it
        return cls(
            **{each.name: getattr(server, each.name) for each in fields(Server)},
            layout=Layout(shapes, dict.fromkeys(shapes, "float64")),
            rows=float(described.rows.sum()),
            scale=float(np.abs(described.start).max(initial=1)),
        )

    def ask(self, state: ServerState, index: int, absent: tuple[int, ...] = ()) -> Asked:
        if index == 0:
            self._start(state.arrays["x"])
        asked = super().ask(state, index, absent)
        requests = [
            strategy.request or TrainRequest({}, strategy.x, 0.0, 0.0)
            for strategy in self.strategies
        ]
        prox = np.array([[each.prox] for each in requests])
        request = replace(
            asked.request,
            x=np.concatenate([each.x for each in requests]),
            steps=replace(asked.request.steps, base=np.array([each.step for each in requests])),
            shared={PROX: prox} if prox.any() else {},
        )
        return replace(asked, request=request)

    def attendance(self, round: Round, state: ServerState) -> Attendance:
        available, lanes = super().attendance(round, state), len(self.strategies)
        is_asked = np.zeros((lanes, len(round.weights)), bool)
        for own, strategy in zip(is_asked, self.strategies, strict=True):
            if strategy.request:
                own[list(strategy.request.messages)] = True
            elif strategy.has_diverged:  # it is billed to the end, as ours are
                own[:] = True

        def asked_of(turns: Turns) -> Turns:
            turns = turns.listed(lanes)
            return turns.take(is_asked[turns.lanes, turns.clients])

        invited = asked_of(available.invited)
        answering = (
            invited if available.answering is available.invited else asked_of(available.answering)
        )
        anyone = (answering.totals(None, lanes) > 0).astype(float)
        present = Attendance(invited, answering, anyone, anyone, available.state)
        if not available.state or len(invited) == len(available.invited.listed(lanes)):
            return present
        # The clock has waited for all who could have been asked.
        scheduler, clock = cast(Any, self.algorithm.round_scheduler), self.roster.clock
        longest, needed = (scheduler.ended(each, clock, lanes)[1] for each in (available, present))
        if np.any(anyone * (longest != needed)):
            raise DataError(
                "this Flower strategy asks only some of the nodes, which differ in speed, so its rounds "
                "have no length that is known beforehand. Give it a deadline, or use `participation`."
            )
        return present

    def update(self, state: ServerState, asked: Asked, reply: Update) -> Costs:
        # As for our own methods, traffic counts the models, and neither losses nor the config.
        losses, request = reply.messages.pop(LOSS, None), replace(asked.request, shared={})
        inbox = self.admit(state, asked, reply)
        self._answer(asked, inbox, losses)
        state.arrays = {"x": np.concatenate([strategy.x for strategy in self.strategies])}
        return self.close(state, replace(asked, request=request), reply, inbox)

    def _answer(self, asked: Asked, inbox: Inbox, losses: Floats | None) -> None:
        """Give each strategy its replies, and let it run until it asks again."""
        round, turns, sizes = asked.round, inbox.turns, self._sizes(asked)
        models = asked.request.x[turns.lanes] - inbox.vectors
        with self._hosting():
            for lane, strategy in enumerate(self.strategies):
                if not strategy.request:
                    continue
                rows, replies = np.flatnonzero(turns.lanes == lane), []
                for row, client in zip(rows.tolist(), turns.clients[rows].tolist(), strict=True):
                    metrics = {SIZE_KEY: _whole_if_near(sizes[lane, client].item())}
                    if losses is not None:
                        metrics[LOSS] = losses[row].item()
                    replies.append(
                        strategy.request.reply(
                            client, self.layout.split(models[row, None]), metrics
                        )
                    )
                global_generators.seed(round.stream, f"flower {round.trials[lane]} {round.index}")
                if np.abs(models[rows]).max(initial=0) < _BLOWN_UP * self.scale:
                    strategy.go_on(replies)
                    if strategy.has_diverged and losses is not None and (losses[rows] < 0).any():
                        raise UnmetNeed(
                            "gives NaN, perhaps since this objective's losses can be negative."
                        )
                else:
                    strategy.go_on_or_diverge(replies)
                if strategy.request and round.index + 1 == round.K:
                    raise UnmetNeed(
                        "has its clients train more than once in a round, and the others may not."
                    )

    def _start(self, x: Floats) -> None:
        algorithm, first = self.algorithm, self.first
        _, maker = arguments.find(algorithm.strategy)
        by_lane = {
            n: v[:, 0].tolist()
            for n, v in algorithm.key_values.items()
            if isinstance(v, np.ndarray)
        }
        with self._hosting():
            for lane, step in enumerate(first.base_step.tolist()):
                own = algorithm.with_values({name: v[lane] for name, v in by_lane.items()})
                make = partial(arguments.make, maker, own.arguments(step))
                self.strategies.append(
                    StrategyLane(
                        make, self.layout, x[lane, None], step, len(first.weights), first.K
                    )
                )
                global_generators.seed(first.stream, f"flower {first.trials[lane]} start")
                self.strategies[lane].go_on(None)

    @contextmanager
    def _hosting(self) -> Iterator[None]:
        try:
            with hosting(self.algorithm.strategy.rpartition(":")[2]):
                yield
        except DataError:
            self.strategies.clear()  # which ends their threads
            raise

    def _sizes(self, asked: Asked) -> Floats:
        """Return "num-examples" as [lanes, M]: a client's rows, or on that scale the weight that a draw gave it."""
        invited, M = asked.attendance.invited, len(asked.round.weights)
        sizes = np.zeros((len(self.strategies), M))
        sizes[invited.lanes, invited.clients] = invited.weights
        return sizes * self.rows * asked.round.participants / M


def _whole_if_near(size: float) -> float:
    return round(size) if math.isclose(size, round(size)) else size
