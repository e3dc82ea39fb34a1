"""The interface of personal parts."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from clients.protocol.replies import Description
from clients.solvers.client import Client
from clients.solvers.sgd import LocalSGD
from clients.support.arrays import Arrays, Floats
from clients.support.parts import Part, is_zero
from clients.support.sections import KeyFault
from clients.support.setting import Setting

OWN, OWN_BUFFERS = "personal.own", "personal.buffers"
"""The names of a client's own parameters and buffers in its state."""

TakeTurns = Callable[[Arrays, Client], tuple[Arrays, Arrays]]
"""A function that runs a strategy on the clients, and returns their message and changed state."""


class Personal(Part, plain=True, linear=True, deterministic=True, fuses=True):
    """A rule for each client's own model. Under this class itself, all use the server's.

    The state from `init` is each client's own, and lasts.
    """

    gives_own_models: ClassVar[bool] = False
    changes_messages: ClassVar[bool] = False
    """Whether what a client keeps has an effect on what it sends."""
    further_passes: ClassVar[int] = 0
    """How often `train` goes through a turn's samples, besides the strategy."""

    def model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        """Return each client's own model, given the server's."""
        return x

    def train(self, strategy: TakeTurns, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        """Return the clients' message, and the state that changed."""
        return strategy(state, client)

    def take_turns(
        self, strategy: TakeTurns, state: Arrays, client: Client
    ) -> tuple[Arrays, Arrays]:
        """Do as `train`, and keep the buffers that the client's own model was left with."""
        self.recall_buffers(state, client)
        message, changes = self.train(strategy, state, client)
        if OWN_BUFFERS in state:
            changes = changes | {OWN_BUFFERS: client.last_buffers[:, self.kept_buffers]}
        return message, changes

    def recall_buffers(self, state: Arrays, client: Client) -> None:
        if OWN_BUFFERS in state:
            client.own_buffers = client.buffers.copy()
            client.own_buffers[:, self.kept_buffers] = state[OWN_BUFFERS]

    @property
    def kept_buffers(self) -> Any:
        """The places of the buffers that a client with a model of its own keeps."""
        return slice(None)

    @property
    def final_samples(self) -> int:
        """The samples that `model` draws."""
        return 0

    def for_model(self, described: Description) -> Self:
        """Return it ready for this model."""
        return self

    def keep_back(self, message: Arrays, client: Client) -> Arrays:
        """Return a solver's message with zeros for what stays with the client."""
        return message

    def sent_part(self, arrays: Arrays) -> Arrays:
        """Return a message or a broadcast without the entries that never travel."""
        return arrays

    def whole(self, sent: Arrays, like: Arrays) -> Arrays:
        """Return `like`, with these values in the entries that travel."""
        return sent

    @property
    def unsent_buffers(self) -> int:
        return 0


def steps_from(start: Floats, client: Client, pull: Any = 0.0, step: Any = None) -> Floats:
    """Return where SGD leads from `start` along g(v) + pull·(v − x), for the server's model x."""
    if not is_zero(pull):
        client.add_to_gradients(pull * (start - client.x), prox=pull)
    client.start_from(start, step)
    return start - _PLAIN_SGD.solve(client.x, {}, client)


def require_last_iterate(setting: Setting) -> None:
    if setting.averages_output:
        raise KeyFault("output", "cannot average the models that clients keep. Use last or best.")


_PLAIN_SGD = LocalSGD()
