"""Scenarios that the first release stored, with the defaults of their day written out."""

import re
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
    sweep: Any = keys.get("sweep")
    keys = {"client_sampling": "uniform", "baselines": [], "defaults": DEFAULTS, **keys}
    swept = {key: str(value) for point in _points(sweep) for key, value in point.items()}
    if "data" in keys or any(key.startswith("data.") for key in swept):
        is_sphere = "sphere" in swept.get("data.population", "")
        keys["data"] = keys.get("data", {}) if is_sphere else _data_defaults(keys.get("data", {}))
    if isinstance(sweep, list):
        keys["sweep"] = [
            p | {"data": _data_defaults(p["data"])} if "data" in p else p for p in sweep
        ]
    elif sweep and "data" in sweep:
        keys["sweep"] = sweep | {"data": list(map(_data_defaults, sweep["data"]))}
    return {"tune": {"statistic": "mean"} | _first_metric(keys, swept)} | keys


def _first_metric(keys: dict[str, Any], swept: dict[str, str]) -> dict[str, str]:
    """Return what an untuned run on rows was ranked by, where that is no longer the default."""
    data = keys.get("data")
    if not (data or "batch_size" in keys or "data" in swept):
        return {}
    named = [*(data if isinstance(data, dict) else ()), *swept, swept.get("data", "")]
    is_held_out = any(re.search("validation|population", name) for name in named)
    return {} if is_held_out else {"metric": "loss"}


def _points(sweep: Any) -> list[dict[str, Any]]:
    return [
        each for each in (sweep if isinstance(sweep, list) else [sweep]) if isinstance(each, dict)
    ]


def _was_stored(keys: dict[str, Any]) -> bool:
    """Return whether the keys are written out as no one would by hand."""
    sweep, methods = keys.get("sweep"), keys.get("strategies")
    swept = {key.partition(".")[0] for point in _points(sweep) for key in point}
    are_labelled = isinstance(methods, list) and all(
        isinstance(method, dict) and {"label", "schedule"} <= method.keys() for method in methods
    )
    # A sweep's strategies stay as given wherever their defaults differ between its points.
    return keys.keys() | swept >= _ALWAYS_STORED and (are_labelled or bool(swept))


def _data_defaults(data: Any) -> Any:
    is_of_rows = isinstance(data, dict) and not (data and data.keys() <= {"order", "validation"})
    if not is_of_rows or "sphere" in str(data.get("population")):
        return data
    return _FIRST_DATA_DEFAULTS | data
