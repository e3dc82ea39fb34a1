"""The first model's evaluation, which a run with a quorum asks for once, while every node is there."""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.replies import Description, Evaluation, Tally
from clients.protocol.requests import Evaluate
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.cells import Cell, RunSpec
from fedbatch.tuning.stages import final_job


def first_evaluation(cell: Cell, spec: RunSpec, described: Description) -> Evaluate:
    """Return the request that measures one lane's first model in every way that the cell's runs do."""
    trajectory = Trajectory(replace(final_job(cell, described, {}), spec=spec, trials=range(1)))
    return trajectory.evaluation(trajectory.snapshot(trajectory.state.arrays["x"], 1))


def in_each_lane(found: Evaluation, lanes: int) -> Evaluation:
    def repeated(values: Any, axis: int = 0) -> Any:
        return None if values is None else np.repeat(values, lanes, axis)

    def of(tally: Tally) -> Tally:
        sums, largest = (
            {n: repeated(v) for n, v in own.items()} for own in (tally.sums, tally.largest)
        )
        by_row = {n: repeated(v, 1) if n == "outputs" else v for n, v in tally.by_row.items()}
        return Tally(sums, largest, by_row=by_row)

    held_out = {role: of(tally) for role, tally in found.held_out.items()}
    return Evaluation(repeated(found.loss), repeated(found.gradient), held_out=held_out)
