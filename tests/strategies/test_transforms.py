"""Compressors, robust rules, faults and privacy, against values by hand and other libraries."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.server.strategy import aggregate as flower
from scipy import optimize, special
from support import SMALL, command, finals, means, random_quadratics, run, write_scenario

import fedbatch
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.protocol.turns import Turns
from fedbatch import parts
from strategies.federation.faults import Alie, Ipm, SignFlip
from strategies.privacy import accounting

FIVE = np.array([(1, 2, -1), (2, 0, 1), (0, 3, 4), (4, -2, 3), (-9, 20, 8)], float)
FROM_FILE = {"objective": {"kind": "quadratic", "file": "clients.npz"}, "H": 1, "trials": 1}


def combined(rule, messages=FIVE):
    result = rule.combine(messages[:, None], None, rule.init(messages[:1]), None)
    return (result[0] if isinstance(result, tuple) else result)[0]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (parts.Median(f=1), (1, 2, 3)),
        (parts.TrimmedMean(f=1), (1, 5 / 3, 8 / 3)),
        (parts.Krum(f=1), (2, 0, 1)),
        (parts.GeometricMedian(f=1), (1.321638851956, 1.379824370136, 1.623274979441)),
        (parts.CenteredClip(radius=3), (0.814358225711, 1.051189118441, 1.019861018420)),
        (parts.TrimmedMean(f=1, nnm=True), (1.75, 0.75, 1.75)),
    ],
)
def test_robust_rules_by_hand(rule, expected):
    np.testing.assert_allclose(combined(rule), expected, atol=1e-10)


@pytest.mark.parametrize("n", [10, 11])
def test_robust_rules_agree_with_flowers(n):
    messages = np.random.default_rng(n).normal(size=(n, 7))
    theirs = [([message], 1) for message in messages]
    np.testing.assert_allclose(
        combined(parts.Median(), messages), flower.aggregate_median(theirs)[0]
    )
    np.testing.assert_allclose(
        combined(parts.TrimmedMean(f=2), messages), flower.aggregate_trimmed_avg(theirs, 0.2)[0]
    )
    np.testing.assert_allclose(
        combined(parts.Krum(f=2), messages), flower.aggregate_krum(theirs, 2, 0)[0]
    )


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Alie(kind="alie", z=1.5), (4.311737691490, 4.076033673913, 5.076033673913)),
        (Ipm(kind="ipm", epsilon=2), (-3.5, -1.5, -3.5)),
        (SignFlip(kind="sign_flip"), (9, -20, -8)),
    ],
)
def test_faults_by_hand(fault, expected):
    lane, ones = np.zeros(1, int), np.ones(5)
    round = Round(0, 1, 1, ones / 5, 5, lane, Schedule(), "0", lane)
    forged = fault.forge(FIVE, Turns(np.arange(5), ones, ones).listed(1), round)
    np.testing.assert_allclose(forged, [*FIVE[:4], expected], atol=1e-10)


@pytest.mark.parametrize(("feedback", "last"), [("ef", (0, 21, 0)), ("ef21", (2, 20, 4))])
def test_error_feedback_by_hand(feedback, last):
    top = parts.TopK(k=1, feedback=feedback)
    state = top.init(FIVE[:1])
    for message in FIVE:
        sent, state = top.apply(message[None], state, SimpleNamespace(message_scale=1.0))
    np.testing.assert_array_equal(sent[0], last)


def test_ties_in_top_k_go_to_the_lowest_index():
    assert parts.TopK(k=2).compress(np.array([[1.0, -3, 1, 1]]), None).tolist() == [[1, -3, 0, 0]]


@pytest.mark.parametrize("compressor", [parts.RandK(k=1), parts.QSGD(levels=2)])
def test_the_unbiased_compressors_are_unbiased_within_their_variance(compressor):
    random, messages = np.random.default_rng(0), np.tile(FIVE[3], (100_000, 1))
    sent = compressor.compress(
        messages, SimpleNamespace(random=lambda size: random.random(messages.shape))
    )
    assert (abs(sent.mean(axis=0) - FIVE[3]) < 4 * sent.std(axis=0) / 100_000**0.5).all()
    assert 0 < sent.var(axis=0).sum() < 1.02 * compressor.variance(3) * 29


@pytest.mark.parametrize(
    ("kind", "compress", "up", "down"),
    [
        ("fedavg", "top_k", 24, 160),
        ("fedavg", {"kind": "top_k", "share": 0.9}, 160, 160),
        ("batched_fl", {"kind": "rand_k", "k": 3}, 24, 160),
        ("fedavg", "qsgd", 21, 160),
        ("fednova", "sign", 11 + 8, 160),
        ("scaffold", "top_k", 24, 320),
        ("fedac", {"kind": "sign", "feedback": "ef"}, 13, 320),
    ],
)
def test_bytes_are_true_each_way(kind, compress, up, down):
    (row,) = run(
        objective="quadratic", strategies=[{"kind": kind, "step": 0.1, "compress": compress}]
    ).summary["results"]
    assert (row["bytes_up"], row["bytes_down"]) == (24 * up, 24 * down)


def test_top_1_diverges_where_error_feedback_converges():
    # From Beznosikov et al., "On Biased Compression for Distributed Learning".
    vectors = 2 - 5 * np.eye(3)
    np.savez(
        "clients.npz",
        A=2 * vectors[:, :, None] * vectors[:, None] + np.eye(3) / 2,
        b=np.zeros((3, 3)),
    )
    top = {"step": 0.003, "compress": {"kind": "top_k", "k": 1}}
    methods = [
        {"kind": "batched_fl", "feedback": kind, "label": kind} | top
        for kind in ("none", "ef", "ef21")
    ]
    errors = means(
        run(
            FROM_FILE,
            x0=1,
            K=2500,
            strategies=[*methods, {"kind": "scaffold"} | top],
            curve_points=0,
        )
    )
    assert errors["none"] > 1e6 and max(errors["ef"], errors["ef21"], errors["scaffold"]) < 1e-6
    assert errors["scaffold"] == pytest.approx(errors["ef21"], rel=1e-6)  # they are one at H = 1


def test_ef21_counts_absent_clients_and_so_reaches_the_optimum():
    random_quadratics()
    method = {
        "kind": "batched_fl",
        "step": 0.1,
        "compress": {"kind": "rand_k", "k": 2, "feedback": "ef21"},
    }
    assert (
        means(run(FROM_FILE, K=900, participation=0.5, strategies=[method], curve_points=0))[
            "batched_fl"
        ]
        < 1e-12
    )


def test_the_optimum_and_the_metrics_are_the_honest_clients_and_nan_is_counted():
    A, b = random_quadratics(M=5)
    methods = [
        {"kind": "batched_fl", "step": 0.5, "aggregate": rule} for rule in ("mean", "median")
    ]
    plain, robust = run(FROM_FILE, K=9, faulty="nan", strategies=methods).summary["results"]
    A, b = A[:4].mean(axis=0), b[:4].mean(axis=0)
    assert robust["optimum"] == pytest.approx(-b @ np.linalg.solve(A, b) / 2)
    assert (plain["diverged"], robust["diverged"], robust["discarded"]) == (1, 0, 9)
    assert not plain["bounds"]["checks"] and not plain["minibatch_size"]
    data = {
        "objective": "softmax",
        "data": {"name": "iris", "test": 0.2},
        "heterogeneity": 1,
        "M": 3,
        "K": 1,
    }
    row = run(**data, faulty="sign_flip", strategies=methods[:1]).summary["results"][0]
    assert row["by_client"]["test_loss"][2] is None and row["final"]["test_accuracy"]["mean"] > 0.3


@pytest.mark.parametrize(
    ("q", "z", "K", "delta", "epsilon"), [(1, 5, 50, 1e-5, 6.572970), (0.1, 1, 100, 1e-5, 7.046603)]
)
def test_epsilon_agrees_with_the_references(q, z, K, delta, epsilon):
    assert accounting.epsilon_of(z, ((q, K),), delta) == pytest.approx(epsilon, abs=1e-5)


@pytest.mark.parametrize(
    ("epsilon", "q", "K", "delta", "from_coarse_grid"),
    [
        (1, 1, 50, 1e-5, True),
        (1, 0.2, 50, 1e-5, True),
        (0.3, 0.05, 20, 1e-9, True),
        (0.3, 0.05, 20, 1e-12, False),
        pytest.param(8, 0.1, 100, 1e-5, True, marks=pytest.mark.slow),
        (0.1, 0.001, 10, 1e-5, False),
        (0.001, 1, 1000, 1e-3, False),
        (60, 1, 100, 1e-5, False),
    ],
)
def test_a_target_gets_the_librarys_noise_and_is_never_passed(
    epsilon, q, K, delta, from_coarse_grid, monkeypatch
):
    searched = accounting._searched(epsilon, ((q, K),), delta)
    if from_coarse_grid:
        monkeypatch.delattr(accounting, "_searched")
    noise = accounting.noise_for(epsilon, q, K, delta, Path("cache"))
    assert noise == pytest.approx(searched, rel=1e-5)
    assert accounting.epsilon_of(noise, ((q, K),), delta) <= epsilon


def test_epsilon_agrees_with_the_closed_form_and_a_target_is_met(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    (row,) = run(
        strategies=[{"kind": "fedavg", "step": 0.1, "clip": 1, "privacy": {"epsilon": 1}}]
    ).summary["results"]
    nu = 6**0.5 / row["privacy"]["noise_multiplier"]
    exact = optimize.brentq(
        lambda e: special.ndtr(nu / 2 - e / nu) - np.exp(e) * special.ndtr(-nu / 2 - e / nu) - 1e-5,
        0,
        9,
    )
    assert row["privacy"]["delta"] == 1e-5 and 0.999 < exact <= 1
    assert row["privacy"]["epsilon"] == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("q", [1, 1e-6], ids=["full", "empty"])
def test_the_noise_added_has_the_accounted_variance(q):
    keys = {
        "M": 2,
        "H": 1,
        "K": 1,
        "x0": 0,
        "trials": 5000,
        "participation": q,
        "client_sampling": "poisson",
    }
    keys["objective"] = {"kind": "quadratic", "dim": 8, "mu": 1, "L": 1}
    method = {"kind": "batched_fl", "step": 1, "clip": 0.5, "privacy": {"noise_multiplier": 3}}
    variance = 2 * finals(run(keys, strategies=[method]))[0].mean() / 8
    assert variance == pytest.approx((3 * 0.5 / (2 * q)) ** 2, rel=0.03)


PRIVATE = {"kind": "fedavg", "step": 0.1, "clip": 1, "privacy": {"noise_multiplier": 5}}


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        (PRIVATE | {"aggregate": "median"}, {}, "needs the mean as its aggregate"),
        (PRIVATE | {"clip": None}, {}, "needs `clip`"),
        (PRIVATE, {"participation": 0.5}, "needs `client_sampling: poisson`"),
        (PRIVATE | {"kind": "scaffold"}, {}, "state that clients keep"),
        (PRIVATE | {"kind": "fednova"}, {}, "amount of work would leak"),
        (PRIVATE | {"privacy": {"delta": 1e-5}}, {}, "either epsilon or noise_multiplier"),
        (
            {"kind": "fedavg", "aggregate": "krum"},
            {"faulty": "ipm"},
            "at least 5 clients in a round",
        ),
        (
            {"kind": "fedavg"},
            {"faulty": {"kind": "nan", "count": 4}},
            "none of the 4 clients honest",
        ),
        ({"kind": "fedavg"}, {"H": None, "work": [1, 2]}, "lists 2 sample counts, and there are 4"),
        ({"kind": "fedavg", "compress": {"kind": "top_k", "k": 1, "share": 0.5}}, {}, "k or share"),
        (
            {"kind": "fedavg", "aggregate": "median"},
            {
                "objective": "softmax",
                "heterogeneity": 0,
                "data": {"name": "iris", "split": "dirichlet"},
            },
            "weights: uniform",
        ),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(method, keys, message):
    with pytest.raises(fedbatch.InputError, match=message):
        run(strategies=[method], **keys)


def test_privacy_needs_its_extra_and_is_never_deployed(monkeypatch):
    name = write_scenario(SMALL | {"strategies": [PRIVATE]})
    assert "protect no one" in command("deploy", name, status=2).stderr
    with pytest.raises(fedbatch.InputError, match="protect no one"):
        fedbatch.run(name, runtime="deployment")
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    assert "[privacy]" in command("run", name, status=2).stderr


def test_privacy_clips_every_array_that_an_algorithm_adds_to_its_message():
    class Telling(fedbatch.Algorithm):
        def client_update(self, x, state, client):
            message, changes = super().client_update(x, state, client)
            return message | {"secret": np.full((len(x), 1), 1e6)}, changes

        def server_update(self, aggregate, state, round):
            return {"x": 0 * state["x"] + aggregate["secret"]}

    private = {"kind": Telling, "step": 0.1, "clip": 2, "privacy": {"noise_multiplier": 1e-6}}
    np.testing.assert_allclose(run(K=1, strategies=private).models[0]["x"], 2, rtol=1e-5)
