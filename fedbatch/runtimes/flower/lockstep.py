"""One Flower Strategy that advances many jobs at once, in one message a node a round."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from clients.objectives._keys import hosted
from clients.protocol.requests import Request, Train
from fedbatch.base.build import build_id
from fedbatch.engine import codec
from fedbatch.engine.cache import Cache
from fedbatch.engine.trajectory import Trajectory
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.records import pack
from fedbatch.scenario.problem import Problem
from strategies.flower.strategy import TrainingOnly

_CHECKPOINT_SECONDS = 5
"""Is the time between checkpoints in the simulation, where saving could be most of the work."""


class Ask(NamedTuple):
    problem: Problem
    digests: dict[str, str]
    """Has those of the files that the request needs."""
    request: Request
    M: int = 0


class Requests:
    """Requests about any number of problems as one message a node, and their replies from the nodes'."""

    def __init__(self, asks: list[Ask], deployed: bool) -> None:
        self.work: dict[str, tuple[dict[str, str], list[Ask]]] = {}
        self.places, self.deployed = [], deployed
        for ask in asks:
            problem = ask.problem.model_dump_json()
            digests, own = self.work.setdefault(problem, ({}, []))
            digests |= ask.digests
            self.places.append((problem, len(own)))
            own.append(ask)

    def content(self, part: int = 0, parts: int = 1) -> RecordDict:
        """Return a node's message, without the turns and the state of other nodes' clients."""

        def its_share(ask: Ask) -> Request:
            if not isinstance(ask.request, Train):
                return ask.request
            return replace(ask.request.for_clients(hosted(ask.M, part, parts)), algorithm=None)

        work = [
            (text, digests, list(map(its_share, own))) for text, (digests, own) in self.work.items()
        ]
        asked = {"build": build_id(), "work": work, "deployed": self.deployed}
        return pack(codec.encode(asked), uuid.uuid4().hex)

    def replies(self, answers: Iterable[Any]) -> list[Any]:
        nodes = [dict(zip(self.work, own, strict=True)) for own in answers]
        parts = (
            [node[problem][i] for node in nodes if node[problem][i]] for problem, i in self.places
        )
        return [type(own[0]).merge(own) for own in parts]


class Lockstep(TrainingOnly):
    def __init__(
        self, trajectories: list[Trajectory], cache: Cache, fleet: Fleet, deployed: bool
    ) -> None:
        self.trajectories, self.cache, self.fleet = trajectories, cache, fleet
        self.deployed, self.saved_at = deployed, time.monotonic()

    @property
    def rounds_left(self) -> int:
        return max((trajectory.exchanges_left for trajectory in self.trajectories), default=0)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.asked = {t: t.requests() for t in self.trajectories if not t.done}
        asks = [
            Ask(t.job.spec.problem, t.job.spec.digests, request, t.job.M)
            for t, requests in self.asked.items()
            for request in requests.values()
        ]
        self.requests, parts = Requests(asks, self.deployed), self.fleet.parts or 1
        return [Message(self.requests.content(part, parts), part, "train") for part in range(parts)]

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[None, None]:
        answers = iter(self.requests.replies(replies))
        due = self.deployed or time.monotonic() - self.saved_at >= _CHECKPOINT_SECONDS
        for trajectory, requests in self.asked.items():
            trajectory.saved.traffic.append(self.fleet.traffic[-1])
            trajectory.advance({name: next(answers) for name in requests})
            if due or trajectory.done:
                self.cache.save(trajectory)
        if due:
            self.saved_at = time.monotonic()
        return None, None
