"""What `rare_events` adds to a cell's row."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np

from clients.cohort import Cohort
from fedbatch.analysis.measured import Measured
from fedbatch.base.numbers import strict
from fedbatch.base.progress import Status, Watcher
from fedbatch.results.summary import Row
from fedbatch.results.table import cell_name
from fedbatch.runtimes.rare_events import RareEvents
from fedbatch.study.cache import Cache
from fedbatch.study.rare_runs import EFFORT, REPEATS, STUCK, out_of_reach
from fedbatch.study.stages import final_job


def add_estimates(
    row: Row,
    measured: Measured,
    cohort: Callable[[int], Cohort],
    cache: Cache,
    watcher: Watcher,
    threads: int,
) -> list[str]:
    """Put the estimates into the row's tails, and return warnings."""
    planned, name = measured.planned, cell_name(row["label"], row["point"])
    if not (deltas := out_of_reach(planned.scenario)):
        return []
    least = "optimum" if planned.metric == "loss" else "risk"
    is_excess = measured.metric != planned.metric
    optima = [getattr(info.reference, least) if is_excess else 0.0 for info in planned.infos]
    rare = RareEvents(planned, planned.metric, optima, cohort, threads)

    def compute() -> list[tuple[list[float], bool]]:
        def progress(share: float) -> None:
            watcher(Status("Estimating rare events", share, name))

        steps = [measured.done.step] * REPEATS
        return list(map(astuple, rare.estimates(steps, deltas, EFFORT, "rare", progress)))

    job = final_job(planned.cell, planned.info.description, {"step": measured.done.step})
    identity = f"rare {job.identity} {measured.instances} {planned.metric} {deltas}"
    quantiles, stuck = zip(*cache.remember(identity, compute), strict=True)
    found = {measured.metric: np.maximum(quantiles, 0) if is_excess else np.array(quantiles)}
    if len(set(optima)) == 1:
        recorded = {planned.metric: found[measured.metric] + optima[0]}
        found = measured.derived(recorded, planned.info) | found
    for metric, values in found.items():
        for tail in row["final"][metric]["tail"]:
            if tail["delta"] in deltas:
                repeats = values[:, deltas.index(tail["delta"])]
                tail["estimate"], tail["estimates"] = strict([repeats.mean(), repeats])
    return [f"{name}: {STUCK}"] * (any(stuck) and not row["deterministic"])
