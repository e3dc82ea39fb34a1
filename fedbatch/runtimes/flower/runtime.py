"""The server's side of a run on Flower. All jobs advance together, in one message a node a round."""

import statistics
import time
from dataclasses import replace
from typing import Any

from flwr.serverapp import Grid

from clients.objectives._keys import hosted
from clients.protocol.replies import Description, Surveys
from clients.protocol.requests import Describe, Evaluate, Request, SurveySites, Train
from fedbatch.base.errors import RESUME, RunError
from fedbatch.base.numbers import duration
from fedbatch.base.progress import Reading, Status, Watcher
from fedbatch.engine.cache import Cache
from fedbatch.engine.following import Follower
from fedbatch.engine.jobs import Job
from fedbatch.engine.outcomes import Outcome
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.cells import Cell, RunSpec
from fedbatch.experiment.problems.problem_info import settle
from fedbatch.masking.columns import summed_survey
from fedbatch.masking.sealing import SealedStates, sealed
from fedbatch.runtimes.flower.channels import Ask, Channel, with_gaps
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.masked_channel import MaskedChannel
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.scenario.absence import Absence, as_absences
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.stages import CellOutcome, stage_lengths, tune_and_run

_CHECKPOINT_SECONDS = 5
"""The time between checkpoints in the simulation, where saving could be most of the work."""
_LOSSES_A_NODE = 3
"""How often each node may drop out of one round, on average, before the run fails."""


class FlowerRuntime:
    def __init__(self, grid: Grid, terms: Terms, cache: Cache, watcher: Watcher) -> None:
        self.cache, self.watcher, self.deployed = cache, watcher, cache.runtime == "deployment"
        self.fleet, self.quorum = Fleet(grid, terms, self._report), terms.quorum
        self.channel = (MaskedChannel if terms.masked else Channel)(self.fleet, self.deployed)
        self.stage = "Waiting for the nodes to load their clients"
        self.trajectories: dict[str, Trajectory] = {}
        self.absences: list[Absence] = []
        self.round_seconds: list[float] = []

    def run(self, cells: list[Cell]) -> list[CellOutcome]:
        self.later_stages, began = stage_lengths(cells), time.strftime("%Y-%m-%d-%H%M%S")
        self.model_names = [f"{began}-{number}-{cell.label}" for number, cell in enumerate(cells)]
        outcomes = tune_and_run(cells, self)
        absences = [each.model_dump() for each in self.absences]
        return [replace(outcome, absences=absences) for outcome in outcomes]

    def describe(self, specs: list[RunSpec]) -> list[Description]:
        return self._ask_all([Ask(spec.problem, spec.digests, Describe()) for spec in specs])

    def survey(self, problem: Problem, digests: dict[str, str]) -> tuple[Surveys, Description]:
        """Return what a plan needs to know of sites that keep their data."""

        def ask(request: Request, about: Problem = problem) -> Any:
            return self._ask_all([Ask(about, digests, request)])[0]

        surveys = Surveys([], {}) if problem.agreed else ask(SurveySites())
        if surveys.sites and isinstance(self.channel, MaskedChannel):
            surveys = replace(surveys, summed=summed_survey(surveys.sites, ask))
        return surveys, ask(Describe(), settle(problem, surveys.sites, surveys.summed)[0])

    def execute(self, stage: str, jobs: list[Job]) -> list[Outcome]:
        unique = list({job.identity: job for job in reversed(jobs)}.values())[::-1]
        # Under a quorum the jobs share who was absent from each round, and so one checkpoint.
        started, absent = (
            self.cache.resume_together(unique)
            if self.quorum
            else ([*map(self.cache.resume, unique)], [])
        )
        for state in (each.state for each in started if each.job.spec.masked and not each.done):
            state.clients = sealed(state.clients)
        self.trajectories = {each.job.identity: each for each in started}
        self.stage, self.follower, self.later_stages = stage, Follower(jobs), self.later_stages[1:]
        self.rounds = max((job.spec.exchanges for job in jobs), default=1)
        saved_at = time.monotonic()
        while running := {i: each for i, each in enumerate(started) if not each.done}:
            absent.append(self._advance(running))
            due = self.deployed or time.monotonic() - saved_at >= _CHECKPOINT_SECONDS
            if self.quorum:
                self.cache.save_together(started, absent)
            for trajectory in () if self.quorum else running.values():
                if due or trajectory.done:
                    self.cache.save(trajectory)
            saved_at = time.monotonic() if due else saved_at
        self.absences += as_absences(absent, jobs[0].stage if jobs else 0)
        self.watcher(Status(stage, 1.0, readings=self._new_readings()))
        finished = [self.trajectories[job.identity] for job in jobs]
        return [replace(each.outcome, traffic=each.saved.traffic) for each in finished]

    def _advance(self, running: dict[int, Trajectory]) -> tuple[int, ...]:
        """Take each trajectory through one exchange, and return the clients that missed it."""
        began, moved, nodes = time.monotonic(), self.fleet.post.moved, self.channel.nodes
        M = next(iter(running.values())).job.M  # under a quorum, all jobs have the same
        for _ in range(_LOSSES_A_NODE * nodes):
            present = self.fleet.present(self.quorum) if self.quorum else range(nodes)
            away = tuple(c for n in range(nodes) if n not in present for c in hosted(M, n, nodes))
            requests = {place: each.requests(away) for place, each in running.items()}
            asks = {
                f"{self.stage} {place} {kind}": self._ask(running[place], request)
                for place, own in requests.items()
                for kind, request in own.items()
            }
            if (replies := self.channel.replies(asks, present, self.quorum)) is not None:
                break
        else:
            raise RunError(f"nodes keep dropping out of one round. {RESUME}")
        self.round_seconds = [*self.round_seconds[-8:], time.monotonic() - began]
        traffic = len(present), self.round_seconds[-1], self.fleet.post.moved - moved
        for place, trajectory in running.items():
            trajectory.saved.traffic.append(traffic)
            own = {kind: replies[f"{self.stage} {place} {kind}"] for kind in requests[place]}
            trajectory.advance({kind: with_gaps(reply, away) for kind, reply in own.items()})
        return away

    def _ask(self, trajectory: Trajectory, request: Request) -> Ask:
        """Return a trajectory's request, with what a site needs to keep its state and models to itself."""
        job, states, masking = trajectory.job, trajectory.state.clients, dict[str, Any]()
        if isinstance(request, Evaluate) and request.sends_models and job.cell is not None:
            masking["model_name"] = self.model_names[job.cell]
        if isinstance(states, SealedStates):
            masking["state"] = states.shapes
        if isinstance(states, SealedStates) and isinstance(request, Train):
            masking["totals"], masking["weights"] = (
                [*states.totals],
                trajectory.server.first.weights,
            )
            masking["totals_anew"] = states.has_all(request.turns)
        return Ask(job.spec.problem, job.spec.digests, request, job.M, masking)

    def _ask_all(self, asks: list[Ask]) -> list[Any]:
        named = {f"question {place}": ask for place, ask in enumerate(asks)}
        return list((self.channel.replies(named, self.fleet.present()) or {}).values())

    def _report(self, nodes: str) -> None:
        if not self.trajectories:
            self.watcher(Status(self.stage, detail=nodes))
            return
        rounds_left = max(each.exchanges_left for each in self.trajectories.values())
        done, K = self.rounds - rounds_left, self.rounds - 1
        step = f"round {done + 1} of {K}" if done < K else "final evaluation"
        if self.round_seconds:
            left = statistics.median(self.round_seconds) * (rounds_left + sum(self.later_stages))
            step += f", about {duration(round(left))} left"
        self.watcher(
            Status(self.stage, done / self.rounds, f"{step}, {nodes}", self._new_readings())
        )

    def _new_readings(self) -> list[Reading]:
        followed = ((name, self.trajectories[name]) for name in self.follower.cells)
        return [reading for pair in followed for reading in self.follower.new_readings(*pair)]
