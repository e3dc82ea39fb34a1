"""Reproducibility, tuning and divergence."""

import numpy as np
import pytest
from support import SMALL, assert_same_numbers, exact_law, finals, means, random_quadratics, run

import fedbatch
from fedbatch.engine import blocks

THREE = [*SMALL["strategies"], {"kind": "minibatch", "pooled": True}]


def test_jobs_and_block_sizes_change_no_trial(monkeypatch):
    keys = SMALL | {"strategies": THREE, "trials": 300}
    whole = fedbatch.run(keys, jobs=1)
    monkeypatch.setattr(blocks, "_NANOSECONDS_A_CALL", 1)
    in_blocks = fedbatch.run(keys, jobs=3)
    np.testing.assert_array_equal(finals(whole), finals(in_blocks))
    assert_same_numbers(whole, in_blocks)


def test_reordering_strategies_and_adding_trials_change_no_trial():
    few, many = run(strategies=THREE), run(strategies=THREE[::-1], trials=5000)
    np.testing.assert_array_equal(finals(few), np.array(finals(many))[::-1, :40])


def test_trials_and_seeds_differ_and_the_problem_follows_its_own_seed():
    assert len(set(np.ravel([finals(run(seed=seed, problem_seed=0)) for seed in (0, 1)]))) == 160

    def drift(**seeds):
        return means(run(noise="none", **seeds))["fedavg"]

    assert drift(seed=1, problem_seed=0) == drift(seed=0) != drift(seed=1)


@pytest.mark.parametrize("kind", ["batched_fl", "fedavg"])
def test_tuning_comes_close_to_the_exact_best_step(kind):
    A, b = random_quadratics()
    keys = {"H": 8, "K": 20, "objective": {"kind": "quadratic", "file": "clients.npz"}}
    (row,) = run(keys, noise={"kind": "sphere", "sigma": 0.3}, strategies=[kind]).summary["results"]

    def error(step):
        mean, covariance = exact_law(
            A, b, 0, local=kind == "fedavg", step=step, H=8, K=20, variance=0.03
        )
        return mean @ A.mean(axis=0) @ mean + np.trace(A.mean(axis=0) @ covariance)

    assert error(row["step"]) < 1.05 * min(map(error, np.geomspace(0.003, 1.5, 400)))
    assert row["tuning"]["runs"] < 10 * 64 and not row["tuning"]["on_edge"]


def test_tuning_has_trials_of_its_own():
    (row,) = run(strategies=["fedavg"], trials=16, tune={"trials": 16}).summary["results"]
    tuned_on = row["tuning"]["scores"][row["tuning"]["steps"].index(row["step"])]
    assert tuned_on != pytest.approx(row["score"], rel=1e-3)


def test_a_best_step_on_the_edge_is_flagged():
    with pytest.warns(UserWarning, match="on the edge of the tuning grid"):
        results = fedbatch.run(
            SMALL | {"x0": 0, "strategies": ["batched_fl"]}
        )  # it is best to stay
    assert results.summary["results"][0]["tuning"]["on_edge"]


def test_diverged_trials_count_as_infinite_and_are_reported():
    # Error doubles each round, so the noise of the first rounds decides which trials overflow.
    line = {"M": 1, "H": 1, "K": 513, "x0": 0, "noise": "gaussian", "trials": 200}
    line["objective"] = {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}
    results = run(
        line, strategies=[{"kind": "batched_fl", "step": 3}, {"kind": "fedavg", "step": 0.5}]
    )
    wild, calm = results.summary["results"]
    assert 0 < wild["diverged"] == np.isposinf(finals(results)[0]).sum() < 200
    assert wild["final"]["loss"]["mean"] == wild["final"]["loss"]["tail"][0]["value"] == "inf"
    assert calm["diverged"] == 0 and results.summary["verdicts"][0]["winner"] == "fedavg"
    assert f"diverged in {wild['diverged']} of 200 trials" in repr(results)


def test_the_results_count_rounds_samples_and_bytes():
    rows = run(strategies=["batched_fl", {"kind": "minibatch", "sync_every": 1}]).summary["results"]
    assert [(r["rounds"], r["samples"], r["bytes"]) for r in rows] == [
        (6, 72, 1920),
        (18, 72, 5760),
    ]


def test_mean_gradient_norm_averages_the_rounds_before_the_last():
    line = {"M": 1, "H": 1, "K": 3, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
    results = run(line, strategies=[{"kind": "batched_fl", "step": 0.5}])
    assert means(results, "mean_gradient_norm2")["batched_fl"] == pytest.approx(
        (1 + 1 / 4 + 1 / 16) / 3
    )
