"""From a scenario with a `sweep` to a scenario for each of its points."""

import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from clients.support.sections import KeyPath
from fedbatch.scenario.documents import dotted
from fedbatch.scenario.resolved import in_order, resolved
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source, tidy

MAX_CELLS = 10_000

_SHAPE = "should map dotted keys to lists of values, or be a list of points such as {H: 4, K: 50}"


@dataclass(frozen=True)
class Point:
    values: dict[str, Any]
    """The swept values by dotted key. It is empty without a sweep."""
    source: Source
    scenario: Scenario

    def with_key(self, key: str, value: Any) -> "Point":
        """Return the point with a dotted key set that the user left to its default."""
        path = tuple(key.split("."))
        source = self.source.with_value(path, value, self.source.place(path), self.source.folder)
        return Point(self.values, source, source.validate())


def sweep_points(
    source: Source, settle: Callable[[list[Point]], list[Point]] = list
) -> tuple[list[Point], dict[str, Any]]:
    """Return the points, with the first key varying slowest, and the resolved scenario that makes them.

    `settle` may fill in the defaults that depend on the clients.
    """
    base = replace(source, data={k: v for k, v in source.data.items() if k != "sweep"})
    if source.data.get("sweep") is None:
        (point,) = settle([Point({}, base, base.validate())])
        return [point], resolved(point.scenario)
    sweep = source.data["sweep"]
    if not (sweep and isinstance(sweep, dict | list)):
        raise source.error("sweep", _SHAPE)
    if isinstance(sweep, dict):
        sweep = {
            key: values if isinstance(values, list) else [values] for key, values in sweep.items()
        }
    _check_size(source, sweep)

    points, seen, cells = [], set(), 0
    for written, place in _assignments(source, sweep):
        values, here = {}, base
        for key, value in written.items():
            where = source.place((*place, key))
            path = base.key_path(key, where)
            name = _name(base, path)
            if path[0] == "sweep" or name in values:
                raise source.error((*place, key), "cannot be swept here")
            if source.places.get(path) == "--set":
                raise source.error(path, f"has no effect, since it is swept. Set sweep.{name}.")
            values[name] = tidy(value, path, source.folder)
            here = here.with_value(path, value, where, source.folder)
        if (identity := json.dumps(values, sort_keys=True, default=str)) in seen:
            raise source.error(place, f"the point {identity} appears twice")
        seen.add(identity)
        points.append(Point(values, here, here.validate()))
        cells += len(points[-1].scenario.strategies)
        if cells > MAX_CELLS:
            raise source.error("sweep", f"has more cells than the limit of {MAX_CELLS:,}")
    points = settle(_with_one_statistic(points))
    return points, _resolved_sweep(base, points, is_grid=isinstance(sweep, dict))


def _with_one_statistic(points: list[Point]) -> list[Point]:
    """Return the points, all ranked by the median if one is by default, so that they can be compared."""
    defaults = {point.scenario.statistic for point in points if not point.scenario.tune.statistic}
    if len(defaults) < 2:
        return points
    return [
        p if p.scenario.tune.statistic else p.with_key("tune.statistic", "median") for p in points
    ]


def _check_size(source: Source, sweep: dict[str, list[Any]] | list[Any]) -> None:
    count = math.prod(map(len, sweep.values())) if isinstance(sweep, dict) else len(sweep)
    methods = source.methods
    if not count:
        raise source.error("sweep", "each key needs at least one value")
    if count * len(methods) > MAX_CELLS:
        raise source.error(
            "sweep",
            f"{count:,} points × {len(methods)} strategies are {count * len(methods):,} cells, "
            f"and the limit is {MAX_CELLS:,}",
        )


def _assignments(source: Source, sweep: Any) -> list[tuple[dict[str, Any], KeyPath]]:
    """Return each point as it was written, and where."""
    if isinstance(sweep, dict):
        grid = itertools.product(*sweep.values())
        return [(dict(zip(sweep, values, strict=True)), ("sweep",)) for values in grid]
    for index, point in enumerate(sweep):
        if not isinstance(point, dict):
            raise source.error(("sweep", index), _SHAPE)
    return [(point, ("sweep", index)) for index, point in enumerate(sweep)]


def _name(base: Source, path: KeyPath) -> str:
    """Return the key in its canonical spelling."""
    if len(path) > 1 and isinstance(position := path[1], int):
        return f"strategies.{base.labels[position]}.{dotted(path[2:])}"
    return dotted(path)


def _resolved_sweep(base: Source, points: list[Point], is_grid: bool) -> dict[str, Any]:
    """Return the resolved scenario of a sweep.

    Keys that resolve alike at every point are written out. The rest stay as they were given.
    """
    each = [resolved(point.scenario) for point in points]
    swept = {key.partition(".")[0] for point in points for key in point.values}
    if swept & set("HKT"):
        swept |= set("HKT")
    alike = {
        key: value
        for key, value in each[0].items()
        if key not in swept and all(other.get(key) == value for other in each)
    }
    replaced = set("HKT") if alike.keys() & set("HKT") else set()
    given = {key: value for key, value in base.data.items() if key not in replaced}
    sweep: Any = [point.values for point in points]
    if is_grid:
        columns = {key: [values[key] for values in sweep] for key in sweep[0]}
        sweep = {
            key: list({repr(v): v for v in column}.values()) for key, column in columns.items()
        }
    return in_order(given | alike) | {"sweep": sweep}
