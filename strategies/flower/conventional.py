"""Requests and replies in Flower's conventional records, for ClientApps that users write.

A message holds the model under "arrays" and the request under "config". A reply holds one
ArrayRecord like the model, and one MetricRecord with "num-examples". So does the reply of an app
that trains in its own way, so ours also repeats, under "followed", the config that it acted on.
"""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict

from clients.support.arrays import Floats

SIZE_KEY = "num-examples"
FOLLOWED_KEY = "followed"
STEPPED_KEY = "fedbatch-stepped"
"""A metric by which a reply to `mean_gradient` may say instead that it holds x − step·ḡ."""

_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")
"""How torch's normalization layers end the names of their statistics."""
_TO_FOLLOW = {
    "describe": (),
    "mean_gradient": ("server-round", "request", "samples", "step"),
    "descend": ("server-round", "request", "steps", "momentum", "prox", "weight-decay"),
}
_REMEDY = (
    "In the ClientApp, return fedbatch.reply(message, gradient, num_examples), "
    'or answer by hand as docs/extending.md shows under "In your own Flower app".'
)


class Layout:
    """The names, shapes and types of a model's arrays."""

    def __init__(self, model: ArrayRecord) -> None:
        self.like = {name: array.numpy() for name, array in model.items()}
        self.is_buffer = np.concatenate(
            [np.full(like.size, name.endswith(_BUFFERS)) for name, like in self.like.items()]
        )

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
        gradient: A function that takes the model as a list of NumPy arrays, and returns its gradient on a fresh sample.
        num_examples: The client's number of examples, which is its weight.

    Returns:
        The reply, for the ClientApp's `train` function to return.

    >>> app = ClientApp()  # doctest: +SKIP
    >>> @app.train()  # doctest: +SKIP
    ... def train(message, context):
    ...     return fedbatch.reply(message, lambda arrays: [2 * x for x in arrays], 100)
    """
    record = message.content.array_records["arrays"]
    config = cast(Any, message.content.config_records["config"])
    arrays = start = record.to_numpy_ndarrays()
    if config["request"] == "mean_gradient":
        arrays = [np.zeros(x.shape) for x in start]
        for _ in range(config["samples"]):
            for total, part in zip(arrays, gradient(start), strict=True):
                total += part / config["samples"]
        # Flower's wrappers and mods take every reply for a model, and clip its distance from x.
        arrays = [x - config["step"] * g for x, g in zip(start, arrays, strict=True)]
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
    followed = {name: config[name] for name in _TO_FOLLOW[config["request"]] if name in config}
    content = RecordDict(
        {
            "arrays": answer,
            "metrics": MetricRecord({SIZE_KEY: num_examples}),
            FOLLOWED_KEY: ConfigRecord(followed),
        }
    )
    return Message(content, reply_to=message)


def fault_of(content: RecordDict, request: Mapping[str, Any], layout: Layout) -> str | None:
    """Return what is wrong with a reply to this request, and what to change."""
    if len(content.metric_records) != 1:
        return f"it needs one MetricRecord, and has {len(content.metric_records)}. {_REMEDY}"
    (metrics,) = content.metric_records.values()
    size = metrics.get(SIZE_KEY)
    if not (isinstance(size, int | float) and 0 <= size < np.inf):
        return f'its metric "{SIZE_KEY}" is {size}. Give the node\'s number of examples there.'
    if request["request"] == "describe":
        return None
    if len(content.array_records) != 1:
        return f"it needs one ArrayRecord, and has {len(content.array_records)}. {_REMEDY}"
    (arrays,) = content.array_records.values()
    for name in dict.fromkeys([*layout.like, *arrays]):
        sent = f"the shape {tuple(arrays[name].shape)}" if name in arrays else "no place"
        own = f"the shape {layout.like[name].shape}" if name in layout.like else "no place"
        if sent != own:
            return (
                f"the array {name!r} has {sent} in the reply, and {own} in the model. "
                "Reply with the names and shapes that the message has."
            )
    if FOLLOWED_KEY in content.config_records:
        return _departure(content.config_records[FOLLOWED_KEY], request)
    if STEPPED_KEY in metrics and request["request"] == "mean_gradient":
        return None
    return (
        f"nothing in it shows that the app followed the request {request['request']!r}. An app that "
        f"trains in its own way ignores the server's H and step, and runs another method. {_REMEDY}"
    )


def _departure(followed: Mapping[str, Any], request: Mapping[str, Any]) -> str | None:
    """Return how the config that an app followed differs from the request. A key left out is 0."""
    for name in _TO_FOLLOW[request["request"]]:
        if followed.get(name, 0) == (asked := request.get(name, 0)):
            continue
        did = (
            f"it followed {reprlib.repr(followed[name])}"
            if name in followed
            else "it does not list that"
        )
        return (
            f'"{name}" was {reprlib.repr(asked)}, and {did}. Have the ClientApp act on each message\'s '
            f'config["{name}"], and repeat it in the ConfigRecord "{FOLLOWED_KEY}".'
        )
    return None
