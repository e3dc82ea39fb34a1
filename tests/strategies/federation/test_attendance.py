"""Unequal work, samplers and dropouts."""

from pathlib import Path

import numpy as np
import pytest
import two_clients
from scripted import ScriptedGrid, deployed
from support import SMALL, assert_same_numbers, finals, run

import fedbatch
from fedbatch.engine import blocks


@pytest.mark.parametrize(
    "objective", [two_clients.LINEAR, two_clients.TORCH], ids=["linear", "torch"]
)
def test_unequal_work_by_hand(objective):
    keys = two_clients.scenario(objective, two_clients.UNEQUAL_WORK, H=None, work=[10, 2])
    two_clients.assert_by_hand(run(keys), two_clients.UNEQUAL_WORK)


def test_fednova_with_equal_work_is_fedavg():
    common = {"step": 0.1, "momentum": 0.5, "prox": 0.3, "schedule": "cosine"}
    np.testing.assert_allclose(
        *finals(run(strategies=[{"kind": k} | common for k in ("fednova", "fedprox")])), rtol=1e-10
    )


def test_a_round_waits_for_its_slowest_client_and_the_saved_scenario_reruns():
    results = run(H=None, work=[1, 2, 3, 10], cost={"sample_seconds": 1}, out="out")
    assert [(row["samples"], row["seconds"]) for row in results.summary["results"]] == [
        (96, 60)
    ] * 2
    assert_same_numbers(fedbatch.run("out/scenario.yaml"), results)


def lopsided(**keys):
    """Clients of 90 and 10 rows, whose optima are 0 and 10. Together theirs is 1."""
    Path("rows.csv").write_text("who,x,y\n" + "a,1,0\n" * 90 + "b,1,10\n" * 10)
    data = {"path": "rows.csv", "standardize": False, "split": {"kind": "column", "name": "who"}}
    base = {
        "H": 5,
        "K": 300,
        "trials": 400,
        "curve_points": 0,
        "objective": two_clients.LINEAR,
        "data": data,
    }
    return run(base | {"strategies": [{"kind": "batched_fl", "step": 0.05}]} | keys)


def bias(results):
    return (2 * results.summary["results"][0]["error"]["bias"]) ** 0.5


def test_uniform_sampling_keeps_its_bias():
    results = lopsided(participation=0.5, client_sampling="uniform")
    assert bias(results) == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("dropout", [0, 0.4])
@pytest.mark.parametrize("sampling", ["by_size", "poisson"])
def test_the_other_samplers_are_unbiased(sampling, dropout):
    results = lopsided(participation=0.5, client_sampling=sampling, dropout=dropout)
    assert bias(results) < 0.1 and not results.summary["warnings"]


def test_work_by_size_has_the_mean_H():
    (row,) = lopsided(work="by_size", cost={"sample_seconds": 1}, K=1).summary["results"]
    assert (row["samples"], row["seconds"]) == (10, 9)


def test_a_dropout_pays_for_its_download_and_samples_and_an_empty_round_changes_nothing():
    (row,) = run(dropout=0.25, trials=4000, strategies=SMALL["strategies"][:1]).summary["results"]
    assert (row["samples"], row["bytes_down"]) == (72, 960) and row["bytes_up"] == pytest.approx(
        720, rel=0.01
    )
    line = {"M": 1, "H": 1, "K": 2, "dropout": 0.5, "trials": 60}
    line["objective"] = {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}
    errors = finals(run(line, strategies=[{"kind": "fedavgm", "step": 0.25}]))[0]
    assert sorted(set((2 * errors).round(12) ** 0.5)) == pytest.approx([0.3375, 0.75, 1])


@pytest.mark.parametrize(
    ("objective", "fault"),
    [("quadratic", "alie"), ("quadratic", "gaussian"), ("torch", "sign_flip")],
)
@pytest.mark.system
def test_dropouts_unequal_work_and_faults_combine_and_no_runtime_or_block_size_changes_them(
    objective, fault, monkeypatch
):
    methods = [
        {"kind": "scaffold", "compress": "rand_k", "server_clip": 1, "aggregate": "centered_clip"},
        {
            "kind": "fednova",
            "compress": {"kind": "top_k", "feedback": "ef21"},
            "aggregate": "trimmed_mean",
        },
        {"kind": "fedac", "mu": 0.1, "clip": 0.1, "privacy": {"noise_multiplier": 5}},
        {"kind": "diloco", "compress": {"kind": "qsgd", "feedback": "ef"}, "output": "average"},
    ]
    if fault == "alie":  # privacy does not hold against it
        del methods[2]["privacy"]
    keys = SMALL | {"M": 6, "participation": 0.5, "client_sampling": "poisson", "dropout": 0.3}
    keys |= {
        "work": "lognormal",
        "faulty": fault,
        "strategies": [m | {"step": 0.05} for m in methods],
    }
    if objective == "torch":
        keys |= {
            "objective": {"kind": "torch", "hidden": [3]},
            "data": {"name": "iris"},
            "trials": 2,
        }
    results = run(keys, trials=keys["trials"] * (1 + 2 * (objective != "torch")))
    assert np.isfinite(finals(results, "loss")).all()
    monkeypatch.setattr(blocks, "_NANOSECONDS_A_CALL", 1)
    for other in (run(keys), deployed(ScriptedGrid(), keys)):
        own = np.array(finals(results, "loss"))[:, : keys["trials"]]
        np.testing.assert_allclose(
            finals(other, "loss"), own, rtol=1e-5 if objective == "torch" else 1e-10
        )
