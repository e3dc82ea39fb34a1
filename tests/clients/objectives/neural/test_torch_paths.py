"""Stacking, fusing and spare cores change nothing but the time."""

import random

import numpy as np
import pytest
import torch
from scripted import ScriptedGrid, deployed
from support import assert_same_numbers, run
from torch import nn
from torch.nn import functional as F

import fedbatch
from clients.objectives.neural import agreement, at_once, cohort
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(200, 4)), RANDOM.choice(3, 200, p=[0.8, 0.15, 0.05])
METHODS = [
    {"kind": "batched_fl", "step": 0.3},
    {"kind": "fedprox", "step": 0.1, "momentum": 0.5, "output": "average"},
    {"kind": "diloco", "step": 0.01},
]
BOTH, STACKED, NEITHER = {"fused", "stacked"}, {"stacked"}, set()


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Calling(nn.Module):
    """Calls a function, and in evaluation nothing."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x) if self.training else x


class Centring(nn.Module):
    """Replaces its buffer, and its gradients depend on it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(6))

    def forward(self, x):
        if self.training:
            self.mean = (self.mean + x.detach().mean(0)) / 2
        return x - self.mean


class Attending(nn.MultiheadAttention):
    def __init__(self):
        super().__init__(2, 1, dropout=0.3, batch_first=True)

    def forward(self, x):
        return super().forward(*[x.view(-1, 3, 2)] * 3)[0].flatten(1)


class WarmingUp(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = {"taken": 0}

    def forward(self, x):
        self.steps["taken"] += self.training
        return x if self.steps["taken"] < 30 else x / 2


class Bounded(nn.Linear):
    """Its weights start within their bound."""

    def forward(self, x):
        with torch.no_grad():
            self.weight.copy_(self.weight.clamp(-0.45, 0.45))
        return super().forward(x)


def tied_and_frozen():
    layers = nn.Sequential(nn.Linear(6, 6), nn.Dropout(), nn.Linear(6, 6), nn.BatchNorm1d(6))
    layers[2].weight = layers[0].weight
    layers[3].requires_grad_(False)
    return layers


def hooked():
    layer = nn.Linear(6, 6)
    layer.register_forward_hook(lambda own, _, outputs: F.dropout(outputs, 0.3, own.training))
    return layer


def clipped_backwards(x):
    if x.requires_grad:  # under vmap it never does
        x.register_hook(lambda gradient: gradient.clamp(-0.5, 0.5))
    return x


def dropped_in_place(x):
    F.dropout(x, 0.4, inplace=True)
    return x


@pytest.fixture
def paths(monkeypatch):
    """The fast paths that rounds have taken to their end, and "failed" for any that has not."""
    taken, real = set(), at_once.mean_gradient_at_once

    def noted(trainer, call, spread, fused, most):
        try:
            found = real(trainer, call, spread, fused, most)
        except Exception:
            taken.add("failed")
            raise
        taken.add("last" if trainer.profile.channels_last else "fused" if fused else "stacked")
        return found

    monkeypatch.setattr(cohort, "mean_gradient_at_once", noted)
    return taken


def scenario(middle, **keys):
    def build():
        return nn.Sequential(nn.Linear(4, 6), middle(), nn.Tanh(), nn.Linear(6, 3)).double()

    def weighted(outputs, targets):  # a batch's loss is not the mean of its rows'
        return F.cross_entropy(outputs, targets, torch.tensor([1.0, 3, 9]).double())

    objective = {"kind": "torch", "model": build, "loss": weighted, "l2": 0.01}
    data = {"path": ROWS, "test": 0.2, "split": "dirichlet"}
    sizes = {"M": 8, "H": 4, "K": 2, "batch_size": 5, "trials": 2, "metrics": "auc"}
    return sizes | {"objective": objective, "data": data, "strategies": METHODS} | keys


UNEQUAL = {"work": {"kind": "lognormal", "sigma": 0.1}, "dropout": 0.1}
OWN_NORMS = {"kind": "fedavg", "step": 0.1, "personal": {"kind": "layers", "names": ["norm"]}}
MIDDLES = {
    "layer norm": (lambda: nn.LayerNorm(6), {}, BOTH),
    "unequal work": (lambda: nn.LayerNorm(6), UNEQUAL, BOTH),
    "batch statistics": (
        lambda: nn.BatchNorm1d(6, track_running_stats=False),
        {"data": ROWS, "metrics": []},
        BOTH,
    ),
    "running statistics": (lambda: nn.BatchNorm1d(6), {}, STACKED),
    "own statistics": (lambda: nn.BatchNorm1d(6), {"strategies": OWN_NORMS}, STACKED),
    "replaced buffer": (Centring, {}, STACKED),
    "dropout": (nn.Dropout, {}, BOTH),
    "in place": (lambda: Calling(dropped_in_place), {}, BOTH),
    "several": (lambda: Calling(lambda x: F.dropout(x, 0.2) + F.dropout(F.dropout(x, 0))), {}, BOTH),
    "by channel": (lambda: Calling(lambda x: F.dropout2d(x.view(-1, 3, 2, 1)).flatten(1)), {}, BOTH),
    "shared": (lambda: nn.Sequential(*[nn.Dropout(0.3)] * 2), {}, BOTH),
    "in a hook": (hooked, {}, BOTH),
    "tied and frozen": (tied_and_frozen, UNEQUAL, STACKED),
    "a branch": (Branching, {}, NEITHER),
}  # fmt: skip


@pytest.mark.parametrize(("middle", "keys", "fast"), MIDDLES.values(), ids=MIDDLES)
def test_the_fast_paths_give_the_plain_numbers(middle, keys, fast, paths, monkeypatch):
    quick = run(scenario(middle, **keys))
    assert paths == fast
    monkeypatch.setattr(agreement, "agrees", lambda *_: False)
    assert_same_numbers(quick, run(scenario(middle, **keys)))


UNFIT = {
    "cumulative statistics": lambda: nn.BatchNorm1d(6, momentum=None),
    "in attention": Attending,
    "rare and transposed": lambda: Calling(lambda x: F.dropout(x.T, 0.003).T),
    "alpha dropout": nn.AlphaDropout,
    "torch's noise": lambda: Calling(lambda x: F.dropout(x) + 1e-7 * torch.randn_like(x)),
    "a rare draw": lambda: Calling(lambda x: F.dropout(x) * (random.random() > 0.02)),
    "a count of steps": WarmingUp,
    "bounded weights": lambda: Bounded(6, 6),
    "clipped gradients": lambda: Calling(clipped_backwards),
}


@pytest.mark.parametrize("middle", UNFIT.values(), ids=UNFIT)
def test_a_model_that_they_would_change_goes_a_batch_at_a_time(middle):
    profile = whole_cohort(read_source(scenario(middle)).validate().problem).trainer.profile
    assert not (profile.fuses or profile.stacks)


def test_nodes_get_the_masks_and_statistics_of_stacked_clients(paths):
    keys = scenario(tied_and_frozen, trials=1, strategies=METHODS[:2])
    stacked = run(keys)
    assert paths == STACKED
    assert_same_numbers(stacked, deployed(ScriptedGrid(), keys))


def test_a_stacked_trial_keeps_its_masks_and_statistics_beside_others(paths):
    one, three = (run(scenario(tied_and_frozen, trials=n)).trials for n in (1, 3))
    assert paths == STACKED
    np.testing.assert_allclose(one["loss"], three[three["trial"] == 0]["loss"], rtol=1e-10)


@pytest.mark.parametrize(
    ("before_pooling", "fast"),
    [
        (lambda x: x, {"last"}),
        (F.dropout2d, {"last"}),
        (lambda x: x.view(len(x), -1).cumsum(1).view(x.shape) / 99, {"fused"}),
        (lambda x: (x.flatten(1).mul_(2), x)[1], {"fused"}),  # only a view writes through
        (lambda x: x + torch.randn_like(x), NEITHER),
    ],
    ids=["plain", "dropout", "view", "alias", "noise"],
)
def test_channels_go_last_only_where_the_model_does_not_mind(
    before_pooling, fast, paths, monkeypatch
):
    def build():
        layers = nn.Conv2d(1, 8, 3), Calling(before_pooling), nn.MaxPool2d(2), nn.Tanh()
        flat = Calling(lambda x: x.view(len(x), -1))
        return nn.Sequential(*layers, flat, nn.Flatten(), nn.Linear(32, 3))

    images = np.random.default_rng(0).normal(size=(200, 6, 6)), ROWS[1]
    keys = {"M": 4, "H": 3, "K": 2, "batch_size": 5, "data": images, "strategies": METHODS[0]}
    keys |= {"objective": {"kind": "torch", "model": build}}
    quick = run(keys).models[0]["x"]
    assert paths == fast
    monkeypatch.setattr(agreement, "agrees", lambda *_: False)
    np.testing.assert_allclose(quick, run(keys).models[0]["x"], rtol=1e-5, atol=1e-7)


def test_one_trial_gives_the_same_bits_on_any_number_of_cores():
    keys = scenario(nn.Dropout, trials=1, strategies=METHODS[1])
    one, four = (fedbatch.run(keys, jobs=jobs).models[0]["x"] for jobs in (1, 4))
    np.testing.assert_array_equal(one, four)
