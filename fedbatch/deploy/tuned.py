"""A scenario with the values that an earlier run's tuning chose."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from clients.support.sections import canonical
from fedbatch.base.errors import InputError
from fedbatch.results.folder import load_as_stored
from fedbatch.results.settings import cell_name
from fedbatch.results.summary import LEAST_LEAD, Row
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import Point, sweep_points

_OF_THE_VERDICT = ("metric", "statistic")


def with_tuned_values(source: Source, folder: Path) -> Source:
    """Return the scenario with nothing left to tune. A sweep becomes a list of its points."""
    summary = load_as_stored(folder).summary
    rows = {_name(row.label, row.point): row for row in summary.results}
    points, _ = sweep_points(source)
    if not any(point.scenario.tunes_anything for point in points):
        raise InputError(f"--tuned-from has no effect, since {source.name} tunes nothing")

    _require_same_objective(points[0], summary.scenario, folder)

    def written(into: Source, path: tuple[Any, ...], value: Any) -> Source:
        return into.with_value(path, value, "--tuned-from", source.folder)

    def chosen(point: Point) -> list[Any]:
        """Return the point's strategies, under the labels that they have now."""
        fixed = written(point.source, ("strategies",), point.source.methods)
        for index, label in enumerate(point.scenario.labels):
            method, row = point.scenario.strategies[index], rows.get(_name(label, point.values))
            if method.is_tuned and not row:
                raise InputError(
                    f"--tuned-from: {folder} has no results of {cell_name(label, point.values)}"
                )
            values = {"label": label} | (
                row.tuned or {"step": row.step} if row and method.is_tuned else {}
            )
            for key, value in values.items():
                path = ("strategies", index, *map(canonical, key.split(".")))
                fixed = written(fixed, path, value)
        return fixed.methods

    def kept_keys(point: Point) -> dict[str, Any]:
        """Return the keys that keep the point's rows and its verdict as tuning left them."""
        own = [rows.get(_name(label, point.values)) for label in point.scenario.labels]
        found: dict[str, Any] = {"strategies": chosen(point)}
        if point.scenario.chosen_baselines:
            found["baselines"] = _tuned_baselines(point, summary.baselines)
        if share := max(row.validation_share if row else 0 for row in own):
            found["data.validation"] = share
        found["tune.resolution"] = list(map(_resolution, own))
        return found

    tune = {k: v for k, v in (source.data.get("tune") or {}).items() if k in _OF_THE_VERDICT}
    data = {key: value for key, value in source.data.items() if key != "sweep"} | {"tune": tune}
    fixed = replace(source, data=data, places=source.places | {("strategies",): "--tuned-from"})
    if source.data.get("sweep"):
        data["strategies"] = chosen(points[0])
        data["sweep"] = [_still_swept(point.values) | kept_keys(point) for point in points]
    else:
        for key, value in kept_keys(points[0]).items():
            fixed = written(fixed, tuple(key.split(".")), value)
    if any(point.scenario.is_tuned for point in sweep_points(fixed)[0]):
        raise InputError(
            f"--tuned-from: {folder} did not tune all the keys that {source.name} does"
        )
    return fixed


def _require_same_objective(point: Point, earlier: dict[str, Any], folder: Path) -> None:
    """Refuse steps that were tuned for another loss. Other rows may stand in for the sites' own."""
    if any(key in point.values for key in ("objective", "objective.kind")):
        return  # each point is matched by its values
    objectives = earlier.get("objective", {}), point.scenario.objective.model_dump(mode="json")
    # A user's own objective goes by its class, since its file may have moved.
    then, now = (each.get("kind", "").rpartition(":")[2] for each in objectives)
    if then and then != now:
        raise InputError(f"--tuned-from: {folder} was tuned for the objective {then}, not {now}")


def _tuned_baselines(point: Point, rows: list[Row]) -> list[dict[str, Any]]:
    """Return the point's baselines with their tuned values, but none that the earlier run did not tune."""
    here = {row.label.removesuffix(" (baseline)"): row for row in rows if row.point == point.values}
    found = []
    for baseline in point.scenario.chosen_baselines:
        row, assembly = here.get(baseline.label or baseline.kind), baseline.assembly
        if row or not baseline.is_tuned:
            values = assembly.written(assembly.given | (row.tuned if row else {}))
            found.append(baseline.model_dump(exclude_unset=True) | values)
    return found


def _resolution(row: Row | None) -> float:
    """Return the share of its error by which a rival must lead it, given how it was tuned."""
    if not (row and (tuning := row.tuning)):
        return 0.0
    if row.held_out_rows and tuning.metric == row.metric:  # it selected on the rows that rank
        return 1.0
    return max(round(tuning.resolution, 4), LEAST_LEAD)


def _still_swept(values: dict[str, Any]) -> dict[str, Any]:
    """Return a point's values, without those of the strategies and of the search."""
    kept = {}
    for key, value in values.items():
        head, _, rest = key.partition(".")
        if key == "tune":
            kept[key] = {name: v for name, v in (value or {}).items() if name in _OF_THE_VERDICT}
        elif head not in ("strategies", "baselines") and (
            head != "tune" or rest in _OF_THE_VERDICT
        ):
            kept[key] = value
    return kept


def _name(label: str, point: dict[str, Any]) -> str:
    return json.dumps([label, point], sort_keys=True, default=str)
