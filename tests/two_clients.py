"""Two clients with the gradients w/2 − 1 and 4w − 1, and each method's model worked out by hand."""

from pathlib import Path

import numpy as np

LINEAR = {"kind": "least_squares", "intercept": False}
TORCH = {"kind": "torch", "model": "line.py:line", "loss": "least_squares"}
ROUNDS = (1, 2, 200)
BY_HAND = [
    ({"kind": "batched_fl"}, (0.1, 0.1775, 4 / 9)),
    ({"kind": "minibatch"}, (0.1, 0.1775, 4 / 9)),
    ({"kind": "fedavg"}, (0.525507233562, 0.684416300490, 0.753298509543)),
    ({"kind": "fedprox", "prox": 1}, (0.367610875636, 0.539114715106, 0.689102025747)),
    ({"kind": "scaffold"}, (0.525507233562, 0.607676836203, 4 / 9)),
    ({"kind": "accelerated"}, (0.19, 0.379775, 4 / 9)),
    ({"kind": "fedac", "mu": 0.05}, (0.639586948334, 0.865542947632, 0.845404707132)),
    ({"kind": "feddyn", "alpha": 1}, (0.735221751273, 0.727032888187, 4 / 9)),
    ({"kind": "fedyogi"}, (0.009813261159, 0.023063903637, 0.753274775113)),
    (
        {"kind": "fedavg", "server_optimizer": "adagrad"},
        (0.099810069086, 0.165245118654, 0.753286629617),
    ),
    ({"kind": "diloco", "weight_decay": 0.1}, (0.798954762775, 1.176499508714, 0.921852059831)),
    ({"kind": "batched_fl", "server_clip": 0.5}, (0.05, 0.1, 4 / 9)),
    ({"kind": "batched_fl", "clip": 0.5}, (0.05, 0.1, 0.375)),
]
UNEQUAL_WORK = [
    ({"kind": "fedavg"}, (0.481263060762, 0.711965397683, 0.924383239735)),
    ({"kind": "fednova"}, (0.480757836457, 0.442115041633, 0.444990020025)),
    ({"kind": "batched_fl"}, (0.1, 0.1775, 4 / 9)),
]
DITTO = {"kind": "ditto", "pull": 1}
OWN_MODELS = [  # both clients' own models after 2 rounds, and after 200
    ({"kind": "mr_mtl", "pull": 0}, [(1.283028155183, 0.249990859604), (2, 1 / 4)]),
    (
        {"kind": "batched_fl", "personal": {"kind": "fine_tune", "steps": 5}},
        [(0.589784241406, 0.244362400000), (0.796340763889, 0.265120000000)],
    ),
    (
        {"kind": "batched_fl", "personal": DITTO},
        [(0.694368685654, 0.219980278015), (26 / 27, 13 / 45)],
    ),
    (
        {"kind": "fedavg", "personal": DITTO},
        [(0.922192519262, 0.304998617846), (1.168865673029, 0.350659701909)],
    ),
    ({"kind": "mr_mtl", "pull": 1}, [(0.837652114921, 0.273450185393), (20 / 17, 6 / 17)]),
]
BY_THE_CLOCK = [  # the updates in 31 seconds, and the model after them
    ({"kind": "fedavg"}, (15, 0.753298497366)),
    ({"kind": "batched_fl"}, (15, 0.434731676350)),
    ({"kind": "fedavg", "deadline": 1.5}, (20, 0.572875543802)),
    ({"kind": "batched_fl", "deadline": 1.5}, (20, 0.441728933659)),
    ({"kind": "fedavg", "wait_for": 0.5}, (24, 0.25)),
    ({"kind": "fedbuff", "buffer": 1}, (39, 0.750905836212)),
    ({"kind": "fedbuff", "buffer": 2}, (19, 0.796461607855)),
    ({"kind": "batched_fl", "buffer": 2, "staleness": 0}, (19, 0.402788407439)),
]


def scenario(objective, cases=BY_HAND, **keys):
    Path("rows.csv").write_text("who,x,y\na,0,2\na,1,2\nb,2,0\nb,2,1\n")
    Path("line.py").write_text(
        "import torch\ndef line(): return torch.nn.Linear(1, 1, bias=False).double()"
    )
    return {
        "H": 10,
        "batch_size": "full",
        "trials": 1,
        "x0": 0,
        "data": {
            "path": "rows.csv",
            "standardize": False,
            "split": {"kind": "column", "name": "who"},
        },
        "objective": objective,
        "curve_points": 0,
        "strategies": [
            method | {"step": 0.1, "label": str(i)} for i, (method, _) in enumerate(cases)
        ],
        "sweep": {"K": list(ROUNDS)},
    } | keys


def assert_by_hand(results, cases=BY_HAND):
    reached = [model["x"][0] for model in results.models]
    for index, (method, expected) in enumerate(cases):
        own = reached[index :: len(cases)]
        assert max(abs(a - b) for a, b in zip(own, expected, strict=True)) < 1e-10, (method, own)


def assert_own_by_hand(results, rounds=2):
    """For a sweep of `OWN_MODELS` over K = 2 and 200, or over the first of those `rounds`."""
    for place, (method, expected) in enumerate(OWN_MODELS):
        reached = [model["own"][:, 0] for model in results.models[place :: len(OWN_MODELS)]]
        assert np.abs(np.subtract(reached[:rounds], expected[:rounds])).max() < 1e-10, method


def against_the_clock(objective=LINEAR):
    cost = {"round_seconds": 1, "sample_seconds": 0.1}
    return scenario(objective, BY_THE_CLOCK, sweep=None, seconds=31, speed=[1, 3.7], cost=cost)


def assert_by_the_clock(results):
    found = zip(results.summary["results"], results.models, BY_THE_CLOCK, strict=True)
    for row, model, (method, (updates, w)) in found:
        assert row["rounds"] == updates and abs(model["x"][0] - w) < 1e-10, method
