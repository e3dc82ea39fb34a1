"""SCAFFOLD, with the paper's option II."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from clients.protocol.rounds import Round
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.uploads import Upload
from strategies.algorithm import UPDATE, Algorithm


class Scaffold(Algorithm, linear=True, deterministic=True):
    """Local steps along gᵢ(yᵢ) + c − cᵢ, where cᵢ tracks client i's gradient and c is their mean.

    Afterwards cᵢ ← cᵢ + δᵢ with δᵢ = (x − yᵢ)/Ση − c, and x ← meanᵢ yᵢ. From Karimireddy et al.,
    "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning".
    """

    totals = ("variate",)
    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("client_optimizer", "momentum"), "its variates are worked out from plain SGD's steps"
    )

    @cached_property
    def all_uploads(self) -> tuple[Upload, ...]:
        return tuple(u.inside_feedback() for u in (*self.uploads, *self.aggregator.client_half))

    @property
    def remarks(self) -> list[str]:
        remark = "The variates of scaffold are its error feedback, so `feedback` adds no other."
        return [remark] * any(upload.has_feedback for upload in self.uploads)

    def init_client(self, x: Floats) -> Arrays:
        return {"variate": np.zeros_like(x)}

    def broadcast(self, state: Arrays, round: Round) -> Arrays:
        return {"c": round.totals["variate"]}

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        c = client.shared["c"]
        client.add_to_gradients(c - state["variate"])
        message, _ = self.solve(x, state, client)
        if not self.all_uploads:
            return message, {}
        # The model's change and δᵢ determine each other, so δᵢ alone is transformed and sent.
        sent, changes = self.upload(
            {UPDATE: message[UPDATE] / client.total_step - c}, state, client
        )
        return {UPDATE: client.total_step * (sent[UPDATE] + c)}, changes

    def remember(self, message: Arrays, state: Arrays, client: Client) -> Arrays:
        return {
            "variate": state["variate"] - client.shared["c"] + message[UPDATE] / client.total_step
        }

    def upload_bytes(self, length: int, itemsize: int) -> float:
        return super().upload_bytes(length, itemsize) if self.all_uploads else 2 * length * itemsize
