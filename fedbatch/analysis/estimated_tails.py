"""What `rare_events` adds to a cell's row."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np

from clients.cohorts.cohort import Cohort
from fedbatch.analysis.measured import Measured
from fedbatch.base.numbers import number, short, strict
from fedbatch.base.progress import Status, Watcher
from fedbatch.engine.cache import Cache
from fedbatch.experiment.rare_runs import EFFORT, REPEATS, STUCK, doubt, out_of_reach
from fedbatch.results.summary import Row, Tail
from fedbatch.results.table import cell_name
from fedbatch.tails.rare_events import RareEvents
from fedbatch.tails.subset_simulation import Estimate, trusted
from fedbatch.tuning.stages import final_job

_MOST_OFF = 0.15


def add_estimates(
    row: Row,
    measured: Measured,
    cohort: Callable[[int], Cohort],
    cache: Cache,
    watcher: Watcher,
    threads: int,
) -> list[str]:
    """Put each estimate into the row's tails, or else why it is unknown. Return the warnings."""
    planned, metric = measured.planned, measured.metric
    deltas, name = out_of_reach(planned.scenario), cell_name(row["label"], row["point"])
    tails = {t["delta"]: t for t in row["final"][metric.name]["tail"] if t["delta"] in deltas}
    if not tails:
        return []
    least = measured.taken_off(planned.metric)

    def compute() -> list[tuple[list[float], ...]]:
        def progress(share: float) -> None:
            watcher(Status("Estimating rare events", share, name))

        rare, steps = RareEvents(planned, planned.metric, least, cohort, threads), [row["step"]]
        return list(map(astuple, rare.estimates(steps * REPEATS, deltas, EFFORT, "rare", progress)))

    job = final_job(planned.cell, planned.info.description, {"step": measured.done.step})
    identity = f"rare {job.identity} {measured.instances} {metric.name} {deltas}"
    reason = doubt(planned.cell.spec, planned.info.description)
    repeats = [] if reason else [Estimate(*each) for each in cache.remember(job, identity, compute)]
    for delta, tail in tails.items():
        index = deltas.index(delta)
        errors = np.array([each.quantiles[index] for each in repeats])
        if reason or not (
            row["deterministic"] or (trusted(repeats, index) and _fits(errors, tail))
        ):
            tail["unknown"] = reason or STUCK
        elif metric == planned.metric:
            _note(tail, metric.error(errors))
        else:
            _note(tail, np.maximum(errors, 0))
            for plain in row["final"][planned.metric.name]["tail"] if len(set(least)) == 1 else ():
                if plain["delta"] == delta:
                    _note(plain, np.maximum(errors, 0) + least[0])
    lost = [t for t in tails.values() if "unknown" in t and t["exact"] is None]
    if not lost:
        return []
    shares = " and ".join(short(tail["delta"]) for tail in lost)
    return [f"{name}: the quantile at δ = {shares} is unknown, since {lost[0]['unknown']}."]


def _fits(errors: np.ndarray, tail: Tail) -> bool:
    """Return whether the estimate is near the exact law, if there is one."""
    return not abs(errors.mean() - number(tail["exact"])) > _MOST_OFF * number(tail["exact"])


def _note(tail: Tail, repeats: np.ndarray) -> None:
    tail["estimate"], tail["estimates"] = strict([repeats.mean(), repeats])
