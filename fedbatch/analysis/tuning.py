"""What a search tried and chose, for the summary."""

import math
from typing import Any

import numpy as np

from fedbatch.analysis.costs import whole
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.analysis.resolution import resolution
from fedbatch.experiment.search_space import Axis, Configuration
from fedbatch.metrics.metric import Metric
from fedbatch.results.summary import Sensitivity, Tuning
from fedbatch.tuning.heat import Tried

_BINS = 24


def tuning_record(cell: MeasuredCell, rivals: list[MeasuredCell]) -> Tuning | None:
    search, tuning, chosen = cell.planned.cell.search, cell.done.tuning, cell.done.tuned
    if not (search and tuning):
        return None
    recorded, tried = cell.planned.cell.tuned_for, cell.tried
    keys = {
        axis.name: _sensitivity(axis, tried, chosen, len(search.axes) == 1, recorded)
        for axis in search.axes
    }
    steps = keys.get("step") or Sensitivity(values=[], scores=[], trials=[], on_edge=False)
    costs = tuning.costs
    aside = cell.planned.info.description.held_out.get(recorded.rows)
    return Tuning(
        steps=steps.values,
        scores=steps.scores,
        on_edge=steps.on_edge,
        keys=keys,
        metric=cell.reported(recorded).name,
        validation_rows=None if aside is None else int(aside.sum()),
        resolution=math.nan if cell.planned.baseline else resolution(cell, rivals),
        least_training_loss=min(each.training_loss for each in tried),
        trials=max(each.trials for each in tried),
        budget=search.budget,
        runs=tuning.runs,
        samples=whole(costs.samples * (cell.planned.cell.spec.problem.pooled or 1)),
        bytes=whole(costs.bytes_up + costs.bytes_down),
        rounds=tuning.rounds,
    )


def _sensitivity(
    axis: Axis, tried: list[Tried], chosen: Configuration, alone: bool, metric: Metric
) -> Sensitivity:
    """Return the best score found near each value of a key, whatever the other keys were."""
    best: dict[Any, Tried] = {}
    bin_width = 0 if alone or axis.grid else np.ptp(axis.ends) / _BINS
    for each in sorted(tried, key=lambda each: (each.values != chosen, each.score)):
        place = axis.place(each.values[axis.name])
        best.setdefault(round(place / bin_width) if bin_width else place, each)
    kept = [best[place] for place in sorted(best)]
    return Sensitivity(
        values=[each.values[axis.name] for each in kept],
        scores=[_as_value(each.score, metric) for each in kept],
        trials=[each.trials for each in kept],
        on_edge=axis.is_edge(chosen[axis.name], [each.values[axis.name] for each in tried]),
    )


def _as_value(error: float, metric: Metric) -> float:
    return float(metric.error(min(error, metric.error(metric.measure.worst))))


def untuned_keys(cell: MeasuredCell) -> list[str]:
    """Return the keys that define a method and were not searched: for a user's, any number of its own."""
    if cell.planned.earlier_resolution:  # its values were tuned, if not in this run
        return []
    method, algorithm = cell.planned.method, cell.planned.cell.spec.algorithm()
    keys = algorithm.scenario_keys.items() if method.plugins else ()
    own = [
        name
        for name, key in keys
        if key.number_type and not (key.rules.tune or key.rules.fixed or key.rules.minor)
    ]
    return [
        name for name in ("step", *algorithm.defining_keys, *own) if name not in cell.done.tuned
    ]


def became(cell: MeasuredCell) -> str | None:
    """Return the simpler method that tuning has turned this one into, if it has."""
    spec, tuned, described = cell.planned.cell.spec, cell.done.tuned, cell.planned.info.description
    if not tuned.keys() & set(spec.algorithm().defining_keys):
        return None
    counts = spec.counts(described)
    travel = cell.done.step * (spec.H if counts is None else counts.max())
    # Without a known L no step is known to be short, and unequal work weighs the clients anew.
    known = cell.planned.info.reference.L and counts is None
    stiffest = max(described.curvature.max(), cell.planned.info.reference.L or 0)
    return spec.algorithm().reduces_to(travel, stiffest if known else math.inf)
