"""One Flower Strategy that advances many jobs at once, in one message a node a round."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from clients.requests import Request, Train
from fedbatch.base.build import build_id
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.records import pack, unpack
from fedbatch.scenario.problem import Problem
from fedbatch.study.cache import Cache
from fedbatch.study.trajectory import Trajectory
from strategies.flower import TrainingOnly

_CHECKPOINT_SECONDS = 5
"""In the simulation, where saving every round would be most of the work."""


class Exchange:
    """Requests about any number of problems as one message, and their replies from the nodes'."""

    def __init__(self, asks: list[tuple[Problem, dict[str, str], Request]]) -> None:
        """Each request comes with its problem, and the digests of the files that it needs."""
        self.work: dict[str, tuple[dict[str, str], list[Request]]] = {}
        self.places = []
        for whole, needed, request in asks:
            problem = whole.model_dump_json()
            digests, requests = self.work.setdefault(problem, ({}, []))
            digests |= needed
            self.places.append((problem, len(requests)))
            requests.append(
                replace(request, algorithm=None) if isinstance(request, Train) else request
            )

    def message(self, deployed: bool) -> Message:
        """The fleet addresses a copy to each node."""
        work = [(problem, *rest) for problem, rest in self.work.items()]
        return Message(pack({"build": build_id(), "work": work, "deployed": deployed}), 0, "train")

    def replies(self, messages: Iterable[Message]) -> list[Any]:
        nodes = [dict(zip(self.work, unpack(m.content)["answers"], strict=True)) for m in messages]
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
        self.exchange = Exchange(
            [
                (t.job.spec.problem, t.job.spec.digests, r)
                for t, requests in self.asked.items()
                for r in requests.values()
            ]
        )
        return [self.exchange.message(self.deployed)]

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[None, None]:
        answers = iter(self.exchange.replies(replies))
        due = self.deployed or time.monotonic() - self.saved_at >= _CHECKPOINT_SECONDS
        for trajectory, requests in self.asked.items():
            trajectory.saved.traffic.append(self.fleet.traffic[-1])
            trajectory.advance({name: next(answers) for name in requests})
            if due or trajectory.done:
                self.cache.save(trajectory)
        if due:
            self.saved_at = time.monotonic()
        return None, None
