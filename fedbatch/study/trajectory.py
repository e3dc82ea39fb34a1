"""A job on its way through the rounds. Every runtime drives this one class."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.arrays import Floats
from clients.requests import Descend, Evaluate, Reply, Request, Samples, TrainingSets
from fedbatch.study.cells import Job, client_weights, starting_models
from fedbatch.study.outcomes import Outcome, Recorder
from strategies.rounds import Round, with_participants


class Trajectory:
    """Call `requests` and `advance` in turn until `done`. `saved` is all that changes.

    The evaluation of a round's starting point rides along with the round's own request, so K rounds
    take K + 1 exchanges. Twins are a second half of the lanes, and are never evaluated.
    """

    def __init__(self, job: Job, saved: dict[str, Any] | None = None) -> None:
        spec, copies = job.spec, 1 + job.twins
        self.job, self.strategy = job, spec.strategy()
        self.weights = client_weights(job.description, spec.weights)
        self.counts = np.full((job.M, 1), spec.H)
        self.steps = np.tile(np.repeat(job.steps, len(job.trials)), copies)
        self.trials = np.tile(np.arange(job.trials.start, job.trials.stop), len(job.steps) * copies)
        self.curve_rounds = set(job.curve_rounds)
        self._current: Round | None = None
        self.saved = saved or {
            "round": 0,
            "state": self.strategy.initial_state(
                starting_models(spec, job.description, len(self.trials)), job.M
            ),
            "buffers": np.tile(job.description["buffers"], (len(self.trials), 1))
            if "buffers" in job.description
            else None,
            "averaged": {"sum": 0.0, "weight": 0.0},
            "record": Recorder.blank(),
        }

    @property
    def exchanges_left(self) -> int:
        return self.job.spec.K + 1 - self.saved["round"]

    @property
    def done(self) -> bool:
        return not self.exchanges_left

    @property
    def outcome(self) -> Outcome:
        return self.saved["outcome"]

    def requests(self) -> dict[str, Request]:
        job, index, state = self.job, self.saved["round"], self.saved["state"]
        last = index == job.spec.K
        requests: dict[str, Request] = {}
        with np.errstate(all="ignore"):  # a diverging lane is a result, not a fault
            if job.every_gradient:
                requests["iterate"] = self._evaluation(state["x"], job.lanes)
            if self._is_measured(index) and not (job.every_gradient and job.spec.output == "last"):
                requests["output"] = self._evaluation(
                    self._output(), job.lanes if last else job.curve_lanes or 1
                )
            if not last:
                request = self.strategy.ask(state, self._round(index))
                if job.spec.output != "last" and isinstance(request, Descend):
                    request = replace(request, averaging=self._output_weights(index, job.spec.H))
                requests["train"] = replace(request, buffers=self.saved["buffers"])
        return requests

    def advance(self, replies: dict[str, Reply]) -> None:
        job, saved, index = self.job, self.saved, self.saved["round"]
        recorder = Recorder(job, saved["record"])
        with np.errstate(all="ignore"):
            if self._is_measured(index):
                evaluation = replies.get("output") or replies["iterate"]
                metrics = recorder.metrics(
                    index, self._output(), evaluation, replies.get("iterate")
                )
                if index in self.curve_rounds:
                    recorder.add_to_curves(metrics, self._output())
                if index == job.spec.K:
                    saved["outcome"] = recorder.outcome(
                        metrics, self._output(), saved["buffers"], evaluation
                    )
                    del saved["state"], saved["buffers"], saved["averaged"], saved["record"]
            if "train" in replies:
                recorder.add_round(replies["train"], replies.get("iterate"))
                self._average(index, replies["train"])
                saved["buffers"] = replies["train"].get("buffers")  # averaged, and never optimized
                saved["state"] = self.strategy.update(
                    saved["state"], replies["train"], self._round(index)
                )
        saved["round"] = index + 1

    def _is_measured(self, index: int) -> bool:
        return index in self.curve_rounds or index in (0, self.job.spec.K)

    def _training_sets(self, lanes: int) -> TrainingSets | None:
        if not self.job.spec.problem.population:
            return None
        return TrainingSets(
            self.job.stream, self.trials[:lanes], np.arange(lanes) // self.job.lanes
        )

    def _evaluation(self, x: Floats, lanes: int) -> Evaluate:
        buffers, last = self.saved["buffers"], self.saved["round"] == self.job.spec.K
        buffers = None if buffers is None else buffers[:lanes]
        return Evaluate(
            x[:lanes], self.weights, self._training_sets(lanes), buffers, by_client=last
        )

    def _round(self, index: int) -> Round:
        """Both asking and updating need it."""
        if not self._current or self._current.index != index:
            self._current = self._new_round(index)
        return self._current

    def _new_round(self, index: int) -> Round:
        spec, sets = self.job.spec, self._training_sets(len(self.trials))
        samples = Samples(
            self.job.stream, self.trials, index * spec.H, self.counts, self.weights[:, None], sets
        )
        samples = with_participants(samples, index, spec.participants)
        return Round(index, spec.K, spec.H, samples, self.steps, spec.schedule, self.weights)

    def _output_weights(self, index: int, updates: int) -> Floats:
        spec = self.job.spec
        return spec.schedule.output_weights(spec.output, index * updates, updates, spec.K * updates)

    def _average(self, index: int, reply: Reply) -> None:
        """Over the iterates before each update: the clients' if they take steps, or the server's."""
        spec, averaged = self.job.spec, self.saved["averaged"]
        if spec.output != "last":
            weights = self._output_weights(index, spec.H if "iterates" in reply else 1)
            addition = (
                reply["iterates"] if "iterates" in reply else weights[0] * self.saved["state"]["x"]
            )
            averaged |= {
                "sum": averaged["sum"] + addition,
                "weight": averaged["weight"] + weights.sum(),
            }

    def _output(self) -> Floats:
        averaged = self.saved["averaged"]
        return (
            averaged["sum"] / averaged["weight"] if averaged["weight"] else self.saved["state"]["x"]
        )
