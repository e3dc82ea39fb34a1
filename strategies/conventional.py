"""Requests and replies in Flower's conventional records, for ClientApps that users write.

A message holds the model under "arrays" and the request under "config". A reply holds one
ArrayRecord like the model, and one MetricRecord with "num-examples".
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict

from clients.arrays import Floats

SIZE_KEY = "num-examples"
STEPPED_KEY = "fedbatch-stepped"
"""Marks a reply to `mean_gradient` that holds x − step·ḡ, and not ḡ."""


class Layout:
    """The names, shapes and types of a model's arrays."""

    def __init__(self, model: ArrayRecord) -> None:
        self.like = {name: array.numpy() for name, array in model.items()}

    def flatten(self, arrays: ArrayRecord) -> Floats:
        parts = [arrays[name].numpy().ravel() for name in self.like]
        return np.concatenate(parts, dtype=np.float64)[None]

    def unflatten(self, x: Floats) -> ArrayRecord:
        ends = np.cumsum([like.size for like in self.like.values()])
        record = ArrayRecord()
        for (name, like), values in zip(self.like.items(), np.split(x[0], ends), strict=False):
            exact = values if like.dtype.kind == "f" else np.rint(values)
            record[name] = Array(exact.reshape(like.shape).astype(like.dtype))
        return record


def reply(
    message: Message, gradient: Callable[[list[Any]], list[Any]], num_examples: int
) -> Message:
    """Return a ClientApp's answer to one of fedbatch's Flower strategies.

    Args:
        message: The message that the ClientApp got.
        gradient: Takes the model as a list of NumPy arrays, and returns its gradient on a fresh sample.
        num_examples: The client's number of examples, which is its weight.
    """
    record = message.content.array_records["arrays"]
    config = cast(Any, message.content.config_records["config"])
    start, metrics = record.to_numpy_ndarrays(), {SIZE_KEY: num_examples}
    arrays = start
    if config["request"] == "mean_gradient":
        arrays = [np.zeros(x.shape) for x in start]
        for _ in range(config["samples"]):
            for total, part in zip(arrays, gradient(start), strict=True):
                total += part / config["samples"]
        if "step" in config:
            arrays = [x - config["step"] * g for x, g in zip(start, arrays, strict=True)]
            metrics[STEPPED_KEY] = 1
    elif config["request"] == "descend":
        velocity: list[Any] = [0.0] * len(start)
        prox, decay = config.get("prox", 0.0), config.get("weight-decay", 0.0)
        for step in config["steps"]:
            pulled = zip(velocity, gradient(arrays), arrays, start, strict=True)
            velocity = [
                config["momentum"] * v + g + prox * (y - x) + decay * y for v, g, y, x in pulled
            ]
            arrays = [(y - step * v).astype(y.dtype) for y, v in zip(arrays, velocity, strict=True)]
    answer = ArrayRecord(
        {name: Array(np.asarray(a)) for name, a in zip(record, arrays, strict=True)}
    )
    return Message(
        RecordDict({"arrays": answer, "metrics": MetricRecord({**metrics})}), reply_to=message
    )
