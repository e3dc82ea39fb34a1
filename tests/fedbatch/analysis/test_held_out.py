"""Validation rows, metrics and instances."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special
from scripted import ScriptedGrid, deployed
from sklearn import metrics
from support import SMALL, assert_same_numbers, command, finals, means, run, write_scenario

import fedbatch
from fedbatch.analysis.comparisons import _Pair
from fedbatch.analysis.final_statistics import describe
from fedbatch.analysis.trial_errors import TrialErrors
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

ALL = [
    "auc",
    "f1",
    "balanced_accuracy",
    "perplexity",
    "worst_client_accuracy",
    "own.py:brier",
    "own.py:hits",
]
OWN = """
import numpy as np
def _each(chances):
    return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
def brier(labels, chances):
    return np.mean((1 - _each(chances)[np.arange(len(labels)), labels]) ** 2)
def hits(labels, chances):
    return np.sum(_each(chances).argmax(axis=1) == labels)
"""
CANCER = SMALL | {
    "objective": {"kind": "logistic", "l2": 0.01},
    "noise": "none",
    "trials": 3,
    "data": {"name": "breast_cancer", "standardize": True, "validation": 0.2, "test": 0.3},
}


@pytest.fixture(autouse=True)
def _own():
    Path("own.py").write_text(OWN)


@pytest.mark.parametrize(("kind", "name"), [("logistic", "breast_cancer"), ("softmax", "wine")])
def test_the_metrics_agree_with_scikit_learns_on_every_runtime(kind, name):
    keys = CANCER | {"objective": kind, "metrics": ALL, "K": 1, "H": 1}
    keys["data"] = keys["data"] | {"name": name}
    results = run(keys)
    clients = whole_cohort(read_source(keys).validate().problem).client_data
    for role, held in clients.held_out.items():
        rows, y = held.shards, held.shards.targets.astype(int)
        logits = rows.features @ results.models[0]["x"].reshape(rows.features.shape[1], -1)
        chances = special.softmax(
            np.hstack([0 * logits, logits]) if kind == "logistic" else logits, axis=1
        )
        guess, binary = chances.argmax(axis=1), kind == "logistic"
        expected = {
            "auc": metrics.roc_auc_score(
                y, chances[:, 1] if binary else chances, multi_class="ovr"
            ),
            "f1": metrics.f1_score(y, guess, average="binary" if binary else "macro"),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, guess),
            "perplexity": np.exp(metrics.log_loss(y, chances)),
            "worst_client_accuracy": min((guess == y)[rows.rows_of(i)].mean() for i in range(4)),
            "brier": np.mean((1 - chances[np.arange(len(y)), y]) ** 2),
            "hits": (guess == y).sum(),
        }
        assert expected["auc"] < 1
        for metric, value in expected.items():
            assert finals(results, f"{role}_{metric}")[0][0] == pytest.approx(value, rel=1e-9), (
                metric
            )
            assert f"{role}_{metric}" in set(results.curves["metric"])
    assert_same_numbers(deployed(ScriptedGrid(), keys), results)


def test_the_three_sets_share_no_row_and_the_test_rows_stay_as_they_were():
    def rows(**data):
        keys = CANCER | {
            "data": {"name": "breast_cancer", "test": 0.3, "standardize": False} | data
        }
        held = whole_cohort(read_source(keys).validate().problem).client_data
        sets = {"training": held.training} | {
            role: own.shards for role, own in held.held_out.items()
        }
        return {role: set(map(tuple, own.features.toarray())) for role, own in sets.items()}

    split = rows(validation=0.2)
    assert len(set.union(*split.values())) == sum(map(len, split.values())) == 569
    assert split["test"] == rows()["test"] and len(split["validation"]) == 113


@pytest.mark.parametrize(
    ("asked", "tuned", "ranked"),
    [
        (None, "validation_loss", "test_loss"),
        ("auc", "validation_auc", "test_auc"),
        ("own.py:hits", "validation_hits", "test_hits"),
        ("own.py:brier", "validation_brier", "test_brier"),
    ],
)
def test_tuning_selects_on_validation_rows_and_the_verdict_ranks_on_test_rows(asked, tuned, ranked):
    results = run(CANCER, strategies=["fedavg"], tune={"metric": asked, "trials": 2})
    (row,) = results.summary["results"]
    assert (row["tuning"]["metric"], row["metric"]) == (tuned, ranked)
    assert row["score"] == pytest.approx(row["final"][ranked]["mean"])
    assert (row["score"] > row["start"]) == (asked in ("auc", "own.py:hits"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"M": 280, "data": {"name": "breast_cancer", "validation": 0.8}}, "none to train on"),
        (
            {"data": {"name": "breast_cancer", "validation": 0.6, "test": 0.5}},
            "leave no rows to train on",
        ),
        ({"data": {"name": "breast_cancer"}, "metrics": ["auc"]}, "auc is not measured here"),
        ({"objective": "huber", "metrics": ["f1"]}, "It needs data.test, and classes"),
    ],
)
def test_what_cannot_be_held_out_or_measured_gets_one_message(keys, message):
    with pytest.raises(fedbatch.InputError, match=message):
        run(CANCER | keys)


def test_sites_send_counts_and_never_rows():
    for site in "ab":
        Path(f"{site}.csv").write_text("x,y\n" + "1,p\n-1,q\n2,p\n-2,q\n" * 3)
    keys = CANCER | {"M": None, "heterogeneity": None, "data": {"path": "?.csv", "test": 0.3}}
    name = write_scenario({k: v for k, v in keys.items() if v is not None} | {"metrics": ["f1"]})
    command("deploy", name)
    assert (
        "is no sum over the sites"
        in command("deploy", name, "--set", "metrics=worst_client_accuracy", status=2).stderr
    )


def test_an_instance_is_the_problem_of_a_later_seed_and_is_the_unit_of_the_verdict():
    keys = SMALL | {"noise": "none", "trials": 2, "problem_seed": 3, "K": 80}
    results = run(keys, instances=12, out="out")
    alone = np.array([means(run(keys, problem_seed=3 + i))["fedavg"] for i in range(12)])
    trials = fedbatch.load("out").trials.query("label == 'fedavg'")
    np.testing.assert_allclose(trials.groupby("instance")["suboptimality"].mean(), alone, rtol=1e-9)
    stderr = results.summary["results"][1]["final"]["suboptimality"]["stderr"]
    assert stderr == pytest.approx(alone.std(ddof=1) / 12**0.5)
    assert "ahead on 12 of 12 instances" in repr(results) and "on this problem" in repr(run(keys))


def test_instances_have_trials_of_their_own_and_are_tuned_once_on_every_runtime():
    keys = SMALL | {
        "instances": 3,
        "trials": 2,
        "strategies": ["batched_fl"],
        "tune": {"trials": 3},
    }
    results = run(keys)
    assert len(set(finals(results)[0].round(12))) == 6
    assert_same_numbers(deployed(ScriptedGrid(), keys), results)


@pytest.mark.parametrize("instances", [6, 10, 30])
@pytest.mark.parametrize("skewed", [False, True])
def test_methods_that_are_equal_over_instances_win_at_the_level_and_intervals_cover(
    instances, skewed
):
    random, wins, misses = np.random.default_rng(0), 0, 0
    for _ in range(2000):
        effect = random.chisquare(2, instances) / 2 - 1 if skewed else random.normal(size=instances)
        first, second = 10 + effect, 10 + random.normal(size=instances) / 10
        overlap = 0 if skewed else 1e-9  # that of held-out rows, whose means are not skewed
        pair = [
            TrialErrors(10 * (values[:, None] - 9.9), overlap=overlap) for values in (first, second)
        ]
        found = _Pair(*sorted(pair, key=lambda each: each.score), 0.05)
        wins, lead = wins + (found.verdict() == "clear"), found.interval()
        misses += not lead.low <= 0 <= lead.high
    assert wins <= 100 and misses <= 100


def test_a_quantiles_interval_covers_across_instances():
    random, misses = np.random.default_rng(0), 0
    for _ in range(1000):
        values = (random.normal(size=(20, 1)) + random.normal(size=(20, 50))).ravel()
        (tail,) = describe(values, [0.25], 20).tail
        misses += not tail.low <= 2**0.5 * special.ndtri(0.75) <= tail.high
    assert misses <= 65


def test_a_sweep_names_a_false_winner_at_any_point_at_most_at_the_level():
    # At the optimum of like clients, both errors are the square of the mean noise of 8 samples.
    line = {"M": 2, "H": 4, "K": 1, "x0": 0, "noise": "gaussian", "trials": 200, "curve_points": 0}
    line["objective"] = {"kind": "quadratic", "dim": 4, "mu": 1, "L": 1}
    line["strategies"] = [
        {"kind": "batched_fl", "step": 1},
        {"kind": "minibatch", "pooled": True, "step": 1},
    ]
    verdicts = run(line, sweep={"seed": list(range(150))}).summary["verdicts"]
    assert not any(verdict["winner"] for verdict in verdicts)


def test_the_verdict_says_who_is_first_in_bytes_where_they_differ():
    methods = [{"kind": kind, "step": 0.1} for kind in ("fedavg", "scaffold")]
    assert "fedavg reaches suboptimality 0.15 with the fewest bytes: " in repr(
        run(strategies=methods, target=0.15)
    )
    assert "fewest bytes" not in repr(run())
