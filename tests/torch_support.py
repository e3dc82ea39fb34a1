"""Small models and rows for the tests of torch objectives."""

import copy

import torch
from support import run
from torch import nn

from clients.protocol.requests import Evaluate
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

X = torch.randn(24, 3, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] + X[:, 1] > 0).long()
TOKENS = torch.randint(7, (24, 5), generator=torch.Generator().manual_seed(0))


def made(*layers):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = nn.Sequential(*layers)
        for parameter in net.parameters():
            nn.init.uniform_(parameter, -0.5, 0.5)
    return net


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def fit(model, items=None, keys=None, **objective):
    """One client takes 20 full steps, and tests on its training rows."""
    objective = {"kind": "torch", "model": model} | objective
    if items is not None:
        objective["datasets"] = [(items, copy.copy(items))]
    scenario = {"H": 2, "K": 10, "batch_size": "full", "objective": objective, "curve_points": 0}
    results = run(scenario | {"strategies": {"kind": "fedavg", "step": 0.5}} | (keys or {}))
    return results.trials.iloc[0].to_dict() | {"warnings": " ".join(results.summary["warnings"])}


def by_hand(model, loss):
    model = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(20):
        optimizer.zero_grad()
        loss(model).backward()
        optimizer.step()
    return model, loss(model).item()


def cohort_of(model, datasets, batch_size="full", **objective):
    """The clients of these Datasets, without a run."""
    keys = {"kind": "torch", "model": model, "datasets": datasets} | objective
    scenario = {"H": 1, "K": 1, "batch_size": batch_size, "objective": keys}
    return whole_cohort(read_source(scenario).validate().problem)


def evaluated(cohort, **asked):
    """The evaluation of the first model, with clients weighted by their rows."""
    rows, buffers = cohort.describe().rows, cohort.start_buffers[None]
    return cohort.answer(Evaluate(cohort.start[None], rows / rows.sum(), None, buffers, **asked))
