"""A reported loss is the user's loss on those rows."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support import ROOT, means, model_case
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset
from torch_support import TOKENS, Then, X, Y, by_hand, cohort_of, evaluated, fit, made

import fedbatch
from clients.objectives.neural import profile, reduction
from clients.support.errors import DataError

SORTED = Y.argsort(stable=True)
WEIGHTED = nn.CrossEntropyLoss(torch.tensor([1.0, 9.0]))
LOSSES = {
    "class weights": WEIGHTED,
    "a sum": nn.CrossEntropyLoss(reduction="sum"),
    "ignored labels": nn.CrossEntropyLoss(ignore_index=0),
    "a root": lambda o, t: F.mse_loss(o[:, 0], t.float()).sqrt(),
    "pairs": lambda o, t: ((o[:, None, 0] - o[:, 1]).exp() * (t[:, None] > t)).mean(),
}


class Lazy(TensorDataset):
    """Is asked for each item."""


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(profile, "_MOST_ROWS_EVALUATED", 5)


@pytest.mark.parametrize(
    ("name", "settings", "losses"),
    [
        ("class-weights", {}, [0.574170, 0.483621]),
        ("class-weights", {"objective.datasets": "net.py:shuffled"}, [0.574170, 0.483621]),
        (
            "survival",
            {"objective.datasets": "net.py:large", "batch_size": "full", "metrics": []},
            [3.323808, 3.267703],
        ),
    ],
)
def test_the_cases_give_the_losses_of_a_plain_loop(name, settings, losses, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/cases/models" / name)
    found = means(model_case(name, curve_points=0, **settings), "loss")
    assert list(found.values()) == pytest.approx(losses, abs=1e-6)


@pytest.mark.parametrize("kind", [TensorDataset, Lazy])
@pytest.mark.parametrize("name", LOSSES)
def test_each_clients_loss_is_one_call_on_all_its_rows(name, kind, small_pieces):
    net, loss, rows = made(nn.Linear(3, 2)), LOSSES[name], [SORTED, SORTED[5:-3]]
    cohort = cohort_of(net, [(kind(X[own], Y[own]),) * 2 for own in rows], loss=loss)
    found = evaluated(cohort, roles=("test",), roles_by_fold=("test",), by_client=True)

    def by_hand(rows):
        each = [loss(net(X[own]), Y[own]).item() for own in rows]
        return each, [(Y[own] != getattr(loss, "ignore_index", -1)).sum() for own in rows]

    each, labels = by_hand(rows)
    assert found.loss[0] == pytest.approx(np.average(each, weights=[24, 16]), rel=1e-5)
    tally = found.held_out["test"]
    assert (tally.by_client["loss"] / tally.by_client["rows"])[:, 0] == pytest.approx(
        each, rel=1e-5
    )
    assert tally.sums["loss"][0] == pytest.approx(np.dot(each, labels), rel=1e-5)
    folds = np.split(cohort.evaluators["test"].folds, [24])
    present = np.flatnonzero(found.by_fold["test"].sums["rows"][0])
    assert len(present) > 3
    for fold, rest in zip(present, found.by_fold["test"].without_each_fold(), strict=True):
        each, labels = by_hand([own[f != fold] for own, f in zip(rows, folds, strict=True)])
        assert rest.sums["loss"][0] == pytest.approx(np.dot(each, labels), rel=1e-5)


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        (nn.BatchNorm1d(2, track_running_stats=False), "cross_entropy"),
        (Then(lambda o: (o, o.var())), lambda o, t: WEIGHTED(o[0], t) + o[1]),
        (Then(lambda o: o.T), lambda o, t: WEIGHTED(o.T, t)),
        (Then(lambda o: SimpleNamespace(logits=o)), lambda o, t: WEIGHTED(o.logits, t)),
    ],
)
def test_outputs_that_cannot_be_put_together_come_from_one_batch(last, loss, small_pieces):
    net = made(nn.Linear(3, 2), last)
    found = evaluated(cohort_of(net, [TensorDataset(X[SORTED], Y[SORTED])], loss=loss))
    expected = (F.cross_entropy if isinstance(loss, str) else loss)(net(X), Y)
    assert found.loss[0] == pytest.approx(expected.item(), rel=1e-5)


def test_a_models_own_loss_and_padded_batches_count_all_rows_at_once(small_pieces):
    class Tagger(nn.Linear):
        def forward(self, x, labels):
            return WEIGHTED(super().forward(x).transpose(1, 2), labels)

    def collate(items):
        x, y = (nn.utils.rnn.pad_sequence(part, True, -100) for part in zip(*items, strict=True))
        return {"x": x, "labels": y}

    net = made(Tagger(3, 2))[0]
    items = list(zip(*(t[SORTED].split([1, 5, 2, 3, 4, 1, 6, 2]) for t in (X, Y)), strict=True))
    found = evaluated(cohort_of(net, [items], 2, collate=collate))
    assert found.loss[0] == pytest.approx(net(**collate(items)).item(), rel=1e-5)


def test_outputs_too_large_to_hold_are_averaged_only_under_a_mean(small_pieces, monkeypatch):
    monkeypatch.setattr(reduction, "_VALUES_HELD", 10)
    monkeypatch.setattr("clients.support.memory._NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100))
    net, items = made(nn.Linear(3, 2)), [TensorDataset(X[SORTED], Y[SORTED])]
    found = evaluated(cohort_of(net, items, loss=nn.CrossEntropyLoss()))
    assert found.loss[0] == pytest.approx(F.cross_entropy(net(X), Y).item(), rel=1e-5)
    with pytest.raises(DataError, match="no mean over rows, so it needs a client's 24 rows"):
        cohort_of(net, items, loss=WEIGHTED)


class ProbabilitiesAtRest(nn.Module):
    def forward(self, x):
        return x if self.training else x.softmax(1)


@pytest.mark.parametrize("targets", [Y, F.one_hot(Y) * 0.8 + 0.1])
@pytest.mark.parametrize(
    "last",
    [nn.Softmax(1), Then(lambda o: F.softmax(o, -1)), nn.LogSoftmax(1), ProbabilitiesAtRest()],
)
def test_a_last_softmax_changes_no_number(last, targets):
    def brier(labels, chances):
        return np.mean((labels - chances) ** 2)

    keys = {"metrics": ["auc", brier]} if targets is Y else {}
    trained, loss = by_hand(made(nn.Linear(3, 2)), lambda m: F.cross_entropy(m(X), targets))
    found = fit(made(nn.Linear(3, 2), last), TensorDataset(X, targets), keys)
    assert found["test_loss"] == pytest.approx(loss, rel=1e-5) and not found["warnings"]
    if keys:
        chances = trained(X).softmax(1)[:, 1].detach().numpy()
        assert found["test_brier"] == pytest.approx(brier(Y.numpy(), chances), rel=1e-4)
        assert found["test_auc"] == pytest.approx(roc_auc_score(Y, chances))


SEVERAL = (X > 0).float()


@pytest.mark.parametrize(
    ("last", "targets", "loss"),
    [
        (nn.Sigmoid(), Y, lambda p: F.nll_loss((p / p.sum(1, True)).log(), Y)),
        (nn.Sigmoid(), SEVERAL, lambda p: F.binary_cross_entropy(p, SEVERAL)),
        (nn.Identity(), SEVERAL.long(), lambda o: F.binary_cross_entropy_with_logits(o, SEVERAL)),
        (
            Then(lambda o: o[:, 0]),
            Y.where(X[:, 2] > 0, -100),
            lambda o: F.binary_cross_entropy_with_logits(o[X[:, 2] > 0], Y[X[:, 2] > 0].float()),
        ),
        (
            Then(lambda o: (o[:, None] * X[:3]).softmax(2)),
            TOKENS[:, :3] % 3,
            lambda p: F.nll_loss(p.log().transpose(1, 2), TOKENS[:, :3] % 3),
        ),
    ],
)
def test_the_default_loss_is_the_cross_entropy_that_fits(last, targets, loss):
    net = made(nn.Linear(3, 3), last)
    found = evaluated(cohort_of(net, [TensorDataset(X, targets)]))
    assert found.loss[0] == pytest.approx(loss(net(X)).item(), rel=1e-5)


@pytest.mark.parametrize(
    ("net", "inputs", "targets", "message"),
    [
        (nn.Linear(3, 1), X, 2 * Y - 1, "from 0 to 1 for this model, .* one is -1"),
        (nn.Linear(3, 3), X, X, "To predict numbers, use least_squares"),
        (nn.Linear(3, 3), X, Y + 0.5, "one is [01].5"),
        (nn.Embedding(7, 5), TOKENS, TOKENS % 5, "both axis 1 and the last axis"),
    ],
)
def test_the_default_loss_refuses_what_it_would_misread(net, inputs, targets, message):
    with pytest.raises(DataError, match=message):
        cohort_of(net, [TensorDataset(inputs, targets)])


def test_a_loss_that_compares_rows_is_refused_on_single_rows():
    with pytest.raises(fedbatch.InputError, match="batch_size: is 1, .* every gradient is zero"):
        model_case("survival")


def test_a_run_whose_gradients_are_all_zero_stops_and_says_why():
    items, dead = TensorDataset(X, Y), made(nn.Linear(3, 2), Then(lambda o: (o - 2.5).relu()))
    with pytest.raises(fedbatch.InputError, match="objective.model: .* zero at the start"):
        fit(dead, items)
    with pytest.raises(fedbatch.InputError, match="objective.loss: .* whatever the weights"):
        fit(made(nn.Linear(3, 2), Then(torch.round)), items)
    with pytest.raises(fedbatch.InputError, match="objective.loss: has no gradient"):
        fit(made(nn.Linear(3, 2), Then(torch.detach)), items)
    with pytest.raises(fedbatch.RunError, match="zero at the start"):
        fit(made(nn.Linear(3, 2, bias=False), nn.Linear(2, 2, bias=False)), items, {"x0": 0})


def test_clients_without_a_gradient_stop_no_run_while_another_has_one():
    datasets = [TensorDataset(X, 0 * Y)] * 9 + [TensorDataset(X, Y)]
    found = fit(made(nn.Linear(3, 2)), datasets=datasets, loss=LOSSES["pairs"])
    assert 0 < found["loss"] < LOSSES["pairs"](made(nn.Linear(3, 2))(X), Y) / 10 * 0.9
