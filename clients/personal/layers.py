"""Layers that stay with each client."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from clients.personal.base import OWN, Personal, TakeTurns, require_last_iterate
from clients.protocol.replies import Description
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError, suggestion
from clients.support.key_types import ONE_OR_SEVERAL
from clients.support.keys import internal, key
from clients.support.sections import KeyFault
from clients.support.setting import Setting

_NONE = np.zeros(0, np.int64)
_LACKING = {
    "norm": "the model has no normalization layer",
    "intercept": "the model has no intercept",
}


class Layers(Personal, kind="layers", deterministic=True):
    """The named parameters and buffers are each client's own. They are trained with the rest, and never sent.

    With the head this is FedPer, from Arivazhagan et al., "Federated Learning with Personalization
    Layers". With `norm` it is FedBN, from Li et al., "FedBN: Federated Learning on Non-IID Features
    via Local Batch Normalization".
    """

    names: Annotated[tuple[str, ...], Field(min_length=1), ONE_OR_SEVERAL] = key(
        fixed="list the strategy once with each"
    )
    local: Any = internal(_NONE)
    shared: Any = internal(slice(None))
    local_buffers: Any = internal(_NONE)

    gives_own_models = changes_messages = True

    def init(self, x: Floats) -> Arrays:
        return {"own": x[:, self.local]}

    def model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        own = x.copy()
        own[:, self.local] = state[OWN]
        return own

    def train(self, strategy: TakeTurns, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.start_from(self.model(client.x, state, client))
        message, changes = strategy(state, client)
        message = self.keep_back(message, client)  # a user's algorithm may do without its solver
        return message, changes | {OWN: state[OWN] - client.unsent}

    def take_turns(
        self, strategy: TakeTurns, state: Arrays, client: Client
    ) -> tuple[Arrays, Arrays]:
        received = client.buffers
        taken = super().take_turns(strategy, state, client)
        if self.unsent_buffers:
            client.buffers = client.buffers.copy()
            client.buffers[:, self.local_buffers] = received[:, self.local_buffers]
        return taken

    def keep_back(self, message: Arrays, client: Client) -> Arrays:
        if "update" not in message:
            raise DataError("personal layers need a method that sends one array, `update`")
        update = message["update"].copy()
        client.unsent = client.unsent + client.server_factor * update[:, self.local]
        update[:, self.local] = 0
        return message | {"update": update}

    def sent_part(self, arrays: Arrays) -> Arrays:
        return {
            name: v[:, self.shared] if self._is_like_model(v) else v for name, v in arrays.items()
        }

    def whole(self, sent: Arrays, like: Arrays) -> Arrays:
        found = {name: values.copy() for name, values in like.items()}
        for name, values in found.items():
            values[:, self.shared if self._is_like_model(values) else slice(None)] = sent[name]
        return found

    def _is_like_model(self, values: Floats) -> bool:
        return np.shape(self.shared) == values.shape[1:]

    @property
    def kept_buffers(self) -> Any:
        return self.local_buffers

    @property
    def unsent_buffers(self) -> int:
        return len(self.local_buffers)

    def for_model(self, described: Description) -> Self:
        dim, tensors = len(described.start), described.tensors
        named = [place for name in self.names for place in _tensors_of(name, described)]
        is_local = np.repeat(np.isin(np.arange(len(tensors)), named), tensors)
        if not is_local.any():
            return self
        return self.with_fields(
            local=np.flatnonzero(is_local[:dim]),
            shared=~is_local[:dim],
            local_buffers=np.flatnonzero(is_local[dim:]),
        )

    def settle(self, setting: Setting) -> dict[str, Any]:
        require_last_iterate(setting)
        described = setting.described
        for name in (name for name in self.names if not _tensors_of(name, described)):
            known = (
                suggestion(name, described.layers) if described.layers else "It has no named parts."
            )
            fault = _LACKING.get(
                name.lower(), f"the model has no trained layer or parameter {name!r}"
            )
            raise KeyFault(("personal", "names"), f"{fault}. {known}")
        if len(self.for_model(described).local) == len(described.start):
            raise KeyFault(
                ("personal", "names"), "leaves nothing to share. That is the baseline `alone`."
            )
        if setting.vectors_sent > 1:
            raise KeyFault("personal", "layers need a method whose clients send a single vector")
        return {}


def _tensors_of(name: str, described: Description) -> list[int]:
    return described.layers.get(name.lower() if name.lower() in _LACKING else name, [])
