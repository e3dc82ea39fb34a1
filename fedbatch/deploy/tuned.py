"""A scenario with the values that an earlier run's tuning chose."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedbatch.base.errors import InputError
from fedbatch.results.folder import load_as_stored
from fedbatch.results.table import cell_name
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import Point, sweep_points


def with_tuned_values(source: Source, folder: Path) -> Source:
    """Return the scenario with nothing left to tune. A sweep becomes a list of its points."""
    rows = {
        _name(row["label"], row["point"]): row for row in load_as_stored(folder).summary["results"]
    }
    points, _ = sweep_points(source)
    if not any(point.scenario.is_tuned for point in points):
        raise InputError(f"--tuned-from has no effect, since {source.name} tunes nothing")

    def chosen(point: Point) -> list[Any]:
        """Return the point's strategies, under the labels that they have now."""
        fixed = point.source.with_value(
            ("strategies",), point.source.methods, "--tuned-from", source.folder
        )
        for index, label in enumerate(point.scenario.labels):
            method, row = point.scenario.strategies[index], rows.get(_name(label, point.values))
            if method.is_tuned and not row:
                raise InputError(
                    f"--tuned-from: {folder} has no results of {cell_name(label, point.values)}"
                )
            values = {"label": label} | (
                row["tuned"] or {"step": row["step"]} if row and method.is_tuned else {}
            )
            for key, value in values.items():
                fixed = fixed.with_value(
                    ("strategies", index, *key.split(".")), value, "--tuned-from", source.folder
                )
        return fixed.methods

    data = {key: value for key, value in source.data.items() if key not in ("tune", "sweep")}
    data["strategies"] = chosen(points[0])
    if source.data.get("sweep"):
        data["sweep"] = [
            {
                key: v
                for key, v in point.values.items()
                if key.partition(".")[0] not in ("strategies", "tune")
            }
            | {"strategies": chosen(point)}
            for point in points
        ]
    fixed = replace(source, data=data, places=source.places | {("strategies",): "--tuned-from"})
    if any(point.scenario.is_tuned for point in sweep_points(fixed)[0]):
        raise InputError(
            f"--tuned-from: {folder} did not tune all the keys that {source.name} does"
        )
    return fixed


def _name(label: str, point: dict[str, Any]) -> str:
    return json.dumps([label, point], sort_keys=True, default=str)
