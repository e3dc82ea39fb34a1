"""Each kind of verdict holds its stated level, and says only what the trials show."""

import numpy as np
import pytest
from scipy import stats
from support import SMALL, run

from fedbatch.analysis.comparisons import _Pair, compare
from fedbatch.analysis.final_statistics import describe
from fedbatch.analysis.significance import quantile_is_lower
from fedbatch.analysis.standing import Standing
from fedbatch.analysis.trial_errors import TrialErrors
from fedbatch.analysis.verdict import judge
from fedbatch.results.summary import Row

REPEATS = 1500


def assert_at_most_5_percent(wins, repeats=REPEATS):
    assert stats.binomtest(int(wins), repeats, 0.05, "greater").pvalue > 0.01, wins


def steady(random, n):
    return 1 + random.normal(size=n) / 100


def sometimes_diverging(random, n):
    return np.where(random.random(n) < 1 / n, np.inf, random.exponential(size=n))


def row(values, label):
    keys = {"label": label, "score": values.mean(), "statistic": "mean", "metric": "loss", "K": 5}
    keys |= {"start": 1e9, "point": {}, "diverged": 0, "trials": 1, "bytes": 1, "seconds": np.nan}
    final = {"loss": describe(values, [])}
    nothing = dict.fromkeys(("to_target", "tuning", "minibatch_size", "error"))
    return Row.model_construct(**keys, **nothing, H=1, rounds=5, options={}, final=final)


def ranked(first, second, statistic="mean"):
    errors = (TrialErrors(values[None], statistic) for values in (first, second))
    return sorted(errors, key=lambda each: each.score)


def verdict_of(first, second, statistic="mean"):
    return _Pair(*ranked(first, second, statistic), 0.05).verdict()


@pytest.mark.parametrize("n", [6, 12, 30, 100, 400])
@pytest.mark.parametrize(
    "laws",
    [
        (lambda random, n: random.chisquare(1, n), steady),
        (lambda random, n: random.lognormal(-0.5, 1, n), steady),
        (steady, steady),
        (sometimes_diverging, sometimes_diverging),
    ],
    ids=["squared Gaussian", "lognormal", "Gaussian", "diverging"],
)
def test_equal_means_seldom_give_a_winner(laws, n):
    random = np.random.default_rng(n)
    verdicts = [verdict_of(*(law(random, n) for law in laws)) for _ in range(REPEATS)]
    assert_at_most_5_percent(verdicts.count("clear"))


@pytest.mark.parametrize("n", [6, 100, 500])
@pytest.mark.parametrize("statistic", ["median", 0.95])
@pytest.mark.parametrize("pairing", ["shifted", "opposite", "rounded"])
def test_equal_quantiles_seldom_give_a_winner(pairing, statistic, n):
    """Both are uniform, yet when shifted, the first is lower in nine pairs of ten."""
    random, wins = np.random.default_rng(n), 0
    for _ in range(REPEATS // 3):
        first = random.random(n)
        second = {"opposite": 1 - first}.get(pairing, (first + 0.1) % 1)
        pair = np.round([first * 7, second * 7]) if pairing == "rounded" else (first, second)
        wins += verdict_of(*pair, statistic) == "clear"
    assert_at_most_5_percent(wins, REPEATS // 3)


def test_real_leads_are_still_found():
    random = np.random.default_rng(0)
    error = random.exponential(size=400)
    assert verdict_of(error, 1.021 * error) == "clear"
    assert verdict_of(error[:6], np.array([1e3, 1e9, np.inf, 1e40, 1e5, 1e200])) == "clear"
    assert quantile_is_lower(error, 1.15 * error, 0.5)  # by the pairs: the intervals overlap
    assert not quantile_is_lower(1.15 * error, error, 0.5)


@pytest.mark.system
def test_two_methods_with_one_true_mean_seldom_give_a_winner():
    keys = {
        "M": 4, "H": 8, "K": 12, "heterogeneity": 0.8, "problem_seed": 0, "trials": 100,
        "objective": {"kind": "quadratic", "dim": 2, "mu": 0.5, "shift": 3, "aligned": True},
        "noise": {"kind": "gaussian", "sigma": 0.9}, "curve_points": 0,
        "strategies": [{"kind": "batched_fl", "step": 1.442156059086661}, {"kind": "fedavg", "step": 0.04}],
    }  # fmt: skip
    verdicts = run(keys, sweep={"seed": list(range(200))}).summary["verdicts"]
    assert_at_most_5_percent(sum(bool(verdict["winner"]) for verdict in verdicts), 200)


def test_a_tie_does_not_lump_together_methods_that_are_clearly_apart():
    random = np.random.default_rng(0)
    values = [np.r_[np.zeros(29), 27.0], steady(random, 30), 3 * steady(random, 30)]
    rows = {cell: row(v, "abc"[cell]) for cell, v in enumerate(values)}
    comparisons = [
        compare(*ranked(values[a], values[b]), 0.05).replace(cells=(a, b))
        for a, b in ((0, 1), (0, 2), (1, 2))
    ]
    assert [pair.is_clear for pair in comparisons] == [False, False, True]
    headline, *others = judge(Standing(rows, comparisons, 5), None).text
    assert "a and b are too close to call" in headline
    assert "b is clearly ahead of c." in others


@pytest.mark.parametrize(
    ("keys", "headline"),
    [
        ({"objective.L": [1, 1000], "M": [2, 4]}, "every strategy diverged or blew up at 2 points"),
        ({"objective.L": [100, 1000], "M": [2]}, "At all 2 points, every strategy diverged"),
    ],
)
def test_points_where_everything_failed_are_no_tie(keys, headline):
    results = run(sweep=keys)
    assert headline in results.summary["verdict"][0]
    chart = results.plot("winners").to_json()
    assert "all diverged or blew up" in chart


def test_a_lone_strategy_that_blew_up_says_so_first():
    alone = SMALL | {"strategies": [{"kind": "batched_fl", "step": 0.5}]}
    assert "blew up" in run(alone, objective={"kind": "quadratic", "L": 99}).summary["verdict"][0]
    assert "At 1 of 2 points" in run(alone, sweep={"objective.L": [1, 99]}).summary["verdict"][0]


def test_a_rival_that_diverges_in_each_of_a_few_trials_loses():
    methods = [{"kind": "batched_fl", "step": 0.5}, {"kind": "fedavg", "step": 1e30}]
    assert run(strategies=methods, trials=3).summary["verdicts"][0]["winner"] == "batched_fl"
