"""Rounds whose server is a Flower Strategy, with an instance of its own in each lane."""

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Self, cast

import numpy as np

from clients.protocol.replies import Description, Update
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.support import global_generators
from clients.support.arrays import Floats
from strategies.aggregators.inbox import Inbox
from strategies.federation.costs import Costs
from strategies.federation.server import Asked, Server, ServerState
from strategies.flower.hosted import arguments
from strategies.flower.hosted.algorithm import LOSS, PROX, Flower
from strategies.flower.hosted.guest import Guest, hosting
from strategies.flower.hosted.records import Unmet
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
    guests: list[Guest] = field(default_factory=list)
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

    def ask(self, state: ServerState, index: int) -> Asked:
        if index == 0:
            self._invite(state.arrays["x"])
        asked, orders = super().ask(state, index), [guest.order for guest in self.guests]
        x = np.concatenate([(guest.order or guest).x for guest in self.guests])
        step, prox = np.array(
            [(order.step, order.prox) if order else (0, 0) for order in orders], float
        ).T
        steps, shared = (
            replace(asked.request.steps, base=step),
            {PROX: prox[:, None]} if prox.any() else {},
        )
        return replace(asked, request=replace(asked.request, x=x, steps=steps, shared=shared))

    def attendance(self, round: Round) -> Attendance:
        available, lanes = super().attendance(round), len(self.guests)
        is_asked = np.zeros((lanes, len(round.weights)), bool)
        for own, guest in zip(is_asked, self.guests, strict=True):
            own[list(guest.order.messages) if guest.order else slice(None)] = (
                guest.order is not None or _diverged(guest)
            )

        def asked_of(turns: Turns) -> Turns:
            turns = turns.listed(lanes)
            return turns.take(is_asked[turns.lanes, turns.clients])

        invited = asked_of(available.invited)
        answering = (
            invited if available.answering is available.invited else asked_of(available.answering)
        )
        anyone = (answering.totals(None, lanes) > 0).astype(float)
        return Attendance(invited, answering, anyone, anyone)

    def update(self, state: ServerState, asked: Asked, reply: Update) -> Costs:
        # As for our own methods, traffic counts the models, and neither losses nor the config.
        losses, request = reply.messages.pop(LOSS, None), replace(asked.request, shared={})
        inbox = self.admit(state, asked, reply)
        self._answer(asked, inbox, losses)
        state.arrays = {"x": np.concatenate([guest.x for guest in self.guests])}
        return self.costs(replace(asked, request=request), reply, inbox)

    def _answer(self, asked: Asked, inbox: Inbox, losses: Floats | None) -> None:
        """Give each strategy its replies, and let it run until it asks again."""
        round, turns = asked.round, inbox.turns
        models, sizes = asked.request.x[turns.lanes] - inbox.vectors, self._sizes(asked)
        with hosting(self._name):
            for lane, guest in enumerate(self.guests):
                if not (order := guest.order):
                    continue
                rows, replies = np.flatnonzero(turns.lanes == lane), []
                for row, client in zip(rows.tolist(), turns.clients[rows].tolist(), strict=True):
                    metrics = {SIZE_KEY: sizes[lane, client]} | (
                        {} if losses is None else {LOSS: losses[row].item()}
                    )
                    replies.append(
                        order.reply(client, self.layout.split(models[row, None]), metrics)
                    )
                global_generators.seed(round.stream, f"flower {round.trials[lane]} {round.index}")
                is_tame = np.abs(models[rows]).max(initial=0) < _BLOWN_UP * self.scale
                try:
                    guest.go_on(replies)
                except Exception:
                    if is_tame:
                        raise
                    guest.x = np.full_like(guest.x, np.nan)
                if is_tame and _diverged(guest) and losses is not None and (losses[rows] < 0).any():
                    raise Unmet("gives NaN, perhaps since this objective's losses can be negative.")
                if guest.order and round.index + 1 == round.K:
                    raise Unmet(
                        "has its clients train more than once in a round, and the others may not."
                    )

    @property
    def _name(self) -> str:
        return self.algorithm.strategy.rpartition(":")[2]

    def _invite(self, x: Floats) -> None:
        algorithm, first, (_, maker) = (
            self.algorithm,
            self.first,
            arguments.find(self.algorithm.strategy),
        )
        given = algorithm.key_values.items()
        by_lane = {name: v[:, 0].tolist() for name, v in given if isinstance(v, np.ndarray)}
        with hosting(self._name):
            for lane, step in enumerate(first.base_step.tolist()):
                own = algorithm.with_values(
                    {name: values[lane] for name, values in by_lane.items()}
                )
                make = partial(arguments.make, maker, own.arguments(step))
                self.guests.append(
                    Guest(make, self.layout, x[lane, None], step, len(first.weights), first.K)
                )
                global_generators.seed(first.stream, f"flower {first.trials[lane]} start")
                self.guests[lane].go_on(None)

    def _sizes(self, asked: Asked) -> dict[tuple[int, int], float]:
        """Return "num-examples" by lane and client: its rows, or its weight on that scale where a draw changes it."""
        invited, round = asked.attendance.invited, asked.round
        sizes = invited.weights * self.rows * round.participants / len(round.weights)
        whole = (
            int(n) if abs(n - size) < 1e-9 * size else size
            for size, n in zip(sizes.tolist(), np.rint(sizes), strict=True)
        )
        return dict(
            zip(
                zip(cast(Floats, invited.lanes).tolist(), invited.clients.tolist(), strict=True),
                whole,
                strict=True,
            )
        )


def _diverged(guest: Guest) -> bool:
    return not np.isfinite(guest.x).all()
