"""Arrays, requests and plain containers as bytes, for messages and the cache. Never pickle."""

import dataclasses
from typing import Any

import msgpack
import numpy as np

from clients import requests

_CLASSES = {
    name: value for name, value in vars(requests).items() if dataclasses.is_dataclass(value)
}


def encode(value: Any) -> bytes:
    return msgpack.packb(value, default=_to_plain)


def decode(data: bytes) -> Any:
    return msgpack.unpackb(data, object_hook=_from_plain)


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"__array__": value.dtype.str, "shape": value.shape, "data": value.tobytes()}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(
        value, "local_update"
    ):  # a plugin, which each node loads from its own copy of the file
        return value.source
    if type(value) in _CLASSES.values():
        return {"__class__": type(value).__name__, **vars(value)}
    raise TypeError(f"cannot send or store a {type(value).__name__}")


def _from_plain(value: dict[str, Any]) -> Any:
    if "__array__" in value:
        return np.frombuffer(value["data"], value["__array__"]).reshape(value["shape"]).copy()
    if "__class__" in value:
        cls: Any = _CLASSES[value.pop("__class__")]
        return cls(**value)
    return value
