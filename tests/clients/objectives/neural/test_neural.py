"""What goes wrong with torch models in other frameworks."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scripted import ScriptedGrid, deployed
from support import assert_same_numbers, finals, run

import fedbatch
from clients.objectives.neural import agreement, building, perceptron
from clients.objectives.neural.trainer import Trainer
from clients.protocol.calls import DescentCall
from clients.protocol.requests import Samples
from clients.protocol.turns import Turns
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

MODELS = """
import torch
from torch import nn

def normed():
    return nn.Sequential(nn.BatchNorm1d(2, momentum=0.5), nn.Linear(2, 2)).double()

def dropping():
    return nn.Sequential(nn.Linear(2, 30), nn.Dropout(0.5), nn.Linear(30, 2))

def frozen_and_tied():
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))
    net[0].requires_grad_(False)
    net[3].weight = net[1].weight
    return net

def affine():
    return nn.Linear(2, 2, bias=False).double()

def datasets(client, M):
    inputs = torch.randn(10 + 30 * client, 2)
    made = torch.utils.data.TensorDataset(inputs, (inputs[:, 0] > 0).long())
    return made, made

def one_logit():
    return nn.Sequential(nn.BatchNorm1d(2).eval(), nn.Linear(2, 1))

def binary(outputs, targets):
    return nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], targets)

def hinge(outputs, targets):
    return nn.functional.multi_margin_loss(outputs, targets)
"""
X = np.random.default_rng(0).normal(size=(50, 2)) + np.repeat([[0, 0], [5, 1]], [10, 40], axis=0)
Y = np.arange(50) % 2


@pytest.fixture(autouse=True)
def _files():
    Path("models.py").write_text(MODELS)
    Path("rows.csv").write_text(
        "who,a,b,y\n" + "".join(f"{'pq'[i >= 10]},{a},{b},{Y[i]}\n" for i, (a, b) in enumerate(X))
    )


def scenario(factory, kind="fedavg", **keys):
    data = {"path": "rows.csv", "split": {"kind": "column", "name": "who"}}
    objective = {"kind": "torch", "model": f"models.py:{factory}"}
    return {
        "H": 3,
        "K": 2,
        "batch_size": 4,
        "objective": objective,
        "data": data,
        "strategies": [{"kind": kind, "step": 0.1}],
    } | keys


def saved(factory, keys):
    results, module = run(keys, out="out"), runpy.run_path("models.py")[factory]()
    module.load_state_dict(torch.load("out/state_dicts/0.pt", weights_only=True))
    return results, module.eval()


@pytest.mark.parametrize("kind", ["batched_fl", "fedavg", "fedavgm", "fedadam", "scaffold"])
def test_batch_norm_statistics_are_averaged_by_rows_and_never_optimized(kind):
    _, (norm, _) = saved("normed", scenario("normed", kind, batch_size="full"))
    np.testing.assert_allclose(norm.running_mean, (1 - 0.5**6) * X.mean(axis=0), rtol=1e-12)
    assert norm.num_batches_tracked.dtype == torch.int64 and norm.num_batches_tracked == 6


def test_a_client_with_ten_rows_takes_all_its_steps():
    _, (norm, _) = saved("normed", scenario("normed", H=50, K=1, batch_size=32))
    assert norm.num_batches_tracked == 50


def test_frozen_parameters_stay_and_tied_ones_count_once():
    results, trained = saved("frozen_and_tied", scenario("frozen_and_tied", K=20))
    assert (
        results.summary["results"][0]["dim"] == 8
        and results.summary["results"][0]["bytes"] == 2 * 20 * 2 * 8 * 4
    )
    loss = torch.nn.functional.cross_entropy(trained(torch.tensor(X).float()), torch.tensor(Y))
    assert (
        finals(results, "loss")[0][0] == pytest.approx(loss.item(), rel=1e-5)
        and loss < results.summary["results"][0]["start"]
    )
    run(scenario("frozen_and_tied", K=1), out="early")
    assert torch.equal(torch.load("early/state_dicts/0.pt")["0.weight"], trained[0].weight)


def test_dropout_follows_the_seed_and_is_off_in_evaluation():
    keys, before = scenario("dropping", batch_size="full", trials=4), torch.get_rng_state()
    results = fedbatch.run(keys, jobs=3)
    assert torch.equal(before, torch.get_rng_state()) and len(set(finals(results, "loss")[0])) == 4
    again, trained = saved("dropping", keys)
    assert_same_numbers(results, again)
    loss = torch.nn.functional.cross_entropy(trained(torch.tensor(X).float()), torch.tensor(Y))
    assert finals(results, "loss")[0][0] == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "batched_fl", "schedule": "linear"},
        {"kind": "minibatch", "pooled": True},
        {"kind": "fedprox", "momentum": 0.5, "schedule": "cosine", "output": "average"},
        {"kind": "scaffold"},
    ],
)
def test_a_linear_module_equals_our_softmax(method):
    keys = scenario("affine", H=None, epochs=1, x0=0, strategies=[method | {"step": 0.1}], trials=2)
    keys["data"]["standardize"] = False
    through_torch = run(keys, objective=keys["objective"] | {"l2": 0.1}, noise="none")
    ours = run(keys, objective={"kind": "softmax", "l2": 0.1, "intercept": False}, noise="none")
    assert ours.summary["results"][0]["H"] == 6  # 25 rows on average, in batches of 4
    np.testing.assert_allclose(finals(through_torch, "loss"), finals(ours, "loss"), rtol=1e-12)


@pytest.mark.parametrize("kind", ["batched_fl", "fedavg", "fedprox"])
@pytest.mark.parametrize("hidden", [[], [7, 5]])
def test_the_mlps_own_backward_pass_equals_autograd(kind, hidden, monkeypatch):
    keys = scenario("", kind, objective={"kind": "torch", "hidden": hidden, "l2": 0.1}, K=4)
    monkeypatch.setattr(agreement, "agrees", lambda *_: False)
    with monkeypatch.context() as patch:
        patch.delattr(Trainer, "gradients")
        by_hand = run(keys).models[0]["x"]
    monkeypatch.setattr(building, "PerceptronTrainer", Trainer)
    np.testing.assert_allclose(by_hand, run(keys).models[0]["x"], rtol=1e-5, atol=1e-7)


def test_turns_that_step_together_keep_their_own_models_steps_and_rows(monkeypatch):
    def cohort():
        keys = scenario("", objective={"kind": "torch", "hidden": [7, 5], "l2": 0.1})
        return whole_cohort(make_plan(read_source(keys)).planned_cells[0].info.problem)

    by_hand = cohort()
    monkeypatch.setattr(building, "PerceptronTrainer", Trainer)
    plain = cohort()
    assert type(plain.trainer) is not type(by_hand.trainer)
    monkeypatch.setattr(perceptron, "_VALUES_ABREAST", 3 * plain.dim)
    x = np.random.default_rng(0).normal(size=(4, plain.dim)) / 2
    turns = Turns(
        clients=np.array([0, 0, 1, 1, 1]),
        lanes=np.array([0, 2, 0, 1, 2]),
        counts=np.full(5, 3),
        weights=np.array([0.1, 0.2, 0.3, 0.4, 0.5]),
    )
    samples, steps = Samples("run", np.arange(4), 6), np.array([0.03, 0.1, 0.3, 1])
    call = DescentCall(x, samples, turns, steps, np.array([1, 0.5, 0.2]), np.zeros((4, 0)))
    np.testing.assert_allclose(by_hand.descend(call).result, plain.descend(call).result, atol=1e-6)


def test_own_datasets_and_loss_agree_on_flower():
    objective = {
        "kind": "torch",
        "model": "models.py:dropping",
        "loss": "models.py:hinge",
        "datasets": "models.py:datasets",
    }
    keys = scenario("", M=3, K=10, data=None, objective=objective)
    results = run(keys)
    assert (
        results.summary["problems"][0]["rows"] == [10, 40, 70]
        and finals(results, "test_accuracy")[0][0] > 0.85
    )
    np.testing.assert_allclose(
        finals(deployed(ScriptedGrid(), keys), "loss"), finals(results, "loss"), rtol=1e-6
    )


def test_one_logit_tells_two_classes_apart_and_a_resting_layer_stays_so():
    keys = scenario(
        "one_logit",
        M=2,
        K=60,
        data={"path": "rows.csv", "target": "who", "features": ["a", "b"], "test": 0.3},
    )
    keys["objective"]["loss"] = "models.py:binary"
    results, (norm, _) = saved("one_logit", keys)
    assert finals(results, "test_accuracy")[0][0] > 0.9 and not norm.running_mean.any()
    keys["data"] = {"path": "rows.csv", "target": "a", "features": ["b", "y"]}
    with pytest.raises(fedbatch.InputError, match="1 outputs for 50 classes"):
        run(keys)


def test_the_cnn_learns_digits():
    keys = scenario(
        "",
        M=2,
        K=6,
        H=20,
        batch_size=16,
        objective={"kind": "torch", "model": "cnn"},
        data={"name": "digits"},
    )
    (row,) = run(keys, strategies=[{"kind": "fedavg", "step": 0.3}], curve_points=0).summary[
        "results"
    ]
    assert row["score"] < row["start"] / 3


def test_a_missing_torch_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(
        fedbatch.InputError, match="needs torch, which is not installed. Install it with"
    ):
        fedbatch.run("digits")
