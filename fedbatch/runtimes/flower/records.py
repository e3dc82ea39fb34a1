"""A message's content: bytes, under a token that a repeated request shares with the first."""

from typing import Any

from flwr.app import ConfigRecord, RecordDict

PIECE_BYTES = 1_000_000
"""Flower moves two records at a time and gives each 30 s, so these arrive on a line of 70 kB/s."""


def pack(data: bytes, token: str) -> RecordDict:
    """Return the bytes as a message's content, under this token."""
    pieces = enumerate(range(0, len(data) or 1, PIECE_BYTES))
    return RecordDict(
        {f"{token} {n}": ConfigRecord({"data": data[at : at + PIECE_BYTES]}) for n, at in pieces}
    )


def token_of(content: RecordDict) -> str:
    return next(iter(content)).partition(" ")[0]


def unpack(content: RecordDict) -> bytes:
    token = token_of(content)
    pieces: list[Any] = [content[f"{token} {n}"]["data"] for n in range(len(content))]
    return b"".join(pieces)


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
