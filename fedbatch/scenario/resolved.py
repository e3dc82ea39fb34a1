"""A scenario with its defaults written out, so that it means the same under later defaults."""

from typing import Any

from fedbatch.scenario.schema import Scenario

_ORDER = ("description", "M", "H", "K", "T")


def resolved(scenario: Scenario) -> dict[str, Any]:
    """Keys that have no effect on this scenario are left out."""
    keys = scenario.model_dump(exclude_none=True)
    H, K = scenario.budget
    if scenario.K != "theory" and scenario.T in (
        None,
        H * K,
    ):  # a T with samples left over stays as it was given
        keys |= {"H": H, "K": K}
        keys.pop("T", None)
    keys["problem_seed"] = scenario.problem.problem_seed
    keys["tune"] |= {"metric": scenario.tuning_metric, "trials": scenario.tuning_trials}
    keys["curve_trials"] = scenario.trials_on_curves
    for method, label in zip(keys["strategies"], scenario.labels, strict=True):
        method["label"] = label

    objective = keys["objective"]
    if "file" in objective:
        keys["objective"] = {"kind": objective["kind"], "file": objective["file"]}
    if objective["kind"] != "huber":
        objective.pop("tau", None)
    mixed = scenario.data.split.kind == "mixed" if scenario.data else "file" not in objective
    applies = {
        "description": scenario.description,
        "heterogeneity": mixed,
        "batch_size": scenario.data,
        "weights": scenario.data,
        "stability": scenario.population,
        "tune": any(method.step == "tune" for method in scenario.strategies),
        "curve_trials": scenario.curve_points,
    }
    return {key: value for key, value in in_order(keys).items() if applies.get(key, True)}


def in_order(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: keys[key] for key in _ORDER if key in keys} | keys
