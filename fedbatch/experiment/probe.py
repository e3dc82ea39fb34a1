"""A try of a user's algorithm on a toy problem, to catch a part that mixes lanes."""

from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.protocol.replies import Description
from clients.support import plugins
from clients.support.arrays import Arrays, Floats, rows_of
from clients.support.errors import DataError
from clients.support.noise import Noise
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.timing import Timing
from fedbatch.scenario.work import EvenWork
from strategies.algorithm import Algorithm
from strategies.schedulers import WaitForAll

_MOST_CLIENTS, _MOST_DIM, _MOST_SAMPLES = 32, 1024, 32
_STEPS = (0.05, 0.1, 0.3)


class Bowls(Cohort):
    """Toy clients, each with a round bowl about a point of its own."""

    shapes: dict[str, list[int]]

    def loss(self, client: int, x: Floats) -> Floats:
        return np.zeros(len(x))

    def gradient(self, client: int, x: Floats) -> Floats:
        return x - np.cos(client + np.arange(self.dim))

    def describe(self) -> Description:
        return Description(
            np.ones(len(self.ids)), np.ones(len(self.ids)), np.ones(self.dim), shapes=self.shapes
        )


class _WithoutClock(RunSpec):
    """A run whose rounds wait for all, since its clock is not one of the toy's clients."""

    def algorithm(self) -> Algorithm:
        return super().algorithm().with_fields(round_scheduler=WaitForAll())


def probe(spec: RunSpec, described: Description, errors: bool = False) -> str | None:
    """Return the fault, if a lane's result depends on the lanes that run beside it.

    With `errors`, an error in the user's code is a fault too, unless the toy is too small to tell.
    """
    algorithm = spec.algorithm()
    M, dim = min(len(described.rows), _MOST_CLIENTS), min(len(described.start), _MOST_DIM)
    cohort = Bowls(range(M), dim, Noise("gaussian", 1.0))
    cohort.shapes = described.shapes if dim == len(described.start) else {}
    problem = spec.problem.model_copy(update={"data": None})
    sizes: dict[str, Any] = {
        "H": min(spec.H, _MOST_SAMPLES),
        "K": 3,
        "participants": M,
        "x0": None,
        "problem": problem,
        "metrics": (),
        "work": EvenWork(),
        "fault": None,
        "row_noise": None,
        "timing": Timing(),
    }
    toy = _WithoutClock.model_construct(**dict(spec) | sizes)
    try:
        with plugins.blaming(spec.digests):
            together, again = _rounds(toy, cohort, _STEPS), _rounds(toy, cohort, _STEPS)
            alone = _rounds(toy, cohort, _STEPS[:1])
    except Exception as error:
        whole = (M, dim, sizes["H"]) == (len(described.rows), len(described.start), spec.H)
        return str(error) if errors and whole and isinstance(error, DataError) else None
    if any(_differ(*pair) for pair in zip(together, again, strict=True)):
        return algorithm.on_shared_state or None  # it may have random numbers of its own
    for stage, pair in enumerate(zip(together, alone, strict=True)):
        if _differ(*pair):
            parts = (
                [*algorithm.aggregator.parts, algorithm.aggregator, algorithm.server]
                if stage % 2
                else [algorithm.solver, *algorithm.uploads]
            )
            users = [
                p.name
                for p in parts
                if not type(p).__module__.startswith(("clients.", "strategies."))
            ]
            return algorithm.on_shared_state or (
                f"{' or '.join(users) or algorithm.name} mixes lanes: a trial's result depends on the trials "
                "beside it. Each row of a [lanes, dim] array is a run of its own, so reduce over axis 1, "
                "with keepdims. Only an aggregator's messages have clients as their axis 0."
            )
    return None


@np.errstate(all="ignore")
def _rounds(spec: RunSpec, cohort: Cohort, steps: tuple[float, ...]) -> list[Arrays]:
    """Return the first lane's messages and then its model, for each round. Each lane has a step."""
    lanes, seen = len(steps), list[Arrays]()
    server = spec.server(
        cohort.describe(), "probe", np.zeros(lanes, np.int64), {"step": np.array(steps)}
    )
    state = server.begin(np.ones((lanes, cohort.dim)))
    for index in range(spec.K):
        asked = server.ask(state, index)
        update: Any = cohort.answer(asked.request)
        server.update(state, asked, update)
        own = asked.request.turns.listed(lanes).lanes == 0
        seen += [
            rows_of(update.sums, 0) | rows_of(update.messages, own),
            {"x": state.arrays["x"][0]},
        ]
    return seen


def _differ(first: Arrays, second: Arrays) -> bool:
    return first.keys() != second.keys() or not all(
        first[name].shape == second[name].shape
        and np.allclose(first[name], second[name], 1e-6, 1e-9, equal_nan=True)
        for name in first
    )
