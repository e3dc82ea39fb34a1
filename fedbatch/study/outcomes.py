"""What is measured along a job, and how its blocks' measurements join."""

from typing import Any

import numpy as np

from clients.arrays import Floats
from clients.requests import Reply
from fedbatch.study.cells import Job

Outcome = dict[str, Any]
"""What a finished job leaves:

final   by metric, [steps, trials]
curves  by metric, [curve rounds, curve trials]
start   by metric, before the first round
model   the first lane's output `x`, and its `buffers`
clients the first lane's test metrics, by client
path    that lane's output at each curve round, in two dimensions
sums    over lanes: of the output, as `x`, and with a population, of each update's sampled `losses`
length  of the longest output
"""


def _norms2(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors)


class Recorder:
    """Turns evaluations into metrics. It keeps nothing but `record`, which can be saved."""

    def __init__(self, job: Job, record: dict[str, Any]) -> None:
        self.job, self.record = job, record

    @staticmethod
    def blank() -> dict[str, Any]:
        return {"norms2": 0.0, "curves": {}, "path": [], "losses": []}

    def add_round(self, training: Reply, iterate: Reply | None) -> None:
        if iterate:
            self.record["norms2"] = self.record["norms2"] + _norms2(iterate["gradient"])
        if "losses" in training:
            self.record["losses"].append(training["losses"][: self.job.lanes].sum(axis=0))

    def metrics(
        self, index: int, output: Floats, evaluation: Reply, iterate: Reply | None
    ) -> dict[str, Floats]:
        """Of the lanes that were evaluated. A lane that is not finite is +∞ in every metric."""
        lanes = len(evaluation["loss"])
        metrics = {"loss": evaluation["loss"]}
        if "gradient" in evaluation:
            metrics["gradient_norm2"] = _norms2(evaluation["gradient"])
        for name in ("test_loss", "test_error"):
            if f"summed_{name}" in evaluation:
                rows = self.job.description["each_test_rows"].sum()
                if name == "test_error":
                    rows += np.sum(self.job.description.get("each_unseen", 0))
                metrics[name] = evaluation[f"summed_{name}"] / rows
        if iterate:
            mean = self.record["norms2"] / index if index else _norms2(iterate["gradient"])
            metrics["mean_gradient_norm2"] = mean[:lanes]
        if "test_loss" in evaluation:
            metrics["test_loss"] = evaluation["test_loss"]
            metrics["generalization_gap"] = evaluation["test_loss"] - evaluation["loss"]
        if self.job.twins:
            distances2 = _norms2(output[:lanes] - output[self.job.lanes :][:lanes])
            metrics |= {"stability_l1": np.sqrt(distances2), "stability_l2": distances2}
        finite = np.isfinite(output[:lanes]).all(axis=1) & np.isfinite(list(metrics.values())).all(
            axis=0
        )
        if not index:
            self.record["start"] = {name: values[0] for name, values in metrics.items()}
        return {name: np.where(finite, values, np.inf) for name, values in metrics.items()}

    def add_to_curves(self, metrics: dict[str, Floats], output: Floats) -> None:
        for name, values in metrics.items():
            self.record["curves"].setdefault(name, []).append(values[: self.job.curve_lanes].copy())
        if self.job.dim == 2:
            self.record["path"].append(output[0].copy())

    def outcome(
        self, metrics: dict[str, Floats], output: Floats, buffers: Floats | None, evaluation: Reply
    ) -> Outcome:
        record, own = self.record, output[: self.job.lanes]
        return {
            "final": {
                name: values.reshape(len(self.job.steps), -1) for name, values in metrics.items()
            },
            "curves": {name: np.array(rows) for name, rows in record["curves"].items()},
            "start": record["start"],
            "model": {"x": own[0].copy()}
            | ({} if buffers is None else {"buffers": buffers[0].copy()}),
            "clients": {
                name.removeprefix("each_"): values
                for name, values in evaluation.items()
                if name.startswith("each_")
            },
            "path": np.array(record["path"]),
            "sums": {"x": own.sum(axis=0), "losses": np.ravel(record["losses"])},
            "length": np.sqrt(_norms2(own).max()),
        }


class Assembly:
    """A job's outcome, filled in from its blocks as they finish, in any order."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.parts: Outcome = {"final": {}, "curves": {}, "length": 0.0}
        self.sums: dict[tuple[int, int], dict[str, Floats]] = {}

    @property
    def outcome(self) -> Outcome:
        blocks = [self.sums[place] for place in sorted(self.sums)]
        with np.errstate(all="ignore"):
            return self.parts | {"sums": {name: sum(b[name] for b in blocks) for name in blocks[0]}}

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
        self.sums[step, trial] = part["sums"]
        whole["length"] = np.maximum(whole["length"], part["length"])
        if step == trial == 0:
            whole |= {name: part[name] for name in ("start", "model", "clients", "path")}
