"""`kind: flower`. Flower itself is imported only once a scenario names one of its strategies."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

from clients.protocol.replies import Description
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import Key, internal, key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from strategies.aggregators import Aggregator
from strategies.algorithm import Algorithm

OPTIONS = "options."
"""What begins the key of each argument of the strategy."""
STEP_ARGUMENT = "client_learning_rate"
"""An argument that tells the server the clients' step, which it gets unless it is given."""
LOSS, PROX = "train_loss", "prox"


class Flower(Algorithm):
    """A Flower Strategy as the server. Its clients run local SGD, and reply with their models.

    They take their step from the config's "lr", and a proximal term from its "proximal-mu".
    """

    strategy: str = key(fixed="list each strategy by itself")
    option_keys: dict[str, Key] = internal({})
    sends_loss: bool = internal(True)
    aggregator = Aggregator()  # under which clients send their messages one by one

    runs_lane_by_lane = True
    on_shared_state = (
        "a run of the strategy depends on other runs in this process. Each trial has an instance of its own, "
        "so keep all that changes in `self`, and none of it in the class, a global or a file."
    )
    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("aggregate", "server_optimizer", "server_step", "server_clip", "privacy"),
        "the Flower strategy is the whole server, and its arguments go under `options`",
    ) | {
        "row privacy": "its clients report their losses, which no noise covers",
        **dict.fromkeys(
            ("wait_for", "buffer"),
            "a Flower strategy waits for the nodes that it asks. Use a deadline",
        ),
    }

    @staticmethod
    def title(kind: str, keys: Mapping[str, Any]) -> str:
        return f"flower {str(keys.get('strategy')).rpartition(':')[2]}"

    def for_keys(self, given: dict[str, Any]) -> Self:
        from strategies.flower.hosted import arguments

        options = given.pop("options", {})
        if not isinstance(options, dict):
            raise KeyFault("options", "should be a mapping of the strategy's arguments")
        given["strategy"], maker = arguments.find(given.get("strategy"))
        given |= {OPTIONS + name.lower(): v for name, v in options.items() if v is not None}
        keys = arguments.keys_of(maker, {name.lower(): v for name, v in options.items()})
        defaults = {key.attribute: key.field.default for key in keys.values()}
        return self.with_fields(
            option_keys=keys, sends_loss=arguments.may_read_loss(maker), **defaults
        )

    @cached_property
    def own_keys(self) -> dict[str, Key]:
        return self.declared_keys | self.option_keys

    def arguments(self, step: float) -> dict[str, Any]:
        """Return the strategy's arguments that are not at their defaults, by their own names."""
        found = ((key, getattr(self, key.attribute)) for key in self.option_keys.values())
        given = {
            key.attribute.removeprefix(OPTIONS): v for key, v in found if v is not key.field.default
        }
        return (
            {STEP_ARGUMENT: step} if OPTIONS + STEP_ARGUMENT in self.option_keys else {}
        ) | given

    def settle(self, setting: Setting) -> dict[str, Any]:
        if any(upload.outlasts_round for upload in self.uploads):
            raise KeyFault("compress.feedback", "ef21 needs a server of its own. Use ef.")
        if not setting.knows_rounds:
            raise KeyFault(
                (),
                "a Flower strategy must be told its number of rounds, and here the trials fit different numbers "
                "into `seconds`. Give it a deadline, or give K.",
            )
        return {}

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.add_to_gradients(prox=client.shared.get(PROX, 0.0))
        loss = {LOSS: client.training_loss()} if self.sends_loss else {}
        message, changes = super().client_update(x, state, client)
        return message | loss, changes

    def serving(self, server: Any, described: Description) -> Any:
        from strategies.flower.hosted.server import HostingServer

        return HostingServer.of(server, described)
