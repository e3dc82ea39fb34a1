"""The lines on a run's page, run as they stand, give the run's own model."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from flower_nodes import Nodes, app_of, client_of, quadratic_nodes
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from support import HOSTILE, ROOT, SMALL, random_quadratics, run

import fedbatch
from strategies.flower.counterparts import NAMED_STRATEGIES

EXACT = {"H": 3, "K": 5, "objective": {"kind": "quadratic", "file": "clients.npz"}}


class Shrunk(fedbatch.Algorithm):
    server = fedbatch.parts.SGD(server_step=0.5)


def lines_of(results):
    return results.summary["verdicts"][0]["server_app"]


def started(code, grid):
    names = {"grid": grid, "arrays": ArrayRecord([np.zeros(3)]), "Shrunk": Shrunk}
    exec(code, names)
    return names["result"].arrays["0"].numpy()


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "batched_fl", "schedule": "tune", "warmup": 0.4},
        {"kind": "minibatch", "sync_every": 5, "schedule": {"kind": "inverse", "offset": 4}},
        {"kind": "fedadam"},
        {"kind": "scaffold", "compress": {"kind": "top_k", "k": {"grid": [1, 2]}}},
        {"kind": "fedavg", "aggregate": {"kind": "trimmed_mean", "f": 1}, "clip": "tune"},
        {"kind": Shrunk, "client_optimizer": "adamw"},
    ],
    ids=str,
)
def test_the_lines_of_our_methods_give_the_tuned_model(method):
    grid = quadratic_nodes(*random_quadratics())
    results = run(EXACT, tune={"budget": 40}, strategies=[method])
    np.testing.assert_allclose(
        started(lines_of(results)["code"], grid), results.models[0]["x"], 1e-9
    )


PRIVATE = {
    "strategy": "FedAvg",
    "noise_multiplier": 0,
    "clipping_norm": 0.1,
    "num_sampled_clients": 4,
}


@pytest.mark.parametrize(
    "method",
    [
        {"strategy": "FedAvgM"},
        {"strategy": "DifferentialPrivacyServerSideFixedClipping", "options": PRIVATE},
    ],
)
def test_the_lines_of_flowers_strategies_do_so_with_an_ordinary_app(method):
    A, b = random_quadratics()

    def train(message, context):
        x, client = message.content["arrays"]["0"].numpy(), client_of(context)
        for _ in range(3):
            x = x - message.content["config"]["lr"] * (A[client] @ x - b[client])
        content = {"arrays": ArrayRecord([x]), "metrics": MetricRecord({"num-examples": 1})}
        return Message(RecordDict(content), reply_to=message)

    results = run(EXACT, tune={"budget": 30}, strategies=[{"kind": "flower"} | method])
    lines = lines_of(results)
    np.testing.assert_allclose(
        started(lines["code"], Nodes(app_of(train), 4)), results.models[0]["x"], 1e-9
    )
    assert "3 steps of plain SGD" in lines["notes"][0]


@pytest.mark.parametrize(("M", "participants"), [(49, 1), (49, 2), (10, 3), (1, 1)])
def test_the_lines_train_as_many_nodes_as_the_scenario(M, participants):
    results = run(M=M, participation=participants / M, trials=1, heterogeneity=0)
    started(lines_of(results)["code"], grid := quadratic_nodes([np.eye(3)] * M, np.ones((M, 3))))
    assert set(map(len, grid.asked["train"])) == {participants}


@pytest.mark.parametrize("name", ["FedAvgM", "FedAdagrad", "FedAdam", "FedYogi"])
@pytest.mark.system
def test_for_a_model_with_buffers_a_stock_server_optimizer_becomes_ours_which_never_steps_them(
    name,
):
    pytest.importorskip("torch")
    task = ROOT / "examples/torch_app/before/task.py"
    method = {"kind": "flower", "strategy": name, "step": 0.05, "momentum": 0.5}
    method["options"] = (
        {"server_momentum": 0.6} if name == "FedAvgM" else {"eta": 0.03, "tau": 0.01}
    )
    objective = {"kind": "torch", "model": f"{task}:Net", "datasets": f"{task}:load_data"}
    scenario = {"M": 4, "H": 3, "K": 5, "batch_size": 32, "objective": objective}
    results = run(scenario, strategies=[method])
    code, grid = lines_of(results)["code"], quadratic_nodes(*random_quadratics())
    assert "fedbatch.FedAvg(" in code
    if name == "FedAdam":  # one that has no class of ours gets no lines
        other = run(scenario, strategies=[{"kind": "flower", "strategy": "QFedAvg", "step": 0.05}])
        assert not lines_of(other)["code"] and "buffers" in lines_of(other)["notes"][0]
    np.testing.assert_allclose(
        started(code, grid), run(EXACT, strategies=[method]).models[0]["x"], 1e-9
    )


@pytest.mark.parametrize(
    ("keys", "note"),
    [({"weights": "uniform"}, "report the same"), ({"participation": 0.5}, "favours small ones")],
)
def test_the_notes_say_where_flower_would_weigh_nodes_otherwise(keys, note):
    data = {"name": "breast_cancer", "split": {"kind": "dirichlet", "alpha": 0.5}}
    scenario = {"M": 4, "H": 1, "K": 2, "trials": 1, "objective": "logistic", "data": data}
    scenario["strategies"] = [{"kind": "flower", "strategy": "FedAvg", "step": 0.1}]
    assert note in str(lines_of(run(scenario | keys))["notes"])
    assert note not in str(lines_of(run(scenario))["notes"])


@pytest.mark.parametrize(
    ("name", "options"),
    [("FedAvg", {}), ("FedProx", {"proximal_mu": 2}), ("FedYogi", {"beta_1": 0.5})],
)
@pytest.mark.parametrize(
    "local", [{"momentum": 0.5}, {"client_optimizer": "adamw", "client_beta1": 0}]
)
@pytest.mark.system
def test_our_class_of_a_stock_method_is_offered_too_and_sets_its_local_steps(name, options, local):
    grid = quadratic_nodes(*random_quadratics())
    method = {"kind": "flower", "strategy": name, "options": options, "step": 0.1}
    results = run(EXACT, out="out", strategies=[method | local | {"schedule": "linear"}])
    code = lines_of(results)["in_our_class"]
    np.testing.assert_allclose(started(code, grid), results.models[0]["x"], 1e-9)
    assert code in html.unescape(Path("out/report.html").read_text())


def test_the_lines_import_a_users_own_class(monkeypatch):
    Path("own_rule.py").write_text("import fedbatch\nclass Own(fedbatch.Algorithm):\n    pass\n")
    monkeypatch.syspath_prepend(Path.cwd())
    grid = quadratic_nodes(*random_quadratics())
    results = run(EXACT, strategies=[{"kind": "own_rule.py:Own", "step": 0.1}])
    np.testing.assert_allclose(started(lines_of(results)["code"], grid), results.models[0]["x"])
    named = {
        name
        for name in fedbatch.__all__
        if fedbatch.FlowerStrategy in getattr(getattr(fedbatch, name), "__mro__", ())[1:]
    }
    assert named == set(NAMED_STRATEGIES)


def test_the_page_has_the_winners_lines_or_says_why_there_are_none():
    methods = [
        {"kind": "fedavg", "step": 1e-4},
        {"kind": "batched_fl", "step": 0.5, "label": HOSTILE[0]},
    ]
    results = run(out="out", strategies=methods)
    (section,) = re.findall(
        'id="server-app">(.*?)</section>', Path("out/report.html").read_text(), re.DOTALL
    )
    assert f"<strong>{html.escape(HOSTILE[0])}</strong>, the winner" in section
    assert (
        lines_of(results)["code"] in html.unescape(section)
        and "BatchedFL(\n    step=0.5" in section
    )
    lines = lines_of(run(strategies=[{"kind": "fedac", "step": 0.1}]))
    assert not lines["code"] and "a reply holds one model" in lines["notes"][0]
    assert (
        "server_app"
        not in run(SMALL, strategies=[{"kind": "fedavg", "step": 1e9}]).summary["verdicts"][0]
    )
