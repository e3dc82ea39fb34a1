"""The baselines, each client's metrics, and its verdict."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import two_clients
from own_tables import sites_table
from scripted import ScriptedGrid, deployed
from sklearn import metrics
from support import assert_same_numbers, command, run, summary_in, write_scenario

import fedbatch
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

FEDAVG = {"kind": "fedavg", "step": 0.05}
BOTH = [{"kind": "alone", "step": 0.1}, {"kind": "pooled", "step": 0.1}]
QUICK = {"tune": {"trials": 4}, "curve_points": 0}


def with_test_file(sizes, rows, seed=0, **drawn):
    """The keys of sites with a file of so many test rows each."""
    sites_table([rows] * len(sizes), seed=seed + 1000, name="test.csv", **drawn)
    keys = sites_table(sizes, seed=seed, **drawn)
    keys["data"]["test"] = "test.csv"
    return keys | {"strategies": FEDAVG} | QUICK


def said(results):
    return " ".join(results.summary["gains"][0]["text"])


def test_the_baselines_reach_their_values_by_hand():
    keys = two_clients.scenario(two_clients.LINEAR, baselines=BOTH, sweep={"K": [2, 200]})
    baselines = run(keys, strategies=FEDAVG).baselines
    early, pooled, late, _ = baselines.models
    np.testing.assert_allclose(early["own"][:, 0], [1.283028155183, 0.249990859604], atol=1e-11)
    np.testing.assert_allclose(late["own"][:, 0], [2, 1 / 4], atol=1e-11)
    assert pooled["x"][0] == pytest.approx(4 / 9 * (1 - (1 - 0.1 * 9 / 4) ** 20), rel=1e-12)
    assert baselines.table[["label", "samples", "bytes"]][:2].to_numpy().tolist() == [
        ["alone", 40, 0],
        ["pooled", 40, 0],
    ]


def test_pooled_is_one_client_with_all_rows_and_all_samples():
    keys = sites_table([10, 20, 90], apart=1) | {"batch_size": 2, "strategies": FEDAVG}
    pooled = run(keys, baselines=BOTH[1:]).baselines
    one = keys["data"] | {"split": "shared", "exclude": "site"}
    alone = run(keys, data=one, M=1, batch_size=6, strategies=FEDAVG | {"step": 0.1})
    np.testing.assert_allclose(pooled.trials["loss"], alone.trials["loss"], rtol=1e-10)


def test_without_rows_pooled_syncs_after_every_sample():
    results = run(baselines=BOTH, strategies={"kind": "minibatch", "sync_every": 1, "step": 0.1})
    assert list(results.baselines.table["metric"]) == ["loss", "suboptimality"]
    assert results.baselines.table["mean"][1] == results.table["mean"][0]


def test_alone_trains_in_every_round_whoever_the_server_calls():
    keys = with_test_file([12, 20, 30], 10) | {"baselines": BOTH[:1], "tune": {}}
    assert_same_numbers(run(keys).baselines, run(keys, participation=0.3, dropout=0.5).baselines)


def test_baselines_are_tuned_on_rows_aside_and_change_no_strategys_numbers():
    keys = with_test_file([30, 40], 20) | {"curve_points": 3}
    results = run(keys)
    assert_same_numbers(results, run(keys, baselines=[], tune={}))
    assert [row["tuning"]["metric"] for row in results.summary["baselines"]] == [
        "validation_loss"
    ] * 2
    assert results.summary["problems"][0]["rows"] == [30, 40]
    assert results.summary["comparisons"] == [] and set(results.curves["label"]) == {"fedavg"}


def test_baselines_get_the_strategies_schedules_and_stopping():
    keys = with_test_file([30, 40], 20) | {
        "strategies": FEDAVG | {"schedule": "cosine", "output": "best"}
    }
    for row in run(keys).summary["baselines"]:
        tried = {each["kind"] for each in row["tuning"]["keys"]["schedule"]["values"]}
        assert row["output"] == "best" and tried == {"constant", "cosine"}


def test_a_strategy_may_be_labelled_like_a_baseline_and_a_stored_scenario_keeps_its_baselines():
    keys = with_test_file([30, 40], 20) | {"strategies": FEDAVG | {"label": "pooled"}}
    results = run(keys, out="out")
    assert list(fedbatch.load("out").baselines.table["label"]) == ["alone", "pooled (baseline)"]
    assert_same_numbers(fedbatch.run("out/scenario.yaml").baselines, results.baselines)


def test_identical_clients_with_few_rows_all_gain():
    keys = with_test_file([10] * 8, 150, dim=20) | {
        "H": 10,
        "K": 30,
        "batch_size": 4,
        "strategies": "fedavg",
    }
    results = run(keys)
    assert set(results.clients["verdict"]) == {"gains"}
    assert results.summary["gains"][0]["text"][0].startswith("Of 8 clients, 8 gain from fedavg")
    found = results.clients
    np.testing.assert_allclose(found["gain"], 1 - found["federated"] / found["alone"])
    assert (found["low"] < found["gain"]).all() and (found["gain"] < found["high"]).all()


def test_unrelated_clients_all_lose_from_one_model():
    keys = with_test_file([40] * 5, 100, apart=2) | {"H": 10, "K": 20, "strategies": "fedavg"}
    assert set(run(keys).clients["verdict"]) == {"loses"}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mr_mtl", {"kind": "fedavg", "personal": "fine_tune"}])
def test_unrelated_clients_are_seldom_said_to_gain_from_models_of_their_own(method):
    claims = 0
    for seed in range(60):
        keys = with_test_file([15, 20, 30, 60, 100, 200], 40, seed, apart=10)
        claims += "gains" in set(
            run(keys, H=10, K=30, batch_size=4, strategies=method).clients["verdict"]
        )
    assert claims <= 3


def test_a_client_that_would_do_as_well_at_another_step_is_not_said_to_gain():
    keys = with_test_file([300] * 3, 300, noise=0.3) | {"batch_size": "full", "K": 20, "tune": {}}
    keys["noise"] = {"kind": "gaussian", "sigma": 1e-6}  # which rules out the converged fit
    keys["strategies"] = FEDAVG | {"step": 0.16}
    slow, slower = (run(keys, baselines={"kind": "alone", "step": step}) for step in (0.01, 1e-4))
    assert set(slow.clients["verdict"]) == {"cannot tell"} and "at another step" in said(slow)
    assert set(slower.clients["verdict"]) == {"gains"}


def test_too_few_trials_give_no_verdict():
    (gains,) = run(with_test_file([30, 40], 20), trials=2).summary["gains"]
    assert not gains["clients"] and "at least 6 trials" in gains["text"][0]


def test_every_metric_is_given_by_client_over_all_trials_and_blank_for_one_class():
    keys = with_test_file([30, 40, 50], 25)
    rows = pd.read_csv("test.csv")
    rows.assign(y=rows["y"].where(rows["site"] != "s001", 1)).to_csv("test.csv", index=False)
    keys |= {"objective": "logistic", "data": keys["data"] | {"threshold": 0}, "tune": {}}
    keys |= {"metrics": ["auc", "f1", "balanced_accuracy"], "baselines": []}
    results = run(keys, trials=1, strategies=FEDAVG | {"personal": "ditto"})
    rows, found = pd.read_csv("test.csv"), results.summary["results"][0]["by_client"]
    rows["chance"] = results.to_sklearn().predict_proba(rows)[:, 1]
    for client, (_, own) in enumerate(rows.groupby("site")):
        truth, said = own["y"] > 0, own["chance"] > 0.5
        expected = {
            "loss": metrics.log_loss(truth, own["chance"], labels=[0, 1]),
            "accuracy": (truth == said).mean(),
        }
        expected |= dict.fromkeys(["auc", "f1", "balanced_accuracy"])
        if client != 1:
            expected["auc"], expected["f1"] = (
                metrics.roc_auc_score(truth, own["chance"]),
                metrics.f1_score(truth, said),
            )
            expected["balanced_accuracy"] = metrics.balanced_accuracy_score(truth, said)
        assert {name: found[f"test_{name}"][client] for name in expected} == pytest.approx(expected)
    (row,) = run(keys, trials=70).summary["results"]
    assert np.mean(row["by_client"]["test_loss"]) == pytest.approx(
        row["final"]["test_loss"]["mean"]
    )


def site_files(sizes=(40, 50, 60), **data):
    keys = sites_table(sizes, apart=1)
    for site, own in pd.read_csv("sites.csv").groupby("site"):
        own.drop(columns="site").to_csv(f"{site}.csv", index=False)
    return keys | {"data": {"path": "s0*.csv", "target": "y"} | data, "strategies": FEDAVG} | QUICK


def test_one_test_file_beside_the_sites_files_is_no_sites_own():
    sites_table([30], seed=5, name="elsewhere.csv")
    summary = run(site_files(test="elsewhere.csv"), out="out").summary
    assert not summary["results"][0]["by_client"] and not summary["gains"][0]["clients"]
    assert "none has test rows of its own" in summary["gains"][0]["text"][0]
    assert "Each client&#39;s test metrics" not in Path("out/report.html").read_text()


def test_sites_that_keep_their_data_are_not_pooled_and_keep_their_models():
    keys = site_files(test=0.3)
    local, on_nodes = run(keys), deployed(ScriptedGrid(), keys)
    assert list(local.baselines.table["label"]) == ["alone", "pooled"]
    assert list(on_nodes.baselines.table["label"]) == ["alone"]
    assert "own" in local.baselines.models[0] and "own" not in on_nodes.baselines.models[0]
    pd.testing.assert_frame_equal(
        *(each.clients.drop(columns="pooled") for each in (on_nodes, local))
    )


@pytest.mark.parametrize("method", ["fedavg", FEDAVG])
def test_tuned_from_leaves_no_baseline_to_tune(method):
    name = write_scenario(with_test_file([30, 40], 20) | {"strategies": method})
    command("run", name, "--out", "out", "--no-report")
    command("deploy", name, "--tuned-from", "out", "--out", "project")
    stored = fedbatch.run(next(Path("project").glob("small.yaml"))).summary["baselines"]
    assert [(row["step"], row["tuning"]) for row in stored] == [
        (row["step"], None) for row in summary_in("out")["baselines"]
    ]


@pytest.mark.parametrize("files", [False, True])
def test_each_client_is_left_out_as_if_it_had_not_been_there(files):
    keys = site_files(leave_out="each")
    if not files:
        keys["data"] = sites_table((40, 50, 60), apart=1)["data"] | {"leave_out": "each"}
    keys |= {"batch_size": "full", "trials": 1, "tune": {}}
    results, rows = run(keys), pd.read_csv("sites.csv")
    (row,), (problem,) = results.summary["results"], results.summary["problems"]
    assert [name[:4] for name in problem["names"]] == ["s000", "s001", "s002"]
    assert problem["test_rows"] == [40, 50, 60] and list(results.baselines.table["label"]) == [
        "pooled"
    ]
    for client, (site, own) in enumerate(rows.groupby("site")):
        data = {
            "path": rows[rows["site"] != site],
            "target": "y",
            "split": {"kind": "column", "name": "site"},
        }
        missed = run(keys, data=data).to_sklearn().predict(own) - own["y"]
        assert row["by_client"]["test_loss"][client] == pytest.approx((missed**2).mean() / 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.test": 0.2}, "cannot stand beside leave_out"),
        ({"instances": 2}, "one for each of the 3 clients"),
        ({"baselines": ["alone"]}, "left out has none"),
        ({"strategies": "mr_mtl"}, "left out has none"),
        ({"baselines": ["pooled", "pooled"]}, "twice"),
        ({"baselines": "central"}, "unknown baseline 'central'"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, message):
    with pytest.raises(fedbatch.InputError, match=message):
        fedbatch.run(site_files(leave_out="each"), set=keys)


def test_a_deployment_never_sends_a_left_out_sites_rows_to_the_others():
    name = write_scenario(site_files(leave_out="each"))
    assert (
        "these sites keep their data"
        in command("deploy", name, "--out", "project", status=2).stderr
    )


SCHOOL = {"H": 2, "K": 200, "batch_size": 32, "objective": "least_squares", "instances": 3}
PRIVATE = {"privacy": {"level": "row", "clip": 1, "epsilon": 6, "delta": 1e-3}}


def school(path):
    data = {
        "path": path,
        "target": "score",
        "test": 0.2,
        "split": {"kind": "column", "name": "school"},
    }
    return SCHOOL | {"data": data, "trials": 2, "curve_points": 0, "baselines": []}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("privacy", "figures"),
    [
        ({}, [0.0219, 0.0226, 0.0225, 0.0213, 0.0213]),
        (PRIVATE, [0.0227, 0.0272, 0.0235, 0.0232, 0.0228]),
    ],
)
def test_the_schools_give_the_reference_figures(reference_data, privacy, figures):
    methods = [{"kind": "fedavg", "step": 0.01}]
    methods += [
        {"kind": "mr_mtl", "pull": p, "step": s}
        for p, s in ((0, 0.01), (0, 0.003), (1, 0.01), (16, 0.01))
    ]
    results = run(
        school(reference_data("school.csv.gz")), strategies=[each | privacy for each in methods]
    )
    assert list(2 * results.table["mean"]) == pytest.approx(figures, abs=4e-4)


@pytest.mark.slow
def test_tuned_the_schools_beat_the_published_figure(reference_data):
    keys = school(reference_data("school.csv.gz")) | {"tune": {"trials": 3, "budget": 150}}
    (row,) = run(keys, strategies={"kind": "mr_mtl"} | PRIVATE).summary["results"]
    assert row["privacy"]["epsilon"] <= 6 and 2 * row["score"] < 0.02394


@pytest.mark.parametrize("keys", [{}, {"tune": {"metric": "loss", "trials": 4}}])
def test_alone_is_tuned_on_validation_rows_though_one_site_can_spare_none(keys):
    keys = site_files((25, 60, 60, 60), test=0.3) | {"strategies": "fedavg"} | keys
    alone = run(keys).summary["baselines"][0]
    assert alone["tuning"]["metric"] == "validation_loss"


def test_without_validation_rows_no_client_gets_a_verdict():
    (gains,) = run(site_files((20, 20, 20), test=0.3)).summary["gains"]
    assert not gains["clients"] and "none can spare validation rows" in gains["text"][0]


def test_a_site_sets_aside_five_validation_rows_or_none():
    keys = site_files((40, 40, 40), test=0.3, group="patient")
    for path in Path().glob("s0*.csv"):
        pd.read_csv(path).assign(patient=[f"{path.stem}-{n}" for n in range(40)]).to_csv(
            path, index=False
        )
    counts = set()
    for seed in range(8):
        cell = make_plan(read_source(keys | {"problem_seed": seed})).cells[1]
        for spec in cell.specs_to_tune:
            counts |= set(whole_cohort(spec.problem).describe().held_out["validation"])
    assert 0 in counts and min(counts - {0}) == 5


@pytest.mark.parametrize(("sigma", "means"), [(0, "ridge fit"), (1e-6, "with more samples")])
@pytest.mark.system
def test_clients_that_only_lack_samples_alone_are_not_said_to_gain(sigma, means):
    keys = with_test_file([3000] * 8, 1500, dim=40) | {"H": 2, "K": 40, "strategies": "fedavg"}
    results = run(keys, noise={"kind": "gaussian", "sigma": sigma})
    assert results.baselines.table["mean"][0] > 2 * results.table["mean"][0]
    assert "gains" not in set(results.clients["verdict"]) and means in said(results)
    assert "together they gain" not in said(results)


@pytest.mark.parametrize(
    "objective", ["least_squares", {"kind": "torch", "hidden": [8], "loss": "least_squares"}]
)
@pytest.mark.system
def test_no_client_gains_on_pure_noise_far_from_zero(objective):
    keys = sites_table([100] * 4, dim=20) | {"H": 10, "K": 50, "instances": 6, "trials": 1} | QUICK
    rows = pd.read_csv("sites.csv")
    rows.assign(y=50 + np.random.default_rng(1).normal(size=400)).to_csv("sites.csv", index=False)
    keys["data"]["test"] = 0.3
    if objective != "least_squares":
        pytest.importorskip("torch")
        keys |= {"objective": objective, "baselines": "alone", "instances": 1, "trials": 6, "K": 25}
    results = run(keys, strategies="fedavg", tune={"trials": 6 // keys["trials"]})
    assert "gains" not in set(results.clients["verdict"])
    assert results.clients["alone"].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("metric", ["auc", "perplexity"])
def test_what_is_no_mean_over_rows_is_summed_up_client_by_client(metric):
    keys = with_test_file([60, 60, 60], 50, apart=1) | {"objective": "logistic"}
    keys["data"]["threshold"] = 0
    results = run(keys, tune={"metric": metric, "trials": 4})
    mean = (
        f"Over the clients, the mean test {metric} is {results.clients['alone'].mean():.4g} alone"
    )
    assert mean in said(results) and "together" not in said(results)


def test_own_models_are_not_scored_on_a_common_file_that_names_the_sites():
    keys = site_files(test="test.csv") | {"strategies": "mr_mtl"}
    sites_table([9, 9, 9], seed=5, name="test.csv")
    for site, own in pd.read_csv("sites.csv").groupby("site"):
        own.to_csv(f"{site}.csv", index=False)
    with pytest.raises(fedbatch.InputError, match="whatever its column 'site' says"):
        run(keys)


def test_among_thousands_of_clients_alone_runs_only_if_asked_to():
    keys = sites_table([4] * 2001) | {"K": 1, "trials": 1, "strategies": FEDAVG} | QUICK
    keys["data"]["test"] = 0.25
    results = run(keys)
    assert list(results.baselines.table["label"]) == ["pooled"]
    assert "set `baselines: [alone, pooled]`" in results.summary["gains"][0]["text"][-1]


def test_a_copy_of_worth_it_finds_its_table():
    command("init", "worth_it")
    assert make_plan(read_source("worth_it.yaml")).planned_cells[0].info.M == 9


@pytest.mark.parametrize("sigma", [0, 1])
def test_the_baselines_cells_reach_a_server_as_they_are(sigma):
    keys = site_files(test=0.3) | {"noise": {"kind": "gaussian", "sigma": sigma}}
    for cell in make_plan(read_source(keys)).cells:
        assert type(cell).model_validate_json(cell.model_dump_json()) == cell


def test_a_table_too_large_to_fit_alone_gets_no_verdict(monkeypatch):
    monkeypatch.setattr("fedbatch.experiment.probes_alone._MOST_NUMBERS", 100)
    results = run(with_test_file([30, 40], 20))
    assert results.clients.empty and "too large to fit" in said(results)


def test_a_network_without_a_bias_gets_verdicts_too():
    pytest.importorskip("torch")
    Path("net.py").write_text(
        "from torch import nn\ndef net(): return nn.Sequential(nn.Linear(3, 4, False), nn.Linear(4, 1, False))"
    )
    keys = with_test_file([30, 40], 20) | {"baselines": {"kind": "alone", "step": 0.01}, "tune": {}}
    results = run(keys, objective={"kind": "torch", "model": "net.py:net", "loss": "least_squares"})
    assert np.isfinite(results.clients["gain"]).sum() == 2
