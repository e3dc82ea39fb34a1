"""Stacking, fusing and spare cores change nothing but the time."""

import numpy as np
import pytest
import torch
from support import assert_same_numbers, run
from torch import nn
from torch.nn import functional as F

import fedbatch
from clients.objectives.neural import profile, stacking

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(200, 4)), RANDOM.choice(3, 200, p=[0.8, 0.15, 0.05])
METHODS = [
    {"kind": "batched_fl", "step": 0.3},
    {"kind": "fedprox", "step": 0.1, "momentum": 0.5, "output": "average"},
    {"kind": "diloco", "step": 0.01},
]


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def scenario(middle, **keys):
    def build():
        return nn.Sequential(nn.Linear(4, 6), middle(), nn.Tanh(), nn.Linear(6, 3)).double()

    def weighted(outputs, targets):  # a batch's loss is not the mean of its rows'
        return F.cross_entropy(outputs, targets, torch.tensor([1.0, 3, 9]).double())

    objective = {"kind": "torch", "model": build, "loss": weighted, "l2": 0.01}
    data = {"path": ROWS, "test": 0.2, "split": "dirichlet"}
    sizes = {"M": 8, "H": 4, "K": 2, "batch_size": 5, "trials": 2, "metrics": "auc"}
    return sizes | {"objective": objective, "data": data, "strategies": METHODS} | keys


@pytest.mark.parametrize(
    ("middle", "keys", "fast"),
    [
        (lambda: nn.LayerNorm(6), {}, True),
        (
            lambda: nn.LayerNorm(6),
            {"work": {"kind": "lognormal", "sigma": 0.1}, "dropout": 0.1},
            True,
        ),
        (lambda: nn.BatchNorm1d(6, track_running_stats=False), {"data": ROWS, "metrics": []}, True),
        (lambda: nn.BatchNorm1d(6), {}, False),
        (nn.Dropout, {}, False),
        (Branching, {}, False),
    ],
)
def test_the_fast_paths_give_the_plain_numbers(middle, keys, fast, monkeypatch):
    calls = []
    for name in ("fused_gradient", "stacked_gradients"):

        def counting(net, task, batches, more, name=name, real=getattr(stacking, name)):  # noqa: B008
            found = real(net, task, batches, more)
            calls.extend([name] * (len(more) > 2))
            return found

        monkeypatch.setattr(stacking, name, counting)
    quick = run(scenario(middle, **keys))
    assert set(calls) == ({"fused_gradient", "stacked_gradients"} if fast else set())
    monkeypatch.setattr(profile, "_agrees", lambda *_: False)
    assert_same_numbers(quick, run(scenario(middle, **keys)))


def test_one_trial_gives_the_same_bits_on_any_number_of_cores():
    keys = scenario(nn.Dropout, trials=1, strategies=METHODS[1])
    one, four = (fedbatch.run(keys, jobs=jobs).models[0]["x"] for jobs in (1, 4))
    np.testing.assert_array_equal(one, four)
