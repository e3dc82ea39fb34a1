"""Whole runs over many seeds: equal methods seldom get a winner, and the search finds the best step.

The quick suite runs the first seeds of the hardest problems, and the slow suite a hundred of each.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import run

QUADRATIC = {"M": 4, "H": 1, "K": 20, "heterogeneity": 0.5, "curve_points": 0, "noise": "gaussian"}
QUADRATIC["objective"] = {"kind": "quadratic", "dim": 2}
LOGISTIC = {"M": 4, "H": 1, "K": 30, "heterogeneity": 0.5, "curve_points": 0, "batch_size": 4}
LOGISTIC["objective"] = {"kind": "logistic", "l2": 0.001}
UNSCALED, SCALED = ({"name": "breast_cancer", "standardize": is_on} for is_on in (False, True))
BY_ACCURACY = LOGISTIC | {"tune": {"metric": "accuracy"}}
PROBLEMS = {
    "dropouts": QUADRATIC | {"participation": 0.5, "dropout": 0.3},
    "pareto": QUADRATIC | {"noise": {"kind": "pareto", "nu": 2.5}, "trials": 2000},
    "no noise": QUADRATIC
    | {"noise": "none", "K": 80, "objective": {"kind": "quadratic", "dim": 5}},
    "scaled": LOGISTIC | {"data": SCALED, "trials": 1000},
    "unscaled": LOGISTIC | {"data": UNSCALED, "trials": 1000},
    "scaled by test loss": LOGISTIC | {"data": SCALED | {"test": 0.3}},
    "unscaled by test loss": LOGISTIC | {"data": UNSCALED | {"test": 0.3}},
    "scaled by accuracy": BY_ACCURACY | {"data": SCALED | {"test": 0.3}},
    "unscaled by accuracy": BY_ACCURACY | {"data": UNSCALED | {"test": 0.3}},
}
FEW_ROWS = {"M": 4, "H": 1, "K": 30, "objective": "softmax", "batch_size": "full", "trials": 1}
FEW_ROWS |= {"data": {"name": "iris", "standardize": True, "test": 0.2}, "curve_points": 0}
CONVERGED = FEW_ROWS | {
    "objective": {"kind": "logistic", "l2": 1},
    "data": SCALED | {"test": 0.3},
    "K": 100,
}
FOR_THE_LEVEL = PROBLEMS | {"few rows": FEW_ROWS, "converged": CONVERGED}
# At H = 1 the pull does nothing, and a server's step only rescales the step.
EQUALS = {
    "another scale": ["batched_fl", {"kind": "batched_fl", "server_step": 0.7}],
    "an idle key": ["fedavg", {"kind": "fedprox", "server_step": 2.9}],
    "two keys": ["accelerated", {"kind": "accelerated", "server_step": 0.7}],
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def winners(summaries):
    return sum(bool(summary["verdicts"][0]["winner"]) for summary in summaries)


@pytest.mark.parametrize(
    ("problem", "pair", "seeds"),
    [
        ("dropouts", "another scale", 20),
        ("few rows", "another scale", 20),
        *(slow(*both, 100) for both in itertools.product(FOR_THE_LEVEL, EQUALS)),
    ],
)
@pytest.mark.system
def test_equal_methods_get_a_winner_in_at_most_5_percent_of_seeds(problem, pair, seeds):
    found = [
        run(FOR_THE_LEVEL[problem], strategies=EQUALS[pair], seed=s).summary for s in range(seeds)
    ]
    assert winners(found) <= 0.05 * seeds
    assert sum(bool(each["verdicts"][0]["trains_faster"]) for each in found) <= 0.05 * seeds


NOISY = QUADRATIC | {"noise": {"kind": "gaussian", "sigma": 0.3}}
EFFORTS = [{"budget": runs} for runs in (3, 7, 25, 60, 200, 900)]
EFFORTS += [{"trials": trials} for trials in (1, 4, 32)]


@pytest.mark.slow
@pytest.mark.parametrize("tune", EFFORTS, ids=str)
@pytest.mark.parametrize("pair", EQUALS)
def test_a_small_budget_gives_equal_methods_no_winner_either(pair, tune):
    keys = NOISY | {"strategies": EQUALS[pair], "tune": tune}
    assert winners(run(keys, seed=seed).summary for seed in range(100)) <= 5


@pytest.mark.parametrize(
    ("keys", "pair", "seed"),
    [
        pytest.param(NOISY | {"tune": {"budget": 25}}, "another scale", 18, id="one lucky trial"),
        pytest.param(NOISY | {"tune": {"budget": 200}}, "another scale", 33, id="few trials"),
        pytest.param(NOISY | {"tune": {"budget": 900}}, "two keys", 13, id="a missed ridge"),
        pytest.param(CONVERGED, "two keys", 21, id="an overshoot that the test rows like"),
    ],
)
def test_a_lead_that_one_of_two_equal_searches_owes_to_luck_is_no_win(keys, pair, seed):
    (comparison,) = run(keys, strategies=EQUALS[pair], seed=seed).summary["comparisons"]
    assert comparison["ratio"] > 1.2 and comparison["verdict"] == "within_tuning"


def test_validation_rows_that_are_all_easy_do_not_lead_to_a_reckless_step():
    for seed in range(8, 16):
        for row in run(FEW_ROWS, H=5, seed=seed).summary["results"]:
            assert row["final"]["loss"]["mean"] < 0.3 and row["score"] < row["start"]


def coin_flips(seed, rows, name):
    random = np.random.default_rng([seed, *name.encode()])
    frame = pd.DataFrame(random.normal(size=(rows, 20))).add_prefix("x")
    frame.assign(y=random.integers(2, size=rows)).to_csv(name, index=False)


COINS = {
    "H": 8,
    "K": 10,
    "objective": "logistic",
    "tune": {"metric": "accuracy"},
    "curve_points": 0,
}
COINS["strategies"] = [{"kind": "batched_fl", "step": 0.3}, {"kind": "fedadam", "step": 0.3}]
SHARE = {"M": 4, "data": {"path": "d.csv", "test": 0.25}}
FILE = {"M": 4, "data": {"path": "d.csv", "test": "test.csv"}}
WAYS = {
    "one split": SHARE | {"trials": 300},
    "tuned": SHARE | {"strategies": ["batched_fl", "fedadam"], "batch_size": "full", "trials": 1},
    "the median": SHARE | {"tune": {"metric": "accuracy", "statistic": "median"}, "trials": 300},
    "the AUC": SHARE | {"tune": {"metric": "auc"}, "trials": 50},
    "many splits": SHARE | {"instances": 30, "trials": 4},
    "a test file": FILE | {"instances": 8, "trials": 30},
    "sites": {"data": {"path": ["d.csv", "e.csv"], "test": 0.25}, "trials": 300},
    "torch": SHARE | {"objective": {"kind": "torch", "hidden": [4]}, "K": 3, "trials": 30},
}


@pytest.mark.parametrize(("way", "seeds"), [("one split", 40), *(slow(way, 200) for way in WAYS)])
@pytest.mark.system
def test_coin_flips_get_a_winner_in_at_most_5_percent_of_data_sets(way, seeds):
    def summary(seed):
        for name, rows in (("d.csv", 120), ("e.csv", 120), ("test.csv", 40)):
            coin_flips(seed, rows, name)
        return run(COINS | WAYS[way], seed=seed).summary

    assert winners(map(summary, range(seeds))) <= 0.05 * seeds


@pytest.mark.parametrize(
    ("problem", "seeds"), [("dropouts", 20), *(slow(name, 200) for name in PROBLEMS)]
)
def test_the_search_ends_within_10_percent_of_a_dense_grid_in_95_percent_of_seeds(problem, seeds):
    """The grid has sixteen steps an octave about the best, and is judged on the rows that tuning sees."""
    keys = PROBLEMS[problem] | {"problem_seed": 0, "strategies": ["batched_fl"], "trials": 1}
    rows = [run(keys, seed=seed).summary["results"][0] for seed in range(seeds)]
    chosen, metric = [row["step"] for row in rows], rows[0]["tuning"]["metric"]
    octaves = np.arange(-16, 17) / (512 if problem == "no noise" else 16)
    steps = sorted({*chosen, *(np.median(chosen) * 2**octaves).tolist()})
    if "test" in keys.get("data", {}):
        keys["data"] = keys["data"] | {"validation": rows[0]["validation_share"]}
    keys |= {"strategies": [{"kind": "batched_fl", "step": 1}], "trials": 3000, "seed": 10**6}
    grid = run(keys, sweep={"strategies.batched_fl.step": steps}).summary["results"]
    true = {row["step"]: row["final"][metric][row["statistic"]] for row in grid}
    if metric in rows[0]["better_higher"]:
        misses = sum(true[step] < 0.9 * max(true.values()) for step in chosen)
    else:
        misses = sum(true[step] > 1.1 * min(true.values()) for step in chosen)
    assert misses <= 0.05 * seeds


@pytest.mark.slow
def test_the_true_lead_of_a_fifth_on_drift_is_found_in_every_seed():
    keys = {"M": 16, "H": 20, "K": 50, "heterogeneity": 0.5, "problem_seed": 0, "trials": 1000}
    keys |= {"objective": {"kind": "quadratic", "aligned": True}, "curve_points": 0}
    keys |= {"noise": {"kind": "gaussian", "sigma": 0.1}, "strategies": ["batched_fl", "scaffold"]}
    for seed in range(10):
        (verdict,) = run(keys, seed=seed).summary["verdicts"]
        assert verdict["winner"] == "scaffold" and verdict["lead"] == pytest.approx(1.2, abs=0.05)
