"""Class metrics on several labels a row, and with ignored labels."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn import metrics
from support import means, model_case
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset
from torch_support import TOKENS, Then, X, Y, fit, made

AT_REST = {"K": 1, "strategies": {"kind": "fedavg", "step": 1e-30}}
ALL = AT_REST | {"metrics": ["auc", "f1", "balanced_accuracy", "worst_client_accuracy"]}
SEVERAL = (X > 0.2).float()


def test_the_case_of_several_labels_has_its_macro_auc_and_f1():
    results = model_case("multi-label", curve_points=0, metrics=["auc", "f1"])
    for name, values in (("auc", [0.757919, 0.966743]), ("f1", [0.469885, 0.814462])):
        assert list(means(results, f"test_{name}").values()) == pytest.approx(values, abs=1e-6)


def masked(outputs, targets):
    known = targets >= 0
    return F.binary_cross_entropy_with_logits(outputs[known], targets[known])


@pytest.mark.parametrize(
    ("last", "loss", "unknown"),
    [
        (nn.Identity(), "cross_entropy", None),
        (nn.Identity(), "cross_entropy", -100),
        (nn.Sigmoid(), nn.BCELoss(), None),
        (nn.Identity(), masked, -1),
        (nn.Identity(), masked, torch.nan),
    ],
)
def test_several_labels_are_scored_one_by_one(last, loss, unknown):
    known = (TOKENS[:, :3] > 1) | (unknown is None)
    items = TensorDataset(X, SEVERAL.where(known, unknown or 0))
    found = fit(made(nn.Linear(3, 3), last), items, ALL | {"tune": {"metric": "f1"}}, loss=loss)
    logits = made(nn.Linear(3, 3))(X).detach()
    columns = [(y[own], z[own]) for y, z, own in zip(SEVERAL.T, logits.T, known.T, strict=True)]
    right = ((logits > 0) == SEVERAL)[known].double().mean().item()
    expected = {
        "loss": masked(logits, SEVERAL.where(known, -1)).item(),
        "accuracy": right,
        "worst_client_accuracy": right,
        "auc": np.mean([metrics.roc_auc_score(y, z) for y, z in columns]),
        "f1": np.mean([metrics.f1_score(y, z > 0) for y, z in columns]),
        "balanced_accuracy": np.mean(
            [metrics.balanced_accuracy_score(y, z > 0) for y, z in columns]
        ),
    }
    assert {name: found[f"test_{name}"] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_a_users_metric_gets_several_labels_and_their_outputs_as_they_are():
    def gap(labels, outputs):
        return np.abs(labels - outputs).mean()

    net = made(nn.Linear(3, 3))
    found = fit(net, TensorDataset(X, SEVERAL), AT_REST | {"metrics": gap})
    assert found["test_gap"] == pytest.approx((SEVERAL - net(X)).abs().mean().item(), rel=1e-5)


def test_one_hot_classes_are_not_taken_for_several_labels():
    items = TensorDataset(X, F.one_hot(Y).float())
    assert "test_accuracy" not in fit(made(nn.Linear(3, 2)), items, AT_REST, loss=F.cross_entropy)


@pytest.mark.parametrize("size", [1, "full"])
@pytest.mark.parametrize("ignored", [-1, 0, 2, 255, 99])
def test_labels_that_the_loss_ignores_count_in_no_metric(ignored, size):
    net, labels = made(nn.Linear(3, 4)), (TOKENS[:, 0] % 4).where(TOKENS[:, 1] > 1, ignored)
    kept = labels != ignored

    def loss(outputs, targets):
        return F.cross_entropy(outputs, targets, ignore_index=ignored)

    datasets = [(TensorDataset(X[own], labels[own]),) * 2 for own in (slice(9), slice(9, None))]
    found = fit(net, keys=ALL | {"batch_size": size}, datasets=datasets, loss=loss)
    truth, guess = labels[kept], net(X)[kept].argmax(1)
    assert found["test_loss"] == pytest.approx(loss(net(X), labels).item(), rel=1e-5)
    assert found["test_accuracy"] == pytest.approx(metrics.accuracy_score(truth, guess))
    assert found["test_f1"] == pytest.approx(metrics.f1_score(truth, guess, average="macro"))


def test_padding_tokens_and_a_tables_ignored_class_are_left_out():
    net = made(nn.Embedding(7, 7), Then(lambda o: SimpleNamespace(logits=o.transpose(1, 2))))
    loss, tags = nn.CrossEntropyLoss(ignore_index=0), TOKENS.flip(1)
    found = fit(net, TensorDataset(TOKENS, tags), AT_REST, loss=lambda o, t: loss(o.logits, t))
    right = (net(TOKENS).logits.argmax(1) == tags)[tags > 0]
    assert found["test_accuracy"] == pytest.approx(right.double().mean().item())

    net, labels = made(nn.Linear(3, 3)), TOKENS[:, 0] % 3
    data = {"path": (X[:12], labels[:12]), "test": (X[12:], labels[12:])}
    found = fit(net, keys=AT_REST | {"M": 1, "data": data}, loss=loss)
    right = (net(X).argmax(1) == labels)[12:][labels[12:] > 0]
    assert found["test_accuracy"] == pytest.approx(right.double().mean().item())
