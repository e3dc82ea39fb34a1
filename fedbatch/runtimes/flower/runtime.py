"""The server's side of a run on Flower. All jobs advance together, in one message a node a round."""

import statistics
import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from flwr.serverapp import Grid

from clients.objectives._keys import hosted
from clients.protocol.replies import Description, Surveys
from clients.protocol.requests import Describe, Request, SurveySites, Train, with_turns
from fedbatch.base.numbers import duration
from fedbatch.base.progress import Reading, Status, Watcher
from fedbatch.engine.cache import Cache
from fedbatch.engine.following import Follower
from fedbatch.engine.jobs import Job
from fedbatch.engine.outcomes import Outcome
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.cells import Cell, RunSpec
from fedbatch.experiment.problems.problem_info import settle
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.messages import Answers, Batch, Work
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.stages import stage_lengths

_CHECKPOINT_SECONDS = 5
"""The time between checkpoints in the simulation, where saving could be most of the work."""


class _Ask(NamedTuple):
    problem: Problem
    digests: dict[str, str]
    request: Request
    M: int = 0


class FlowerRuntime:
    def __init__(
        self, grid: Grid, cells: list[Cell], terms: Terms, cache: Cache, watcher: Watcher
    ) -> None:
        self.cache, self.watcher, self.deployed = cache, watcher, cache.runtime == "deployment"
        self.fleet = Fleet(grid, terms, self._report)
        self.stage = "Waiting for the nodes to load their clients"
        self.later_stages = stage_lengths(cells) if cells else []
        self.trajectories: dict[str, Trajectory] = {}

    def describe(self, specs: list[RunSpec]) -> list[Description]:
        return self._ask_all([_Ask(spec.problem, spec.digests, Describe()) for spec in specs])

    def survey(self, problem: Problem, digests: dict[str, str]) -> tuple[Surveys, Description]:
        """Return what a plan needs to know of sites that keep their data."""
        surveys = Surveys([], {})
        if not problem.agreed:
            (surveys,) = self._ask_all([_Ask(problem, digests, SurveySites())])
        agreed, _ = settle(problem, surveys.sites)
        (description,) = self._ask_all([_Ask(agreed, digests, Describe())])
        return surveys, description

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        self.trajectories = {job.identity: self.cache.resume(job) for job in jobs}
        self.stage, self.follower, self.later_stages = stage, Follower(jobs), self.later_stages[1:]
        self.rounds = max((job.spec.exchanges for job in jobs), default=1)
        saved_at = time.monotonic()
        while running := [each for each in self.trajectories.values() if not each.done]:
            self._advance(running)
            due = self.deployed or time.monotonic() - saved_at >= _CHECKPOINT_SECONDS
            for trajectory in running:
                if due or trajectory.done:
                    self.cache.save(trajectory)
            if due:
                saved_at = time.monotonic()
        self.watcher(Status(stage, 1.0, readings=self._new_readings()))
        finished = [self.trajectories[job.identity] for job in jobs]
        return [replace(each.outcome, traffic=each.saved.traffic) for each in finished]

    def _advance(self, running: list[Trajectory]) -> None:
        asked = {trajectory: trajectory.requests() for trajectory in running}
        asks = [
            _Ask(each.job.spec.problem, each.job.spec.digests, request, each.job.M)
            for each, requests in asked.items()
            for request in requests.values()
        ]
        batches = self._batches(asks, self.fleet.partitions or 1)
        replies = iter(_merged(asks, self.fleet.ask_each(batches)))
        for trajectory, requests in asked.items():
            trajectory.saved.traffic.append(self.fleet.traffic[-1])
            trajectory.advance({name: next(replies) for name in requests})

    def _ask_all(self, asks: list[_Ask]) -> list[Any]:
        return _merged(asks, self.fleet.ask_all(*self._batches(asks, 1)))

    def _batches(self, asks: list[_Ask], nodes: int) -> list[Batch]:
        """Return each node's message, without the turns and the state of other nodes' clients."""
        batches: list[dict[str, Work]] = [{} for _ in range(nodes)]
        for index, (problem, digests, request, M) in enumerate(asks):
            text = problem.model_dump_json()
            for partition, by_problem in enumerate(batches):
                work = by_problem.setdefault(text, Work(text, {}, {}))
                work.digests.update(digests)
                work.requests[str(index)] = with_turns(
                    request, partial(_for_node, hosted(M, partition, nodes))
                )
        return [Batch(list(by_problem.values()), self.deployed) for by_problem in batches]

    def _report(self, nodes: str) -> None:
        if not self.trajectories:
            self.watcher(Status(self.stage, detail=nodes))
            return
        rounds_left = max(each.exchanges_left for each in self.trajectories.values())
        done, K = self.rounds - rounds_left, self.rounds - 1
        pace = statistics.median(each.seconds for each in self.fleet.traffic[-9:])
        left = duration(round(pace * (rounds_left + sum(self.later_stages))))
        step = f"round {done + 1} of {K}" if done < K else "final evaluation"
        detail = f"{step}, about {left} left, {nodes}"
        self.watcher(Status(self.stage, done / self.rounds, detail, self._new_readings()))

    def _new_readings(self) -> list[Reading]:
        followed = ((name, self.trajectories[name]) for name in self.follower.cells)
        return [reading for pair in followed for reading in self.follower.new_readings(*pair)]


def _for_node(clients: range, request: Train) -> Train:
    return replace(request.for_clients(clients), algorithm=None)


def _merged(asks: list[_Ask], answers: list[Answers]) -> list[Any]:
    """Return the whole federation's reply to each request."""
    merged = []
    for key in map(str, range(len(asks))):
        replies: list[Any] = [node.replies[key] for node in answers if key in node.replies]
        merged.append(replies[0].merge(replies))
    return merged
