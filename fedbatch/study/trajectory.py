"""A job on its way through the rounds. Every runtime drives this one class."""

from typing import Any

import numpy as np

from clients.arrays import Floats
from clients.requests import Evaluate, Reply, Request, Samples
from fedbatch.study.cells import Job, client_weights, starting_models
from strategies.rounds import Round
from strategies.schedules import Schedule

Outcome = dict[str, Any]
"""What a finished job leaves:

final   by metric, [steps, trials]
curves  by metric, [curve rounds, curve trials]
model   the last x of the first lane
path    that lane's x at each curve round, in two dimensions
sum     the last x, summed over lanes
"""


class Trajectory:
    """Call `requests` and `advance` in turn until `done`. `saved` is all that changes.

    The evaluation of a round's starting point rides along with the round's own request, so K rounds
    take K + 1 exchanges.
    """

    def __init__(self, job: Job, saved: dict[str, Any] | None = None) -> None:
        course = job.course
        self.job, self.strategy = job, course.strategy()
        self.schedule = Schedule(**course.schedule.model_dump())
        self.weights = client_weights(job.description, course.weights)
        self.counts = np.full((job.M, 1), course.H)
        self.steps = np.repeat(job.steps, len(job.trials))
        self.trials = np.tile(np.arange(job.trials.start, job.trials.stop), len(job.steps))
        self.curve_rounds = set(job.curve_rounds)
        self.saved = saved or self._beginning()

    @property
    def exchanges_left(self) -> int:
        return self.job.course.K + 1 - self.saved["round"]

    @property
    def done(self) -> bool:
        return not self.exchanges_left

    @property
    def outcome(self) -> Outcome:
        return self.saved["outcome"]

    def requests(self) -> dict[str, Request]:
        index, state = self.saved["round"], self.saved["state"]
        last = index == self.job.course.K
        requests: dict[str, Request] = {}
        if last or self.job.every_gradient:
            requests["evaluate"] = Evaluate(state["x"], self.weights)
        elif index in self.curve_rounds:
            requests["evaluate"] = Evaluate(state["x"][: self.job.curve_lanes], self.weights)
        if not last:
            with np.errstate(all="ignore"):
                requests["train"] = self.strategy.ask(state, self._round(index))
        return requests

    def advance(self, replies: dict[str, Reply]) -> None:
        saved, index = self.saved, self.saved["round"]
        with np.errstate(all="ignore"):  # a diverging lane is a result, not a fault
            if "evaluate" in replies:
                self._record(index, replies["evaluate"])
            if "train" in replies:
                state = self.strategy.update(saved["state"], replies["train"], self._round(index))
                saved["state"] = state
        saved["round"] = index + 1

    def _beginning(self) -> dict[str, Any]:
        x = starting_models(self.job.course, self.job.description, self.job.lanes)
        return {
            "round": 0,
            "state": self.strategy.initial_state(x),
            "norms2": 0.0,
            "curves": {},
            "path": [],
        }

    def _round(self, index: int) -> Round:
        H, K = self.job.course.H, self.job.course.K
        samples = Samples(
            self.job.stream, self.trials, index * H, self.counts, self.weights[:, None]
        )
        return Round(index, K, H, samples, self.steps, self.schedule)

    def _record(self, index: int, evaluation: Reply) -> None:
        job, saved, gradient = self.job, self.saved, evaluation["gradient"]
        norm2 = np.einsum("ij,ij->i", gradient, gradient)
        metrics = {"loss": evaluation["loss"], "gradient_norm2": norm2}
        if job.every_gradient:
            metrics["mean_gradient_norm2"] = saved["norms2"] / index if index else norm2
            saved["norms2"] = saved["norms2"] + norm2
        if index not in self.curve_rounds and index < job.course.K:
            return
        x = saved["state"]["x"]
        metrics = _diverged_as_infinity(metrics, x[: len(norm2)])
        if index in self.curve_rounds:
            for name, values in metrics.items():
                saved["curves"].setdefault(name, []).append(values[: job.curve_lanes].copy())
            if job.dim == 2:
                saved["path"].append(x[0].copy())
        if index == job.course.K:
            outcome = {
                "final": {name: v.reshape(len(job.steps), -1) for name, v in metrics.items()},
                "curves": {name: np.array(rows) for name, rows in saved["curves"].items()},
                "model": x[0].copy(),
                "path": np.array(saved["path"]),
                "sum": x.sum(axis=0),
            }
            del saved["state"], saved["norms2"], saved["curves"], saved["path"]
            saved["outcome"] = outcome


def _diverged_as_infinity(metrics: dict[str, Floats], x: Floats) -> dict[str, Floats]:
    finite = np.isfinite(x).all(axis=1) & np.isfinite(list(metrics.values())).all(axis=0)
    return {name: np.where(finite, values, np.inf) for name, values in metrics.items()}


class Assembly:
    """A job's outcome, filled in from its blocks as they finish, in any order."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.parts: Outcome = {"final": {}, "curves": {}}
        self.sums: dict[tuple[int, int], Floats] = {}

    @property
    def outcome(self) -> Outcome:
        with np.errstate(all="ignore"):
            return self.parts | {"sum": sum(self.sums[block] for block in sorted(self.sums))}

    def add(self, block: Job, part: Outcome) -> None:
        job, whole = self.job, self.parts
        step, trial = job.steps.index(block.steps[0]), block.trials.start
        sizes = {
            "final": (len(job.steps), len(job.trials)),
            "curves": (len(job.curve_rounds), job.curve_lanes),
        }
        for group, size in sizes.items():
            for name, values in part[group].items():
                if name not in whole[group]:
                    whole[group][name] = np.empty(size)
                rows, columns = values.shape
                whole[group][name][step : step + rows, trial : trial + columns] = values
        self.sums[step, trial] = part["sum"]
        if step == trial == 0:
            whole |= {"model": part["model"], "path": part["path"]}
