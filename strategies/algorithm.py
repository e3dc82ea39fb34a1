"""An algorithm names its parts, and adds equations only where it has its own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator

from clients.personal.base import OWN_BUFFERS, Personal, require_last_iterate
from clients.protocol.replies import Description
from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.solvers import LocalSGD, LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats, checked, joined, split_like
from clients.support.errors import DataError
from clients.support.keys import Key, internal, key
from clients.support.parts import NEGLIGIBLE, Part
from clients.support.setting import Setting
from clients.support.state import call_part, checked_changes, first_state, guarded_state, named
from clients.uploads import Upload
from strategies.aggregators import Aggregator
from strategies.aggregators.last_messages import LastMessages
from strategies.aggregators.mean import Mean
from strategies.optimizers import SGD, ServerOptimizer
from strategies.privacy.rows import RowPrivacy
from strategies.samplers.base import ClientSampler
from strategies.schedulers import Scheduler, WaitForAll

UPDATE = "update"
"""The name of the message of a solver that sends a single array."""

_CLIENT_HOOKS = ("client_update", "remember", "init_client")
_HOOKS = (*_CLIENT_HOOKS, "server_update", "broadcast", "allot", "client_model")


_Uploads = Annotated[
    tuple[Upload, ...],
    BeforeValidator(lambda given: (given,) if isinstance(given, Upload) else given),
]


class Algorithm(Part):
    """A federated method. A round runs through its parts in this order, and the defaults give FedAvg.

    Attributes:
        sampler: The part that chooses the clients, in place of the scenario's `client_sampling`.
        solver: The part that works out each client's message.
        uploads: The parts that change it in turn, before it is sent.
        aggregator: The part that combines the messages.
        server: The part that moves the model.
        personal: The part that gives each client a model of its own.

    The keys of the algorithm and of its parts are its scenario keys.

    >>> import fedbatch
    >>> class Lookahead(fedbatch.Algorithm):
    ...     solver = fedbatch.parts.AdamW()
    ...     server = fedbatch.parts.SGD(server_step=0.5)
    >>> method = {"kind": Lookahead, "step": 0.01, "weight_decay": 0.1}
    >>> list(fedbatch.run({"M": 2, "H": 5, "K": 3, "strategies": [method]}).table["label"])
    ['Lookahead']
    """

    sampler: ClientSampler | None = internal(None)
    solver: LocalSolver = internal(LocalSGD())
    uploads: _Uploads = internal(())
    aggregator: Aggregator = internal(Mean())
    server: ServerOptimizer = internal(SGD())
    personal: Personal = internal(Personal())
    row_privacy: RowPrivacy | None = internal(None)
    round_scheduler: Scheduler = internal(WaitForAll())
    warmup: float = key(
        0.0, ge=0, le=1, tune=(0.01, 0.5), on_request=True, by_lane=False, minor=True
    )

    totals: ClassVar[tuple[str, ...]] = ()
    """The names of client state whose weighted sum over all clients is kept, in `round.totals`."""
    refuses: ClassVar[Mapping[str, str]] = {}
    """The common keys that make no sense here, each with the reason."""
    theorems: ClassVar[str] = ""
    """`minibatch` or `local`, if the theorems on that kind of SGD can give its step."""
    runs_lane_by_lane: ClassVar[bool] = False
    """Whether each lane is a Python object of its own, which is slow and cannot be saved between rounds."""
    on_shared_state: ClassVar[str] = ""
    """What to say if one run changes another, where chance and NumPy's axes cannot be the cause."""

    def init_client(self, x: Floats) -> Arrays:
        """Return each client's state before its first turn. `init` returns the server's."""
        return {}

    def broadcast(self, state: Arrays, round: Round) -> Arrays:
        """Return what the clients get besides the model, as `client.shared`."""
        return {}

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Return the clients' message as it is sent, and the state that changed."""
        message, changes = self.solve(x, state, client)
        message, more = self.upload(message, state, client)
        return message, changes | more

    def remember(self, message: Arrays, state: Arrays, client: Client) -> Arrays:
        """Return changes of the clients' state that follow from the message, so that both ends agree."""
        return {}

    def server_update(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        """Return the server's state that changed. The model is `x` among it."""
        x, update = state["x"], self.server.update
        moved, changes = call_part(
            "server.", update, x, aggregate[UPDATE], state=state, context=round
        )
        return changes | {"x": checked(moved, x.shape, named(update))}

    def client_model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        """Return the model that each client is scored with, given the server's."""
        return self.personal.model(x, state, client)

    def first_server_state(self, x: Floats) -> Arrays:
        """Return the server's state before the first round: the model `x`, and that of each part."""
        if "x" in (own := first_state("", self.init, x)):
            raise DataError(f"{self.name}.init begins the state 'x', which is taken. Rename it.")
        own |= first_state("aggregator.", self.aggregator.init, self.like_message(x))
        return {"x": x} | own | first_state("server.", self.server.init, x)

    def first_client_state(self, x: Floats, buffers: Floats | None = None) -> Arrays:
        """Return a client's state before its first turn: the algorithm's, and that of each part."""
        state = first_state("", self.init_client, x) | first_state("solver.", self.solver.init, x)
        sent = self.like_message(self.personal.sent_part({"x": x})["x"])
        for position, upload in enumerate(self.all_uploads):
            state |= first_state(f"uploads.{position}.", upload.init, sent)
        if (
            self.has_own_models
            and buffers is not None
            and buffers[:, self.personal.kept_buffers].size
        ):
            state[OWN_BUFFERS] = buffers[:, self.personal.kept_buffers]
        return state | first_state("personal.", self.personal.init, x)

    def client_state_size(self, dim: int) -> int:
        """Return how many numbers a client keeps between rounds."""
        return sum(v.size for v in self.first_client_state(np.zeros((1, dim))).values())

    @property
    def messages_have_memory(self) -> bool:
        """Whether a client's message can depend on its earlier turns."""
        plain = self.with_fields(personal=Personal())
        return self.personal.changes_messages or bool(plain.client_state_size(1))

    @cached_property
    def has_own_models(self) -> bool:
        return self.personal.gives_own_models or self.overrides("client_model")

    @property
    def trains_whole_model(self) -> bool:
        """Whether the server's model is one that a new client could use."""
        return not self.personal.changes_messages

    @property
    def pulls_by_steps(self) -> bool:
        """Whether a client that takes more steps moves the model further, with nothing to correct that."""
        return not (self.solver.sends_gradient or self.totals)

    @property
    def is_private(self) -> bool:
        return bool(self.row_privacy or self.aggregator.privacy_keys)

    @property
    def gradients_a_turn(self) -> tuple[int, int]:
        """The mean gradients of a turn and its passes of single ones, as row privacy accounts for them."""
        means = int(self.solver.sends_gradient)
        return means, 1 - means + self.personal.further_passes

    def for_model(self, described: Description) -> Self:
        """Return it ready for this model, whose layers a key may name."""
        ready = self.personal.for_model(described)
        return self if ready is self.personal else self.with_fields(personal=ready)

    def like_message(self, x: Floats) -> Floats:
        """Return x as wide as a whole message, which is what uploads and aggregators work on."""
        return x if len(self.solver.sends) == 1 else np.tile(x, len(self.solver.sends))

    def solve(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Run the solver, and return its message by name."""
        message, changes = call_part("solver.", self.solver.solve, x, state=state, context=client)
        message = _by_name(message, x, named(self.solver.solve))
        return self.personal.keep_back(message, client), changes

    def upload(self, message: Arrays, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Run the uploads on the message, as one vector."""
        if not self.all_uploads:
            return message, {}
        travelling = self.personal.sent_part(message)
        vector, changes = joined(travelling), Arrays()
        for position, upload in enumerate(self.all_uploads):
            client.draw_for(f"upload {position}")
            sent, own = call_part(
                f"uploads.{position}.", upload.apply, vector, state=state, context=client
            )
            vector, changes = checked(sent, vector.shape, named(upload.apply)), changes | own
        return self.personal.whole(split_like(vector, travelling), message), changes

    def take_turns(self, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Run all that happens on the clients, and check what comes of it."""
        return self.personal.take_turns(self._take_turns, state, client)

    def own_models(self, state: Arrays, client: Client) -> Floats:
        """Run `client_model`, and check what comes of it. The client is left with that model's buffers."""
        self.personal.recall_buffers(state, client)
        client.start_from(client.x)
        own = self.client_model(client.x, guarded_state(state), client)
        return checked(own, client.x.shape, named(self.client_model))

    def _take_turns(self, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        message, changes = call_part("", self.client_update, client.x, state=state, context=client)
        message = _by_name(message, client.x, named(self.client_update))
        kept = checked_changes(
            self.remember(message, guarded_state(state), client), state, self.remember
        )
        return message, changes | kept

    def state_after(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        """Return the server's whole state after `server_update`, which gets gradients times the step."""
        if self.solver.sends_gradient:
            aggregate = {name: round.step * values for name, values in aggregate.items()}
        changes = self.server_update(aggregate, state := guarded_state(state), round)
        return state | checked_changes(changes, state, self.server_update)

    def allot(self, turns: Turns, round: Round, stride: int) -> tuple[Turns, int]:
        """Return the turns as they are taken, and how many sample numbers a round sets aside."""
        return turns, stride

    def upload_bytes(self, length: int, itemsize: int) -> float:
        """Return the size of one client's message of so many numbers."""
        sizes = (upload.upload_bytes(length, itemsize) for upload in reversed(self.all_uploads))
        return next((size for size in sizes if size is not None), length * itemsize)

    def samples_per_round(self, H: int, T: float) -> int:
        """Return a client's samples in one of its rounds, given the scenario's H and its budget T."""
        return H

    def without_budget(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Return its `kind` and other keys in a scenario, for a search that sets H itself."""
        return keys

    @staticmethod
    def title(kind: str, keys: Mapping[str, Any]) -> str:
        """Return what results call a strategy of this kind that has no label."""
        return kind

    def for_keys(self, given: dict[str, Any]) -> Self:
        """Return it ready for a scenario's keys, where one of them decides which others it takes."""
        return self

    def serving(self, server: Any, described: Description) -> Any:
        """Return what runs its rounds, given the usual `Server` of some lanes."""
        return server

    def settled(self, setting: Setting) -> dict[str, Any]:
        """Return the keys that the setting settles in any of its parts. A `KeyFault` refuses it."""
        if self.overrides("client_model"):
            require_last_iterate(setting)
        found = ((part, part.settle(setting)) for part in (self, *self.parts))
        return {part.key_prefix + name: v for part, values in found for name, v in values.items()}

    def refusal(self, name: str) -> str | None:
        """Return why a key that other strategies take makes no sense for this one, if it does not."""
        if name == "client_optimizer" and self.solver.sends_gradient:
            return "its clients take no steps. Use server_optimizer, or fedavg"
        if name == "personal" and self.overrides("client_model"):
            return "its clients have models of their own already"
        return self.refuses.get(name)

    @property
    def remarks(self) -> list[str]:
        """What a user should be told about its keys."""
        return []

    @cached_property
    def scenario_keys(self) -> dict[str, Key]:
        """All the keys that it takes, its own before its parts'. Parts may share one."""
        return {name: part.own_keys[name] for name, part in self._owners.items()}

    @property
    def key_values(self) -> dict[str, Any]:
        """The value of each of the `scenario_keys`."""
        return {n: getattr(part, part.own_keys[n].attribute) for n, part in self._owners.items()}

    @cached_property
    def _owners(self) -> dict[str, Part]:
        owners: dict[str, Part] = dict.fromkeys(self.own_keys, self)
        for part in self.parts:
            owners |= {n: part for n in part.own_keys if n not in owners and n not in self.refuses}
        return owners

    @property
    def defining_keys(self) -> list[str]:
        """The keys that make the method what it is, which are tuned along with the step."""
        # A linear server's step on gradients is one with the step.
        doubled = (
            self.server.own_keys if self.solver.sends_gradient and self.server.traits.linear else ()
        )
        return [
            name
            for name, key in self.scenario_keys.items()
            if key.defines_method and not (key.rules.scales_step and name in doubled)
        ]

    def likely_step(self, curvature: float) -> float:
        """Return about the step that suits it, on clients with this curvature."""
        scale = 1 / curvature
        for part in (*self.parts, self):
            scale = part.suited_step(scale, self.solver.sends_gradient)
        return scale

    def minibatch_size(self, H: int, M: int) -> int | None:
        """Return the samples that a client puts into each update, if this is minibatch SGD."""
        others = all(
            part.traits.plain and part.is_neutral for part in self.parts if part is not self.solver
        )
        return self.solver.minibatch_size(H, M) if others and self.declares("plain") else None

    def reduces_to(self, travel: float, curvature: float) -> str | None:
        """Return the simpler method that its keys all but make it, and why, if there is one.

        `travel` is the sum of a client's steps in a round, and `curvature` that of the stiffest client.
        """
        others = [part for part in self.parts if part is not self.server]
        plain = self.declares("plain") and all(part.traits.plain for part in others)
        if not (plain and all(part.is_nearly_neutral(travel) for part in (self, *others))):
            return None
        if self.server.traits.plain and self.server.is_nearly_neutral(travel):
            name = "Batched FL" if self.solver.sends_gradient else "FedAvg"
            return f"{name}, since the keys that set it apart do next to nothing"
        if not self.solver.sends_gradient and travel * curvature < 2 * NEGLIGIBLE:
            return f"Batched FL with {self.server.name} on the server, since its local steps hardly leave x"
        return None

    @cached_property
    def all_uploads(self) -> tuple[Upload, ...]:
        """Its uploads, and then the client's half of its aggregator."""
        return (*self.uploads, *self.aggregator.client_half)

    def overrides(self, *hooks: str) -> bool:
        return any(getattr(type(self), hook) is not getattr(Algorithm, hook) for hook in hooks)

    def declares(self, trait: str) -> bool:
        """Return whether its own equations have this trait. Without any, that is up to the parts."""
        return getattr(self.traits, trait) or not self.overrides(*_HOOKS)

    def has(self, trait: str) -> bool:
        return self.declares(trait) and all(getattr(part.traits, trait) for part in self.parts)

    @cached_property
    def aggregation(self) -> Aggregator:
        """The aggregator, inside the server's half of any upload that has one."""
        if any(upload.outlasts_round for upload in self.all_uploads):
            return LastMessages(inner=self.aggregator)
        return self.aggregator

    @property
    def is_textbook(self) -> bool:
        """Whether it is minibatch SGD or local SGD, and no variant of them."""
        return self.has("plain") and all(part.is_neutral for part in (self, *self.parts))

    @cached_property
    def fuses(self) -> bool:
        """Whether the clients' whole work can be summed by a kernel."""
        own = self.traits.fuses or not self.overrides(*_CLIENT_HOOKS)
        return (
            own and self.solver.traits.fuses and self.personal.traits.fuses and not self.all_uploads
        )


def _by_name(message: Any, x: Floats, what: str) -> Arrays:
    """Return a message as named arrays. Each is like the model, or else one number a lane."""
    if not isinstance(message, dict):
        return {UPDATE: checked(message, x.shape, what)}
    return {
        name: checked(
            values,
            (len(x), 1) if np.shape(values)[1:] == (1,) else x.shape,
            f"{what}, for {name!r},",
        )
        for name, values in message.items()
    }
