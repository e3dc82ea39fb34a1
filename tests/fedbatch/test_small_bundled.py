"""Each bundled scenario runs at a small size. The slow suite holds its description true."""

import numpy as np
import pytest
from scipy import stats
from support import exact_law, run

from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.bundled import bundled_scenarios
from fedbatch.scenario.source import read_source

NEEDS_FILES = {"fashion_mnist"}
WITH_A_LAW = {
    *("compose", "drift", "heterogeneity", "homogeneous", "paths"),
    *("rounds", "speedup", "tails", "who_wins"),
}


def assert_drawn_from_the_exact_law(keys, results):
    """Batched FL's and FedAvg's models lie where all but one in a million of their runs end."""
    rows = results.summary["results"]
    at_point = keys | rows[0]["point"] | {"sweep": None}
    clients = whole_cohort(read_source(at_point).validate().problem)
    A, b, dim = clients.A, clients.b, clients.dim
    minimizer = np.linalg.solve(A.mean(axis=0), b.mean(axis=0))
    variance = keys["noise"]["sigma"] ** 2 * -np.expm1(-2 / dim) / 2
    pairs = zip(rows, results.models, strict=True)
    plain = [(row, model) for row, model in pairs if row["strategy"] in ("batched_fl", "fedavg")]
    assert len(plain) >= 2
    for row, model in plain:
        method = {"local": row["strategy"] == "fedavg"} | {k: row[k] for k in ("step", "H", "K")}
        mean, covariance = exact_law(A, b, clients.describe().start, **method, variance=variance)
        off = model["x"] - minimizer - mean
        assert off @ np.linalg.solve(covariance, off) < stats.chi2.isf(1e-6, dim), row["label"]


@pytest.mark.parametrize("name", sorted(bundled_scenarios().keys() - NEEDS_FILES))
@pytest.mark.system
def test_a_bundled_scenario_makes_progress_and_follows_its_law_if_it_has_one(name):
    keys = read_source(name).data | {"trials": 2, "curve_points": 0, "curve_trials": None}
    keys.pop("target", None)  # it is read off the curves
    if isinstance(sweep := keys.get("sweep"), dict):
        keys["sweep"] = {key: [values[len(values) // 2]] for key, values in sweep.items()}
    elif sweep:
        keys["sweep"] = [sweep[len(sweep) // 2]]
    if any(isinstance(method, str) or "step" not in method for method in keys["strategies"]):
        keys["tune"] = {"trials": 1, "budget": 50}
    keys["instances"] = min(keys.get("instances", 1), 2)
    if name in ("digits", "privacy"):
        keys["K"] = 2
    if "seconds" in keys:
        keys["seconds"] = 8
    if name == "faulty":  # under attack the mean makes none
        keys["strategies"] = keys["strategies"][1:]
    results = run(keys)
    for row in results.summary["results"]:
        assert row["score"] < row["start"], row["label"]
    if name in WITH_A_LAW:
        assert_drawn_from_the_exact_law(keys, results)
