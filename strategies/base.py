"""A strategy is two pure functions over explicit state. This class makes them a Flower Strategy."""

import logging
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from clients.arrays import Floats
from clients.requests import Reply, Training
from strategies.conventional import Conversation
from strategies.rounds import Round
from strategies.schedules import Schedule

State = dict[str, Floats]
"""`x`, the model as [lanes, dim], and whatever else the strategy remembers."""


class TrainingOnly(Strategy):
    """A Flower Strategy without a separate round of evaluation messages."""

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> %s", self)


@dataclass(kw_only=True)
class FederatedStrategy(TrainingOnly):
    """Subclasses give `ask` and `update`, and know no objective.

    `step`, `schedule` and `min_nodes` serve `start`, in a Flower app of one's own. A scenario
    passes its steps, one a lane, with each `Round`.
    """

    H: int = 1
    step: float | None = None
    schedule: str = "constant"
    min_nodes: int = 2

    remembers: ClassVar[bool] = False
    """Whether the state has a `memory`: a vector for each client, as [M, lanes, dim]."""

    @abstractmethod
    def ask(self, state: State, round: Round) -> Training:
        """What clients should compute in this round."""

    @abstractmethod
    def update(self, state: State, reply: Reply, round: Round) -> State:
        """The next state, given the weighted average of the clients' replies."""

    def initial_state(self, x: Floats, M: int) -> State:
        return {"x": x} | ({"memory": np.zeros((M, *x.shape))} if self.remembers else {})

    def message_bytes(self, dim: int, itemsize: int) -> float:
        """Between the server and one client in a round, both ways together."""
        return 2 * dim * itemsize

    @property
    def samples_per_round(self) -> int:
        return self.H

    @property
    def draws_clients(self) -> bool:
        """Whether `ask` picks clients at random, by the weights it finds in the round."""
        return False

    def minibatch_size(self, M: int) -> int | None:
        """If this is minibatch SGD under some name, the samples a client puts into each update."""
        return None

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        *args: Any,
        **kwargs: Any,
    ) -> Result:
        if self.step is None:
            raise ValueError(f"{type(self).__name__} needs a step, such as step=0.1")
        self._rounds, self._base_step = num_rounds, np.array([float(self.step)])
        self._conversation = Conversation(grid, initial_arrays, self.min_nodes)
        if self.draws_clients:
            self._conversation.learn_sizes(initial_arrays)
        self._state = self.initial_state(
            self._conversation.flatten(initial_arrays), len(self._conversation.nodes)
        )
        return super().start(grid, initial_arrays, num_rounds, *args, **kwargs)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        index, H = server_round - 1, self.samples_per_round
        samples = self._conversation.samples(index * H, H)
        schedule = Schedule(self.schedule)
        self._round = Round(
            index, self._rounds, H, samples, self._base_step, schedule, samples.weights[:, 0]
        )
        return self._conversation.ask(self.ask(self._state, self._round), server_round, config)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord | None]:
        reply, metrics = self._conversation.average(replies, by_size=not self.draws_clients)
        self._state = self.update(self._state, reply, self._round)
        return self._conversation.unflatten(self._state["x"]), metrics
