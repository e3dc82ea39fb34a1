"""A message's content: bytes, under a token that a repeated request shares with the first."""

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, RecordDict

_MOST_IN_ONE_PIECE = 4_000_000


def pack(data: bytes, token: str) -> RecordDict:
    """Return the bytes as a message's content, under this token.

    Flower moves a ConfigRecord in the fewest requests, but only an array in chunks.
    """
    if len(data) <= _MOST_IN_ONE_PIECE:
        return RecordDict({token: ConfigRecord({"data": data})})
    return RecordDict({token: ArrayRecord([np.frombuffer(data, np.uint8)])})


def token_of(content: RecordDict) -> str:
    return next(iter(content))


def unpack(content: RecordDict) -> bytes:
    record = content[token_of(content)]
    if isinstance(record, ArrayRecord):
        return record.to_numpy_ndarrays()[0].tobytes()
    data = record["data"]
    assert isinstance(data, bytes)
    return data


def size(content: RecordDict) -> int:
    return content[token_of(content)].count_bytes()
