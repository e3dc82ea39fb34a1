"""The Grid that a hosted strategy sees: a node for each client, numbered from 0."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, cast

from flwr.app import ArrayRecord, Message, RecordDict
from flwr.serverapp import Grid

from strategies.flower.hosted.records import UnmetNeed

_POLLS, _IDLE_SECONDS, _BUSY_POLLS = 5, 2.5, 10**6
"""A strategy that asks for the nodes this often, and sleeps this long or asks that often, waits for more."""


class ClientGrid(Grid):
    """`exchange` takes a round's train messages, and returns the replies.

    Attributes:
        model: The model that `start` has given its `evaluate_fn` since the last exchange, if any.
        watches_evaluation: Whether the strategy's own code gets the replies to evaluate messages.
    """

    def __init__(self, M: int, exchange: Callable[[list[Message]], list[Message]]) -> None:
        self._M, self._exchange = M, exchange
        self._rounds, self._polls, self._first_poll = 0, 0, 0.0
        self.model: ArrayRecord | None = None
        self.watches_evaluation = False

    def note_model(self, server_round: int, arrays: ArrayRecord) -> None:
        """Serve as `evaluate_fn`. A round in which no one was asked to train passes here."""
        while self._rounds < server_round:
            self._pass_round([])
        self.model = arrays.copy()

    def get_node_ids(self) -> list[int]:
        idle = time.monotonic() - time.thread_time()
        self._polls, self._first_poll = self._polls + 1, self._first_poll if self._polls else idle
        if self._polls > _BUSY_POLLS or (
            self._polls >= _POLLS and idle - self._first_poll > _IDLE_SECONDS
        ):
            raise UnmetNeed(
                f"waits for more nodes than the scenario's {self._M}. "
                "Lower min_available_nodes, min_train_nodes and min_evaluate_nodes under `options`."
            )
        return list(range(self._M))

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        messages, self._polls = list(messages), 0
        kinds = {message.metadata.message_type for message in messages}
        if not kinds or kinds == {"evaluate"}:
            return _NoEvaluation() if kinds and self.watches_evaluation else []
        for kind in kinds - {"train"}:
            raise UnmetNeed(
                f'sends messages of the type "{kind}". Our clients answer "train" alone.'
            )
        for node in {message.metadata.dst_node_id for message in messages} - set(range(self._M)):
            raise UnmetNeed(f"sends a message to the node {node}, which the grid does not list.")
        return self._pass_round(messages)

    def _pass_round(self, messages: list[Message]) -> list[Message]:
        replies = self._exchange(messages)
        self._rounds, self.model = self._rounds + 1, None
        return replies

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def _absent(self, *_: Any) -> NoReturn:
        raise UnmetNeed(
            "uses more of the Grid than get_node_ids and send_and_receive, which are all that a scenario has."
        )

    push_messages = pull_messages = set_run = cast(Any, _absent)
    run = property(_absent)


class _NoEvaluation(list[Message]):
    """Replies that refuse to be read. A strategy that steers by them would quietly be another without them."""

    def __len__(self) -> NoReturn:
        raise UnmetNeed(
            "reads the replies to its evaluate messages, which our clients do not send. If it only reports them, "
            "set `options: {fraction_evaluate: 0}`, or have configure_evaluate return no messages."
        )

    __iter__ = __len__
