"""Which of a round's replies count, and what they say besides their models."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from flwr.app import Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from clients.support.arrays import Floats
from strategies.flower.exported.instruction import CANNOT_FOLLOW, FOLLOWED_KEY, ROWS_KEY
from strategies.flower.exported.protocol import fault_of
from strategies.flower.exported.wrappers import VARIATES_ESCAPE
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


def sizes_in(contents: list[RecordDict], key: str) -> list[float]:
    """Return each node's weight: what it reports, unless the app counts the round's batches or rows there.

    Such a count is about the same at all nodes, so their loaders' rows take its place. One node's true
    size can equal that count by chance, so it takes all of them to tell.
    """
    rows = [content.config_records[FOLLOWED_KEY].get(ROWS_KEY) for content in contents]
    sizes = [cast(float, _metrics_in(content)[key]) for content in contents]
    if not all(isinstance(each, int) for each in rows):
        return sizes
    if set(sizes) == {1} and (len(set(rows)) > 1 or 0 in rows):
        raise RuntimeError(
            f'every node\'s "{key}" is 1, which may count the one batch of a round, or ask for equal weights. '
            'Give its number of examples there, or give the strategy weights="uniform".'
        )
    if 0 in rows:
        raise RuntimeError(
            f'the nodes\' "{key}" counts the batches or rows of one round, and their loaders have no length. '
            "Give each node's number of examples there, which is its weight."
        )
    return cast(list[float], rows)


def weighed_as(weights: Floats, contents: list[RecordDict], key: str) -> list[RecordDict]:
    """Return the replies with these as their sizes, so that metrics count as the models did."""
    for metrics, weight in zip(map(_metrics_in, contents), weights.tolist(), strict=True):
        if not math.isclose(cast(float, metrics[key]), weight):
            metrics[key] = weight
    return contents


def mean_metrics(contents: list[RecordDict], key: str) -> MetricRecord:
    """Return each metric's weighted mean over the nodes that sent it, in its most common shape."""
    records, means = list(map(_metrics_in, contents)), MetricRecord()
    for name in dict.fromkeys(name for record in records for name in record if name != key):
        sent = [record for record in records if name in record and record[key]]
        for shape, _ in Counter(np.shape(record[name]) for record in sent).most_common(1):
            alike = [
                (record[name], record[key]) for record in sent if np.shape(record[name]) == shape
            ]
            values, sizes = zip(*alike, strict=True)
            means[name] = np.average(np.array(values, float), 0, sizes).tolist()
    return means


def began_anew(content: RecordDict) -> bool:
    return bool(content.config_records[FOLLOWED_KEY].get("began anew"))


def named_buffers(contents: list[RecordDict]) -> set[str]:
    """Return the arrays that most of the nodes say they do not train."""
    listed = (content.config_records[FOLLOWED_KEY].get("buffers") for content in contents)
    votes = Counter(str(name) for names in listed if isinstance(names, list) for name in set(names))
    return {name for name, count in votes.items() if 2 * count > len(contents)}


def _metrics_in(content: RecordDict) -> MetricRecord:
    (metrics,) = content.metric_records.values()
    return metrics


def _refusal_in(reason: str) -> str | None:
    """Return the words of a `CannotFollow`, which Flower wraps in quotes and a traceback."""
    if "expects exactly one ArrayRecord" in reason:  # from one of Flower's mods
        return f"this method {VARIATES_ESCAPE}"
    _, found, rest = reason.rpartition(CANNOT_FOLLOW)
    return rest.partition("\n")[0].removesuffix("'>") if found else None
