"""What a strategy asks of a node, in the form that `fedbatch.reply` and `fedbatch.follow` read."""

from importlib import import_module
from typing import Any

from pydantic import BaseModel

from clients.protocol.schedules import Schedule
from clients.support.parts import Part
from strategies.algorithm import Algorithm

INSTRUCTION_KEY = "fedbatch"
"""The key of a message's config that holds an `Instruction` as JSON."""
FOLLOWED_KEY = "followed"
"""The record in which a reply repeats the config that it acted on."""
ROWS_KEY = "rows"
"""An entry of that record, where the weight in the reply looks like a count of the round's batches or
rows. It has the rows of the node's loader, or 0 if they are unknown."""
SHARED_KEY = "shared"
"""The record of what a server broadcasts besides the model."""
CANNOT_FOLLOW = "The app cannot follow fedbatch's request: "

_CLIENT_METHODS = ("client_update", "remember", "init_client", "solve", "upload", "all_uploads")


class CannotFollow(RuntimeError):
    """A fault of the app, and no mishap. The server knows it by its first words, and ends the run."""

    def __str__(self) -> str:
        return CANNOT_FOLLOW + super().__str__()


class NamedPart(BaseModel):
    """A part by its class and keys. Both ends run the same app, so both can import the class."""

    module: str
    name: str
    keys: dict[str, Any]

    @classmethod
    def of(cls, part: Part) -> "NamedPart":
        return cls(
            module=type(part).__module__, name=type(part).__qualname__, keys=part.model_dump()
        )

    def load(self, **parts: Any) -> Any:
        try:
            found = getattr(import_module(self.module), self.name)
        except (ImportError, AttributeError):
            found = None
        if not (isinstance(found, type) and issubclass(found, Part)):
            raise CannotFollow(
                f"the node cannot import {self.name} from {self.module}. "
                "Define it at the top of one of the app's modules."
            )
        return found(**self.keys, **parts)


class ClientHalf(BaseModel):
    """The parts of an algorithm that run on its clients."""

    algorithm: NamedPart
    solver: NamedPart
    uploads: list[NamedPart]

    @classmethod
    def of(cls, algorithm: Algorithm) -> "ClientHalf":
        return cls(
            algorithm=NamedPart.of(
                algorithm if algorithm.overrides(*_CLIENT_METHODS) else Algorithm()
            ),
            solver=NamedPart.of(algorithm.solver),
            uploads=list(
                map(NamedPart.of, (*algorithm.uploads, *algorithm.aggregator.client_half))
            ),
        )

    def load(self) -> Algorithm:
        uploads = tuple(upload.load() for upload in self.uploads)
        return self.algorithm.load(solver=self.solver.load(), uploads=uploads)


class Instruction(BaseModel):
    """One node's turn in a round."""

    method: ClientHalf
    samples: int
    step: float
    schedule: Schedule
    round: int
    """The round's number, from 0."""
    K: int
    stream: str
    client: int
    last_counted: int | None
    """The last round in which the server took this node's reply. The node goes on from its state then."""
    size_key: str
