"""What a verdict ranks by, on which rows, and in which words."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scripted import ScriptedGrid, deployed
from sklearn.datasets import load_breast_cancer
from support import ROOT, SMALL, assert_same_numbers, case, command, means, run, write_scenario

import fedbatch
from clients.data.folds import ROWS_A_SITES_FOLD, dealt_folds
from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.trial_errors import TrialErrors
from fedbatch.base.progress import unwatched
from fedbatch.engine.cache import Cache
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

FIXED = [{"kind": "batched_fl", "step": 0.5}, {"kind": "fedavg", "step": 0.2}]
CANCER = {"M": 4, "H": 3, "K": 6, "objective": {"kind": "logistic", "l2": 0.01}, "trials": 8}
CANCER |= {"data": {"name": "breast_cancer", "standardize": True, "test": 0.3}, "strategies": FIXED}
OWN = """
import numpy as np
def expected_shortfall(labels, chances):
    return 190 + np.mean((labels - chances) ** 2)
def gradient_hits_negated(labels, chances):
    return np.sum((chances > 0.5) == labels)
"""


def words(results):
    return " ".join(results.summary["verdict"])


def winner(results):
    return results.summary["verdicts"][0]["winner"]


@pytest.mark.parametrize("name", ["same-method", "coin-flips", "training-loss"])
def test_a_case_without_a_real_winner_has_none(name):
    assert winner(case(name)) is None


def test_where_the_test_rows_separate_nothing_it_says_who_trains_faster():
    results = case("training-loss")
    assert list(results.table["metric"]) == ["test_loss"] * 2
    assert "fedavg trains faster: the training" in words(results)
    steps = [{"kind": "batched_fl", "step": step} for step in (0.5, 0.55)]
    untuned = run(CANCER, strategies=steps, batch_size="full", tune={"metric": "accuracy"})
    assert untuned.summary["verdicts"][0]["trains_faster"] == "batched_fl (step 0.55)"


def test_a_real_lead_on_the_test_rows_still_wins():
    steps = [{"kind": "batched_fl", "step": 0.01}, {"kind": "fedavg", "step": 0.2}]
    for keys in ({}, {"instances": 8}, {"tune": {"statistic": "median"}}):
        assert winner(run(CANCER | keys, strategies=steps)) == "fedavg"


@pytest.mark.parametrize("metric", [None, "accuracy", "auc"])
def test_the_test_labels_change_no_tuned_value(metric):
    frame, tuned = load_breast_cancer(as_frame=True).frame, []
    frame[::2].to_csv("train.csv", index=False)
    keys = CANCER | {"strategies": ["fedprox"], "tune": {"metric": metric, "trials": 2}}
    keys["data"] = {"path": "train.csv", "test": "test.csv", "standardize": True}
    for labels in (frame["target"], 1 - frame["target"]):
        frame.assign(target=labels)[1::2].to_csv("test.csv", index=False)
        results = run(keys)
        tuned.append((results.summary["results"][0]["tuned"], means(results, "test_accuracy")))
    assert tuned[0][0] == tuned[1][0] and tuned[0][1]["fedprox"] > 0.9 > tuned[1][1]["fedprox"]
    assert "Tuning selected on 56 validation rows" in words(results)
    assert results.summary["scenario"]["data"]["validation"] == 0.2
    assert_same_numbers(run(results.summary["scenario"]), results)


def test_a_users_datasets_are_ranked_on_their_test_rows_and_lend_validation_rows():
    import torch

    def rows(count, seed):
        x = torch.randn(count, 3, generator=torch.Generator().manual_seed(seed))
        return torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long())

    objective = {"kind": "torch", "model": torch.nn.Linear(3, 2)}
    objective["datasets"] = [(rows(50, client), rows(30, 9 + client)) for client in range(2)]
    results = run({"H": 2, "K": 2, "objective": objective, "strategies": ["fedavg"]})
    (row,), (problem,) = results.summary["results"], results.summary["problems"]
    assert (row["metric"], row["tuning"]["metric"]) == ("test_loss", "validation_loss")
    assert (problem["rows"], row["tuning"]["validation_rows"]) == ([40, 40], 20)
    assert results.summary["scenario"]["data"] == {"validation": 0.2}


def test_clients_too_small_to_lend_rows_are_tuned_on_the_training_loss():
    data = {"name": "breast_cancer", "standardize": True, "test": 0.4}
    results = run(CANCER, M=280, data=data, strategies=["fedavg"], tune={"trials": 1}, K=2)
    (row,) = results.summary["results"]
    assert (row["metric"], row["tuning"]["metric"]) == ("test_loss", "suboptimality")
    assert "too few rows to set some aside" in words(results)


def test_the_rows_that_tuning_selected_on_name_no_winner():
    data = {"name": "breast_cancer", "standardize": True, "validation": 0.3}
    results = run(CANCER, data=data, strategies=["fedavg", FIXED[0] | {"step": 0.01}])
    assert winner(results) is None and "give `data.test` too" in words(results)


@pytest.mark.parametrize("objective", ["logistic", {"kind": "torch", "hidden": []}])
@pytest.mark.parametrize("metric", ["loss", "accuracy", "f1", "auc", "worst_client_accuracy"])
def test_each_fold_is_left_out_as_if_its_rows_were_not_there(metric, objective):
    keys = CANCER | {"objective": objective, "tune": {"metric": f"test_{metric}"}, "trials": 1}
    plan = make_plan(read_source(keys | {"strategies": FIXED[0], "K": 1, "baselines": []}))
    (done,) = tune_and_run(plan.cells, LocalRuntime(Cache(None, "local"), unwatched, 1))
    held, x = (
        whole_cohort(plan.cells[0].spec.problem).client_data.held_out["test"],
        done.outcome.first.x,
    )
    features, y = held.shards.features, held.shards.targets
    is_linear = (
        objective == "logistic"
    )  # the network has a row of weights and a bias for each class
    margins = features @ x if is_linear else features @ (x[30:60] - x[:30]) + x[61] - x[60]
    right, owners = (margins > 0) == y, np.repeat(range(4), held.shards.sizes)

    def plainly(kept):
        hits, own, m = right[kept], y[kept] == 1, margins[kept]
        return {
            "loss": np.mean(np.logaddexp(0, m * (1 - 2 * y[kept]))),
            "accuracy": hits.mean(),
            "f1": 2 * hits[own].sum() / (own.sum() + (m > 0).sum()),
            "auc": (m[own, None] > m[~own]).mean(),
            "worst_client_accuracy": min(hits[owners[kept] == i].mean() for i in range(4)),
        }[metric]

    expected = [plainly(held.folds != fold) for fold in range(20)]
    np.testing.assert_allclose(
        done.outcome.without_fold[f"test_{metric}"][:, 0], expected, rtol=1e-5
    )


def test_a_site_puts_no_row_into_a_fold_by_itself_and_nodes_agree_on_the_verdict():
    sizes = np.array([5, 9, 23, 400])
    folds = np.split(dealt_folds(sizes, range(4), "s", ROWS_A_SITES_FOLD), np.cumsum(sizes)[:-1])
    assert min(np.unique(own, return_counts=True)[1].min() for own in folds) == 5
    frame = load_breast_cancer(as_frame=True).frame
    for site in range(3):
        frame[site::3].to_csv(f"{site}.csv", index=False)
    keys = {k: v for k, v in CANCER.items() if k != "M"} | {"tune": {"metric": "f1"}}
    keys["data"] = {"path": "?.csv", "test": 0.3, "standardize": True}
    here, there = (r.summary["comparisons"][0] for r in (run(keys), deployed(ScriptedGrid(), keys)))
    assert there["lead"] == pytest.approx(here["lead"]) and there["verdict"] == here["verdict"]


def test_splits_of_one_data_set_get_nadeau_and_bengios_variance():
    gaps = 1 + np.random.default_rng(0).normal(size=(400, 1))
    lead = compare(*(TrialErrors(20 + e, overlap=0.25) for e in (0 * gaps, gaps)), 0.05).lead
    expected = stats.t.isf(0.025, 399) * gaps.std(ddof=1) * np.sqrt(1 / 400 + 0.25)
    assert (lead.high - lead.low) / 2 == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("noise", "statistic"),
    [
        ("student", "median"),
        ({"kind": "pareto", "nu": 4}, "median"),
        ({"kind": "student", "nu": 5}, "mean"),
    ],
)
def test_under_heavy_tails_the_default_is_the_median(noise, statistic):
    results = run(noise=noise)
    (row, _), stored = results.summary["results"], results.summary["scenario"]
    assert row["score"] == pytest.approx(row["final"]["suboptimality"][statistic])
    assert stored["tune"] == {"metric": "loss", "statistic": statistic}


def test_a_sweep_is_ranked_by_one_statistic():
    rows = run(sweep={"noise": ["gaussian", "student"]}).summary["results"]
    assert {row["statistic"] for row in rows} == {"median"}


@pytest.mark.parametrize("more", [{}, {"sweep": {"K": [5, 10]}, "tune.statistic": "median"}])
def test_tuned_from_keeps_the_metric_the_statistic_the_rows_and_the_verdict(more):
    tuned = case("tuned-from", out="tuned", trials=10, **more)
    settings = [f"--set={key}={json.dumps(v)}" for key, v in (more | {"trials": 10}).items()]
    scenario = ROOT / "tests/cases/verdicts/tuned-from/scenario.yaml"
    command("deploy", scenario, "--tuned-from", "tuned", "--out", "made", *settings)
    again = fedbatch.run(next(Path("made").rglob("scenario.yaml")))
    assert_same_numbers(again, tuned)
    for part, keys in (("results", ("metric", "statistic")), ("comparisons", ("cells", "verdict"))):
        ours, theirs = ([[x[k] for k in keys] for x in r.summary[part]] for r in (again, tuned))
        assert ours == theirs


def test_tuned_from_writes_out_a_key_inside_a_part():
    method = {"kind": "fedavg", "compress": {"kind": "top_k", "k": {"grid": [3, 5]}}}
    name = write_scenario(SMALL | {"strategies": [method, "batched_fl"]})
    tuned = fedbatch.run(name, out="tuned")
    command("deploy", name, "--tuned-from", "tuned", "--out", "made")
    again = fedbatch.run(next(Path("made").rglob("small.yaml")))
    assert_same_numbers(again, tuned)
    assert "untuned" not in words(again)


def test_what_earlier_tuning_left_open_still_counts():
    assert winner(run()) and not winner(run(tune={"resolution": [0.99, 0.99]}))


def test_a_target_is_in_the_metrics_own_terms():
    results = case("accuracy-target", trials=1)
    curves = results.curves.query("metric == 'test_accuracy' and median >= 0.9")
    for cell, row in enumerate(results.summary["results"]):
        first = curves.loc[curves["cell"] == cell, "round"].min()
        assert row["to_target"]["median"]["rounds"] == first > 0
    with pytest.raises(fedbatch.InputError, match="target: test_accuracy lies from 0 to 1"):
        case("accuracy-target", target=90)


@pytest.mark.parametrize("metric", ["test_loss", "loss", "accuracy", "auc"])
@pytest.mark.parametrize("step", [1e-4, 1e-2, 1])
@pytest.mark.system
def test_the_automatic_target_lies_between_the_start_and_the_end(metric, step):
    keys = {"strategies": FIXED[0] | {"step": step}, "tune": {"metric": metric}}
    (row,) = run(CANCER | keys, batch_size="full").summary["results"]
    share = (row["to_target"]["target"] - row["start"]) / (row["score"] - row["start"])
    assert 0 < share <= 1 and row["to_target"]["median"]["rounds"] > 0


def test_a_users_metric_keeps_its_name_and_its_value():
    Path("own.py").write_text(OWN)
    both = ["own.py:expected_shortfall", "own.py:gradient_hits_negated"]
    results = run(CANCER, metrics=both, tune={"metric": "test_gradient_hits_negated"}, out="out")
    for table in (results.table, fedbatch.load("out").table):
        assert table["test_expected_shortfall"].between(190, 190.25).all()
        assert (table["metric"] == "test_gradient_hits_negated").all() and (
            table["mean"] > 150
        ).all()


def test_a_metric_that_is_better_higher_is_shown_as_it_is():
    methods = [
        FIXED[0] | {"step": 1e-3},
        FIXED[1] | {"step": 1e-3},
        {"kind": "minibatch", "sync_every": 1},
    ]
    keys = CANCER | {"strategies": methods, "tune": {"metric": "balanced_accuracy"}}
    keys |= {"x0": 0.2, "sweep": {"K": [4, 6]}}
    printed = command("run", write_scenario(keys)).stdout
    command("report", "results/small", "--table", "markdown")
    summary = fedbatch.load("results/small").summary
    best = summary["results"][2]["final"]["test_balanced_accuracy"]["mean"]
    assert re.search(
        rf"minibatch uses 12, not 4, and ends higher than \w+, at {best:.1%}",
        " ".join(summary["verdicts"][0]["text"]),
    )
    texts = [p.read_text() for p in Path("results/small").iterdir() if p.suffix not in (".npz", "")]
    assert best > 0.9 and not any(re.search("shortfall|_negated", t) for t in [printed, *texts])


@pytest.mark.parametrize("problem", ["rows", "population"])
@pytest.mark.system
def test_every_name_that_is_printed_can_rank(problem):
    Path("own.py").write_text(OWN)
    keys = CANCER | {"metrics": ["test_auc", "accuracy", "own.py:expected_shortfall"], "trials": 1}
    keys["data"] = keys["data"] | {"validation": 0.2}
    if problem == "population":
        keys = SMALL | {"objective": "least_squares", "stability": True, "heterogeneity": None}
        keys["data"] = {"population": {"kind": "sphere", "n": 12}, "split": "shared"}
    keys |= {"K": 2, "curve_points": 0, "strategies": ["fedavg"]}
    names = run(keys, tune={"budget": 3}).summary["results"][0]["final"]
    assert len(names) >= 7
    for name in names:
        (row,) = run(keys, tune={"metric": name.replace("_", " "), "budget": 3}).summary["results"]
        excess = (
            {"test_loss": "excess_risk"} if problem == "population" else {"loss": "suboptimality"}
        )
        assert row["metric"] == excess.get(name, name.replace("validation", "test"))


def test_an_auc_of_one_class_is_unknown_and_cannot_rank():
    pd.DataFrame({"x": range(40), "y": [0, 1] * 20}).to_csv("d.csv", index=False)
    pd.DataFrame({"x": range(40, 49), "y": 1}).to_csv("t.csv", index=False)
    keys = CANCER | {"data": {"path": "d.csv", "test": "t.csv"}, "metrics": ["auc"]}
    assert run(keys).table["test_auc"].isna().all()
    with pytest.raises(
        fedbatch.RunError, match="auc is not defined on the test rows, since they hold"
    ):
        run(keys, tune={"metric": "auc"})


def test_with_too_few_trials_it_says_how_many_would_do_and_they_do():
    results = run(trials=3)
    (pair,) = results.summary["comparisons"]
    assert pair["lead"]["low"] is None and "at least 6 trials" in words(results)
    assert f"`trials: {pair['needed']}` or more" in words(results)
    assert winner(run(trials=pair["needed"]))
    assert "set `trials: 6`" in words(run(trials=1, sweep={"K": [2, 3]}))


def test_a_strategy_that_blew_up_is_named_at_the_top_of_a_sweep_and_gets_no_slope():
    results = case("blow.yaml", trials=10)
    assert "huge step diverged or blew up at 3 of 3 points." in results.summary["verdict"]
    assert [row["blew_up"] for row in results.summary["results"][:4]] == [0, 0, 0, 10]
    assert {fit["label"] for fit in results.summary["slopes"]} == {
        "batched_fl",
        "fedavg",
        "scaffold",
    }


def test_a_model_that_blew_up_does_not_win_by_accuracy():
    steps = [{"kind": "batched_fl", "step": 1e12}, {"kind": "fedavg", "step": 1e-3}]
    results = run(CANCER, objective="logistic", strategies=steps, x0=1, tune={"metric": "accuracy"})
    assert results.table["mean"][0] > results.table["mean"][1] and winner(results) != "batched_fl"
    assert "batched_fl blew up in 8 of 8 trials" in words(results)


def test_a_small_site_sets_no_handful_of_rows_aside():
    frame = load_breast_cancer(as_frame=True).frame
    for name, rows in (("a", frame[::2]), ("b", frame[45:52]), ("t", frame[1::2])):
        rows.to_csv(f"{name}.csv", index=False)
    data = {"path": ["a.csv", "b.csv"], "test": "t.csv", "standardize": True}
    results = run(CANCER, M=2, data=data, strategies=["fedavg"], tune={"trials": 1})
    assert results.summary["problems"][0]["rows"] == [228, 7]
    frame[:40:2].to_csv("a.csv", index=False)
    results = run(CANCER, M=2, data=data, strategies=["fedavg"], tune={"trials": 1})
    assert "validation_loss" not in results.trials and "too few rows" in words(results)


def test_all_points_of_a_sweep_train_on_the_same_rows():
    results = run(CANCER, sweep={"strategies.fedavg.step": [0.2, "tune"]})
    assert results.table["mean"][0] == results.table["mean"][2]


def test_points_with_different_metrics_have_no_best():
    results = run(CANCER, strategies=FIXED[0], sweep={"tune.metric": ["loss", "accuracy"]})
    assert "none is the best" in words(results)


def test_test_rows_that_only_a_faulty_client_has_are_refused():
    frame = load_breast_cancer(as_frame=True).frame.assign(site=lambda f: f.index % 3)
    frame[:400].to_csv("d.csv", index=False)
    frame[400:].query("site == 2").to_csv("t.csv", index=False)
    data = {"path": "d.csv", "test": "t.csv", "target": "target"}
    with pytest.raises(fedbatch.InputError, match="the honest clients have no test rows"):
        run(
            CANCER,
            M=3,
            faulty="sign_flip",
            data=data | {"split": {"kind": "column", "name": "site"}},
        )
