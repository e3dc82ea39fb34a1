"""A message's content: one array of bytes, which Flower moves in few requests and in chunks."""

from typing import Any

import numpy as np
from flwr.app import ArrayRecord, RecordDict

from fedbatch.study import codec

MAX_MESSAGE_BYTES = 256_000_000


def pack(value: Any) -> RecordDict:
    return RecordDict({"fedbatch": ArrayRecord([np.frombuffer(codec.encode(value), np.uint8)])})


def unpack(content: RecordDict) -> Any:
    return codec.decode(content.array_records["fedbatch"].to_numpy_ndarrays()[0].tobytes())


def size(content: RecordDict) -> int:
    return content.array_records["fedbatch"].count_bytes()
