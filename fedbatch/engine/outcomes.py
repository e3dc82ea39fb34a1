"""What is measured along a job, and how its blocks' measurements join."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from clients.data.histograms import binned_auc
from clients.protocol.replies import Evaluation, OwnModels, Tally, Update
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from fedbatch.engine.by_client import summed_by_client, summed_without_each_fold
from fedbatch.engine.jobs import Job
from fedbatch.metrics.metric import Metric
from strategies.algorithm import Algorithm
from strategies.federation.costs import Costs
from strategies.schedulers import Attendance

_BLOW_UP = 1e6
"""The factor by which a trial's last loss must exceed both its first and 1 to count as failed."""


@dataclass(frozen=True)
class FirstLane:
    """What is kept of one lane alone."""

    start: dict[str, float]
    """Each metric before the first round."""
    x: Floats
    buffers: Floats | None
    path: Floats
    """The output at each curve round, if it has two dimensions."""
    own: OwnModels | None = None


@dataclass(frozen=True)
class Totals:
    """Sums over lanes."""

    x: Floats
    losses: Floats
    """With a population, each update's loss on its samples."""
    costs: Costs
    curve_costs: Costs
    """The costs so far at each curve round."""
    longest: float
    """The largest norm of any output."""
    pulls: Any = 0.0
    """How far each client's messages have counted, if that may be other than its weight."""

    @np.errstate(all="ignore")
    def merge(self, other: "Totals") -> "Totals":
        has_curves = np.size(other.curve_costs.samples)
        return Totals(
            self.x + other.x,
            self.losses + other.losses,
            self.costs + other.costs,
            self.curve_costs + other.curve_costs if has_curves else self.curve_costs,
            np.maximum(self.longest, other.longest),
            self.pulls + other.pulls,
        )


@dataclass(frozen=True)
class Outcome:
    """What a finished job leaves."""

    final: Arrays
    """Each metric as [configurations, trials]."""
    curves: Arrays
    """Each metric as [curve rounds, curve trials]."""
    first: FirstLane
    totals: Totals
    without_fold: Arrays = field(default_factory=dict)
    """The job's `by_fold` metric on the rows outside each fold, as [folds, trials]."""
    by_client: Arrays = field(default_factory=dict)
    """Each test metric of each client, as `summed_by_client` has it."""
    by_client_without_fold: Arrays = field(default_factory=dict)
    """The job's `judged_by` metric, as `summed_without_each_fold` has it."""
    traffic: list[tuple[int, float, int]] = field(default_factory=list)
    """On Flower, the nodes, seconds and bytes of each round."""
    auc_doubt: float = 0.0
    """The most by which a final AUC from histograms can be off, in any lane."""

    @property
    def failed(self) -> Any:
        """Whether each trial diverged or blew up, as [configurations, trials]."""
        return self.final["loss"] > _BLOW_UP * max(abs(self.first.start["loss"]), 1)

    def errors(self, metric: Metric) -> Floats:
        """Return each trial's final metric so that lower is better, with +∞ where it failed."""
        values, sound = self.final[metric.name], ~self.failed
        return np.where(sound & ~np.isnan(values), metric.error(values), np.inf)

    def require_defined(self, metric: Metric) -> None:
        values = self.final[metric.name][~self.failed]
        if values.size and np.isnan(values).all():
            raise DataError(
                f"{metric.measure.name} is not defined on the {metric.rows} rows, since "
                f"{metric.measure.undefined_when}. Choose another tune.metric, or hold out more rows."
            )


@dataclass
class Record:
    """What has been measured so far."""

    norms2: Any = 0.0
    start: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[Floats]] = field(default_factory=dict)
    path: list[Floats] = field(default_factory=list)
    losses: list[Floats] = field(default_factory=list)
    costs: Costs = field(default_factory=Costs)
    pulls: Any = 0.0
    curve_costs: list[Costs] = field(default_factory=list)
    rounds: list[int] = field(default_factory=list)
    """The round of each point of the curves."""

    def continued(self, later: "Record", rounds: list[int]) -> "Record":
        """Return the later record, whose curves are these ones and then its points at `rounds`."""
        places = [later.rounds.index(index) for index in rounds]

        def joined(own: list[Any], more: list[Any]) -> list[Any]:
            return own + [more[place] for place in places if more]

        return replace(
            later,
            curves={name: joined(self.curves.get(name, []), v) for name, v in later.curves.items()},
            path=joined(self.path, later.path),
            curve_costs=joined(self.curve_costs, later.curve_costs),
            rounds=self.rounds + rounds,
        )


def _norms2(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors)


class Recorder:
    """The maker of metrics from replies. Its only state is its `record`, which can be saved."""

    def __init__(self, job: Job, record: Record) -> None:
        self.job, self.record = job, record

    def add_round(self, update: Update, costs: Costs, iterate: Evaluation | None) -> None:
        self.record.costs += costs
        if iterate and iterate.gradient is not None:
            self.record.norms2 = self.record.norms2 + _norms2(iterate.gradient)
        if "losses" in update.records and self.job.spec.is_ideal:
            self.record.losses.append(update.records["losses"][: self.job.lanes].sum(axis=0))

    def add_pulls(self, attendance: Attendance, algorithm: Algorithm) -> None:
        """Add each turn's weight in the update, times its steps where each of them moves the model."""
        job, turns = self.job, attendance.answering
        if job.scores_only or not job.spec.timing.may_favour_clients:
            return
        pace = attendance.pace * np.ones((job.lanes * (1 + job.twins), 1))
        pulls = (
            turns.weights * attendance.discount * (turns.counts if algorithm.pulls_by_steps else 1)
        )
        pulls = pulls * (pace.sum() if turns.lanes is None else pace[turns.lanes, 0])
        self.record.pulls = self.record.pulls + np.bincount(turns.clients, pulls, job.M)

    def metrics(
        self, index: int, output: Floats, evaluation: Evaluation, iterate: Evaluation | None
    ) -> Arrays:
        """Return the evaluated lanes' metrics. A lane that is not finite has the worst of each."""
        lanes, metrics = len(evaluation.loss), {"loss": evaluation.loss}
        if evaluation.gradient is not None:
            metrics["gradient_norm2"] = _norms2(evaluation.gradient)
        if iterate and iterate.gradient is not None:
            mean = self.record.norms2 / index if index else _norms2(iterate.gradient)
            metrics["mean_gradient_norm2"] = mean[:lanes]
        if evaluation.risk is not None:
            metrics |= {
                "test_loss": evaluation.risk,
                "generalization_gap": evaluation.risk - evaluation.loss,
            }
        if self.job.twins:
            distances2 = _norms2(output[:lanes] - output[self.job.lanes :][:lanes])
            metrics |= {"stability_l1": np.sqrt(distances2), "stability_l2": distances2}
        checked = [*metrics.values(), *(each.sums["loss"] for each in evaluation.held_out.values())]
        finite = np.isfinite(output[:lanes]).all(axis=1) & np.isfinite(checked).all(axis=0)
        worst = dict.fromkeys(metrics, np.inf)
        for metric in self.job.held_out_metrics:
            metrics[metric.name] = self._computed(metric, evaluation.held_out[metric.rows], finite)
            worst[metric.name] = metric.measure.worst
        if not index:
            self.record.start = {name: float(values[0]) for name, values in metrics.items()}
        return {name: np.where(finite, values, worst[name]) for name, values in metrics.items()}

    def _computed(self, metric: Metric, tally: Tally, finite: Any) -> Floats:
        """Return each lane's value. A NaN loss tells a measure which lanes to pass over."""
        compute, loss = metric.measure.compute, np.where(finite, tally.sums["loss"], np.nan)
        assert compute
        return compute(
            replace(tally, sums=tally.sums | {"loss": loss}), self.job.description.classes
        )

    def add_to_curves(
        self, index: int, metrics: Arrays, output: Floats, evaluation: Evaluation, costs: Costs
    ) -> None:
        self.record.rounds.append(index)
        for name, values in metrics.items():
            self.record.curves.setdefault(name, []).append(values[: self.job.curve_lanes].copy())
        self.record.curve_costs.append(self._summed(costs, self.job.curve_lanes, evaluation))
        if self.job.dim == 2:
            self.record.path.append(output[0].copy())

    def outcome(
        self, metrics: Arrays, output: Floats, buffers: Floats | None, evaluation: Evaluation
    ) -> Outcome:
        record, own = self.record, output[: self.job.lanes]
        if self.job.scores_only:
            own, buffers = own[:, :0], None
        kept = None if buffers is None else buffers[0].copy()
        job, finite = self.job, np.isfinite(metrics["loss"])
        by_client = {
            metric.name: summed_by_client(job, metric, evaluation.held_out["test"], finite)
            for metric in job.held_out_metrics
            if job.is_by_client and metric.is_by_client
        }
        judged = {
            metric.name: summed_without_each_fold(job, metric, evaluation.by_fold["test"], finite)
            for metric in filter(None, [job.judged_by])
        }
        without_fold = {}
        if metric := self.job.by_fold:
            tallies = evaluation.by_fold[metric.rows]
            each = [self._computed(metric, own, finite) for own in tallies.without_each_fold()]
            without_fold[metric.name] = np.array(each)
        binned = (each.sums.get("histograms") for each in evaluation.held_out.values())
        doubts = [binned_auc(counts)[1] for counts in binned if counts is not None]
        return Outcome(
            {name: values.reshape(self.job.configurations, -1) for name, values in metrics.items()},
            {name: np.array(rows) for name, rows in record.curves.items()},
            FirstLane(
                record.start,
                own[0].copy(),
                kept,
                np.array(record.path),
                evaluation.models,
            ),
            Totals(
                own.sum(axis=0),
                np.ravel(record.losses),
                self._summed(record.costs, self.job.lanes, evaluation),
                Costs.stack(record.curve_costs),
                np.sqrt(_norms2(own).max()),
                record.pulls,
            ),
            without_fold,
            by_client,
            judged,
            auc_doubt=float(np.nan_to_num([doubt[finite] for doubt in doubts]).max(initial=0)),
        )

    def _summed(self, costs: Costs, lanes: int, evaluation: Evaluation) -> Costs:
        """Return the sum of the first lanes' costs, with that of making the clients' own models once."""
        if drawn := evaluation.samples:
            spec = self.job.spec
            clock = spec.roster(spec.algorithm(), self.job.description).clock
            seconds = drawn / self.job.M * clock.gradient_seconds.max() if clock else 0.0
            costs += Costs(drawn, seconds=seconds, gradients=drawn)
        return costs.map(lambda cost: cost[:lanes].sum() if np.ndim(cost) else cost * lanes)


class Assembly:
    """A job's outcome, filled in from its blocks as they finish, in any order."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.final: Arrays = {}
        self.curves: Arrays = {}
        self.without_fold: Arrays = {}
        self.totals: dict[tuple[int, int], Totals] = {}
        self.by_client: dict[tuple[int, int], tuple[Arrays, Arrays]] = {}

    @property
    def outcome(self) -> Outcome:
        totals = reduce(Totals.merge, (self.totals[place] for place in sorted(self.totals)))
        return replace(
            self.leading,
            final=self.final,
            curves=self.curves,
            without_fold=self.without_fold,
            totals=totals,
            by_client=self._summed(0),
            by_client_without_fold=self._summed(1),
        )

    @np.errstate(all="ignore")
    def _summed(self, kind: int) -> Arrays:
        """Return the blocks' sums over all trials, in an order that no thread changes."""
        found = Arrays()
        for (row, _), parts in sorted(self.by_client.items()):
            for name, values in parts[kind].items():
                whole = found.setdefault(
                    name, np.zeros((self.job.configurations, *values.shape[1:]))
                )
                whole[row : row + len(values)] += values
        return found

    def add(self, block: Job, part: Outcome) -> None:
        job, row, column = self.job, block.offset, block.trials.start - self.job.trials.start
        for whole, own, rows, columns in (
            (self.final, part.final, job.configurations, len(job.trials)),
            (self.curves, part.curves, 0, job.curve_lanes),
            (self.without_fold, part.without_fold, 0, len(job.trials)),
        ):
            for name, values in own.items():
                if name not in whole:
                    whole[name] = np.empty((rows or len(values), columns))
                whole[name][row : row + len(values), column : column + values.shape[1]] = values
        self.totals[row, column] = part.totals
        self.by_client[row, column] = part.by_client, part.by_client_without_fold
        if row == column == 0:
            self.leading = part
