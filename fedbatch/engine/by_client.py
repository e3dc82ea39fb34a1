"""Each client's metrics on its own test rows, as sums over a block's trials."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from clients.protocol.replies import Tally
from clients.support.arrays import Floats, rows_of
from fedbatch.engine.jobs import Job
from fedbatch.metrics.metric import Metric

_CALLS_AN_INSTANCE = 1000
"""About the most clients times trials for a metric that takes a call for each, as the AUC does."""


def summed_by_client(job: Job, metric: Metric, tally: Tally, sound: Any) -> Floats:
    """Return the number of trials, their sum and their sum of squares, as [configurations, M, 3].

    `sound` is whether each lane has not diverged.
    """
    values, counted = _each_client(job, metric, tally, sound), _counted(job, metric)
    return np.stack([_over_trials(job, values**power, counted) for power in range(3)], axis=-1)


def summed_without_each_fold(job: Job, metric: Metric, tally: Tally, sound: Any) -> Floats:
    """Return the sums over the trials of a tally by fold, as [configurations, M, folds].

    They are NaN for a fold in which the client has no row, and infinite for one without which
    the metric is not defined.
    """
    totals = {name: values.sum(axis=2) for name, values in tally.by_client.items()}
    present, found = tally.by_client["rows"][:, 0] > 0, []
    for fold in range(present.shape[1]):
        rest = Tally(
            {},
            by_client={name: totals[name] - v[:, :, fold] for name, v in tally.by_client.items()},
            by_row={name: v[tally.by_row["folds"] != fold] for name, v in tally.by_row.items()},
        )
        values = _each_client(job, metric, rest, sound, present[:, fold])
        values[np.isnan(values) & present[:, fold, None]] = np.inf
        found.append(_over_trials(job, values, _counted(job, metric)))
    return np.stack(found, axis=-1)


def _counted(job: Job, metric: Metric) -> Any:
    """Return whether each lane counts."""
    most = max(_CALLS_AN_INSTANCE // job.M, 2) if job.reads_rows(metric) else math.inf
    return np.tile(np.array(job.trials) < most, job.configurations)


def _over_trials(job: Job, values: Floats, counted: Any) -> Floats:
    return np.where(counted, values, 0).reshape(job.M, job.configurations, -1).sum(axis=2).T


def _each_client(job: Job, metric: Metric, tally: Tally, sound: Any, wanted: Any = True) -> Floats:
    """Return the metric as [M, lanes]. It is NaN for a client whose rows do not define it."""
    measure, sums, classes = metric.measure, tally.by_client, job.description.classes
    assert measure.compute
    sizes = sums["rows"][:, 0].astype(np.int64)
    defined = (sizes > 0) & wanted
    if not job.reads_rows(metric):
        as_lanes = Tally({name: v.reshape(-1, *v.shape[2:]) for name, v in sums.items()})
        values = measure.compute(as_lanes, classes).reshape(len(sizes), -1)
        if measure.needs == "counts":
            present = (sums["actual"][:, 0] > 0).sum(axis=-1)
            defined &= present.reshape(len(sizes), -1).max(axis=1) > 1
    else:
        values = np.nan * sums["rows"]
        lanes = {"loss": np.where(sound & _counted(job, metric), 0, np.nan)}
        for client, end in zip(np.flatnonzero(defined), np.cumsum(sizes)[defined], strict=True):
            own = rows_of(tally.by_row, slice(end - sizes[client], end))
            defined[client] = not classes or len(np.unique(own["targets"])) > 1
            with suppress(Exception):  # a user's function may need more rows than one client has
                if defined[client]:
                    values[client] = measure.compute(Tally(lanes, by_row=own), classes)
    return np.where(defined[:, None], np.where(sound, values, measure.worst), np.nan)
