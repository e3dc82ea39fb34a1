"""The strategies against closed forms, each other, and published numbers."""

import math

import numpy as np
import pytest
import two_clients
from support import SMALL, exact_law, finals, means, random_quadratics, run

import fedbatch
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from strategies.samplers.sampling import Uniform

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
    "objective", [two_clients.LINEAR, two_clients.TORCH], ids=["linear", "torch"]
)
def test_two_clients_by_hand(objective):
    two_clients.assert_by_hand(run(two_clients.scenario(objective)))


def test_a_warm_up_raises_the_step_evenly_under_any_schedule():
    line = {"M": 2, "H": 2, "K": 4, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
    (x,) = models(line, {"kind": "fedavg", "step": 0.3, "schedule": "linear", "warmup": 0.5})
    assert x[0] == pytest.approx(
        math.prod(1 - 0.3 * (1 - t / 8) * min((t + 1) / 4, 1) for t in range(8))
    )


def test_weight_decay_under_sgd_is_a_ridge():
    def model(l2, **keys):
        return models(
            DATA, {"kind": "fedavg", "step": 0.1, **keys}, objective={"kind": "logistic", "l2": l2}
        )[0]

    np.testing.assert_allclose(model(0.1, weight_decay=0.2), model(0.3), rtol=1e-12)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"kind": "batched_fl", "client_optimizer": "adamw"}, "its clients take no steps"),
        ({"kind": "scaffold", "client_optimizer": "adamw"}, "worked out from plain SGD's steps"),
        ({"kind": "feddyn", "server_optimizer": "adam"}, "a rule of its own"),
        ({"kind": "fedac", "server_step": 2}, "an optimizer of its own"),
        ({"kind": "fedac", "step": 11}, "cannot exceed 1/mu = 10"),
        ({"kind": "fedavg", "beta1": 0.5}, "It goes with .*`server_optimizer: adam`"),
        ({"kind": "diloco", "momentum": 0.5}, "It goes with `client_optimizer: sgd`"),
        ({"kind": "fedavg", "server_optimizer": "adom"}, "Did you mean adam"),
    ],
)
def test_a_key_that_makes_no_sense_is_refused_with_the_reason(method, message):
    with pytest.raises(fedbatch.InputError, match=message):
        run(strategies=[method])


def test_accelerating_batched_fl_turns_a_loss_on_a9a_into_a_win(reference_data):
    keys = {
        "M": 256, "H": 32, "T": 4096, "trials": 8, "curve_points": 0,
        "x0": np.random.RandomState(1).randn(123),
        "objective": {"kind": "logistic", "l2": 1e-3, "intercept": False},
        "data": {"path": reference_data("a9a"), "split": "shared"},
    }  # fmt: skip
    steps = {"batched_fl": 2.6, "fedavg": 0.23, "accelerated": 1.5}  # as tuning finds them
    methods = [{"kind": kind, "step": step} for kind, step in steps.items()]
    errors = means(run(keys, strategies=methods))
    assert 4 * errors["accelerated"] < errors["fedavg"] < errors["batched_fl"] / 3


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
    def weights(index):
        lanes = np.arange(20_000)
        round = Round(index, 2, 1, np.arange(1, 6) / 15, 2, lanes, Schedule(), "0", lanes)
        turns, table = Uniform().turns(round), np.zeros((5, 20_000))
        table[turns.clients, turns.lanes] = turns.weights
        return table

    first, second = weights(0) > 0, weights(1) > 0
    assert (first.sum(axis=0) == 2).all() and np.allclose(weights(0).sum(axis=0), 1)
    np.testing.assert_allclose(first.mean(axis=1), 0.4, atol=0.015)
    assert (first == second).all(axis=0).mean() == pytest.approx(0.1, abs=0.01)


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
