"""Any module that torch can train, and any way to give its items."""

import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from ray import cloudpickle
from support import command, means, model_case, run
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset
from torch_support import TOKENS, Then, X, Y, cohort_of, evaluated, fit, made

import fedbatch
from clients.support.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
ITEMS = TensorDataset(X, Y)


def plain():
    return made(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))


def with_first(change):
    def build():
        net = plain()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            net[0] = change(net[0])
        return net

    return build


class Awkward(nn.Module):
    """Holds a lambda, a lock, and its last output."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.lock = layer, threading.Lock()
        self.apply_layer = lambda x: self.layer(x)

    def forward(self, x):
        with self.lock:
            self.last = self.apply_layer(x)
        return self.last


class Complex(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.turn = layer, nn.Parameter(torch.randn(4, dtype=torch.cfloat))

    def forward(self, x):
        return (self.layer(x) * self.turn * self.turn.conj().flip(0)).imag


MODULES = {
    "complex": with_first(Complex),
    "two types": with_first(
        lambda layer: nn.Sequential(
            layer, Then(torch.Tensor.double), nn.LayerNorm(4).double(), Then(torch.Tensor.float)
        )
    ),
    "weight norm": with_first(nn.utils.weight_norm),
    "parametrized weight norm": with_first(parametrizations.weight_norm),
    "spectral norm": with_first(nn.utils.spectral_norm),
    "parametrized spectral norm": with_first(parametrizations.spectral_norm),
    "pruning": with_first(lambda layer: prune.l1_unstructured(layer, "weight", 0.5)),
    "awkward": with_first(Awkward),
    "scripted": lambda: torch.jit.script(plain()),
    "sparse": lambda: made(
        Then(lambda x: (x > 0).long()), nn.EmbeddingBag(2, 2, sparse=True), nn.Linear(2, 2)
    ),
}


def trained(net, steps):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(net(X), Y).backward()
        optimizer.step()
    return F.cross_entropy(net.eval()(X), Y).item()


def saved_run(model, **objective):
    objective = {"kind": "torch", "model": model, "datasets": [ITEMS] * 6} | objective
    keys = {"H": 2, "K": 2, "batch_size": "full", "curve_points": 0, "objective": objective}
    results = run(keys, strategies={"kind": "fedavg", "step": 0.5}, out="out")
    return means(results, "loss")["fedavg"], torch.load("out/state_dicts/0.pt")


@pytest.mark.parametrize("name", MODULES)
def test_a_module_trains_as_in_a_plain_loop_and_loads_what_was_saved(name):
    build = MODULES[name]
    loss, state = saved_run(build)
    assert loss == pytest.approx(trained(build(), 4), rel=1e-5)
    (again := build()).load_state_dict(state)
    assert trained(again, 0) == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("name", ["weight norm", "parametrized weight norm", "pruning"])
def test_reparametrized_weights_survive_the_way_to_a_ray_worker(name):
    cohort = cohort_of(MODULES[name], [ITEMS], 4)
    assert not len(cohort.start_buffers)
    sent = cloudpickle.loads(cloudpickle.dumps(cohort))
    assert evaluated(sent).loss[0] == pytest.approx(trained(MODULES[name](), 0), rel=1e-5)


@pytest.mark.parametrize("build", [lambda: torch.compile(plain()), with_first(torch.compile)])
def test_a_compiled_module_is_saved_under_its_plain_names(build):
    loss, state = saved_run(build, initial=build().state_dict())
    assert loss == pytest.approx(trained(plain(), 4), rel=1e-5)
    assert list(state) == list(plain().state_dict())


def test_lazy_layers_get_their_sizes_from_the_items():
    loss, state = saved_run(lambda: nn.Sequential(nn.LazyLinear(2)))
    (net := nn.Sequential(nn.Linear(3, 2))).load_state_dict(state)
    assert trained(net, 0) == pytest.approx(loss, rel=1e-5)
    assert fit(nn.LazyLinear(2), keys={"M": 1, "data": (X, Y)})["loss"] < 0.3


def test_a_loss_that_reaches_the_users_own_module_is_refused():
    net = plain()
    with pytest.raises(DataError, match="clients train copies"):
        cohort_of(net, [ITEMS], loss=lambda o, t: F.cross_entropy(o, t) + net[0].weight.norm())


@pytest.mark.parametrize(
    ("name", "losses"), [("weight-norm", [0.624891, 0.579661]), ("no-labels", [1.141532, 0.910740])]
)
def test_the_cases_give_the_losses_of_a_plain_loop(name, losses):
    assert list(means(model_case(name), "loss").values()) == pytest.approx(losses, abs=1e-6)


@pytest.mark.parametrize(
    "items", [X, X.double().numpy(), X.tolist(), [{"x": x, "id": "a"} for x in X], DataLoader(X)]
)
def test_an_input_without_a_label_is_its_own_target(items):
    net = made(nn.ReLU(inplace=True), nn.Linear(3, 3))
    expected = F.mse_loss(net(X.clone()), X).item()
    assert evaluated(cohort_of(net, [items], loss=F.mse_loss)).loss[0] == pytest.approx(expected)
    with pytest.raises(DataError, match="the items have no labels"):
        cohort_of(net, [items])


def test_a_language_model_gets_its_tokens_as_labels_without_the_padding():
    class Model(nn.Embedding):
        def forward(self, input_ids, attention_mask, labels):
            return F.cross_entropy(super().forward(input_ids).transpose(1, 2), labels)

    net, mask = made(Model(7, 7))[0], TOKENS > 1
    items = [
        {"input_ids": ids, "attention_mask": own} for ids, own in zip(TOKENS, mask, strict=True)
    ]
    expected = F.cross_entropy(net.weight[TOKENS[mask]], TOKENS[mask]).item()
    assert evaluated(cohort_of(net, [items])).loss[0] == pytest.approx(expected)


def doubling(items):
    x, y = data.default_collate(items)
    return 2 * x, y


@pytest.mark.parametrize(
    ("options", "rows", "factor"),
    [
        ({"shuffle": True}, range(24), 1),
        ({"collate_fn": doubling}, range(24), 2),
        ({"sampler": data.SubsetRandomSampler(torch.arange(3, 9))}, range(3, 9), 1),
        ({"sampler": [1, 1, 2]}, [1, 1, 2], 1),
        ({"sampler": data.DistributedSampler(ITEMS, 2, 1, shuffle=False)}, range(1, 24, 2), 1),
    ],
)
def test_a_loaders_collate_function_and_subset_are_followed(options, rows, factor):
    test = DataLoader(TensorDataset(X, Y), 9)
    cohort = cohort_of(plain(), [(DataLoader(ITEMS, 4, **options), test)], 4)
    found, rows = evaluated(cohort, roles=("test",)), list(rows)
    expected = F.cross_entropy(plain()(factor * X[rows]), Y[rows]).item()
    assert found.loss[0] == pytest.approx(expected) and not cohort.warnings
    assert found.held_out["test"].sums["loss"][0] / 24 == pytest.approx(trained(plain(), 0))


def test_a_test_dataset_that_is_the_training_dataset_is_named():
    (warning,) = cohort_of(plain(), [(ITEMS, DataLoader(ITEMS))]).warnings
    assert "is its training Dataset" in warning


def test_nothing_of_a_loader_is_passed_over_in_silence():
    assert "in place of the DataLoaders' 8" in fit(plain(), DataLoader(ITEMS, 8))["warnings"]
    for options, objective, message in (
        ({"sampler": data.WeightedRandomSampler(Y + 1, 9)}, {}, "WeightedRandomSampler cannot"),
        ({"batch_sampler": [[0, 1]]}, {}, "its own batch_sampler"),
        ({"collate_fn": doubling}, {"collate": data.default_collate}, "Remove one"),
    ):
        with pytest.raises(fedbatch.InputError, match=message):
            fit(plain(), DataLoader(ITEMS, **options), **objective)


def test_a_loss_with_parameters_to_train_is_refused():
    with pytest.raises(DataError, match="has parameters of its own"):
        cohort_of(plain(), [ITEMS], loss=nn.AdaptiveLogSoftmaxWithLoss(2, 2, [1], 1))


def test_predict_refuses_frozen_weights_that_have_changed():
    np.savez("rows.npz", X=X.numpy(), y=Y.numpy())
    Path("nets.py").write_text(
        "import torch\nfrom torch import nn\ndef build():\n"
        "    first = nn.Linear(3, 4).requires_grad_(False)\n"
        "    first.load_state_dict(torch.load('first.pt'))\n"
        "    return nn.Sequential(first, nn.Linear(4, 2))"
    )
    torch.save(state := plain()[0].state_dict(), "first.pt")
    keys = {"M": 1, "H": 1, "K": 1, "strategies": {"kind": "fedavg", "step": 1}}
    objective = {"kind": "torch", "model": "nets.py:build"}
    run(keys, objective=objective, data={"path": "rows.npz"}, out="out")
    command("predict", "out", "rows.npz")
    torch.save(state | {"weight": state["weight"].flip(0)}, "first.pt")
    assert "frozen weights have changed" in command("predict", "out", "rows.npz", status=2).stderr
