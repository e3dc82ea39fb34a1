"""One Flower Strategy that advances many jobs at once, in one message a node a round."""

import time
from collections.abc import Iterable
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from clients.requests import Describe, Reply, Request, combine
from fedbatch.build import build_id
from fedbatch.progress import Status, Watcher
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.records import pack, unpack
from fedbatch.study.cache import Cache
from fedbatch.study.cells import Course, Job
from fedbatch.study.trajectory import Outcome, Trajectory
from strategies.base import TrainingOnly

_CHECKPOINT_SECONDS = 5


class Exchange:
    """Requests about any number of problems as one message, and their replies from the nodes'."""

    def __init__(self, asks: list[tuple[Course, Request]]) -> None:
        self.work: dict[str, tuple[dict[str, str], list[Request]]] = {}
        self.places = []
        for course, request in asks:
            problem = course.problem.model_dump_json()
            _, requests = self.work.setdefault(problem, (course.digests, []))
            self.places.append((problem, len(requests), request))
            requests.append(request)

    def message(self) -> Message:
        """The fleet addresses a copy to each node."""
        work = [(problem, *rest) for problem, rest in self.work.items()]
        return Message(pack({"build": build_id(), "work": work}), 0, "train")

    def replies(self, messages: Iterable[Message]) -> list[Reply]:
        nodes = [dict(zip(self.work, unpack(m.content)["answers"], strict=True)) for m in messages]
        return [
            combine(request, [node[problem][index] for node in nodes if node[problem][index]])
            for problem, index, request in self.places
        ]


class Lockstep(TrainingOnly):
    def __init__(
        self, trajectories: list[Trajectory], cache: Cache, stage: str, watcher: Watcher
    ) -> None:
        self.trajectories, self.cache, self.stage, self.watcher = (
            trajectories,
            cache,
            stage,
            watcher,
        )
        self.rounds = max(trajectory.exchanges_left for trajectory in trajectories)
        self.saved_at = time.monotonic()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.asked = {t: t.requests() for t in self.trajectories if not t.done}
        self.exchange = Exchange(
            [(t.job.course, r) for t, requests in self.asked.items() for r in requests.values()]
        )
        return [self.exchange.message()]

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[None, None]:
        answers = iter(self.exchange.replies(replies))
        due = time.monotonic() - self.saved_at >= _CHECKPOINT_SECONDS
        for trajectory, requests in self.asked.items():
            trajectory.advance({name: next(answers) for name in requests})
            if due or trajectory.done:
                self.cache.save(trajectory)
        if due:
            self.saved_at = time.monotonic()
        self.watcher(
            Status(self.stage, server_round / self.rounds, f"round {server_round} of {self.rounds}")
        )
        return None, None


class FlowerRuntime:
    def __init__(self, fleet: Fleet, cache: Cache, watcher: Watcher) -> None:
        self.fleet, self.cache, self.watcher = fleet, cache, watcher

    def describe(self, courses: list[Course]) -> list[Reply]:
        self.watcher(Status("Meeting the nodes"))
        distinct = {course.problem: course for course in courses}
        exchange = Exchange([(course, Describe()) for course in distinct.values()])
        replies = exchange.replies(self.fleet.send_and_receive([exchange.message()], 0))
        described = dict(zip(distinct, replies, strict=True))
        return [described[course.problem] for course in courses]

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        trajectories = {job.identity: self.cache.resume(job) for job in jobs}
        strategy = Lockstep(list(trajectories.values()), self.cache, stage, self.watcher)
        strategy.start(cast(Any, self.fleet), ArrayRecord(), strategy.rounds)
        return [trajectories[job.identity].outcome for job in jobs]
