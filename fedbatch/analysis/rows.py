"""One cell's item of the summary's `results`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.protocol.requests import Evaluate
from clients.support.plugins import shown
from fedbatch.analysis.convergence_checks import convergence_bounds
from fedbatch.analysis.costs import spent, whole
from fedbatch.analysis.exact_tails import exact_record
from fedbatch.analysis.guarantees import law_of
from fedbatch.analysis.measured import Measured
from fedbatch.analysis.stability_checks import stability_bounds
from fedbatch.analysis.tuning import became, tuning_record, untuned_keys
from fedbatch.base import statistics
from fedbatch.tails.exact_law import MOST_CELLS
from strategies.aggregators import Private


def cell_row(
    measured: Measured, rivals: list[Measured], cohort: Callable[[int], Cohort], cells: int
) -> dict[str, Any]:
    """Return the row of one of so many cells. `cohort` returns an instance's clients."""
    planned, outcome, final, start = measured.planned, measured.done, measured.final, measured.start
    cell, spec, reference = planned.cell, planned.cell.spec, planned.info.reference
    algorithm, costs, metric = spec.algorithm(), measured.costs, measured.metric.name
    described = {
        name: (
            statistics.describe_from_below
            if name in measured.better_higher
            else statistics.describe
        )(values, planned.scenario.delta, measured.instances)
        for name, values in final.items()
    }
    data = planned.scenario.data
    too_many = f"the sweep has more than {MOST_CELLS:,} cells"
    law = law_of(planned, outcome.step, cohort) if cells <= MOST_CELLS else too_many
    return {
        "strategy": Path(shown(spec.kind)).name,
        "label": planned.label,
        "point": planned.point,
        "M": planned.info.M,
        "H": spec.H,
        "K": spec.K,
        "step": outcome.step,
        "schedule": asdict(spec.schedule),
        "output": spec.output,
        "options": spec.options,
        "tuned": outcome.tuned,
        "untuned": untuned_keys(measured),
        "became": became(measured),
        "trials": cell.trials,
        "instances": measured.instances,
        "diverged": measured.diverged,
        "blew_up": measured.blew_up,
        **spent(planned, spec.K, costs),
        "bytes_up": whole(costs.bytes_up),
        "bytes_down": whole(costs.bytes_down),
        "discarded": whole(costs.discarded),
        "privacy": spec.options["privacy"] if isinstance(algorithm.aggregator, Private) else None,
        "dim": planned.info.dim,
        "optimum": reference.optimum,
        "least_risk": reference.risk,
        "L": reference.L,
        "mu": reference.mu,
        "minibatch_size": spec.minibatch_size(planned.info.M),
        "deterministic": spec.is_deterministic,
        "participants": spec.participants,
        "by_client": outcome.outcome.first.by_client,
        "metric": metric,
        "better_higher": sorted(measured.better_higher),
        "statistic": cell.statistic,
        "validation_share": data.validation_share if data is not None else 0.0,
        "measured_on": planned.metric.rows,
        "held_out_rows": measured.held_out_rows,
        "score": measured.score(),
        "start": start[metric],
        "final": described,
        "bounds": convergence_bounds(measured, law, cohort),
        "exact": exact_record(measured, law, described),
        "stability": stability_bounds(planned, outcome, start, final, cohort(0))
        if planned.scenario.population
        else None,
        "error": _error(measured, cohort),
        "tuning": tuning_record(measured, rivals),
    }


@np.errstate(all="ignore")
def _error(measured: Measured, cohort: Callable[[int], Cohort]) -> dict[str, float] | None:
    """Return the mean suboptimality, split into that of the mean model and what scatter adds to it."""
    n, errors = measured.planned.cell.trials, measured.final.get("suboptimality")
    if errors is None or n < 2 or not np.isfinite(errors).all():
        return None
    centres = []
    for instance, (info, outcome) in enumerate(
        zip(measured.planned.infos, measured.done.outcomes, strict=True)
    ):
        at_mean = Evaluate(outcome.totals.x[None] / n, info.weights)
        centres.append(cohort(instance).evaluate(at_mean).loss[0] - info.reference.optimum)
    # The mean of n trials still carries 1/n of the scatter.
    variance = np.clip((errors.mean() - np.mean(centres)) * n / (n - 1), 0, errors.mean())
    return {"bias": errors.mean() - variance, "variance": variance}
