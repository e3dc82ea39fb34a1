"""Requests and replies in Flower's conventional records, for ClientApps that users write.

A message holds the model under "arrays" and the request under "config". A reply holds one
ArrayRecord like the model, and one MetricRecord with "num-examples".
"""

import time
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid

from clients.arrays import Floats
from clients.requests import Descend, LocalUpdate, Reply, Samples, Training

SIZE_KEY = "num-examples"


class Conversation:
    """One run with the nodes that are connected at its start. Each node is one client."""

    def __init__(self, grid: Grid, model: ArrayRecord, min_nodes: int) -> None:
        while len(nodes := sorted(grid.get_node_ids())) < min_nodes:
            time.sleep(0.2)
        self.grid, self.nodes = grid, nodes
        self.layout = {name: array.numpy() for name, array in model.items()}
        self.sizes = np.ones(len(nodes))

    def flatten(self, arrays: ArrayRecord) -> Floats:
        parts = [arrays[name].numpy().ravel() for name in self.layout]
        return np.concatenate(parts, dtype=np.float64)[None]

    def unflatten(self, x: Floats) -> ArrayRecord:
        ends = np.cumsum([like.size for like in self.layout.values()])
        record = ArrayRecord()
        for (name, like), values in zip(self.layout.items(), np.split(x[0], ends), strict=False):
            exact = values if like.dtype.kind == "f" else np.rint(values)
            record[name] = Array(exact.reshape(like.shape).astype(like.dtype))
        return record

    def samples(self, first: int, count: int) -> Samples:
        weights = (self.sizes / self.sizes.sum())[:, None]
        return Samples(
            "flower", np.zeros(1, np.int64), first, np.full(weights.shape, count), weights
        )

    def learn_sizes(self, model: ArrayRecord) -> None:
        content = RecordDict({"arrays": model, "config": ConfigRecord({"request": "describe"})})
        messages = [Message(content, node, "train") for node in self.nodes]
        self._read(self.grid.send_and_receive(messages, timeout=3600), self.nodes)

    def ask(self, request: Training, server_round: int, config: ConfigRecord) -> list[Message]:
        if isinstance(request, LocalUpdate):
            raise TypeError(
                "a plugin strategy runs in scenarios, and not in a Flower app of one's own"
            )
        self.request = request
        common = {**config, "server-round": server_round, "request": "mean_gradient"}
        if isinstance(request, Descend):
            steps = (request.step[0] * request.factors).tolist()
            common |= {"request": "descend", "steps": steps, "momentum": request.momentum}
        arrays = self.unflatten(request.x)
        counts = dict(zip(self.nodes, request.samples.counts[:, 0].tolist(), strict=True))
        self.asked = [node for node, count in counts.items() if count]
        configs = {node: ConfigRecord(common | {"samples": counts[node]}) for node in self.asked}
        return [
            Message(RecordDict({"arrays": arrays, "config": configs[node]}), node, "train")
            for node in self.asked
        ]

    def average(self, replies: Iterable[Message], by_size: bool) -> tuple[Reply, MetricRecord]:
        """Weighted by the sizes that the replies state, or else as the request said."""
        contents = self._read(replies, self.asked)
        weights = self.sizes / self.sizes.sum() if by_size else self.request.samples.weights[:, 0]
        total, metrics = np.zeros_like(self.request.x), dict[str, float]()
        for client, content in contents.items():
            (arrays,), (reported,) = content.array_records.values(), content.metric_records.values()
            total += weights[client] * self.flatten(arrays)
            for name, value in reported.items():
                if name != SIZE_KEY and not isinstance(value, list):
                    metrics[name] = metrics.get(name, 0.0) + float(weights[client] * value)
        name = "endpoint" if isinstance(self.request, Descend) else "gradient"
        return {name: total}, MetricRecord({**metrics})

    def _read(self, replies: Iterable[Message], asked: list[int]) -> dict[int, RecordDict]:
        """The contents by client, in a fixed order. Averaging fewer would bias the result."""
        received = {reply.metadata.src_node_id: reply for reply in replies}
        contents = {}
        for client, node in enumerate(self.nodes):
            if node not in asked:
                continue
            if node not in received or received[node].has_error():
                cause = received[node].error.reason if node in received else "no reply"
                raise RuntimeError(f"node {node} failed: {cause}")
            contents[client] = received[node].content
            (metrics,) = contents[client].metric_records.values()
            self.sizes[client] = cast(float, metrics[SIZE_KEY])
        return contents


def reply(
    message: Message, gradient: Callable[[list[Any]], list[Any]], num_examples: int
) -> Message:
    """A ClientApp's answer to `BatchedFL`, `FedAvg` or `Minibatch`.

    `gradient` takes the model as a list of NumPy arrays, and returns its gradient on a fresh sample.
    """
    record, config = (
        message.content.array_records["arrays"],
        message.content.config_records["config"],
    )
    arrays = record.to_numpy_ndarrays()
    if config["request"] == "mean_gradient":
        count, total = cast(int, config["samples"]), [np.zeros(array.shape) for array in arrays]
        for _ in range(count):
            total = [
                before + part / count for before, part in zip(total, gradient(arrays), strict=True)
            ]
        arrays = total
    elif config["request"] == "descend":
        velocity, momentum = [0.0] * len(arrays), cast(float, config["momentum"])
        for step in cast(list[float], config["steps"]):
            velocity = [
                momentum * v + part for v, part in zip(velocity, gradient(arrays), strict=True)
            ]
            arrays = [(y - step * v).astype(y.dtype) for y, v in zip(arrays, velocity, strict=True)]
    answer = ArrayRecord(
        {name: Array(np.asarray(array)) for name, array in zip(record, arrays, strict=True)}
    )
    content = RecordDict({"arrays": answer, "metrics": MetricRecord({SIZE_KEY: num_examples})})
    return Message(content, reply_to=message)
