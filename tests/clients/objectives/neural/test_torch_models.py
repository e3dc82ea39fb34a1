"""Ordinary torch set-ups, each held against a plain loop or a direct computation."""

import copy
import json
import random
import runpy
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import command, run
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset
from torch_support import TOKENS, Then, X, Y, by_hand, fit, made

import fedbatch
from clients.objectives.neural.flat import Flat

ONE_COLUMN = {
    "probability": (
        [nn.Sigmoid()],
        lambda o, t: F.binary_cross_entropy(o[:, 0], t),
        Y.float(),
        0.5,
    ),
    "flat logit": ([nn.Flatten(0)], F.binary_cross_entropy_with_logits, Y.float(), 0),
    "labels as a column": ([], nn.BCEWithLogitsLoss(), Y.float()[:, None], 0),
    "squares of 0 and 1": ([], lambda o, t: F.mse_loss(o[:, 0], t) / 2, Y.float(), 0.5),
    "squares of signs": ([], lambda o, t: F.mse_loss(o[:, 0], 2 * t - 1) / 2, Y.float(), 0),
}


@pytest.mark.parametrize("name", ONE_COLUMN)
def test_one_column_is_cut_where_its_loss_says(name):
    last, loss, targets, threshold = ONE_COLUMN[name]
    net = made(nn.Linear(3, 1), *last)
    trained, expected = by_hand(net, lambda m: loss(m(X), targets))
    found = fit(net, TensorDataset(X, targets), loss=loss)
    assert found["loss"] == pytest.approx(expected, rel=1e-5)
    right = (trained(X).ravel() > threshold) == Y
    assert (
        found["test_accuracy"] == pytest.approx(right.double().mean().item()) and right.sum() > 20
    )


@pytest.mark.parametrize("loss", ["cross_entropy", nn.BCEWithLogitsLoss(), nn.MSELoss()])
def test_flat_integer_labels_are_never_broadcast_against_a_column(loss):
    net, function = (
        made(nn.Linear(3, 1)),
        F.binary_cross_entropy_with_logits if isinstance(loss, str) else loss,
    )
    _, expected = by_hand(net, lambda m: function(m(X), Y.float()[:, None]))
    assert fit(net, TensorDataset(X, Y), loss=loss)["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("wrap", "items"),
    [
        (lambda o: o, TensorDataset(X, Y[:, None])),
        (lambda o: o, TensorDataset(X, Y.float())),
        (lambda o: {"logits": o, "hidden": 2 * o}, TensorDataset(X, Y)),
        (lambda o: SimpleNamespace(logits=o), TensorDataset(X, Y)),
        (lambda o: (o,), list(zip(X.double().numpy(), Y.tolist(), strict=True))),
        (
            lambda o: o,
            [{"x": x, "id": "a", "Label": y} for x, y in zip(X.tolist(), Y.tolist(), strict=True)],
        ),
    ],
)
def test_outputs_and_items_of_any_form_give_the_same_run(wrap, items):
    trained, expected = by_hand(made(nn.Linear(3, 2)), lambda m: F.cross_entropy(m(X), Y))
    found = fit(made(nn.Linear(3, 2), Then(wrap)), items)
    assert found["test_loss"] == pytest.approx(expected, rel=1e-5)
    assert found["test_accuracy"] == pytest.approx(
        (trained(X).argmax(1) == Y).double().mean().item()
    )


def test_outputs_that_cannot_be_read_get_a_warning_or_a_refusal():
    heads = made(nn.Linear(3, 4), Then(lambda o: o.split(2, 1)))
    found = fit(heads, TensorDataset(X, Y), loss=lambda o, t: sum(F.cross_entropy(h, t) for h in o))
    assert "test_accuracy" not in found and "Accuracy is left out" in found["warnings"]
    assert "test_accuracy" in fit(
        heads, TensorDataset(X, Y), loss=lambda o, t: F.cross_entropy(o[1], t)
    )
    with pytest.raises(fedbatch.InputError, match="several of which fit"):
        fit(heads, TensorDataset(X, Y))


def test_unclear_fields_are_asked_for():
    items = [{"a": x, "b": -x, "digit": y} for x, y in zip(X, Y, strict=True)]
    net = made(nn.Linear(3, 2))
    with pytest.raises(fedbatch.InputError, match="objective.label: must name .* a, b, digit"):
        fit(net, items)
    with pytest.raises(fedbatch.InputError, match="objective.inputs: must list"):
        fit(net, items, label="digit")
    assert (
        fit(net, items, label="digit", inputs="a")["loss"] == fit(net, TensorDataset(X, Y))["loss"]
    )


class NextToken(nn.Module):
    """Takes its labels and shifts them, as Hugging Face's language models do."""

    def __init__(self):
        super().__init__()
        self.table = made(nn.Embedding(7, 7))

    def forward(self, input_ids, attention_mask=None, labels=None):
        logits = self.table(input_ids)
        loss = F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
        return {"loss": loss, "logits": logits}


def test_tokens_of_unequal_lengths_count_one_each():
    def collate(items):
        ids = nn.utils.rnn.pad_sequence([item["ids"] for item in items], True, -100)
        return {"input_ids": ids.clamp(min=0), "attention_mask": ids >= 0, "labels": ids}

    items = [{"ids": row[: 2 + i % 4]} for i, row in enumerate(TOKENS)]
    whole, keys = collate(items), {"metrics": "perplexity"}
    trained, expected = by_hand(NextToken(), lambda m: m(**whole)["loss"])
    found = fit(NextToken(), items, keys, collate=collate)
    following = whole["labels"][:, 1:]
    right = (trained(**whole)["logits"][:, :-1].argmax(2) == following)[following >= 0]
    assert found["test_accuracy"] == pytest.approx(right.double().mean().item())
    assert found["test_perplexity"] == pytest.approx(np.exp(expected), rel=1e-5)
    keys |= {"batch_size": 5, "strategies": {"kind": "fedavg", "step": 1e-30}}
    assert fit(trained, items, keys, collate=collate)["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_label_for_each_token_takes_the_built_in_loss():
    net, tags = made(nn.Embedding(7, 3)), TOKENS % 3
    _, expected = by_hand(net, lambda m: F.cross_entropy(m(TOKENS).flatten(0, 1), tags.flatten()))
    assert fit(net, TensorDataset(TOKENS, tags))["test_loss"] == pytest.approx(expected, rel=1e-5)


def test_integer_rows_reach_an_embedding_and_their_targets_keep_their_numbers():
    net, targets = (
        made(nn.Embedding(7, 2), nn.Flatten(), nn.Linear(10, 7)),
        2 + 4 * (TOKENS[:, 0] > 2),
    )
    _, expected = by_hand(net, lambda m: F.cross_entropy(m(TOKENS), targets))
    found = fit(net, keys={"M": 1, "data": (TOKENS, targets)})
    assert found["loss"] == pytest.approx(expected, rel=1e-5)


def test_ragged_items_are_evaluated_as_they_are_trained():
    bags = [(x.repeat(1 + i % 3, 1), y) for i, (x, y) in enumerate(zip(X, Y, strict=True))]
    pooled = fit(made(Then(lambda bag: bag.mean(1)), nn.Linear(3, 2)), bags, {"batch_size": 1})
    plain = fit(made(nn.Linear(3, 2)), TensorDataset(X, Y), {"batch_size": 1})
    assert pooled["test_loss"] == pytest.approx(plain["test_loss"], rel=1e-5)
    with pytest.raises(fedbatch.InputError, match="objective.collate: the items differ in shape"):
        fit(made(nn.Linear(3, 2)), bags, {"batch_size": 2})


def test_half_precision_gradients_are_summed_in_float32():
    net, items = made(nn.Linear(3, 2)).bfloat16(), TensorDataset(X.bfloat16(), Y)
    step = {"K": 1, "strategies": {"kind": "batched_fl", "step": 0.5}}
    assert fit(net, items, step | {"H": 512})["loss"] == fit(net, items, step | {"H": 1})["loss"]


def test_an_error_on_blown_up_numbers_is_divergence():
    net = made(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 8), nn.Linear(8, 1), nn.Sigmoid())
    for size in ("full", 4):
        keys = {"strategies": {"kind": "fedavg", "step": 1e30}, "batch_size": size, "trials": 8}
        assert fit(net, TensorDataset(X, Y.float()), keys, loss=nn.BCELoss())["loss"] == np.inf


def test_any_other_error_names_the_line_and_the_client():
    class Faulty(list):
        def __getitem__(self, index):
            return X[index % 24], Y[index % 24] + 1 // (index != 199)

    objective = {
        "datasets": [TensorDataset(X, Y), Faulty(range(200))],
        "loss": lambda o, t: o.mean(),
    }
    with pytest.raises(
        fedbatch.RunError, match=r"models.py, line \d+, raised ZeroDivisionError as client 1"
    ):
        fit(made(nn.Linear(3, 3)), keys={"batch_size": 2}, **objective)
    lonely = [TensorDataset(X, Y), TensorDataset(X[:1], Y[:1])]
    with pytest.raises(fedbatch.InputError, match="client 1 .* more than 1 value per channel"):
        fit(made(nn.BatchNorm1d(3), nn.Linear(3, 2)), datasets=lonely)


@pytest.mark.parametrize("layers", ["Linear(3, 1), Sigmoid()", "Linear(3, 2), Softmax(1)"])
def test_predictions_read_probabilities_as_probabilities(layers):
    np.savez("rows.npz", X=X.numpy(), y=Y.numpy())
    Path("nets.py").write_text(f"from torch.nn import *\ndef build(): return Sequential({layers})")
    objective = {"kind": "torch", "model": "nets.py:build"}
    keys = {"M": 1, "H": 9, "K": 9, "strategies": {"kind": "fedavg", "step": 1}}
    run(keys, objective=objective, data={"path": "rows.npz"}, out="out")
    net = runpy.run_path("nets.py")["build"]()
    net.load_state_dict(torch.load("out/state_dicts/0.pt"))
    chances = net(X).detach().numpy()[:, -1]
    found = np.loadtxt(command("predict", "out", "rows.npz").stdout.splitlines()[1:], delimiter=",")
    np.testing.assert_allclose(found.T, [chances > 0.5, 1 - chances, chances], 1e-5, 1e-7)
    assert set(found[:, 0]) == {0, 1}


def test_an_adapter_alone_is_sent_and_saved_and_a_run_can_start_from_it():
    net = made(nn.Linear(3, 50).requires_grad_(False), nn.Linear(50, 2))
    net.register_buffer("positions", torch.arange(99), persistent=False)
    before, objective = copy.deepcopy(net.state_dict()), {"kind": "torch", "model": net}
    keys = {"M": 2, "H": 2, "K": 3, "data": (X, Y), "strategies": {"kind": "fedavg", "step": 0.1}}
    (first,) = run(keys, objective=objective, out="out").summary["results"]
    assert first["bytes_up"] == 2 * 3 * 102 * 4
    assert list(torch.load("out/state_dicts/0.pt")) == ["1.weight", "1.bias"]
    assert Flat(net).module[0].weight is net[0].weight
    for initial in ("out/state_dicts/0.pt", torch.load("out/state_dicts/0.pt")):
        (second,) = run(keys, objective=objective | {"initial": initial}).summary["results"]
        assert second["start"] == pytest.approx(first["score"], rel=1e-6)
    assert all(torch.equal(before[name], values) for name, values in net.state_dict().items())
    Path("text.pt").write_text(json.dumps([1]))
    for initial, message in (
        ("text.pt", "is not a state_dict"),
        ({"1.wieght": torch.zeros(1)}, "Did you mean 1.weight"),
        ({"1.bias": torch.zeros(3)}, r"1.bias is \[3\]"),
    ):
        with pytest.raises(fedbatch.InputError, match=message):
            run(keys, objective=objective | {"initial": initial})


def test_parameters_that_a_forward_pass_moves_are_taken_back():
    class Moving(nn.Linear):
        def forward(self, x):
            self.weight.data = self.weight.data.clone()
            return super().forward(x)

    items, keys = TensorDataset(X, Y), {"batch_size": 4, "trials": 8}
    moved, plain = (fit(made(layer(3, 2)), items, keys)["loss"] for layer in (Moving, nn.Linear))
    assert moved == pytest.approx(plain, rel=1e-4)


def test_the_seed_fixes_every_generator_and_leaves_the_callers_alone():
    class Noisy(list):
        def __getitem__(self, index):
            return X[index] + random.random() + np.random.rand() + torch.rand(1), Y[index]

    def states():
        fresh = []
        (thread := threading.Thread(target=lambda: fresh.append(torch.get_num_threads()))).start()
        thread.join()
        draws = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return draws, torch.get_num_threads(), fresh

    torch.set_num_threads(2)
    net, losses = made(nn.Linear(3, 2)), []
    for seed in (0, 0, 1):
        random.random(), np.random.rand(), torch.rand(1)
        before = states()
        losses.append(fit(net, Noisy(range(24)), {"seed": seed, "K": 2})["test_loss"])
        assert states() == before
    assert losses[0] == losses[1] != losses[2]


def test_shuffled_epochs_reach_a_users_datasets():
    seen = []

    class Counting(list):
        def __getitem__(self, index):
            seen.append(index)
            return X[index], Y[index]

    keys = {"batch_size": 4, "H": 3, "K": 4, "data": {"order": "shuffled"}}
    fit(made(nn.Linear(3, 2)), keys=keys, datasets=[Counting(range(24))])
    first, second = seen[-24 - 48 : -24 - 24], seen[-24 - 24 : -24]
    assert sorted(second) == list(range(24)) != second and first != second
