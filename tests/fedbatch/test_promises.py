"""What users wrote against a release, and what they stored with it, keeps working."""

import inspect
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from support import ROOT, command, run

import fedbatch
from clients.support import plugins
from fedbatch.cli.main import app

STORED = ROOT / "tests/stored"


def members(owner, names):
    """Each name with its parameters. One that is gone raises an error."""
    fields = getattr(owner, "model_fields", {})
    found = {name: None if name in fields else getattr(owner, name) for name in names.split()}
    return " ".join(
        f"{name}({', '.join(inspect.signature(value).parameters)})" if callable(value) else name
        for name, value in found.items()
    )


def handed_to_plugins():
    Path("spy.py").write_text(
        "import fedbatch\n"
        "seen = {}\n"
        "class Spy(fedbatch.Algorithm):\n"
        "    def client_update(self, x, state, client): seen['client'] = client; return 0 * x\n"
        "    def server_update(self, aggregate, state, round): seen['round'] = round; return {}\n"
    )
    run(strategies=[{"kind": "spy.py:Spy", "step": 1}])
    seen = plugins.load(f"{Path.cwd()}/spy.py:seen")
    return {
        "client": members(
            seen["client"],
            "gradient steps random mean_gradient add_to_gradients number round H x shared total_step",
        ),
        "round": members(seen["round"], "index K H step weights participants trials totals random"),
    }


def surface():
    schema = fedbatch.Scenario.model_json_schema()
    sections = [schema, *schema["$defs"].values()]
    commands = typer.main.get_command(app).commands
    return {
        "names": sorted(fedbatch.__all__),
        "run": list(inspect.signature(fedbatch.run).parameters),
        "results": [name for name in dir(fedbatch.Results) if name[0] != "_"],
        "commands": {
            name: " ".join(flag for p in found.params for flag in p.opts)
            for name, found in commands.items()
        },
        "plugins": {
            "Objective": members(
                fedbatch.Objective, "loss gradient start optimum M heterogeneity seed"
            ),
            "Algorithm": members(
                fedbatch.Algorithm,
                "sampler solver uploads aggregator server totals "
                "init init_client broadcast client_update remember server_update",
            ),
            "LocalSolver": members(fedbatch.LocalSolver, "init solve sends_gradient"),
            "Upload": members(fedbatch.Upload, "init apply upload_bytes"),
            "Aggregator": members(fedbatch.Aggregator, "init combine"),
            "ServerOptimizer": members(fedbatch.ServerOptimizer, "init update"),
            "ClientSampler": members(fedbatch.ClientSampler, "choose"),
            "key": members(fedbatch, "key"),
            "parts": " ".join(fedbatch.parts.__all__),
            **handed_to_plugins(),
        },
        "flower": {
            name: " ".join(sorted(inspect.signature(getattr(fedbatch, name)).parameters))
            for name in (
                "FlowerStrategy",
                "BatchedFL",
                "FedAvg",
                "Minibatch",
                "reply",
                "follow",
                "batches",
            )
        },
        "keys": " ".join(
            sorted({key for section in sections for key in section.get("properties", {})})
        ),
    }


def test_the_public_surface_is_pinned():
    assert surface() == json.loads((STORED / "surface.json").read_text())
    assert all(getattr(fedbatch, name) for name in fedbatch.__all__)


def test_a_folder_of_format_1_opens_reports_and_predicts():
    shutil.copytree(STORED / "format-1", "old")
    results = fedbatch.load("old/results")
    assert results.trials.groupby("cell")["suboptimality"].mean().tolist() == pytest.approx(
        results.table["mean"].tolist()
    )
    command("report", "old/results")
    assert "batched_fl" in Path("old/results/report.html").read_text()
    predicted = command("predict", "old/results", "old/rows.csv").stdout.splitlines()[1:]
    assert [line.split(",")[0] for line in predicted] == ["low"] * 6 + ["high"] * 6


@pytest.mark.parametrize("scenario", ["scenario.yaml", "results/scenario.yaml"])
def test_a_scenario_of_format_1_gives_its_stored_numbers(scenario):
    stored, now = (
        fedbatch.load(STORED / "format-1/results"),
        fedbatch.run(STORED / "format-1" / scenario),
    )
    np.testing.assert_allclose(now.trials["loss"], stored.trials["loss"], rtol=1e-10)


LAST_RELEASE = ["accuracy", "auc", "hits", "messy", "named", "sweep", "torch"]


@pytest.mark.parametrize("name", LAST_RELEASE)
def test_a_folder_of_711b5d1_opens_reports_and_predicts(name):
    shutil.copytree(STORED / "711b5d1", "old")
    results = fedbatch.load(f"old/{name}")
    with np.load(f"old/{name}/trials.npz") as stored:
        for key in (key for key in stored if not key.endswith(("_shortfall", "_negated"))):
            cell, metric = key.split("/")
            assert list(results.trials.query(f"cell == {cell}")[metric]) == list(stored[key])
    command("report", f"old/{name}", "--table", "latex")
    assert "shortfall" not in Path(f"old/{name}/report.html").read_text()
    if name not in ("named", "sweep"):
        rows = "old/south.csv" if name == "messy" else "old/rows.csv"
        now = pd.read_csv(io.StringIO(command("predict", f"old/{name}", rows).stdout))
        now = now[["prediction"]].assign(probability=now.filter(like="probability_").max(axis=1))
        pd.testing.assert_frame_equal(now, pd.read_csv(f"old/{name}.predicted.csv"), rtol=1e-5)


@pytest.mark.parametrize(("name", "target"), [("auc", 0.7), ("hits", None)])
def test_a_metric_that_711b5d1_turned_over_opens_in_its_own_terms(name, target):
    results = fedbatch.load(STORED / "711b5d1" / name)
    for row in results.summary["results"]:
        assert row["metric"] == f"test_{name}" and row["start"] > 0
        assert row["score"] == pytest.approx(row["final"][row["metric"]]["mean"])
        assert row["tuning"]["metric"].endswith(name) and min(row["tuning"]["scores"]) > 0
        assert target is None or row["to_target"]["target"] == pytest.approx(target)
    assert set(results.curves["metric"]) == set(row["final"])


@pytest.mark.parametrize("name", LAST_RELEASE)
def test_a_scenario_of_711b5d1_runs_and_gives_its_numbers_at_its_tuned_values(name):
    path, stored = (
        STORED / "711b5d1" / name / "scenario.yaml",
        fedbatch.load(STORED / "711b5d1" / name),
    )
    rows = stored.summary["results"]
    tuned = {f"strategies.{r['label']}.{key}": v for r in rows for key, v in r["tuned"].items()}
    assert len(fedbatch.run(path).table) == len(rows)
    now = fedbatch.run(path, set=tuned | {"tune": None} if tuned else None)
    precision = 1e-5 if name == "torch" else 1e-10
    np.testing.assert_allclose(now.trials["loss"], stored.trials["loss"], rtol=precision)
    if not tuned:
        pd.testing.assert_frame_equal(now.trials, stored.trials, rtol=precision)
        assert [row["metric"] for row in now.summary["results"]] == [row["metric"] for row in rows]


def test_a_newer_or_damaged_folder_gets_a_clear_message():
    run(out="out")
    summary = Path("out/summary.json")
    summary.write_text(summary.read_text().replace('"format": 1', '"format": 2'))
    assert (
        "has format 2, and this fedbatch reads up to 1. Upgrade"
        in command("report", "out", status=2).stderr
    )
    summary.write_text("{")
    with pytest.raises(fedbatch.InputError, match="is damaged"):
        fedbatch.load("out")
