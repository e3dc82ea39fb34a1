"""Scenarios that the first release stored, with the defaults of their day written out."""

from typing import Any

DEFAULTS = 2
"""The number by which a stored scenario says, under `defaults`, which it was written under."""

_ALWAYS_STORED = {"noise", "sampling", "participation", "trials", "seed", "delta", "curve_points"}
_FIRST_DATA_DEFAULTS = {
    "missing": "drop",
    "standardize": False,
    "features": "all",
    "group": False,
    "verbatim": True,
    "positive": "last",
    "withhold": False,
}


def with_its_own_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """Return a scenario's keys, so that one which a run stored means what it meant then."""
    if "defaults" in keys or not _was_stored(keys):
        return keys
    keys = {"client_sampling": "uniform", "defaults": DEFAULTS, **_with_data_defaults(keys)}
    sweep: Any = keys.get("sweep")
    if isinstance(sweep, list):
        keys["sweep"] = list(map(_with_data_defaults, sweep))
    elif sweep and "data" in sweep:
        keys["sweep"] = sweep | {"data": list(map(_data_defaults, sweep["data"]))}
    has_rows = {"data", "batch_size"} & keys.keys()
    return {"tune": {"statistic": "mean"} | ({"metric": "loss"} if has_rows else {})} | keys


def _was_stored(keys: dict[str, Any]) -> bool:
    """Return whether the keys are written out as no one would by hand."""
    sweep, methods = keys.get("sweep"), keys.get("strategies")
    points = sweep if isinstance(sweep, list) else [sweep]
    swept = {key.partition(".")[0] for point in points if isinstance(point, dict) for key in point}
    are_labelled = isinstance(methods, list) and all(
        isinstance(method, dict) and {"label", "schedule"} <= method.keys() for method in methods
    )
    # A sweep's strategies stay as given wherever their defaults differ between its points.
    return keys.keys() | swept >= _ALWAYS_STORED and (are_labelled or bool(swept))


def _with_data_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    return keys | {"data": _data_defaults(keys["data"])} if "data" in keys else keys


def _data_defaults(data: Any) -> Any:
    is_of_rows = isinstance(data, dict) and not data.keys() <= {"order", "validation"}
    if not is_of_rows or "sphere" in str(data.get("population")):
        return data
    return _FIRST_DATA_DEFAULTS | data
