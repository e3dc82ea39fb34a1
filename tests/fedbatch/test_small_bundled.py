"""Each bundled scenario runs at a small size. The slow suite holds its description true."""

import pytest
from support import run

from fedbatch.scenario.bundled import bundled_scenarios
from fedbatch.scenario.source import read_source

NEEDS_FILES = {"fashion_mnist"}


@pytest.mark.parametrize("name", sorted(bundled_scenarios().keys() - NEEDS_FILES))
def test_every_strategy_of_a_bundled_scenario_makes_progress(name):
    keys = read_source(name).data | {"trials": 2, "curve_points": 0, "curve_trials": None}
    keys.pop("target", None)  # it is read off the curves
    if isinstance(sweep := keys.get("sweep"), dict):
        keys["sweep"] = {key: values[-1:] for key, values in sweep.items()}
    elif sweep:
        keys["sweep"] = sweep[:1]
    if any(isinstance(method, str) or "step" not in method for method in keys["strategies"]):
        keys["tune"] = {"trials": 1, "budget": 50}
    keys["instances"] = min(keys.get("instances", 1), 2)
    if name in ("digits", "privacy"):
        keys["K"] = 2
    if name == "faulty":  # under attack the mean makes none
        keys["strategies"] = keys["strategies"][1:]
    for row in run(keys).summary["results"]:
        assert row["score"] < row["start"], row["label"]
