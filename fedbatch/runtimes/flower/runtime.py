"""The server's side of a run on Flower. All jobs advance together, in one message a node a round."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from flwr.serverapp import Grid

from clients.objectives._keys import hosted
from clients.protocol.replies import Description, Evaluation, Surveys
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
from fedbatch.runtimes.flower.finer_bins import (
    CURVE_DOUBT,
    FINAL_DOUBT,
    REFINEMENTS,
    with_finer_bins,
)
from fedbatch.runtimes.flower.first_models import first_evaluation, in_each_lane
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.masked_channel import MaskedChannel
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.scenario.absence import Absence, as_absences
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.stages import CellOutcome, stage_lengths, tune_and_run
from strategies.baselines import Baseline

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
        self.starts = self._measure_starts(cells) if self.quorum else {}
        outcomes = tune_and_run(cells, self)
        absences = [each.model_dump() for each in self.absences]
        return [replace(outcome, absences=absences) for outcome in outcomes]

    def _measure_starts(self, cells: list[Cell]) -> dict[Problem, Evaluation]:
        own = {
            s.problem: (cell, s) for cell in cells[::-1] for s in (*cell.specs, *cell.specs_to_tune)
        }
        described = self.describe([spec for _, spec in own.values()])
        asks = [
            Ask(spec.problem, spec.digests, first_evaluation(cell, spec, each), len(each.rows))
            for (cell, spec), each in zip(own.values(), described, strict=True)
        ]
        return dict(zip(own, self._ask_all(asks), strict=True))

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
        awaits_all = any(map(_makes_personal_models, running.values()))
        for attempt in range(_LOSSES_A_NODE * nodes):
            patient = awaits_all and attempt < 2
            present = self.fleet.present(self.quorum, patient) if self.quorum else range(nodes)
            away = tuple(c for n in range(nodes) if n not in present for c in hosted(M, n, nodes))
            if (replies := self._replies(running, present, away)) is not None:
                break
        else:
            raise RunError(f"nodes keep dropping out of one round. {RESUME}")
        self.round_seconds = [*self.round_seconds[-8:], time.monotonic() - began]
        traffic = len(present), self.round_seconds[-1], self.fleet.post.moved - moved
        for place, trajectory in running.items():
            trajectory.saved.traffic.append(traffic)
            trajectory.advance(replies[place])
        return away

    def _replies(
        self, running: dict[int, Trajectory], present: Sequence[int], away: tuple[int, ...]
    ) -> dict[int, dict[str, Any]] | None:
        """Return each trajectory's replies by their kind, unless a node that was present has dropped out."""
        found: dict[int, dict[str, Any]] = {place: {} for place in running}
        asks, owners, doubts = {}, {}, {}
        for place, each in running.items():
            for kind, request in each.requests(away).items():
                if self.quorum and isinstance(request, Evaluate) and not each.saved.round:
                    found[place][kind] = in_each_lane(
                        self.starts[each.job.spec.problem], len(request.x)
                    )
                else:
                    name = f"{self.stage} {place} {kind}"
                    asks[name], owners[name] = self._ask(each, request), (place, kind)
                    if isinstance(request, Evaluate) and each.saved.round:
                        decides = each.exchanges_left == 1 or each.job.spec.stopping
                        doubts[name] = FINAL_DOUBT if decides else CURVE_DOUBT
        if (replies := self.channel.replies(asks, present, self.quorum)) is None:
            return None
        replies = self._refined(asks, replies, doubts, present)
        for name, (place, kind) in owners.items():
            found[place][kind] = with_gaps(replies[name], away)
        return found

    def _refined(
        self,
        asks: dict[str, Any],
        replies: dict[str, Any],
        doubts: dict[str, float],
        present: Sequence[int],
    ) -> dict[str, Any]:
        """Return the replies with each AUC in no more than its doubt, as far as finer bins can do that.

        If a node drops out meanwhile they stay coarse: the same sums without it would give its own away.
        """
        for _ in range(REFINEMENTS):
            asks = {
                name: replace(ask, request=finer)
                for name, ask in asks.items()
                if name in doubts
                and (finer := with_finer_bins(ask.request, replies[name], doubts[name]))
            }
            if not (anew := asks and self.channel.replies(asks, present, self.quorum)):
                break
            replies = replies | anew
        return replies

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


def _makes_personal_models(trajectory: Trajectory) -> bool:
    """Return whether a site that misses this exchange goes without the model that it has trained for."""
    job, algorithm = trajectory.job, trajectory.server.algorithm
    is_wanted = algorithm.has_own_models and not (
        job.scores_only or isinstance(algorithm, Baseline)
    )
    return is_wanted and trajectory.exchanges_left == 1
