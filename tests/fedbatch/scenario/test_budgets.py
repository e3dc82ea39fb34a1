"""Budgets of samples and of time, and the split between computing and talking."""

import numpy as np
import pytest
from clock_support import COST, row_of
from scipy import stats
from support import SMALL, command, exact_law, finals, random_quadratics, run, write_scenario

import fedbatch

TIMED = SMALL | {"K": None, "seconds": 30, "cost": COST, "trials": 2}
PRIVATE = {"clip": 1, "privacy": {"noise_multiplier": 5}}


def method(**keys):
    return {"strategies": [{"kind": "fedavg", "step": 0.1} | keys]}


@pytest.mark.parametrize(
    ("budget", "keys", "H", "K"),
    [
        ({"H": 3, "K": 6}, {"H": 5}, 5, 6),
        ({"K": 6}, {"h": 5}, 5, 6),
        ({"T": 18, "K": 6}, {"H": 5}, 5, 3),
        ({"T": 18}, {"H": 5}, 5, 3),
        ({"T": 18}, {"deadline": 1.4}, 4, 4),
        ({"T": 18, "H": 3}, {"buffer": 1}, 3, 24),
        ({"seconds": 30}, {"H": 5}, 5, 20),
        ({"seconds": 30, "H": 3}, {"kind": "minibatch", "sync_every": 10}, 10, 15),
    ],
    ids=str,
)
def test_k_follows_from_a_strategys_own_samples_and_the_stored_scenario_means_the_same(
    budget, keys, H, K
):
    results = run(
        SMALL | {"H": None, "K": None, "cost": COST, "trials": 2} | budget | method(**keys)
    )
    assert (row_of(results)["H"], row_of(results)["K"], row_of(results)["rounds"]) == (H, K, K)
    np.testing.assert_array_equal(finals(run(results.summary["scenario"])), finals(results))


OWN = """
import fedbatch
from strategies.fedbuff import FedBuff

class Buffered(FedBuff): pass

class Unrelated(fedbatch.Algorithm):
    buffer: int = 1
    deadline: float = 1.0
"""


@pytest.mark.parametrize(
    ("own", "keys"),
    [
        ({"buffer": 2}, {"dropout": 0.5}),
        ({"buffer": 2}, {"work": [1, 1, 9, 9], "H": None}),
        ({"deadline": 1.1}, {"speed": [1, 1, 1, 2]}),
        ({"kind": "own.py:Buffered"}, {}),
    ],
    ids=str,
)
def test_under_t_every_scheduler_draws_as_many_samples(own, keys, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    scenario = TIMED | {"seconds": None, "T": 300, "trials": 20, "curve_points": 0} | keys
    row = row_of(run(scenario | method(step=0.01, **own)))
    assert row["samples"] == pytest.approx(4 * 300, rel=0.03) and row["budget"]["unit"] == "samples"


def test_a_users_own_key_of_the_same_name_is_no_scheduler(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    row = row_of(run(**method(kind="own.py:Unrelated", buffer=99, deadline=0.1), K=None, T=18))
    assert (row["rounds"], row["budget"], row["clients"]) == (6, None, None)


def test_samples_that_a_strategy_leaves_of_t_are_told():
    methods = [{"kind": "fedavg", "step": 0.02, "label": str(H)} | H for H in ({}, {"H": 50})]
    summary = run(strategies=methods, H=60, K=None, T=100).summary
    assert "leave 40 of T = 100 unused" in summary["warnings"][0]
    assert "not spent equally" in " ".join(summary["verdict"])


def test_one_algorithm_in_more_rounds_is_a_rival():
    methods = [{"kind": "batched_fl", "step": 0.05} | keys for keys in ({}, {"deadline": 0.19})]
    results = run(
        TIMED, strategies=methods, H=1, seconds=10, cost={"sample_seconds": 0.1}, trials=40
    )
    assert results.summary["verdicts"][0]["winner"] == "batched_fl (step 0.05)"
    assert "same algorithm" not in str(results)


def test_runs_are_compared_by_their_budgets_of_time(tmp_path):
    for name, keys in {"a": {}, "b": {"H": 9}, "c": {"seconds": 40}}.items():
        run(TIMED | keys, out=name)
    for other, warning in (("b", None), ("c", "In seconds: a 30; c 40")):
        command("report", "a", other, "--out", f"{other}.html")
        page = (tmp_path / f"{other}.html").read_text()
        assert warning in page if warning else "no fair race" not in page


def test_unequal_rounds_compete_under_a_budget_and_unequal_work_is_pointed_out_without_one():
    methods = [{"kind": "batched_fl", "step": 0.5, "H": H} for H in (2, 18)]
    under_T, under_K = (str(run(strategies=methods, K=K, T=T)) for K, T in ((None, 36), (6, None)))
    assert (
        "After 36 samples a client, batched_fl (step 0.5, H 2) wins" in under_T
        and "not equal" not in under_T
    )
    assert "Equal rounds are not equal work here" in under_K


@pytest.mark.parametrize("key", ["H", "deadline"])
def test_tuning_finds_the_split_of_the_least_exact_error(key):
    A, b = random_quadratics()
    keys = {
        "objective": {"kind": "quadratic", "file": "clients.npz"},
        "x0": 3,
        "seconds": 60,
        "cost": COST,
    }
    keys |= {
        "noise": {"kind": "gaussian", "sigma": 2},
        "sampling": "fast",
        "trials": 2,
        "curve_points": 0,
    }
    row = row_of(run(keys, strategies=[{"kind": "batched_fl", key: "tune"}]))

    def error(step, H):
        K, variance = int(60 / (1 + H / 10) + 1e-9), 4 * -np.expm1(-2 / 3) / 2
        mean, covariance = exact_law(
            A, b, np.full(3, 3.0), local=False, step=step, H=H, K=K, variance=variance
        )[:2]
        return (mean @ A.mean(axis=0) @ mean + np.trace(A.mean(axis=0) @ covariance)) / 2

    errors = [
        [error(step, H) for step in np.geomspace(0.05, 1.5, 16)] for H in (1, 4, 8, 16, 32, 64, 590)
    ]
    assert row["exact"]["mean"] == pytest.approx(error(row["step"], row["H"]), rel=1e-6)
    assert row["exact"]["mean"] < 1.2 * np.min(errors) < np.min([errors[0], errors[-1]])
    assert key in row["tuned"] and row["seconds"] <= 60


def test_baselines_get_as_many_samples_as_any_split_may_draw():
    keys = {
        "M": 3,
        "seconds": 11,
        "cost": COST,
        "objective": "softmax",
        "data": {"name": "iris", "test": 0.3},
    }
    results = run(
        keys | method(H={"grid": [1, 100]}), trials=2, baselines=[{"kind": "pooled", "step": 0.1}]
    )
    assert results.summary["baselines"][0]["samples"] == 3 * 100


REFUSED = [
    (
        method(deadline=1.05),
        r"deadline: no client fits a sample into 1.05 s. The fastest needs 1.1 s",
    ),
    (method(deadline={"grid": [0.5, 2]}), "no client fits a sample into 0.5 s"),
    (method(buffer=3) | {"participation": 0.5}, "buffer: is 3, and only 2 clients are at work"),
    ({"speed": [1, 2]}, "speed: lists 2 speeds, and there are 4 clients"),
    ({"speed": [1, 0, 1, 1]}, "speed.*greater than 0"),
    ({"cost": None}, "seconds: needs `cost`"),
    ({"H": "tune"}, "H: belongs to a strategy"),
    ({"deadline": 2}, "deadline: belongs to a strategy"),
    (method(K=3), "The budget is the scenario's"),
    ({"K": 5}, "in place of K or T. Remove K"),
    ({"H": None}, "H: is required beside seconds"),
    (
        {"seconds": 1},
        "cannot fit a round of H = 3 into `seconds: 1`, since a round takes about 1.3 s",
    ),
    ({"seconds": 1e12}, "limit of 4,294,967,296 samples"),
    (
        {"seconds": None, "K": 3, "cost": None, "availability": "daily"},
        "availability: needs `cost`",
    ),
    ({"seconds": None, "K": 3, "cost": None, "speed": "lognormal"}, "speed: has no effect"),
    ({"seconds": None, "K": 3} | method(H="tune"), "only under a budget of T or seconds"),
    ({"seconds": None, "T": 9} | method(H=10), "10 samples a round, which is more than T"),
    ({"cost": {"round_seconds": 1}} | method(deadline=2), "needs cost.sample_seconds"),
    ({"availability": {"kind": "markov", "stay": 0.01}}, "hardly any client stays online"),
    ({"availability": {"kind": "daily", "period": 2}}, "hardly any client stays online"),
    (method(deadline=2, H=3), "cannot go with deadline"),
    (method(deadline=2, wait_for=0.5), "cannot go with"),
    (method(kind="fedbuff", deadline=2), "deadline: cannot go with buffer"),
    (method(staleness=1), "It goes with `buffer`"),
    (method(kind="scaffold", buffer=2), "keep in step with the model"),
    (method(kind="fedac", buffer=2), "makes no sense for fedac"),
    (method(kind="flower", strategy="FedAvg", buffer=2), "waits for the nodes that it asks"),
    (
        method(kind="flower", strategy="FedAvg") | {"availability": "markov"},
        "must be told its number of rounds",
    ),
    (method(kind="minibatch", pooled=True), "data in one place"),
    (method(buffer=2, compress={"kind": "sign", "feedback": "ef21"}), "Use ef"),
    (method(buffer=2, output="average"), "no order of iterates"),
    (method(buffer=2) | {"client_sampling": "poisson"}, "an idle client at random"),
    (
        method(buffer=2, aggregate="median") | {"faulty": "nan"},
        "needs at least 3 clients in a round",
    ),
    (method(buffer=2, **PRIVATE), "privacy"),
    (method(wait_for=0.5, **PRIVATE), "can push out another"),
    (
        method(wait_for="tune", **PRIVATE) | {"speed": [1, 1, 2, 3]},
        "wait_for: cannot be tuned under privacy",
    ),
    (method(wait_for="tune", **PRIVATE) | {"seconds": None, "K": 2}, "can push out another"),
    (
        method(compress={"kind": "top_k", "k": {"grid": [1, 5]}}, **PRIVATE)
        | {"cost": COST | {"bytes_per_second": 50}},
        "compress.k: cannot be tuned under privacy",
    ),
    (
        method(buffer={"grid": [2, 4]}, aggregate="median") | {"faulty": "nan"},
        "needs at least 3 clients",
    ),
    (method(buffer=2) | {"seconds": 1.29, "speed": [1, 1, 1, 9]}, "cannot fit a round"),
    (
        method(buffer=2) | {"seconds": None, "T": 9, "availability": "daily"},
        "cannot share a budget of T",
    ),
    (
        method(deadline=2) | {"seconds": None, "T": 99, "speed": "lognormal", "instances": 2},
        "T cannot be kept",
    ),
    (method(H="tune", **PRIVATE), "whose ε depends on it"),
    (
        method(**PRIVATE) | {"client_sampling": "poisson", "participation": 0.5},
        "shows who took part",
    ),
    (method(buffer=2) | {"rare_events": True}, "this clock ties together"),
    ({"tune": {"metric": "mean_gradient_norm2"}}, "whose number differs under seconds"),
    ({"baselines": [{"kind": "alone", "H": 2}]}, "as many samples as the strategies"),
]


@pytest.mark.parametrize(("keys", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_makes_no_sense_gets_one_message(keys, message):
    if "privacy" in str(keys):
        pytest.importorskip("dp_accounting")
    with pytest.raises(fedbatch.InputError, match=message) as raised:
        run(TIMED | keys)
    assert "\n" not in str(raised.value)


def test_a_flower_strategy_that_asks_some_nodes_is_not_billed_for_the_others():
    keys = TIMED | method(kind="flower", strategy="FedAvg", options={"fraction_train": 0.5})
    assert row_of(run(keys))["rounds"] == 23
    with pytest.raises(
        (fedbatch.InputError, fedbatch.RunError), match="asks only some of the nodes"
    ):
        run(keys, speed=[1, 2, 3, 0.2])


def test_an_app_of_ones_own_refuses_a_modelled_clock():
    with pytest.raises(ValueError, match="goes by a modelled clock"):
        fedbatch.FlowerStrategy("fedbuff", step=0.1, H=2)


def test_a_check_gives_the_rounds_that_fit():
    keys = TIMED | {
        "strategies": [
            {"kind": "fedavg", "step": 0.1},
            "fedbuff",
            {"kind": "batched_fl", "deadline": "tune"},
        ]
    }
    shown = command("check", write_scenario(keys)).stdout
    assert "fedavg: 23 rounds of 3 samples" in shown and "fedbuff: about 46 rounds" in shown


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "heterogeneity"), [("batched_fl", 0.5), ("fedavg", 0.05)])
def test_two_searches_of_one_split_seldom_name_a_winner(kind, heterogeneity):
    """At equal speeds a deadline is another way to write H. A range makes its search a different one."""
    methods = [{"kind": kind, "H": "tune"}, {"kind": kind, "deadline": {"range": [1.4, 60]}}]
    keys = TIMED | {"seconds": 60, "H": None, "heterogeneity": heterogeneity, "strategies": methods}
    keys |= {"trials": 100, "sampling": "fast", "curve_points": 0}
    wins = sum(bool(run(keys, seed=seed).summary["verdicts"][0]["winner"]) for seed in range(100))
    assert stats.binomtest(wins, 100, 0.05, "greater").pvalue > 0.01, wins


def test_a_swept_budget_keeps_its_column():
    assert list(run(TIMED | method(), sweep={"seconds": [5, 20]}).table["seconds"]) == [5, 20]


def test_the_run_says_which_site_has_which_speed(tmp_path):
    (tmp_path / "rows.csv").write_text("site,x,y\nOslo,1,2\nOslo,2,3\nAlta,0,1\nAlta,4,1\n")
    data = {"path": "rows.csv", "split": {"kind": "column", "name": "site"}}
    keys = {
        "H": 1,
        "seconds": 9,
        "cost": COST,
        "speed": [0.3, 4],
        "objective": "least_squares",
        "data": data,
    }
    assert (
        "The speeds go to the sites in this order: Alta 0.3, Oslo 4."
        in run(keys | method()).summary["notes"]
    )
