"""What `rare_events` adds to a cell's row."""

from dataclasses import astuple

import numpy as np

from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.numbers import short
from fedbatch.base.progress import Status, Watcher
from fedbatch.base.statistics import Values
from fedbatch.engine.cache import Cache
from fedbatch.experiment.rare_runs import EFFORT, REPEATS, STUCK, doubt, out_of_reach
from fedbatch.results.summary import Row, Tail
from fedbatch.tails.rare_events import RareEvents
from fedbatch.tails.subset_simulation import Estimate, trusted
from fedbatch.tuning.stages import final_job

_TOLERANCE = 0.15
"""The share by which an estimate may miss the exact quantile."""


def add_estimates(
    row: Row, cell: MeasuredCell, cache: Cache, watcher: Watcher, threads: int
) -> list[str]:
    """Put each estimate into the row's tails, or else why it is unknown. Return the warnings."""
    planned, metric, deltas = cell.planned, cell.metric, out_of_reach(cell.planned.scenario)
    tails = {tail.delta: tail for tail in row.ranked.tail if tail.delta in deltas}
    if not tails:
        return []
    least = cell.offsets(planned.metric)

    def compute() -> list[tuple[list[float], ...]]:
        def progress(share: float) -> None:
            watcher(Status("Estimating rare events", share, row.name))

        rare, steps = RareEvents(planned, planned.metric, least, cell.cohort, threads), [row.step]
        return list(map(astuple, rare.estimates(steps * REPEATS, deltas, EFFORT, "rare", progress)))

    job = final_job(planned.cell, planned.info.description, {"step": cell.done.step})
    identity = f"rare {job.identity} {cell.instances} {metric.name} {deltas}"
    reason = doubt(planned.cell.spec, planned.info.description)
    repeats = [] if reason else [Estimate(*each) for each in cache.remember(job, identity, compute)]
    for delta, tail in tails.items():
        index = deltas.index(delta)
        errors = np.array([each.quantiles[index] for each in repeats])
        if reason or not (row.deterministic or (trusted(repeats, index) and _fits(errors, tail))):
            tail.unknown = reason or STUCK
        elif metric == planned.metric:
            _record(tail, metric.error(errors))
        else:
            _record(tail, np.maximum(errors, 0))
            for plain in row.final[planned.metric.name].tail if len(set(least)) == 1 else ():
                if plain.delta == delta:
                    _record(plain, np.maximum(errors, 0) + least[0])
    lost = [tail for tail in tails.values() if tail.unknown and not tail.has_exact]
    if not lost:
        return []
    shares = " and ".join(short(tail.delta) for tail in lost)
    return [f"{row.name}: the quantile at δ = {shares} is unknown, since {lost[0].unknown}."]


def _fits(errors: Values, tail: Tail) -> bool:
    """Return whether the estimate is near the exact law, if there is one."""
    return not abs(errors.mean() - tail.exact) > _TOLERANCE * tail.exact


def _record(tail: Tail, repeats: Values) -> None:
    tail.estimate, tail.estimates = repeats.mean(), list(repeats)
