"""Arrays, requests and plain containers as bytes, for messages and the cache. Never pickle."""

import dataclasses
from importlib import import_module
from typing import Any, cast

import msgpack
import numpy as np

_MODULES = (
    "clients.data.survey",
    "clients.protocol.replies",
    "clients.protocol.requests",
    "clients.protocol.schedules",
    "clients.protocol.turns",
    "fedbatch.base.progress",
    "fedbatch.engine.outcomes",
    "fedbatch.engine.snapshots",
    "fedbatch.engine.trajectory",
    "fedbatch.masking.fixed_point",
    "fedbatch.masking.sealing",
    "fedbatch.masking.site",
    "fedbatch.runtimes.flower.events",
    "fedbatch.runtimes.flower.messages",
    "fedbatch.tuning.heat",
    "fedbatch.tuning.stages",
    "clients.protocol.client_states",
    "strategies.federation.costs",
    "strategies.federation.server",
)
"""The modules whose dataclasses bytes may become."""


def encode(value: Any) -> bytes:
    return msgpack.packb(value, default=_to_plain)


def decode(data: bytes) -> Any:
    return msgpack.unpackb(data, object_hook=_from_plain)


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"__array__": value.dtype.str, "shape": value.shape, "data": value.tobytes()}
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value) and (cls := type(value)).__module__ in _MODULES:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"__class__": f"{cls.__module__}:{cls.__name__}", **fields}
    raise TypeError(f"cannot send or store a {type(value).__name__}")


def _from_plain(value: dict[str, Any]) -> Any:
    if "__array__" in value:
        return np.frombuffer(value["data"], value["__array__"]).reshape(value["shape"]).copy()
    if "__class__" in value:
        module, _, name = value.pop("__class__").partition(":")
        cls: Any = getattr(import_module(module), name, None) if module in _MODULES else None
        if not dataclasses.is_dataclass(cls) or cls.__module__ != module:
            raise ValueError(f"{module}.{name} is not one of our records")
        return cast(Any, cls)(**value)
    return value
