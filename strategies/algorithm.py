"""An algorithm names its parts, and adds equations only where it has its own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clients.protocol.rounds import Round
from clients.protocol.turns import Turns
from clients.solvers import LocalSGD, LocalSolver
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats, checked, joined, split_like
from clients.support.errors import DataError
from clients.support.parts import NEGLIGIBLE, Part, key
from clients.support.state import call_part, checked_changes, first_state, named
from clients.uploads import Upload
from strategies.aggregators import Aggregator, Mean
from strategies.aggregators.last_messages import LastMessages
from strategies.optimizers import SGD, ServerOptimizer
from strategies.samplers.base import ClientSampler
from strategies.schedulers import Scheduler, WaitForAll

UPDATE = "update"
"""Names the message of a solver that sends a single array."""

_CLIENT_HOOKS = ("client_update", "remember", "init_client")
_HOOKS = (*_CLIENT_HOOKS, "server_update", "broadcast", "allot")


class Constants(NamedTuple):
    """What is known of a problem before the first round."""

    mu: float | None
    ridge: float


class Algorithm(Part):
    """A federated method. A round runs through its parts in this order, and the defaults give FedAvg.

    Attributes:
        sampler: Chooses the clients, in place of the scenario's `client_sampling`.
        solver: Works out each client's message.
        uploads: Change it in turn, before it is sent.
        aggregator: Combines the messages.
        server: Moves the model.

    The keys of the algorithm and of its parts are its scenario keys.

    >>> import fedbatch
    >>> class Lookahead(fedbatch.Algorithm):
    ...     solver = fedbatch.parts.AdamW()
    ...     server = fedbatch.parts.SGD(server_step=0.5)
    >>> method = {"kind": Lookahead, "step": 0.01, "weight_decay": 0.1}
    >>> list(fedbatch.run({"M": 2, "H": 5, "K": 3, "strategies": [method]}).table["label"])
    ['Lookahead']
    """

    sampler: ClientSampler | None = None
    solver: LocalSolver = LocalSGD()
    uploads: tuple[Upload, ...] = ()
    aggregator: Aggregator = Mean()
    server: ServerOptimizer = SGD()
    round_scheduler: Scheduler = WaitForAll()
    warmup: float = key(0.0, ge=0, le=1, tune=(0.01, 0.5), on_request=True, by_lane=False)

    totals: ClassVar[tuple[str, ...]] = ()
    """Names client state whose weighted sum over all clients is kept, in `round.totals`."""
    feeds_back: ClassVar[bool] = False
    """Says that its own state makes up for what compression loses."""
    refuses: ClassVar[Mapping[str, str]] = {}
    """Has the common keys that make no sense here, each with the reason."""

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

    def first_server_state(self, x: Floats) -> Arrays:
        """Return the server's state before the first round: the model `x`, and that of each part."""
        if "x" in (own := first_state("", self.init, x)):
            raise DataError(f"{self.name}.init begins the state 'x', which is taken. Rename it.")
        own |= first_state("aggregator.", self.aggregator.init, self.like_message(x))
        return {"x": x} | own | first_state("server.", self.server.init, x)

    def first_client_state(self, x: Floats) -> Arrays:
        """Return a client's state before its first turn: the algorithm's, and that of each part."""
        state = first_state("", self.init_client, x) | first_state("solver.", self.solver.init, x)
        for position, upload in enumerate(self.uploads):
            state |= first_state(f"uploads.{position}.", upload.init, self.like_message(x))
        return state

    def like_message(self, x: Floats) -> Floats:
        """Return x as wide as a whole message, which is what uploads and aggregators work on."""
        return x if len(self.solver.sends) == 1 else np.tile(x, len(self.solver.sends))

    def solve(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Run the solver, and return its message by name."""
        message, changes = call_part("solver.", self.solver.solve, x, state=state, context=client)
        return _by_name(message, x, named(self.solver.solve)), changes

    def upload(self, message: Arrays, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Run the uploads on the message, as one vector."""
        if not self.uploads:
            return message, {}
        vector, changes = joined(message), Arrays()
        for position, upload in enumerate(self.uploads):
            client.draw_for(f"upload {position}")
            sent, own = call_part(
                f"uploads.{position}.", upload.apply, vector, state=state, context=client
            )
            vector, changes = checked(sent, vector.shape, named(upload.apply)), changes | own
        return split_like(vector, message), changes

    def take_turns(self, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Run all that happens on the clients, and check what comes of it."""
        message, changes = call_part("", self.client_update, client.x, state=state, context=client)
        message = _by_name(message, client.x, named(self.client_update))
        kept = checked_changes(self.remember(message, state, client), state, self.remember)
        return message, changes | kept

    def move(self, aggregate: Arrays, state: Arrays, round: Round) -> Arrays:
        """Return the server's whole state after `server_update`, which gets gradients times the step."""
        if self.solver.sends_gradient:
            aggregate = {name: round.step * values for name, values in aggregate.items()}
        changes = self.server_update(aggregate, state, round)
        return state | checked_changes(changes, state, self.server_update)

    def allot(self, turns: Turns, round: Round, stride: int) -> tuple[Turns, int]:
        """Return the turns as they are taken, and how many sample numbers a round sets aside."""
        return turns, stride

    def upload_bytes(self, length: int, itemsize: int) -> float:
        """Return the size of one client's message of so many numbers."""
        return self._after_uploads(length, itemsize, length * itemsize)

    def _after_uploads(self, length: int, itemsize: int, unchanged: float) -> float:
        """Return the size that the last upload to change it gives a message, or else `unchanged`."""
        sizes = (upload.upload_bytes(length, itemsize) for upload in reversed(self.uploads))
        return next((size for size in sizes if size is not None), unchanged)

    def samples_per_round(self, H: int) -> int:
        return H

    def for_problem(self, constants: Constants, step: float | None) -> dict[str, Any]:
        """Return the keys that the problem settles. A `KeyFault` says what does not fit it."""
        return {}

    def likely_step(self, curvature: float) -> float:
        """Return about the step that suits it, on clients with this curvature."""
        scale = 1 / curvature
        for part in (*self.parts, self):
            scale = part.step_scale(scale, self.solver.sends_gradient)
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

    @property
    def parts(self) -> list[Part]:
        own = [self.round_scheduler, self.sampler, self.solver, *self.uploads]
        return [*filter(None, own), *self.aggregator.parts, self.server]

    def overrides(self, *hooks: str) -> bool:
        return any(getattr(type(self), hook) is not getattr(Algorithm, hook) for hook in hooks)

    def declares(self, trait: str) -> bool:
        """Return whether its own equations have this trait. Without any, that is up to the parts."""
        return getattr(self.traits, trait) or not self.overrides(*_HOOKS)

    def has(self, trait: str) -> bool:
        return self.declares(trait) and all(getattr(part.traits, trait) for part in self.parts)

    @property
    def aggregation(self) -> Aggregator:
        """The aggregator, inside the server's half of any upload that has one."""
        if any(upload.outlasts_round for upload in self.uploads):
            return LastMessages(inner=self.aggregator)
        return self.aggregator

    @property
    def is_textbook(self) -> bool:
        """Says that it is minibatch SGD or local SGD, and no variant of them."""
        return self.has("plain") and all(part.is_neutral for part in (self, *self.parts))

    @cached_property
    def fuses(self) -> bool:
        """Says that the clients' whole work can be summed by a kernel."""
        own = self.traits.fuses or not self.overrides(*_CLIENT_HOOKS)
        return own and self.solver.traits.fuses and not self.uploads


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
