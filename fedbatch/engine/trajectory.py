"""A job on its way through the rounds. Every runtime drives this one class."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clients.protocol.replies import Evaluation, Update
from clients.protocol.requests import Evaluate, Request, TrainingSets
from clients.support.arrays import Floats
from fedbatch.engine.discretion import among_sites
from fedbatch.engine.jobs import Job, curve_rounds
from fedbatch.engine.outcomes import Outcome, Record, Recorder
from fedbatch.engine.snapshots import Best, Moment, Snapshot
from fedbatch.experiment.cells import client_weights
from fedbatch.scenario.absence import absent_from
from strategies.federation.costs import Costs
from strategies.federation.server import ServerState


@dataclass
class Checkpoint:
    """All of a trajectory that changes. Once it has ended, only its outcome is kept."""

    state: ServerState | None
    round: int = 0
    iterates: Any = 0.0
    """The weighted sum of the iterates so far, for an averaged output."""
    weight: Any = 0.0
    best: Best | None = None
    updates: int = 0
    """The rounds that have been run, where `round` counts slices of the time."""
    waiting: list[Moment] = field(default_factory=list)
    """The moments that some lanes have passed, and that are yet to be measured."""
    record: Record = field(default_factory=Record)
    traffic: list[tuple[int, float, int]] = field(default_factory=list)
    outcome: Outcome | None = None
    last: "Checkpoint | None" = None
    """The checkpoint after its last round, held until the cache has it for a longer run."""


class Trajectory:
    """Call `requests` and `advance` in turn until `done`.

    The evaluation of a round's starting point rides along with the round's own request, so K rounds
    take K + 1 exchanges, and one more for a best round. Twins are a second half of the lanes, and are never evaluated.
    """

    def __init__(
        self, job: Job, saved: Checkpoint | None = None, shorter: Checkpoint | None = None
    ) -> None:
        """`shorter` is the end of the same job with fewer rounds, from which this one may go on."""
        spec, described, copies = job.spec, job.description, 1 + job.twins
        by_lane = {
            name: np.tile(np.repeat(v, len(job.trials)), copies) for name, v in job.values.items()
        }
        self.job, self.curve_rounds = job, set(job.curve_rounds)
        self.stops = set(curve_rounds(spec.K, spec.stopping.points) if spec.stopping else ())
        self.trials = np.tile(
            np.arange(job.trials.start, job.trials.stop), job.configurations * copies
        )
        self.absent: tuple[int, ...] = ()
        self.honest_weights = client_weights(described, spec.weights, spec.faulty)
        sets = self._training_sets(len(self.trials))
        self.server = spec.server(described, job.stream, self.trials, by_lane, sets)
        self.saved = saved or Checkpoint(self._first_state())
        self.shorter = shorter if shorter and shorter.round <= spec.K else None
        self._skip_ahead()

    def _skip_ahead(self) -> None:
        """Go to the end of the shorter run, as soon as it has all the points that the curves lack."""
        saved, shorter = self.saved, self.shorter
        if not shorter or saved.round >= shorter.round:
            self.shorter = None
            return
        lacking = sorted(
            index for index in self.curve_rounds if saved.round <= index < shorter.round
        )
        if set(lacking) <= set(shorter.record.rounds):
            record = saved.record.continued(shorter.record, lacking)
            self.saved = replace(shorter, record=record, traffic=shorter.traffic[: shorter.round])
            self.shorter = None

    def _first_state(self) -> ServerState:
        described, lanes = self.job.description, len(self.trials)
        x = np.tile(self.job.spec.start(described), (lanes, 1))
        return self.server.begin(
            x, None if described.buffers is None else np.tile(described.buffers, (lanes, 1))
        )

    @property
    def exchanges_left(self) -> int:
        return self.job.spec.exchanges - self.saved.round

    @property
    def done(self) -> bool:
        return not self.exchanges_left

    @property
    def outcome(self) -> Outcome:
        assert self.saved.outcome
        return self.saved.outcome

    @property
    def state(self) -> ServerState:
        assert self.saved.state
        return self.saved.state

    @np.errstate(all="ignore")  # a diverging lane is a result, not a fault
    def requests(self, away: tuple[int, ...] = ()) -> dict[str, Request]:
        """Return the next exchange's requests, without the clients that the scenario or `away` names."""
        job, index = self.job, self.saved.round
        self.absent = away or absent_from(job.spec.absent, job.stage, index + 1)
        requests: dict[str, Request] = {}
        if job.every_gradient:
            requests["iterate"] = self.evaluation(self.snapshot(self.state.arrays["x"], job.lanes))
        if self._is_measured(index) and not (job.every_gradient and job.spec.output == "last"):
            requests["output"] = self.evaluation(self._measured())
        if index < job.spec.K:
            self._asked = self.server.ask(self.state, index, self.absent)
            requests["train"] = self._asked.request
        return requests

    @np.errstate(all="ignore")
    def advance(self, replies: dict[str, Any]) -> None:
        saved, index = self.saved, self.saved.round
        recorder = Recorder(self.job, saved.record)
        if self._is_measured(index):
            self._record(
                recorder, replies.get("output") or replies["iterate"], replies.get("iterate")
            )
        if update := replies.get("train"):
            self._take(update, recorder, replies.get("iterate"))
        self.saved.round = index + 1
        self._skip_ahead()

    def _take(self, update: Update, recorder: Recorder, iterate: Evaluation | None) -> None:
        saved, attendance = self.saved, self._asked.attendance
        recorder.add_round(update, self.server.update(self.state, self._asked, update), iterate)
        recorder.add_pulls(attendance, self.server.algorithm)
        if "iterates" in update.records:
            saved.iterates = saved.iterates + attendance.pace * update.records["iterates"]
            saved.weight = saved.weight + attendance.pace * update.records["weight"]

    def _now(self) -> tuple[Floats, Floats | None, Costs]:
        """Return each lane's output, buffers and costs at the point that is being measured."""
        return self._output(), self.state.buffers, self.saved.record.costs

    def _record(
        self, recorder: Recorder, evaluation: Evaluation, iterate: Evaluation | None
    ) -> None:
        saved, spec, (output, buffers, costs) = self.saved, self.job.spec, self._now()
        if self.server.algorithm.has_own_models:
            evaluation = replace(evaluation, gradient=None)
        metrics = recorder.metrics(saved.round, output, evaluation, iterate)
        if spec.stopping:
            if saved.round <= spec.K:
                now = Best(
                    self._measured(),
                    metrics | {"best_round": np.ravel(costs.rounds) + np.zeros(len(output))},
                )
                # The untrained model is no candidate, so that a run that only diverges is seen to.
                saved.best = (
                    now
                    if not saved.best or not saved.best.metrics["best_round"].any()
                    else saved.best.or_later(now, spec.stopping.metric)
                )
            assert saved.best
            output, buffers, metrics = (
                saved.best.models.x,
                saved.best.models.buffers,
                saved.best.metrics,
            )
        if saved.round in self.curve_rounds:
            recorder.add_to_curves(saved.round, metrics, output, evaluation, costs)
        if self.exchanges_left == 1:
            outcome = recorder.outcome(metrics, output, buffers, evaluation)
            last = saved if self.job.lineage else None
            self.saved = Checkpoint(None, traffic=saved.traffic, outcome=outcome, last=last)

    def _is_measured(self, index: int) -> bool:
        return index in self.curve_rounds or index in self.stops or not 0 < index < self.job.spec.K

    def _measured(self) -> Snapshot:
        """Return the models to evaluate now. Along the way, only the curves' lanes need it."""
        saved, job = self.saved, self.job
        if saved.best and saved.round > job.spec.K:
            return saved.best.models
        is_whole = job.spec.stopping or saved.round == job.spec.K
        return self._first_models(job.lanes if is_whole else job.curve_lanes or 1)

    def _first_models(self, lanes: int) -> Snapshot:
        return self.snapshot(self._output(), lanes)

    def _training_sets(self, lanes: int) -> TrainingSets | None:
        if not self.job.spec.problem.population:
            return None
        each = np.arange(lanes)
        return TrainingSets(self.job.stream, self.trials[:lanes], each // self.job.lanes, each)

    def snapshot(self, x: Floats, lanes: int) -> Snapshot:
        own = self.server.algorithm.has_own_models
        return Snapshot.of(x[:lanes], self.state, self.server.first.everyone if own else None)

    def evaluation(self, models: Snapshot) -> Evaluate:
        job, last, own = self.job, self.exchanges_left == 1, None
        if (
            self.server.algorithm.has_own_models and self.saved.round
        ):  # all begin with the first model
            own = self.server.ask_for_own_models(models.x, models.buffers, models.by_turn)
        request = Evaluate(
            models.x,
            self._measuring_weights(),
            self._training_sets(len(models.x)),
            models.buffers,
            job.roles,
            roles_by_fold=[
                metric.rows for metric in (job.by_fold, job.judged_by) if metric and last
            ],
            by_client=last and job.is_by_client,
            by_client_and_fold=bool(job.judged_by),
            counts=job.needs("counts"),
            outputs=job.needs("outputs"),
            own=own,
            sends_models=last and not (job.scores_only or job.trials.start),
        )
        return among_sites(request, job, last) if job.spec.keeps_rows else request

    def _measuring_weights(self) -> Floats:
        """Return each client's weight in the metrics, which are over the honest ones that are there.

        The first model is measured on all, or two stages' sums at it would differ by one site's.
        """
        if not (self.absent and self.saved.round):
            return self.honest_weights
        weights = self.honest_weights * ~np.isin(np.arange(self.job.M), self.absent)
        return weights / weights.sum()

    def _output(self) -> Floats:
        """Return each lane's output. An average does not hide that the model has diverged."""
        saved, x = self.saved, self.state.arrays["x"]
        if not np.ndim(saved.weight):
            return x
        averaged = (saved.weight > 0) & np.isfinite(x).all(axis=1, keepdims=True)
        return np.where(averaged, saved.iterates / saved.weight, x)
