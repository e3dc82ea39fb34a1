"""Which of a round's replies count, and what they say besides their models."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, cast

from flwr.app import Message, RecordDict
from flwr.serverapp.strategy import FedAvg

from strategies.flower.exported.instruction import CANNOT_FOLLOW, FOLLOWED_KEY
from strategies.flower.exported.protocol import fault_of
from strategies.flower.layout import Layout


def accepted(
    replies: Iterable[Message],
    requests: Mapping[int, Mapping[str, Any]],
    strategy: FedAvg,
    layout: Layout,
    is_robust: bool,
) -> dict[int, RecordDict]:
    """Return the replies that count, by node, in the order of the requests.

    A node that fails is left out of the round. One whose app does not follow would be left out of
    every round, so that ends the run, unless a robust rule is there to bear faulty nodes.
    """
    received = {reply.metadata.src_node_id: reply for reply in replies}
    contents, failures = {}, []
    for node, request in requests.items():
        if (reply := received.get(node)) is None or reply.has_error():
            reason = str(reply.error.reason) if reply else "no reply"
            fault = _refusal_in(reason)
        elif not (fault := fault_of(reply.content, request, layout, strategy.weighted_by_key)):
            contents[node] = reply.content
            continue
        if fault and not is_robust:
            raise RuntimeError(
                f"{type(strategy).__name__} refuses the reply of node {node}: {fault}"
            )
        failures.append(f"node {node} failed: {fault or reason}")
    if len(contents) < min(max(strategy.min_train_nodes, 1), len(requests)):
        raise RuntimeError(
            f"{len(contents)} of {len(requests)} nodes replied, and min_train_nodes is "
            f"{strategy.min_train_nodes}. First, {failures[0]}"
        )
    for failure in failures:
        logging.getLogger("flwr").warning("The round goes on, though %s", failure)
    return contents


def size_in(content: RecordDict, key: str) -> float:
    (metrics,) = content.metric_records.values()
    return cast(float, metrics[key])


def began_anew(content: RecordDict) -> bool:
    return bool(content.config_records[FOLLOWED_KEY].get("began anew"))


def named_buffers(contents: list[RecordDict]) -> set[str]:
    """Return the arrays that most of the nodes say they do not train."""
    listed = (content.config_records[FOLLOWED_KEY].get("buffers") for content in contents)
    votes = Counter(str(name) for names in listed if isinstance(names, list) for name in set(names))
    return {name for name, count in votes.items() if 2 * count > len(contents)}


def _refusal_in(reason: str) -> str | None:
    """Return the words of a `CannotFollow`, which Flower wraps in quotes and a traceback."""
    _, found, rest = reason.rpartition(CANNOT_FOLLOW)
    return rest.partition("\n")[0].removesuffix("'>") if found else None
