"""What every strategy does on every objective, plugins included."""

from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedGrid, deployed
from support import ROOT, SMALL, assert_same_numbers, command, finals, means, run, write_scenario

import fedbatch
from strategies import built_in
from strategies.assembly.blueprint import CHOICES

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
SMALL_STEPS = {"fedadam": {"server_step": 0.02}, "fedac": {"mu": 0.1}, "diloco": {"step": 0.002}}
METHODS = [
    *({"kind": kind} | SMALL_STEPS.get(kind, {}) for kind in built_in()),
    *({"kind": f"{EXAMPLES}/{name}"} for name in ("clipped.py:Clipped", "top_k.py:TopK")),
    {"kind": "minibatch", "pooled": True},
    *(
        {"kind": "fedavg", key: kind} | ({"server_step": 0.02} if key == "server_optimizer" else {})
        for key, choice in CHOICES.items()
        for kind in choice.kinds
    ),
]
METHODS = [{"step": 0.01, "label": str(method)[-200:]} | method for method in METHODS]


CASES = [
    pytest.param(name, share, marks=[pytest.mark.slow] * (name == "torch" and share == 1))
    for name in OBJECTIVES
    for share in (1, 0.5)
]


@pytest.mark.parametrize(("objective", "participation"), CASES)
def test_every_strategy_descends_repeats_itself_and_agrees_on_flower(objective, participation):
    keys = (
        SMALL
        | OBJECTIVES[objective]
        | {"strategies": METHODS, "trials": 3, "participation": participation}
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
        assert row["final"]["loss"]["mean"] < start and row["samples"] == 18 * K * participation, (
            row["label"]
        )
    fewer = finals(run(keys, trials=2, strategies=METHODS[::-1]), "loss")
    np.testing.assert_allclose(fewer[::-1], np.array(finals(results, "loss"))[:, :2], rtol=1e-12)
    on_flower = deployed(ScriptedGrid(), keys)
    if objective == "torch":  # float32, summed in another order
        np.testing.assert_allclose(finals(on_flower, "loss"), finals(results, "loss"), rtol=1e-6)
    else:
        assert_same_numbers(on_flower, results)


def test_the_example_strategies_reduce_to_fedavg_and_top_k_pays_its_true_bytes():
    methods = [
        {"kind": "fedavg"},
        {"kind": f"{EXAMPLES}/clipped.py:Clipped", "bound": 1e9},
        {"kind": f"{EXAMPLES}/top_k.py:TopK", "k": 5},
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
    method = {"kind": f"{EXAMPLES}/top_k.py:TopK", "step": 0.05}
    assert (
        means(run(strategies=[method], noise="none", heterogeneity=0, K=2000, trials=1))["TopK"]
        < 1e-12
    )


def test_the_example_scenario_tunes_and_reports():
    results = fedbatch.run(EXAMPLES / "plugins.yaml", out="out")
    assert (
        all(row["tuning"] for row in results.summary["results"])
        and "TopK" in Path("out/report.html").read_text()
    )


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (
            "def local_update(self, x, client): return 1 / 0",
            1,
            "mine.py, line 3, raised ZeroDivisionError",
        ),
        (
            "def local_update(self, x, client): return x[0]",
            1,
            "returned the shape (5,), not (40, 5)",
        ),
        (
            "def local_update(self, x, client): [client.gradient(x) for _ in range(9)]",
            1,
            "H = 3 samples",
        ),
        ("def local_update(self, x, client): x -= 1", 1, "line 3, raised ValueError"),
        ("def local_update(:", 2, "cannot load"),
    ],
)
def test_a_faulty_plugin_gets_one_message(body, status, message):
    Path("mine.py").write_text(f"import fedbatch\nclass Mine(fedbatch.Strategy):\n    {body}\n")
    name = write_scenario(SMALL | {"strategies": [{"kind": "mine.py:Mine", "step": 0.1}]})
    assert message in command("run", name, status=status).stderr


def test_a_plugins_keys_are_checked():
    with pytest.raises(fedbatch.InputError, match="TopK has no key kk. It has: k."):
        run(strategies=[{"kind": f"{EXAMPLES}/top_k.py:TopK", "kk": 2}])
    with pytest.raises(fedbatch.InputError, match="defines no Vale. It defines: Valley."):
        run(objective=f"{EXAMPLES}/valley.py:Vale")
