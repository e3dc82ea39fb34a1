"""Masked runs against local ones, and what they refuse."""

import io
import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import ScriptedGrid, deployed
from sites import Eavesdropped, own_models, write_sites
from sklearn.metrics import roc_auc_score
from support import SMALL, assert_same_numbers, command, run

from clients.data.histograms import FIRST_EDGES, binned_auc, finer_edges, histograms
from fedbatch import InputError, RunError
from fedbatch.engine import codec
from fedbatch.engine.cache import Cache
from fedbatch.experiment.problems.problem_info import Weighting, learn_problem, settle
from fedbatch.runtimes.flower import fleet, host
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.scenario.source import read_source

MASKED = SMALL | {"secure_aggregation": True, "trials": 4}
WITH_STATE = [
    {"kind": "scaffold"},
    {"kind": "feddyn", "alpha": 0.5},
    {"kind": "fedavg", "compress": {"kind": "top_k", "k": 2}, "feedback": "ef"},
    {"kind": "batched_fl", "compress": {"kind": "top_k", "k": 2}, "feedback": "ef21"},
    {"kind": "fedavg", "personal": "ditto", "output": "last", "label": "ditto"},
    {"kind": "fedavg", "personal": "fine_tune", "label": "tuned"},
    {"kind": "mr_mtl"},
]


@pytest.mark.parametrize(
    "keys",
    [
        {"strategies": [each | {"step": 0.1} for each in WITH_STATE]},
        {"strategies": ["batched_fl", "scaffold"], "tune": {"budget": 40, "trials": 2}, "K": 3},
        {"M": 12, "participation": 0.5, "strategies": {"kind": "scaffold", "step": 0.1}},
        {"x0": 1e100, "strategies": {"kind": "fedavg", "step": 0.1, "output": "average"}},
    ],
    ids=["state", "tuning", "some clients", "huge"],
)
def test_masks_change_no_number(keys):
    found = deployed(ScriptedGrid(), MASKED | keys)
    assert found.summary["secure_aggregation"]
    assert_same_numbers(found, expected := run(MASKED | keys))
    assert not expected.summary["secure_aggregation"]


def test_lanes_that_blow_up_or_diverge_do_so_as_in_a_local_run():
    methods = [{"kind": "fedavg", "step": step} for step in (0.1, 30.0, 1e4, 1e30)]
    found, expected = (
        go(MASKED | {"strategies": methods}) for go in (lambda k: deployed(ScriptedGrid(), k), run)
    )
    assert np.isinf(expected.trials["loss"]).any() and 1e100 < expected.trials["loss"][8] < np.inf
    np.testing.assert_allclose(found.trials["loss"], expected.trials["loss"], rtol=1e-10)


def test_a_loss_near_zero_keeps_its_digits():
    keys = MASKED | {"x0": 1e-60, "noise": "none", "strategies": {"kind": "fedavg", "step": 0.1}}
    Path("rows").write_text("".join(f"0 1:{n % 5 + 1} 2:{n % 3}\n" for n in range(20)))
    keys |= {"objective": "least_squares", "data": {"path": "rows"}, "heterogeneity": 0}
    found, expected = deployed(ScriptedGrid(), keys).trials["loss"], run(keys).trials["loss"]
    assert 0 < expected[0] < 1e-100
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_sites_have_masks_unasked_and_keep_their_own_models():
    keys = write_sites() | {"baselines": [{"kind": "alone", "step": 0.1}], "metrics": ["f1"]}
    keys["strategies"] = {"kind": "fedavg", "step": 0.2, "personal": "ditto", "label": "../ditto"}
    found, expected = deployed(ScriptedGrid(parts=4), keys, out=Path("out")), run(keys, out="local")
    assert found.summary["secure_aggregation"] and "own" not in found.models[0]
    assert_same_numbers(found, expected)
    assert found.summary["gains"][0]["text"] == expected.summary["gains"][0]["text"]
    (file,) = (path for path in own_models() if "ditto-client-2" in path.name)
    assert file.parts[0] == "site-2" and len(own_models()) == 8
    theirs, ours = (
        pd.read_csv(io.StringIO(command("predict", model, "site2.csv").stdout))
        for model in (file, "local")
    )
    pd.testing.assert_frame_equal(theirs, ours, rtol=1e-9)
    assert (
        "at their sites"
        in command("predict", "out", "site2.csv", "--client", "site2", status=2).stderr
    )
    assert (
        "neither a results folder" in command("predict", "site2.csv", "site2.csv", status=2).stderr
    )


def test_a_network_agrees_and_its_own_layers_stay_at_the_sites():
    pytest.importorskip("torch")
    keys = write_sites((40, 50)) | {
        "objective": {"kind": "torch", "hidden": [4]},
        "K": 2,
        "trials": 1,
    }
    keys["strategies"] = [
        {"kind": "scaffold", "step": 0.1},
        {"kind": "fedavg", "step": 0.1, "personal": {"kind": "layers", "names": ["intercept"]}},
    ]
    found, expected = deployed(ScriptedGrid(parts=2), keys, out=Path("out")), run(keys)
    np.testing.assert_allclose(found.trials["test_loss"], expected.trials["test_loss"], rtol=1e-9)
    np.testing.assert_allclose(found.models[0]["x"], expected.models[0]["x"], rtol=1e-9)
    assert len(list(Path().glob("site-*/models/*.pt"))) == 2
    assert [path.name for path in Path("out").rglob("*.pt")] == ["0.pt"]


def surveyed(keys):
    problem = read_source(keys).validate().problem
    runtime = FlowerRuntime(Eavesdropped(), Terms(masked=True), Cache(None, "deployment"), print)
    surveys, description = runtime.survey(problem, {})
    return (
        settle(problem, surveys.sites, surveys.summed)[1],
        description,
        learn_problem(problem, Weighting("size")),
    )


@pytest.mark.parametrize("form", ["table", "libsvm"])
def test_features_are_prepared_from_sums_as_from_each_sites_statistics(form):
    keys = write_sites()
    for site, path in enumerate(keys["data"]["path"]):
        if form == "libsvm":
            Path(path).write_text(
                "".join(f"{n % 2} 1:{n}e3 {site + 2}:{n % 7 + 1}\n" for n in range(30))
            )
        elif site == 1:
            frame = pd.read_csv(path)
            frame.assign(a=np.nan, ward=np.nan)[frame.columns[::-1]].to_csv(path, index=False)
    keys["data"] |= (
        {"format": "libsvm", "standardize": True} if form == "libsvm" else {"target": "y"}
    )
    prepared, description, local = surveyed(keys)
    for name, value in json.loads(local.preparation.text).items():
        is_numbers = name in ("fill", "center", "scale")
        assert getattr(prepared, name) == (pytest.approx(value, rel=1e-11) if is_numbers else value)
    assert description.curvature == pytest.approx([local.description.curvature.mean()] * 4)


def test_a_site_with_few_test_rows_tells_no_scores_and_none_follow_by_subtraction():
    keys, grid = write_sites((12, 90, 75, 120)), Eavesdropped()
    found, expected = deployed(grid, keys), run(keys)
    assert_same_numbers(found, expected)
    scores, local = (
        each.summary["results"][0]["by_client"]["test_loss"] for each in (found, expected)
    )
    assert [score == pytest.approx(own) for score, own in zip(scores, local, strict=True)] == [
        0,
        1,
        0,
        1,
    ]
    assert "site0.csv, site2.csv gave no test scores" in " ".join(found.summary["notes"])


@pytest.mark.parametrize(("classes", "masked"), [(2, True), (3, True), (2, False)])
def test_the_auc_of_sites_is_within_its_stated_precision(classes, masked):
    keys = write_sites((600, 900, 750, 300), classes) | {
        "tune": {"metric": "test_auc"},
        "secure_aggregation": masked,
    }
    grid = Eavesdropped()
    found, expected = deployed(grid, keys), run(keys)
    (stated,) = map(float, re.findall(r"within ([\d.]+) of", " ".join(found.summary["notes"])))
    assert abs(found.trials["test_auc"] - expected.trials["test_auc"]).max() <= stated <= 0.001
    by_client = (each.summary["results"][0]["by_client"]["test_auc"] for each in (found, expected))
    np.testing.assert_allclose(*by_client, atol=0.02)
    assert not any(b"targets" in data for *_, data in grid.log)


def test_the_stated_precision_holds_where_scores_crowd():
    random = np.random.default_rng(1)
    for centre, spread in [(0, 1), (0, 1e-3), (-4, 0.05), (30, 20)]:
        noise, labels = random.normal(size=500), random.random(500) < 0.3
        scores = centre + spread * (noise + labels)
        edges = FIRST_EDGES
        for _ in range(3):
            counts = histograms(labels[:, None], scores[:, None], edges, np.zeros(500, int), 1)
            (auc,), (doubt,), (edges,) = *binned_auc(counts), finer_edges(counts, edges)
            assert abs(auc - roc_auc_score(labels, scores)) <= doubt + 1e-12
        assert doubt < 0.001 or centre == 30  # logits beyond 40 share a bin


@pytest.mark.parametrize(("classes", "masked"), [(2, True), (3, True), (2, False)])
def test_the_auc_is_as_precise_for_a_model_whose_scores_hardly_differ(classes, masked):
    keys = write_sites((300, 400, 500, 200), classes) | {
        "x0": 0,
        "metrics": "auc",
        "strategies": [{"kind": "batched_fl", "step": step} for step in (1e-6, 1e-3, 1.0)],
        "secure_aggregation": masked,
    }
    found, expected = deployed(ScriptedGrid(), keys), run(keys)
    np.testing.assert_allclose(found.trials["test_auc"], expected.trials["test_auc"], atol=0.001)
    curves = (each.curves.query("metric == 'test_auc'")["mean"] for each in (found, expected))
    np.testing.assert_allclose(*curves, atol=0.01)


def test_recording_the_auc_changes_no_verdict_on_another_metric():
    strategies = [{"kind": "fedavg", "step": 0.3}, {"kind": "batched_fl", "step": 0.02}]
    keys = write_sites((200, 60, 45, 30)) | {
        "strategies": strategies,
        "trials": 6,
        "metrics": "auc",
    }
    found, expected = (
        each.summary["comparisons"][0]["lead"]
        for each in (deployed(ScriptedGrid(), keys), run(keys))
    )
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"M": 1, "heterogeneity": 0}, "at least two nodes"),
        ({"strategies": {"kind": "fedavg", "aggregate": "median"}}, "needs each single message"),
        ({"strategies": {"kind": "flower", "strategy": "FedAvg"}}, "a Flower strategy"),
        ({"strategies": "fedbuff", "cost": {"round_seconds": 1}}, "a buffer"),
        ({"faulty": "sign_flip"}, "forges single messages"),
        ({"participation": 0.5}, "one node alone"),
        (
            {"strategies": {"kind": "fedavg", "wait_for": 0.75}, "cost": {"round_seconds": 1}},
            "a modelled clock",
        ),
        ({"sweep": {"participation": [0.75, 1]}}, "could be subtracted"),
        ({"work": [3, 3, 3, 6], "H": None}, "single it out"),
        ({"dropout": 0.1}, "one node alone"),
        ({"participation": 0.75, "noise": "none"}, "exact gradients"),
        ({"participation": 0.75, "strategies": WITH_STATE[3]}, "as ef21 does"),
        ({"sweep": {"secure_aggregation": [True, False]}}, "the same at every point"),
    ],
)
def test_what_needs_single_messages_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        deployed(ScriptedGrid(), MASKED | keys)


@pytest.mark.parametrize(
    ("sizes", "keys", "cause"),
    [
        ((60, 90), {"sweep": {"weights": ["size", "uniform"]}}, "could be subtracted"),
        (
            (8, 8, 90, 90),
            {"absent": {"clients": [2, 3], "first": 5, "last": 5}},
            "fewer than 5 test",
        ),
        ((12, 90), {"metrics": "auc"}, "two sites in each round with 5 test"),
    ],
)
def test_sums_that_would_tell_of_one_site_or_a_few_rows_are_refused(sizes, keys, cause):
    with pytest.raises(InputError, match=cause):
        deployed(ScriptedGrid(parts=len(sizes)), write_sites(sizes) | keys)


def test_a_round_that_has_one_site_after_all_is_never_asked():
    grid = Eavesdropped()
    with pytest.raises(RunError, match="at least two nodes"):
        deployed(grid, MASKED | {"absent": {"clients": [0, 1, 2], "first": 1, "last": 1}})
    assert len(grid.log) == 2 * 4  # a greeting and a description


def test_a_site_can_insist_on_masks():
    keys = write_sites() | {"secure_aggregation": False}
    assert not deployed(ScriptedGrid(), keys).summary["secure_aggregation"]
    with pytest.raises(RunError, match="node 2 failed: its administrator insists"):
        deployed(ScriptedGrid(masks="required"), keys | {"seed": 1})
    assert deployed(ScriptedGrid(masks="required"), write_sites()).summary["secure_aggregation"]


def test_a_sum_that_never_fits_ends_with_one_message(monkeypatch):
    sizes, describe = itertools.cycle([1e100] * 3 + [1e-100] * 3), host.Host.answer
    monkeypatch.setattr(
        host.Host,
        "answer",
        lambda *given: replace(describe(*given), curvature=np.array([next(sizes)])),
    )
    with pytest.raises(RunError, match="^a masked sum overflowed[^\n]*$"):
        deployed(ScriptedGrid(), MASKED)


def test_a_node_without_the_feature_is_named(monkeypatch):
    old = codec.encode({"partition": 0, "partitions": 3, "replies": {}})
    monkeypatch.setattr(host, "answer", lambda *_: old)
    with pytest.raises(RunError, match="^the node .* does not run this build of fedbatch[^\n]*$"):
        deployed(ScriptedGrid(), MASKED)


@pytest.mark.parametrize("fault", ["lost", "unheard", "half uploaded", "restarts"])
def test_a_fault_under_masks_changes_no_number(fault, monkeypatch):
    monkeypatch.setattr(fleet, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(fleet, "_REPORT_SECONDS", 0.05)
    keys = MASKED | {"strategies": {"kind": "scaffold", "step": 0.1}}
    assert_same_numbers(deployed(ScriptedGrid({(89, 5): fault}), keys), run(keys))


def test_sealed_state_resumes_and_a_lost_secret_is_named():
    keys = MASKED | {"strategies": {"kind": "scaffold", "step": 0.1}}
    with pytest.raises(RunError, match="went offline"):
        deployed(ScriptedGrid({(89, 7): "dies"}), keys, deadline=1)
    with pytest.raises(RunError, match="sealed with another secret"):
        deployed(ScriptedGrid(**{"site-dir": "new"}), keys)
    assert_same_numbers(deployed(grid := ScriptedGrid(), keys), run(keys))
    assert grid.received.count(90) < SMALL["K"]


@pytest.mark.parametrize("masked", [True, False])
def test_the_results_hold_no_sites_labels_or_gradient_though_the_command_has_its_file(masked):
    found = deployed(
        ScriptedGrid(), write_sites() | {"secure_aggregation": masked}, out=Path("out")
    )
    (problem,) = found.summary["problems"]
    assert [bool(problem.get(key)) for key in ("labels", "clients")] == [not masked] * 2


def test_no_site_is_told_of_anothers_gaps():
    grid = Eavesdropped()
    assert "7 of 60 in site0.csv" in " ".join(deployed(grid, write_sites()).summary["warnings"])
    assert not any("7 of 60" in str(batch) for _, _, batch, *_ in grid.log)


@pytest.mark.parametrize(
    ("quorum", "cure"), [(1, "--quorum must be at least 2"), (2, "may have 3, 15. Raise --quorum")]
)
def test_a_quorum_that_is_too_small_for_masks_is_named(quorum, cure):
    with pytest.raises(InputError, match=cure):
        deployed(ScriptedGrid(), write_sites((12, 60, 80, 80)) | {"metrics": "auc"}, quorum=quorum)
