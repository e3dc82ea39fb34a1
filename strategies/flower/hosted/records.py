"""What a hosted strategy's messages ask of our clients, and their replies in Flower's records."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict

from clients.support.arrays import Floats
from strategies.flower.hosted.algorithm import LOSS
from strategies.flower.layout import SIZE_KEY, Layout

WHAT_CLIENTS_SEND = (
    f'Our clients reply with their model, and the metrics "{SIZE_KEY}" and "{LOSS}".'
)
_UNDERSTOOD = ("server-round", "lr", "proximal-mu")


class UnmetNeed(Exception):
    """A need of the strategy that our clients cannot meet. Its words follow the strategy's name."""


class TrainRequest(NamedTuple):
    """A round's train messages by client, and what they all ask for."""

    messages: dict[int, Message]
    x: Floats
    step: float
    prox: float

    @classmethod
    def of(cls, messages: list[Message], layout: Layout, step: float) -> "TrainRequest":
        by_client = {message.metadata.dst_node_id: message for message in messages}
        if len(by_client) < len(messages):
            raise UnmetNeed(
                "sends a node two messages at once, and a client has one turn in a round."
            )
        first = messages[0].content
        if len(first.array_records) != 1 or first.metric_records:
            raise UnmetNeed(
                f"sends the records {', '.join(first)}. Our clients take one ArrayRecord and a config."
            )
        (arrays,) = first.array_records.values()
        if difference := layout.difference(arrays):
            raise UnmetNeed(f"sends a message in which {difference}.")
        config = _config_of(first)
        for other in (message.content for message in messages if message.content is not first):
            same_model = other.array_records == first.array_records
            if not (same_model and _config_of(other) == config):
                raise UnmetNeed(
                    "sends nodes different models or configs. Our clients all get the same in a round."
                )
        for name in config.keys() - set(_UNDERSTOOD):
            raise UnmetNeed(
                f'sends the config "{name}". Our clients act on "lr" and "proximal-mu" alone.'
            )
        return cls(
            by_client,
            layout.flatten(arrays),
            float(config.get("lr", step)),
            float(config.get("proximal-mu", 0)),
        )

    def reply(self, client: int, model: dict[str, Floats], metrics: dict[str, Any]) -> Message:
        message = self.messages[client]
        (name,) = message.content.array_records
        arrays = ArrayRecord()
        for array_name, values in model.items():  # its constructor would pack them
            arrays[array_name] = _Unpacked(values)
        return Message(
            RecordDict({name: arrays, "metrics": StrictMetrics(metrics)}), reply_to=message
        )


def _config_of(content: RecordDict) -> dict[str, Any]:
    return {name: v for record in content.config_records.values() for name, v in record.items()}


class StrictMetrics(MetricRecord):
    """Metrics that refuse a name they lack. A strategy that took a default instead would be another method."""

    def __contains__(self, name: object) -> bool:
        if not super().__contains__(name):
            raise UnmetNeed(f'needs the metric "{name}". {WHAT_CLIENTS_SEND}')
        return True

    def __getitem__(self, name: str) -> Any:
        self.__contains__(name)
        return super().__getitem__(name)


class _Unpacked(Array):
    """An Array that becomes bytes only if they are asked for, which would be most of a round's time."""

    def __init__(self, values: Floats) -> None:
        vars(self).update(
            dtype="float64", shape=values.shape, stype="numpy.ndarray", _values=values
        )

    @cached_property
    def data(self) -> bytes:  # type: ignore[override]
        return Array(self.numpy()).data

    def numpy(self) -> Any:
        return super().numpy() if "data" in vars(self) else np.array(vars(self)["_values"])
