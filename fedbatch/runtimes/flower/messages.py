"""What the server and its nodes send each other. A node's worker needs nothing of Flower for it."""

from dataclasses import dataclass, field

from clients.protocol.replies import Reply
from clients.protocol.requests import Request
from fedbatch.base.build import build_id
from fedbatch.masking.site import Attempt, MaskedReply, MaskedRequest

GREETING = "greeting"
"""The token of the empty batch that asks a node who it is."""


@dataclass(frozen=True)
class Work:
    """The requests about one problem."""

    problem: str
    """The problem as JSON, in which a node puts its own paths."""
    digests: dict[str, str]
    """The digests of the files that the requests need, by path."""
    requests: dict[str, Request | MaskedRequest]
    """The requests, under keys that are unique in their batch."""


@dataclass(frozen=True)
class Batch:
    """A round's one message to a node."""

    work: list[Work]
    deployed: bool = False
    build: str = field(default_factory=build_id)


@dataclass(frozen=True, kw_only=True)
class MaskedBatch(Batch):
    """One whose requests are all masked. With `boxes` it has none, and asks to open an attempt's own masks."""

    attempt: Attempt
    boxes: list[bytes] | None = None


@dataclass(frozen=True)
class Answers:
    partition: int
    partitions: int
    public_key: bytes
    replies: dict[str, Reply | MaskedReply]
    """The replies, under their requests' keys. A node without clients has none."""
    seeds: list[bytes] | None = None
    """Its boxed seed for each node, or each one's opened seed. None if it has restarted since the attempt began."""


@dataclass(frozen=True)
class NodeFailure:
    partition: int | None
    cause: str
