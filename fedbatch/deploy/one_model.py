"""A scenario that trains one chosen strategy, once."""

from dataclasses import replace
from pathlib import Path

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.deploy.tuned import with_tuned_values
from fedbatch.results.folder import load_as_stored
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import sweep_points

_OF_MANY_RUNS = ("instances", "rare_events", "curve_trials", "stability", "sweep")


def with_one_model(source: Source, label: str, tuned_from: Path | None) -> Source:
    """Return the scenario of this strategy's first trial. Of a sweep, it is the point where it did best."""
    points = [point for point in sweep_points(source)[0] if label in point.scenario.labels]
    if not points:
        labels = (own for point in sweep_points(source)[0] for own in point.scenario.labels)
        raise InputError(
            f"--strategy {label}: no such label. {suggestion(label, dict.fromkeys(labels))}"
        )
    point = points[0]
    if point.scenario.leaves_out:
        raise InputError(
            "--strategy trains one model, and data.leave_out one for each client. Remove it."
        )
    if points[1:] and not tuned_from:
        raise InputError("--strategy needs --tuned-from to choose a point of the sweep")
    if tuned_from:
        rows = sorted(load_as_stored(tuned_from).summary.results, key=lambda row: row.rank)
        found = (
            (p, row) for row in rows for p in points if (row.label, row.point) == (label, p.values)
        )
        point, row = next(found, (point, None))
        if not row or row.has_failed:
            fault = (
                f"{label} diverged in {tuned_from}"
                if row
                else f"{tuned_from} has no results of {label}"
            )
            raise InputError(f"--tuned-from: {fault}")
    place = point.scenario.labels.index(label)
    one = point.source
    if tuned_from and point.scenario.is_tuned:
        tuned = sweep_points(with_tuned_values(source, tuned_from))[0]
        one = tuned[[each.values for each in sweep_points(source)[0]].index(point.values)].source
    if one.validate().strategies[place].is_tuned:
        raise InputError(f"--strategy {label} has values to tune. Add --tuned-from, or give them.")
    method = one.methods[place]
    keys = {key: value for key, value in one.data.items() if key not in _OF_MANY_RUNS} | {
        "strategies": [
            ({"kind": method} if isinstance(method, str) else method) | {"label": label}
        ],
        "baselines": [],
        "trials": 1,
        "tune": {k: v for k, v in (one.data.get("tune") or {}).items() if k == "metric"},
    }
    return replace(one, data=keys, places=one.places | {("strategies",): "--strategy"})
