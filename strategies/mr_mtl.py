"""Mean-regularized multi-task learning."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from clients.protocol.rounds import Round
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.uploads.base import Upload
from strategies.algorithm import UPDATE, Algorithm


class MrMtl(Algorithm, deterministic=True):
    """Client i takes H steps vᵢ ← vᵢ − η·(gᵢ(vᵢ) + pull·(vᵢ − x)) on its own model, and sends the change.

    x is the mean of all the vᵢ, as far as the server has been told them. From Liu, Hu, Wu and Smith,
    "On Privacy and Personalization in Cross-Silo Federated Learning".
    """

    pull: float = key(0.1, ge=0, tune=(1e-3, 100), unit="curvature")

    totals = ("told",)
    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("aggregate", "server_optimizer", "server_step", "server_clip"),
        "its server keeps the mean of the clients' own models",
    )

    def init_client(self, x: Floats) -> Arrays:
        return {"own": x, "told": x} | ({"owed": 0 * x} if self.all_uploads else {})

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.add_to_gradients(self.pull * (state["own"] - x), prox=self.pull)
        client.start_from(state["own"])
        moved, changes = self.solve(client.x, state, client)
        due = moved[UPDATE] + state.get("owed", 0)
        message, more = self.upload({UPDATE: due}, state, client)
        owed = {"owed": due - message[UPDATE]} if self.all_uploads else {}
        return message, changes | more | owed | {"own": state["own"] - moved[UPDATE]}

    def remember(self, message: Arrays, state: Arrays, client: Client) -> Arrays:
        return {"told": state["told"] - message[UPDATE]}

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        return {"x": round.totals["told"]}

    def client_model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        return state["own"]

    @cached_property
    def all_uploads(self) -> tuple[Upload, ...]:
        # What a message has lost is owed in the next one, which is error feedback already.
        return tuple(u.inside_feedback() for u in (*self.uploads, *self.aggregator.client_half))
