"""A Grid on which a message reaches every node and every node answers, or the run fails."""

import time
from collections.abc import Iterable
from typing import Any

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedbatch.errors import RunError
from fedbatch.runtimes.flower.records import unpack

_POLL_SECONDS = 0.005


class Fleet:
    """Stands in for the Grid in `Strategy.start`. Flower's own waits up to 3 s between polls."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def send_and_receive(self, messages: Iterable[Message], timeout: float) -> list[Message]:
        """One reply from each part of the federation, in the parts' order."""
        return [reply for message in messages for reply in self._broadcast(message.content)]

    def _broadcast(self, content: RecordDict) -> list[Message]:
        asked: set[int] = set()
        waiting: set[str] = set()
        replies: dict[int, Message] = {}
        parts = None
        while len(replies) != parts:
            new = set(self.grid.get_node_ids()) - asked
            waiting.update(
                self.grid.push_messages([Message(content, node, "train") for node in new])
            )
            asked |= new
            time.sleep(_POLL_SECONDS)
            for reply in self.grid.pull_messages(waiting):
                waiting.discard(reply.metadata.reply_to_message_id)
                if reply.has_error():
                    raise RunError(
                        f"node {reply.metadata.src_node_id} failed: {reply.error.reason}"
                    )
                answer: dict[str, Any] = unpack(reply.content)
                if "fault" in answer:
                    raise RunError(f"node {answer['part']} failed: {answer['fault']}")
                replies[answer["part"]], parts = reply, answer["parts"]
        return [replies[part] for part in sorted(replies)]
