"""A try of a user's algorithm on a toy problem, to catch a part that mixes lanes."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.protocol.replies import Description
from clients.protocol.requests import Train
from clients.support import plugins
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from clients.support.noise import Noise
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.cells import Job, RunSpec
from fedbatch.scenario.conditions import EvenWork

_MOST_CLIENTS, _MOST_DIM, _MOST_SAMPLES = 32, 1024, 32
_STEPS = (0.05, 0.1, 0.3)


class _Bowls(Cohort):
    def loss(self, client: int, x: Floats) -> Floats:
        return np.zeros(len(x))

    def gradient(self, client: int, x: Floats) -> Floats:
        return x - np.cos(client + np.arange(self.dim))

    def describe(self) -> Description:
        return Description(np.ones(len(self.ids)), np.ones(len(self.ids)), np.ones(self.dim))


def probe(spec: RunSpec, described: Description, errors: bool = False) -> str | None:
    """Return the fault, if a lane's result depends on the lanes that run beside it.

    With `errors`, an error in the user's code is a fault too, unless the toy is too small to tell.
    """
    algorithm = spec.algorithm()
    M, dim = min(len(described.rows), _MOST_CLIENTS), min(len(described.start), _MOST_DIM)
    cohort = _Bowls(range(M), dim, Noise("gaussian", 1.0))
    problem = spec.problem.model_copy(update={"data": None})
    sizes = {
        "H": min(spec.H, _MOST_SAMPLES),
        "K": 3,
        "participants": M,
        "x0": None,
        "problem": problem,
        "metrics": (),
        "work": EvenWork(),
        "fault": None,
    }
    job = Job(spec.model_copy(update=sizes), cohort.describe(), "probe", {"step": _STEPS}, range(1))
    try:
        with plugins.blaming(spec.digests):
            together, again = _rounds(job, cohort), _rounds(job, cohort)
            alone = _rounds(replace(job, values={"step": _STEPS[:1]}), cohort)
    except Exception as error:
        whole = (M, dim, sizes["H"]) == (len(described.rows), len(described.start), spec.H)
        return str(error) if errors and whole and isinstance(error, DataError) else None
    if any(_differ(*pair) for pair in zip(together, again, strict=True)):
        return None  # it has random numbers of its own
    for stage, pair in enumerate(zip(together, alone, strict=True)):
        if _differ(*pair):
            parts = (
                [algorithm.aggregator, algorithm.server]
                if stage % 2
                else [algorithm.solver, *algorithm.uploads]
            )
            users = [
                p.name
                for p in parts
                if not type(p).__module__.startswith(("clients.", "strategies."))
            ]
            return (
                f"{' or '.join(users) or algorithm.name} mixes lanes: a trial's result depends on the trials "
                "beside it. Each row of a [lanes, dim] array is a run of its own, so reduce over axis 1, "
                "with keepdims. Only an aggregator's messages have clients as their axis 0."
            )
    return None


def _rounds(job: Job, cohort: Cohort) -> list[Arrays]:
    """Return the first lane's messages and then its model, for each round."""
    trajectory, seen = Trajectory(job), list[Arrays]()
    while trajectory.exchanges_left > 1:
        requests = trajectory.requests()
        replies: dict[str, Any] = {name: cohort.answer(asked) for name, asked in requests.items()}
        trajectory.advance(replies)
        asked, update = requests["train"], replies["train"]
        assert isinstance(asked, Train)
        own = asked.turns.listed(job.lanes).lanes == 0
        sums = {name: values[0] for name, values in update.sums.items()}
        seen += [
            sums | {n: v[own] for n, v in update.messages.items()},
            {"x": trajectory.state.arrays["x"][0]},
        ]
    return seen


def _differ(first: Arrays, second: Arrays) -> bool:
    return first.keys() != second.keys() or not all(
        first[name].shape == second[name].shape
        and np.allclose(first[name], second[name], 1e-6, 1e-9, equal_nan=True)
        for name in first
    )
