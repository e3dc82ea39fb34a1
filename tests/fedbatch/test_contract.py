"""What every strategy does on every objective, plugins included."""

from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from fixed_points import (
    STEP,
    WORK,
    H,
    drifted,
    of_adamw,
    of_fedac,
    of_mr_mtl,
    optimum,
    unlike_clients,
)
from scripted import ScriptedGrid, deployed
from support import ROOT, SMALL, assert_same_numbers, command, finals, means, run, write_scenario

import fedbatch
from strategies import built_in
from strategies.assembly.places import CHOICES

EXAMPLES = ROOT / "examples"
WINE = {"name": "wine", "standardize": True, "test": 0.2}
OBJECTIVES = {
    "quadratic": {},
    "bump": {"objective": {"kind": "bump", "dim": 3}},
    "wiggle": {"objective": {"kind": "wiggle", "dim": 3}},
    **{
        kind: {"objective": kind, "data": WINE}
        for kind in ("least_squares", "huber", "robust", "softmax")
    },
    "logistic": {"objective": "logistic", "data": WINE | {"threshold": 0}},
    "torch": {"objective": {"kind": "torch", "hidden": [4]}, "data": WINE},
    "plugin": {"objective": f"{EXAMPLES}/valley.py:Valley"},
}
NEEDED_KEYS = {
    "flower": {"strategy": "FedAvg"},
    "fedadam": {"server_step": 0.02},
    "fedac": {"mu": 0.1},
    "diloco": {"step": 0.002},
}
METHODS = [
    *({"kind": kind} | NEEDED_KEYS.get(kind, {}) for kind in built_in()),
    {"kind": f"{EXAMPLES}/clipped.py:Clipped"},
    {"kind": f"{ROOT}/tests/own_top_k.py:TopK"},
    {"kind": "minibatch", "pooled": True},
    *(
        {"kind": "fedavg", key: kind} | ({"server_step": 0.02} if key == "server_optimizer" else {})
        for key, choice in CHOICES.items()
        for kind in choice.kinds
        if kind not in ("layers", "fine_tune")  # which need named parts, and draw more samples
    ),
]
METHODS = [{"step": 0.01, "label": str(method)[-200:]} | method for method in METHODS]


CASES = [
    pytest.param(
        name,
        share,
        marks=[pytest.mark.system] * (name not in ("quadratic", "logistic"))
        + [pytest.mark.slow] * (name == "torch" and share == 1),
    )
    for name in OBJECTIVES
    for share in (1, 0.5)
]


@pytest.mark.parametrize(("objective", "participation"), CASES)
def test_every_strategy_descends_repeats_itself_and_agrees_on_flower(
    objective, participation, monkeypatch
):
    # Advice on the trials that each of some 400 pairs would need is not read here.
    monkeypatch.setattr("fedbatch.analysis.comparisons._Pair.needed", lambda _: None)
    keys = (
        SMALL
        | OBJECTIVES[objective]
        | {"strategies": METHODS, "trials": 3, "participation": participation}
        | {"tune": {"metric": "loss"}, "baselines": []}
    )
    keys |= {
        "heterogeneity": 0.1,
        "M": 6,
        "noise": {"kind": "sphere", "sigma": 0.01},
        "batch_size": 16 if "data" in keys else 1,
    }
    K = keys["K"] = 2 if objective == "torch" else 6  # its steps cost far more
    results = run(keys)
    start = results.curves.query("metric == 'loss' and round == 0")["mean"].min()
    for row in results.summary["results"]:
        turns = row["options"].get("buffer", 6 * participation)
        assert row["final"]["loss"]["mean"] < start and row["samples"] == 3 * K * turns, row[
            "label"
        ]
    fewer = finals(run(keys, trials=2, strategies=METHODS[::-1], curve_points=0), "loss")
    np.testing.assert_allclose(fewer[::-1], np.array(finals(results, "loss"))[:, :2], rtol=1e-12)
    on_flower = deployed(ScriptedGrid(), keys)
    if objective == "torch":  # float32, summed in another order
        np.testing.assert_allclose(finals(on_flower, "loss"), finals(results, "loss"), rtol=1e-6)
    else:
        assert_same_numbers(on_flower, results)


# Momenta are lowered, and Adam's tau is raised, so that 150 rounds settle to ten digits.
MOMENTUM = {"server_momentum": 0.5}
ADAGRAD = {"server_step": 2, "tau": 1}
ADAM = ADAGRAD | {"beta1": 0.5}
ADAMW = {"client_beta1": 0.5, "client_beta2": 0.5, "weight_decay": 4}
FIXED_POINTS = [
    ({"kind": "batched_fl", "step": 0.8}, {}, optimum),
    ({"kind": "batched_fl", "step": 0.8}, {"work": WORK}, optimum),
    ({"kind": "minibatch", "sync_every": 1}, {}, optimum),
    ({"kind": "accelerated", "step": 0.5} | MOMENTUM, {}, optimum),
    ({"kind": "scaffold"}, {}, optimum),
    ({"kind": "feddyn", "alpha": 0.5}, {}, optimum),
    ({"kind": "fedavg"}, {}, drifted),
    ({"kind": "fedbuff", "buffer": 5}, {}, drifted),
    ({"kind": "fedavg"}, {"work": WORK}, partial(drifted, steps=WORK)),
    ({"kind": "fednova"}, {"work": WORK}, partial(drifted, steps=WORK, normalized=True)),
    ({"kind": "fedprox", "prox": 0.5}, {}, partial(drifted, prox=0.5)),
    (
        {"kind": "flower", "strategy": "FedProx", "options": {"proximal_mu": 0.4}},
        {},
        partial(drifted, prox=0.4),
    ),
    ({"kind": "fedac", "mu": 0.2}, {}, partial(of_fedac, mu=0.2)),
    ({"kind": "mr_mtl", "pull": 2, "step": 0.1}, {"H": H, "K": 250}, partial(of_mr_mtl, pull=2)),
    ({"kind": "fedavgm"} | MOMENTUM, {}, drifted),
    ({"kind": "fedadam"} | ADAM, {}, drifted),
    ({"kind": "fedyogi"} | ADAM, {}, drifted),
    ({"kind": "diloco"} | ADAMW | MOMENTUM, {"H": 1}, partial(of_adamw, decay=4)),
    *(
        ({"kind": "fedavg"} | part, {}, drifted)
        for part in (
            {"server_optimizer": "sgd", "server_step": 2},
            {"server_optimizer": "momentum"} | MOMENTUM,
            {"server_optimizer": "nesterov"} | MOMENTUM,
            {"server_optimizer": "adagrad"} | ADAGRAD,
            {"server_optimizer": "adam"} | ADAM,
            {"server_optimizer": "yogi"} | ADAM,
            {"compress": {"kind": "top_k", "k": 2, "feedback": "ef21"}},
            {"compress": {"kind": "rand_k", "k": 2, "feedback": "ef21"}},
            {"compress": {"kind": "qsgd", "feedback": "ef21"}},
            {"compress": {"kind": "sign", "feedback": "ef21"}},
            {"server_clip": 0.1},
        )
    ),
]


@pytest.mark.parametrize(
    ("method", "keys", "fixed_point"),
    [pytest.param(*case, id=str(case[0] | case[1])) for case in FIXED_POINTS],
)
def test_a_method_reaches_its_known_fixed_point(method, keys, fixed_point):
    A, b = unlike_clients()
    np.savez("clients.npz", A=A, b=b)
    scenario = {"objective": {"kind": "quadratic", "file": "clients.npz"}, "K": 150, "trials": 1}
    results = run(
        scenario | (keys or {"H": H}), strategies=[{"step": STEP} | method], curve_points=0
    )
    np.testing.assert_allclose(results.models[0]["x"], fixed_point(A, b), rtol=0, atol=1e-10)


def test_the_known_fixed_points_lie_apart():
    A, b = unlike_clients()
    points = [fixed_point(A, b) for fixed_point in {case[2] for case in FIXED_POINTS}]
    assert min(np.linalg.norm(x - y) for x, y in combinations(points, 2)) > 1e-4


def test_every_built_in_method_and_server_optimizer_has_a_known_fixed_point():
    listed = [method for method, _, _ in FIXED_POINTS]
    assert {method["kind"] for method in listed} == set(built_in())
    optimizers = {method.get("server_optimizer") for method in METHODS}
    assert {method.get("server_optimizer") for method in listed} == optimizers


def test_the_example_strategies_reduce_to_fedavg_and_top_k_pays_its_true_bytes():
    methods = [
        {"kind": "fedavg"},
        {"kind": f"{EXAMPLES}/clipped.py:Clipped", "bound": 1e9},
        {"kind": f"{ROOT}/tests/own_top_k.py:TopK", "k": 5},
    ]
    results = run(
        strategies=[method | {"step": 0.2} for method in methods],
        sweep={"strategies.TopK.k": [5, 2]},
    )
    plain, clipped, whole, _, _, sparse = finals(results)
    np.testing.assert_allclose([clipped, whole], [plain, plain], rtol=1e-10)
    assert results.summary["results"][-1]["bytes"] == 4 * 6 * (5 * 8 + 2 * 12) and not np.allclose(
        sparse, plain
    )


def test_error_feedback_lets_top_k_reach_the_optimum():
    method = {"kind": f"{ROOT}/tests/own_top_k.py:TopK", "step": 0.05}
    assert (
        means(run(strategies=[method], noise="none", heterogeneity=0, K=2000, trials=1))["TopK"]
        < 1e-12
    )


def test_the_example_scenario_tunes_and_reports():
    results = fedbatch.run(EXAMPLES / "plugins.yaml", out="out")
    assert (
        all(row["tuning"] for row in results.summary["results"])
        and "Clipped" in Path("out/report.html").read_text()
    )


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (
            "def solve(self, x, state, client): return 1 / 0",
            1,
            "mine.py, line 3, raised ZeroDivisionError",
        ),
        (
            "def solve(self, x, state, client): return x[0]",
            1,
            "returned the shape (5,), not (160, 5)",
        ),
        (
            "def solve(self, x, state, client): [client.gradient(x) for _ in range(9)]",
            1,
            "H = 3 samples",
        ),
        ("def solve(self, x, state, client): x -= 1", 1, "line 3, raised ValueError"),
        ("def __post_init__(self): self.d = 1", 2, "line 3, raised AttributeError: a part never"),
        ("def solve(:", 2, "cannot load"),
    ],
)
def test_a_faulty_plugin_gets_one_message(body, status, message):
    Path("mine.py").write_text(f"import fedbatch\nclass Mine(fedbatch.LocalSolver):\n    {body}\n")
    name = write_scenario(
        SMALL
        | {"strategies": [{"kind": "fedavg", "client_optimizer": "mine.py:Mine", "step": 0.1}]}
    )
    assert message in command("run", name, status=status).stderr


def test_a_plugins_keys_are_checked():
    with pytest.raises(fedbatch.InputError, match="TopK has no key kk. It has: .* k, "):
        run(strategies=[{"kind": f"{ROOT}/tests/own_top_k.py:TopK", "kk": 2}])
    with pytest.raises(fedbatch.InputError, match="defines no Vale. It defines: Valley."):
        run(objective=f"{EXAMPLES}/valley.py:Vale")
