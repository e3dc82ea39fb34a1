"""The server's side of a run on Flower, in the simulation and in a deployment alike."""

import statistics
from dataclasses import replace
from typing import Any, cast

from flwr.app import ArrayRecord
from flwr.serverapp import Grid

from clients.protocol.replies import Description
from clients.protocol.requests import Describe, SurveySites
from fedbatch.base.numbers import duration
from fedbatch.base.progress import Reading, Status, Watcher
from fedbatch.engine.cache import Cache
from fedbatch.engine.following import Follower
from fedbatch.engine.outcomes import Outcome
from fedbatch.experiment.cells import Cell, Job, RunSpec
from fedbatch.experiment.problems.problem_info import settle
from fedbatch.runtimes.flower.fleet import Fleet, Terms
from fedbatch.runtimes.flower.lockstep import Ask, Lockstep, Requests
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.stages import stage_lengths


class FlowerRuntime:
    def __init__(
        self, grid: Grid, cells: list[Cell], terms: Terms, cache: Cache, watcher: Watcher
    ) -> None:
        self.cache, self.watcher, self.deployed = cache, watcher, cache.runtime == "deployment"
        self.fleet = Fleet(grid, terms, self._report, Requests([], self.deployed).content())
        self.stage, self.later_stages = (
            "Waiting for the nodes to load their clients",
            stage_lengths(cells) if cells else [],
        )
        self.strategy: Lockstep | None = None

    def describe(self, specs: list[RunSpec]) -> list[Description]:
        distinct = {spec.problem: spec for spec in specs}
        replies = self._ask([Ask(c.problem, c.digests, Describe()) for c in distinct.values()])
        described = dict(zip(distinct, replies, strict=True))
        return [described[spec.problem] for spec in specs]

    def meet_sites(self, problem: Problem, digests: dict[str, str]) -> dict[str, Any]:
        """Return what a plan needs to know of sites that keep their data: surveys, then a description."""
        (surveys,) = self._ask([Ask(problem, digests, SurveySites())])
        (description,) = self._ask([Ask(settle(problem, surveys.sites)[0], digests, Describe())])
        return {"surveys": surveys, "description": description}

    def _ask(self, asks: list[Ask]) -> list[Any]:
        requests = Requests(asks, self.deployed)
        return requests.replies(self.fleet.ask_all(requests.content()))

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        """Run the jobs to their ends.

        Each outcome also gets `traffic`: the nodes, seconds and bytes of each of its rounds.
        """
        trajectories = {job.identity: self.cache.resume(job) for job in jobs}
        self.trajectories, self.follower = trajectories, Follower(jobs)
        self.stage, self.rounds = stage, self.later_stages.pop(0)
        self.strategy = Lockstep(list(trajectories.values()), self.cache, self.fleet, self.deployed)
        self.strategy.start(cast(Any, self.fleet), ArrayRecord(), self.strategy.rounds_left)
        self.watcher(Status(stage, 1.0, readings=self._news()))
        finished = [trajectories[job.identity] for job in jobs]
        return [replace(t.outcome, traffic=t.saved.traffic) for t in finished]

    def _report(self, nodes: str) -> None:
        if not self.strategy:
            self.watcher(Status(self.stage, detail=nodes))
            return
        done, K = self.rounds - self.strategy.rounds_left, self.rounds - 1
        pace = statistics.median(seconds for _, seconds, _ in self.fleet.traffic[-9:])
        left = duration(round(pace * (self.strategy.rounds_left + sum(self.later_stages))))
        step = f"round {done + 1} of {K}" if done < K else "final evaluation"
        detail = f"{step}, about {left} left, {nodes}"
        self.watcher(Status(self.stage, done / self.rounds, detail, self._news()))

    def _news(self) -> list[Reading]:
        followed = ((name, self.trajectories[name]) for name in self.follower.cells)
        return [reading for pair in followed for reading in self.follower.news(*pair)]
