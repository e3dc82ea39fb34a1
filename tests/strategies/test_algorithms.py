"""The strategies against closed forms, each other, and published numbers."""

import math
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, exact_law, finals, random_quadratics, run

from clients.requests import Samples
from strategies.rounds import with_participants

FROM_FILE = {"objective": {"kind": "quadratic", "file": "clients.npz"}, "H": 5, "K": 30}
DATA = SMALL | {
    "objective": {"kind": "logistic", "l2": 0.01},
    "data": {"name": "breast_cancer", "standardize": True},
}

# E|e|²/σ² in ten dimensions.
NOISE_POWER = {"gaussian": 0.906346, "rademacher": 1, "sphere": 1, "uniform": 0.962301}


def models(base, *strategies, **keys):
    return [model["x"] for model in run(base, strategies=list(strategies), **keys).models]


@pytest.mark.parametrize("sampling", ["per_sample", "fast"])
@pytest.mark.parametrize("noise", NOISE_POWER)
@pytest.mark.parametrize("kind", ["batched_fl", "fedavg"])
def test_means_agree_with_the_closed_form(kind, noise, sampling):
    A, b = random_quadratics(dim=10)
    results = run(
        FROM_FILE,
        noise={"kind": noise, "sigma": 8},
        strategies=[{"kind": kind, "step": 0.1}],
        trials=20_000,
        sampling=sampling,
    )
    variance = 64 * NOISE_POWER[noise] / 10
    mean, covariance = exact_law(
        A, b, 0, local=kind == "fedavg", step=0.1, H=5, K=30, variance=variance
    )
    expected = mean @ A.mean(axis=0) @ mean / 2 + np.trace(A.mean(axis=0) @ covariance) / 2
    measured = results.summary["results"][0]["final"]["suboptimality"]
    assert measured["stderr"] < 0.005 * expected
    assert abs(measured["mean"] - expected) < 4 * measured["stderr"]


def test_without_noise_fedavg_reaches_its_biased_point_and_batched_fl_the_optimum():
    A, b = random_quadratics()
    minimizer = np.linalg.solve(A.mean(axis=0), b.mean(axis=0))
    bias, _ = exact_law(A, b, 0, local=True, step=0.3, H=5, K=5000, variance=0)
    batched, local = models(
        FROM_FILE,
        {"kind": "batched_fl", "step": 0.3},
        {"kind": "fedavg", "step": 0.3},
        K=600,
        trials=1,
    )
    assert np.linalg.norm(bias) > 0.05
    np.testing.assert_allclose(batched, minimizer, rtol=0, atol=1e-10)
    np.testing.assert_allclose(local, minimizer + bias, rtol=0, atol=1e-10)


@pytest.mark.parametrize("schedule", ["constant", "cosine"])
@pytest.mark.parametrize("base", [SMALL, DATA], ids=["quadratic", "data"])
@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        ("batched_fl", {"kind": "minibatch"}, {}),
        ("batched_fl", {"kind": "fedavg"}, {"H": 1}),
        ("fedavg", {"kind": "minibatch", "sync_every": 1}, {"M": 1}),
        ("batched_sgd", {"kind": "minibatch", "pooled": True}, {"M": 1}),
    ],
)
def test_identities_hold_and_the_verdict_names_them(base, first, second, keys, schedule):
    step = {"step": 0.2, "schedule": schedule}
    results = run(base, strategies=[{"kind": first} | step, second | step], **keys)
    np.testing.assert_allclose(*finals(results, "loss"), rtol=1e-12)
    (verdict,) = results.summary["verdicts"]
    assert verdict["winner"] is None and "are the same algorithm" in " ".join(verdict["text"])


def test_batched_fl_depends_on_the_global_objective_alone():
    same, different = (finals(run(heterogeneity=level)) for level in (0, 1))
    np.testing.assert_allclose(same[0], different[0], rtol=1e-12)
    assert not np.allclose(same[1], different[1], rtol=0.01)


def test_pooling_adds_the_variance_between_clients():
    A, b = random_quadratics()
    results = run(
        FROM_FILE, K=1, strategies=[{"kind": "minibatch", "pooled": True, "step": 1}], trials=50_000
    )
    # From x = 0, one step of 1 lands on the mean of 20 draws from the bᵢ.
    centre, hessian = b.mean(axis=0), A.mean(axis=0)
    spread = np.cov(b.T, bias=True) / 20
    expected = centre @ hessian @ centre / 2 - centre @ centre + np.trace(hessian @ spread) / 2
    loss = results.summary["results"][0]["final"]["loss"]
    assert abs(loss["mean"] - expected) < 4 * loss["stderr"] < np.trace(hessian @ spread) / 10


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("linear", lambda t, n: 1 - t / n),
        ("cosine", lambda t, n: (1 + math.cos(math.pi * t / n)) / 2),
        ({"kind": "inverse", "offset": 4}, lambda t, n: 4 / (4 + t)),
    ],
)
@pytest.mark.parametrize(("kind", "updates"), [("batched_fl", 4), ("fedavg", 12)])
def test_a_schedule_counts_the_methods_own_updates(schedule, factor, kind, updates):
    line = {"M": 2, "H": 3, "K": 4, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
    (x,) = models(line, {"kind": kind, "step": 0.3, "schedule": schedule})
    assert x[0] == pytest.approx(math.prod(1 - 0.3 * factor(t, updates) for t in range(updates)))


def test_the_theorys_step_is_half_over_L():
    results = run(
        objective={"kind": "quadratic", "L": 4},
        strategies=[{"kind": "batched_fl", "step": "theory"}],
    )
    assert results.summary["results"][0]["step"] == 0.125


@pytest.mark.parametrize(
    "objective",
    [
        {"kind": "least_squares", "intercept": False},
        {"kind": "torch", "model": "line.py:line", "loss": "least_squares"},
    ],
    ids=["linear", "torch"],
)
@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ({"kind": "batched_fl"}, (0.1, 0.1775, 4 / 9)),
        ({"kind": "minibatch"}, (0.1, 0.1775, 4 / 9)),
        ({"kind": "fedavg"}, (0.525507233562, 0.684416300490, 0.753298509543)),
        ({"kind": "fedprox", "prox": 1}, (0.367610875636, 0.539114715106, 0.689102025747)),
        ({"kind": "scaffold"}, (0.525507233562, 0.607676836203, 4 / 9)),
    ],
)
def test_two_clients_by_hand(objective, method, expected):
    Path("rows.csv").write_text("who,x,y\na,0,2\na,1,2\nb,2,0\nb,2,1\n")
    Path("line.py").write_text(
        "import torch\ndef line(): return torch.nn.Linear(1, 1, bias=False).double()"
    )
    data = {"path": "rows.csv", "split": {"kind": "column", "name": "who"}}
    keys = {
        "H": 10,
        "batch_size": "full",
        "trials": 1,
        "x0": 0,
        "data": data,
        "objective": objective,
        "curve_points": 0,
    }
    reached = [models(keys, method | {"step": 0.1}, K=K)[0][0] for K in (1, 2, 200)]
    assert reached == pytest.approx(expected, abs=1e-12)


def test_scaffold_reaches_the_optimum_with_half_the_clients_and_pays_twice():
    A, b = random_quadratics()
    methods = [{"kind": kind, "step": 0.05} for kind in ("scaffold", "fedavg")]
    results = run(FROM_FILE, K=1500, trials=3, participation=0.5, strategies=methods)
    np.testing.assert_allclose(
        results.models[0]["x"], np.linalg.solve(A.mean(axis=0), b.mean(axis=0)), atol=1e-10
    )
    assert [(row["samples"], row["bytes"]) for row in results.summary["results"]] == [
        (15_000, 288_000),
        (15_000, 144_000),
    ]


def test_participants_are_drawn_evenly_and_anew_for_each_trial_and_round():
    everyone = Samples(
        "0", np.arange(20_000), 0, np.ones((5, 1), int), np.arange(1, 6)[:, None] / 15
    )
    first, second = (with_participants(everyone, index, 2) for index in range(2))
    assert (first.counts.sum(axis=0) == 2).all() and np.allclose(first.weights.sum(axis=0), 1)
    np.testing.assert_allclose(first.counts.mean(axis=1), 0.4, atol=0.015)
    assert (first.counts == second.counts).all(axis=0).mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("H", "published"), [(8, (0.344960, 0.340569)), (64, (0.350279, 0.376199))]
)
def test_yuan_and_mas_runs_lie_within_our_trials(reference_data, H, published):
    keys = {
        "M": 16, "H": H, "T": 4096, "trials": 200, "curve_points": 0,
        "x0": np.random.RandomState(1).randn(123),
        "objective": {"kind": "logistic", "l2": 1e-3, "intercept": False},
        "data": {"path": reference_data("a9a"), "split": "shared"},
        "strategies": [{"kind": "fedavg", "step": 0.2}, {"kind": "minibatch", "step": 2}],
    }  # fmt: skip
    for losses, theirs in zip(finals(run(keys), "loss"), published, strict=True):
        assert losses.min() < theirs < losses.max()
        assert np.median(losses) == pytest.approx(theirs, abs=0.012)
