"""Each bundled scenario's description is true."""

import pytest
from support import means

import fedbatch
from fedbatch.scenario.bundled import bundled_scenarios


def verdict(results):
    return results.summary["verdicts"][0]


def test_every_bundled_scenario_has_its_test():
    assert {f"test_{name}" for name in bundled_scenarios()} <= globals().keys()


def test_drift():
    results = fedbatch.run("drift")
    error = means(results)
    assert verdict(results)["winner"] == "batched_fl"
    assert error["fedavg at a large step"] > error["fedavg"] > 10 * error["batched_fl"]
    assert "Rounds are unequal: minibatch uses 1,000, not 50" in " ".join(verdict(results)["text"])
    curve = results.curves.query("cell == 2 and metric == 'suboptimality' and round >= 30")["mean"]
    assert curve.max() == pytest.approx(curve.min(), rel=0.01)


def test_loud_noise_and_unaligned_clients_make_drift_a_tie():
    changes = {"noise.sigma": 1, "objective.aligned": False, "strategies": ["batched_fl", "fedavg"]}
    assert "no clear difference" in verdict(fedbatch.run("drift", set=changes))["text"][0]


def test_homogeneous():
    results = fedbatch.run("homogeneous")
    assert verdict(results)["winner"] == "fedavg"
    assert means(results)["batched_fl"] > 100 * means(results)["fedavg"]


def test_local_vs_minibatch():
    results = fedbatch.run("local_vs_minibatch")
    error = means(results)
    assert error["minibatch every sample"] < error["local_sgd"] < error["minibatch"]
    assert {comparison["verdict"] for comparison in results.summary["comparisons"]} == {"clear"}


def test_compose():
    results = fedbatch.run("compose")
    assert verdict(results)["winner"] == "batched_fl"
    assert [(row["K"], row["tuning"]) for row in results.summary["results"]] == [(8, None)] * 3
