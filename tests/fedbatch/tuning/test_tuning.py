"""Joint tuning: what it finds, what it spends, and what it refuses."""

from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedGrid, deployed
from support import ROOT, SMALL, assert_same_numbers, case, means, run

import fedbatch

DRIFT = {
    "M": 16, "H": 20, "K": 50, "heterogeneity": 0.5, "problem_seed": 0, "trials": 500, "curve_points": 0,
    "objective": {"kind": "quadratic", "aligned": True}, "noise": {"kind": "gaussian", "sigma": 0.1},
}  # fmt: skip


def rows(*strategies, **keys):
    return run(strategies=list(strategies), **keys).summary["results"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_server_optimizers_reach_their_best_on_drift(seed):
    results = run(DRIFT, strategies=["fedavgm", "fedadam"], seed=seed)
    assert means(results)["fedavgm"] < 9e-6 and means(results)["fedadam"] < 1.3e-5
    assert "Tuning has turned fedavgm into Batched FL" in repr(results)


def test_two_keys_come_within_five_percent_of_a_dense_grid():
    keys = {"K": 15, "trials": 2000, "curve_points": 0}
    steps, momenta = np.geomspace(0.05, 1.6, 30), 1 - np.geomspace(1, 0.05, 20)
    grid = {"kind": "accelerated", "step": {"grid": steps}, "server_momentum": {"grid": momenta}}
    (dense,) = rows(grid, tune={"budget": 600 * 64}, **keys)
    (found,) = rows("accelerated", **keys)
    assert dense["tuning"]["runs"] == 600 * 64 and found["tuning"]["runs"] <= 4096
    assert found["score"] < 1.05 * dense["score"] and list(found["tuned"]) == [
        "step",
        "server_momentum",
    ]


def test_the_keys_that_define_a_method_are_tuned_with_its_step_and_the_verdict_names_the_rest():
    methods = [
        {"kind": "fedavgm"},
        {"kind": "fedprox", "step": 0.1},
        {"kind": "feddyn", "alpha": 1},
    ]
    results = run(strategies=methods, tune={"budget": 100})
    assert [list(row["tuned"]) for row in results.summary["results"]] == [
        ["step", "server_step", "server_momentum"], [], ["step"]
    ]  # fmt: skip
    assert "left untuned: fedprox (step, prox) and feddyn (alpha)." in repr(results)
    (row,) = rows("fedavgm", tune={"keys": "step"})
    assert list(row["tuned"]) == ["step"] and row["options"]["server_momentum"] == 0.9


@pytest.mark.parametrize("budget", [3, 12, 60, 300])
def test_no_strategy_spends_more_than_the_budget_and_all_it_draws_is_counted(budget):
    grid = {"kind": "fedprox", "step": {"grid": [0.01, 0.1, 1]}, "prox": {"grid": [0, 1]}}
    for row in rows("fedavg", "fedadam", grid, tune={"budget": budget}, trials=2):
        assert budget / 3 <= row["tuning"]["runs"] <= budget
        assert row["tuning"]["samples"] == row["tuning"]["runs"] * row["samples"]


def test_every_runtime_picks_the_same_values_and_the_chosen_give_the_same_numbers_written_out():
    methods = [
        {"kind": "fedprox", "schedule": "tune", "prox": {"range": [0.01, 1]}},
        {"kind": f"{ROOT}/examples/clipped.py:Clipped", "warmup": {"grid": [0, 0.5]}},
        {"kind": f"{ROOT}/tests/own_top_k.py:TopK", "step": 0.1, "k": {"range": [1, 5]}},
    ]
    keys = SMALL | {"strategies": methods, "tune": {"budget": 40}, "trials": 3}
    results = run(keys, out="out")
    tuned = [row["tuned"] for row in results.summary["results"]]
    assert [sorted(own) for own in tuned] == [
        ["prox", "schedule", "step"],
        ["bound", "step", "warmup"],
        ["k"],
    ]
    assert 0.01 <= tuned[0]["prox"] <= 1
    assert_same_numbers(deployed(ScriptedGrid(), keys), results)
    assert_same_numbers(
        run(keys, tune=None, strategies=[m | own for m, own in zip(methods, tuned, strict=True)]),
        results,
    )
    assert (
        results.plot("tuning_prox").to_dict()
        and "also tuned" in Path("out/report.html").read_text()
    )


def test_a_key_that_ends_on_an_edge_is_named():
    results = run(strategies=[{"kind": "fedprox", "step": 0.01, "prox": {"range": [1, 10]}}])
    assert "edge of the range that tuning searched: fedprox (prox)." in repr(results)


def test_one_key_of_a_torch_model_takes_twelve_runs_and_only_scores_are_cached():
    keys = {"M": 2, "H": 3, "K": 3, "batch_size": 8, "curve_points": 0, "data": {"name": "digits"}}
    keys["objective"] = {"kind": "torch", "hidden": [32]}
    (row,) = run(keys, strategies=["fedavg"], out="out").summary["results"]
    assert row["tuning"]["runs"] <= 12
    models = sum(path.stat().st_size > 8 * row["dim"] for path in Path("out/.cache").iterdir())
    assert models == 2  # the final run's outcome, and its last state for a larger K
    (dense,) = run(
        keys,
        strategies=[{"kind": "fedavg", "step": {"grid": np.geomspace(1e-3, 0.3, 34)}}],
        tune={"budget": 34},
    ).summary["results"]
    found, best = (min(map(float, each["tuning"]["scores"])) for each in (row, dense))
    assert found < 1.05 * best


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (
            {"kind": "fedprox", "prox": {"range": [1, 0.1]}},
            "prox: the range from 1 to 0.1 is empty",
        ),
        ({"kind": "fedavg", "step": {"range": [1, 1]}}, "step: the range from 1 to 1 is empty"),
        ({"kind": "fedavg", "momentum": {"range": [0, 1]}}, "should be less than 1"),
        ({"kind": "fedprox", "prox": {"grid": []}}, "a list of at least one value"),
        (
            {"kind": "minibatch", "sync_every": "tune"},
            "cannot be tuned: it sets the number of rounds",
        ),
        ({"kind": "minibatch", "pooled": "tune"}, "cannot be tuned: it is not a number"),
        ({"kind": "minibatch", "pooled": {"range": [0.1, 1]}}, "it is not a number"),
        ({"kind": "fedavg", "server_optimizer": "tune"}, "cannot be tuned: it picks a part"),
    ],
)
def test_a_search_that_cannot_be_gets_one_message(method, message):
    with pytest.raises(fedbatch.InputError, match=message):
        rows(method)


def test_a_lucky_trial_does_not_pick_the_step():
    scores = case("lucky-trial", **{"data.standardize": False}).table["mean"]
    assert list(scores) == pytest.approx([0.56, 0.53], rel=0.05)


def test_a_key_that_does_not_help_costs_nothing():
    plain, pulled = case("mistuned-prox").summary["results"]
    assert pulled["score"] == pytest.approx(0.073, rel=0.1)
    assert pulled["tuned"] == {"step": plain["step"], "prox": 0}


@pytest.mark.parametrize("seed", range(3))
def test_a_method_is_tuned_no_worse_than_the_one_that_it_contains(seed):
    more = ["fedprox", "fedavgm", {"kind": "fedavg", "momentum": "tune", "label": "momentum"}]
    plain, *others = rows("fedavg", *more, seed=seed, dropout=0.3, trials=2000, curve_points=0)
    assert all(row["score"] < 1.02 * plain["score"] for row in others)


def test_no_noisy_candidate_is_judged_on_fewer_than_four_trials_and_stages_are_few():
    for row, stages in zip(rows("fedavg", "fedadam"), (4, 6), strict=True):
        assert min(row["tuning"]["keys"]["step"]["trials"]) == 4
        assert row["tuning"]["rounds"] == stages * row["K"] and row["tuning"]["budget"] == 3840


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "fedavg", "client_optimizer": "adamw"},
        {"kind": "batched_fl", "clip": 1},
        {"kind": "batched_fl", "server_clip": 1},
        {"kind": "batched_fl", "clip": 1, "privacy": {"noise_multiplier": 0.2}},
        {"kind": "fedavg", "clip": 0.3, "privacy": {"noise_multiplier": 0.2}},
    ],
    ids=["adamw", "clip", "server_clip", "privacy", "local privacy"],
)
@pytest.mark.parametrize("L", [1e-8, 1e12])
@pytest.mark.system
def test_the_steps_range_suits_the_solver_whatever_the_curvature(method, L):
    keys = {"objective": {"kind": "quadratic", "dim": 2, "mu": L, "L": L}}
    keys |= {"heterogeneity": 0, "K": 30, "x0": 1, "trials": 200, "curve_points": 0}
    keys["noise"] = {"kind": "gaussian", "sigma": L}
    (found,) = rows(method, **keys)
    grid = {"step": {"grid": np.geomspace(2.0**-60, 2.0**50, 441)}}
    (dense,) = rows(method | grid, tune={"trials": 16, "budget": 441 * 16}, **keys)
    assert found["score"] < 1.1 * dense["score"]


def test_the_race_leaves_the_range_for_a_solver_that_it_knows_nothing_of():
    class Signs(fedbatch.LocalSolver):
        def solve(self, x, state, client):
            return client.steps[0] * np.sign(client.mean_gradient(x))

    stiff = {"kind": "quadratic", "dim": 2, "mu": 1e6, "L": 1e6}
    (row,) = rows(
        {"kind": "fedavg", "client_optimizer": Signs}, objective=stiff, x0=1, noise="none"
    )
    assert row["step"] > 100 * 2**9 / 1e6 and row["score"] < 0.05 * row["start"]


@pytest.mark.parametrize(
    ("method", "became"),
    [
        ({"kind": "fedprox"}, "FedAvg"),
        ({"kind": "fedprox", "prox": {"grid": [5, 6]}}, None),
        ({"kind": "fedprox", "server_optimizer": "adam"}, None),
        ({"kind": "fedprox", "client_optimizer": "adamw"}, None),
        ({"kind": "fedprox", "momentum": 0.5}, None),
        ({"kind": "fedprox", "compress": "sign"}, None),
        ({"kind": "fednova"}, None),
        (
            {"kind": "accelerated", "prox": None, "server_momentum": {"grid": [0, 0.01]}},
            "Batched FL",
        ),
        (
            {
                "kind": "scaffold",
                "prox": None,
                "server_optimizer": "momentum",
                "server_momentum": {"grid": [0, 0.01]},
            },
            None,
        ),
    ],
)
def test_a_method_is_said_to_have_become_another_only_if_it_has(method, became):
    (row,) = rows({"step": 0.1, "prox": {"grid": [1e-9, 1e-8]}} | method, trials=2)
    assert (row["became"] and row["became"].partition(",")[0]) == became


@pytest.mark.parametrize(
    "seeds", [[1, 7], pytest.param(range(20), marks=pytest.mark.slow)], ids=["lucky", "many"]
)
@pytest.mark.system
def test_one_lucky_trial_does_not_handicap_a_torch_method_with_more_keys(seeds):
    keys = {"M": 4, "H": 5, "K": 8, "heterogeneity": 0.5, "curve_points": 0}
    keys["objective"] = {"kind": "torch", "hidden": [16]}
    keys["data"] = {"name": "breast_cancer", "standardize": True, "test": 0.3}
    for seed in seeds:
        found = run(keys, strategies=["fedavg", "fedprox", "fedavgm"], seed=seed)
        plain, *others = found.summary["results"]
        for row in others:  # one reported trial varies about twofold
            assert row["score"] < 2 * plain["score"] and row["tuning"]["runs"] <= 44


def test_a_tuned_run_that_ends_exactly_at_the_optimum_has_a_resolution():
    keys = {"M": 3, "trials": 3, "H": 2, "K": 3, "seed": 1, "heterogeneity": 0.5}
    keys |= {"objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}, "tune": {"budget": 12}}
    method = {"kind": "batched_sgd", "step": {"range": [0.01, 1]}, "compress": "rand_k"}
    (row,) = run(keys, strategies=[method | {"warmup": 0.5}]).summary["results"]
    assert row["score"] == 0 and 0 <= row["tuning"]["resolution"] <= 1


def test_a_few_steps_over_a_vast_range_leave_everything_open():
    method = {"kind": "batched_fl", "step": {"range": [1e-300, 1e90]}}
    keys = {"M": 2, "H": 1, "K": 3, "trials": 2, "tune": {"budget": 4, "trials": 1}}
    (row,) = run(keys, strategies=[method]).summary["results"]
    assert row["tuning"]["resolution"] > 0.5
