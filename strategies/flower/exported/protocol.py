"""A request as a message's config, and the check that a reply has followed it.

Every reply has one form: an ArrayRecord with the model that the node has reached, one MetricRecord
with its weight, and the record "followed". An app that trains in its own way sends the first two as
well, so only the third shows that the server's H and step were used.
"""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from flwr.app import RecordDict

from clients.protocol.rounds import Round
from strategies.algorithm import Algorithm
from strategies.flower.exported.instruction import FOLLOWED_KEY, INSTRUCTION_KEY
from strategies.flower.layout import Layout

_TO_FOLLOW = {
    "mean_gradient": ("server-round", "request", "samples", "step"),
    "descend": ("server-round", "request", "steps", "momentum", "prox", "weight-decay"),
}
_REMEDY = (
    "Put @fedbatch.follow on a torch app's train function, or return fedbatch.reply(message, "
    "gradient, num_examples) from any other, as docs/flower.md shows."
)


def in_plain_terms(algorithm: Algorithm, round: Round) -> dict[str, Any]:
    """Return the config for an app that answers by hand. That covers a mean gradient and local SGD."""
    if not algorithm.fuses or algorithm.overrides("broadcast"):
        return {"request": INSTRUCTION_KEY}
    if algorithm.solver.sends_gradient:
        return {"request": "mean_gradient", "step": round.step.item()}
    terms = algorithm.flower_config | algorithm.solver.flower_config
    asked = {
        "request": "descend",
        "steps": round.steps.sizes(round.H).ravel().tolist(),
        "momentum": 0.0,
    }
    return asked | {name: float(value) for name, value in terms.items() if value}


def fault_of(
    content: RecordDict, request: Mapping[str, Any], layout: Layout, size_key: str
) -> str | None:
    """Return what is wrong with a reply to this request, and what to change."""
    for kind, records in (("Metric", content.metric_records), ("Array", content.array_records)):
        if len(records) != 1:
            return f"it needs one {kind}Record, and has {len(records)}."
    (metrics,), (arrays,) = content.metric_records.values(), content.array_records.values()
    size = metrics.get(size_key)
    if not (isinstance(size, int | float) and 0 <= size < np.inf):
        return f'its metric "{size_key}" is {size}. Give the node\'s number of examples there.'
    if difference := layout.difference(arrays):
        return f"{difference}. Reply with the names and shapes that the message has."
    if FOLLOWED_KEY not in content.config_records:
        return (
            "nothing in it shows that the app followed the request. An app that trains in its own "
            f"way ignores the server's H and step, and runs another method. {_REMEDY}"
        )
    return _departure(content.config_records[FOLLOWED_KEY], request)


def _departure(followed: Mapping[str, Any], request: Mapping[str, Any]) -> str | None:
    """Return how the config that an app followed differs from the request. A key left out is 0."""
    if INSTRUCTION_KEY in followed:
        is_current = followed[INSTRUCTION_KEY] == request[INSTRUCTION_KEY]
        return None if is_current else "it answers another message. Reply to the one in hand."
    if request["request"] not in _TO_FOLLOW:
        return f"this method cannot be answered by hand. {_REMEDY}"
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
