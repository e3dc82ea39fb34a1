"""Each client's own model, against values worked out by hand and plain loops."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import two_clients
from own_tables import sites_table
from scripted import ScriptedGrid, deployed
from support import assert_same_numbers, run
from two_clients import LINEAR, OWN_MODELS, TORCH

import fedbatch


@pytest.mark.parametrize("objective", [LINEAR, TORCH], ids=["linear", "torch"])
def test_own_models_are_those_worked_out_by_hand(objective):
    if objective is TORCH:
        pytest.importorskip("torch")
    keys = two_clients.scenario(
        objective, OWN_MODELS, sweep={"K": [2, 200 if objective is LINEAR else 3]}
    )
    results = run(keys)
    two_clients.assert_own_by_hand(results, rounds=2 if objective is LINEAR else 1)
    for row, model in zip(results.summary["results"], results.models, strict=True):
        a, b = model["own"][:, 0]
        assert row["metric"] == "loss" and "suboptimality" not in row["final"]
        squares = 4 + (a - 2) ** 2 + (2 * b) ** 2 + (2 * b - 1) ** 2
        assert row["final"]["loss"]["mean"] == pytest.approx(squares / 8, rel=1e-12)


def test_gradients_and_samples_are_counted():
    rows = run(two_clients.scenario(LINEAR, OWN_MODELS, sweep={"K": [2]})).summary["results"]
    spent = [(row["samples"], row["gradients"], row["bytes"]) for row in rows]
    assert spent == [(40, 40, 64), (50, 50, 64), (40, 80, 64), (40, 80, 64), (40, 40, 64)]


def designs():
    """Each site's features with a column of ones, and its targets."""
    sites = [own for _, own in pd.read_csv("sites.csv").groupby("site")]
    return [(np.c_[own.filter(like="x"), np.ones(len(own))], own["y"].to_numpy()) for own in sites]


def plain(sizes=(9, 14, 30), **keys):
    found = sites_table(sizes, apart=1) | {"batch_size": "full", "trials": 1, "curve_points": 0}
    return found | {"data": found["data"] | {"standardize": False}} | keys


INTERCEPT = {"personal": {"kind": "layers", "names": "intercept"}}


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "batched_fl", "step": 0.5},
        {"kind": "accelerated", "step": 0.3, "server_momentum": 0.5},
        {"kind": "scaffold", "step": 0.1, "compress": {"kind": "top_k", "k": 2}},
        {"kind": "feddyn", "alpha": 0.5, "step": 0.1},
        {"kind": "fednova", "step": 0.3},
        {"kind": "flower", "strategy": "FedAvg", "step": 0.3},
    ],
    ids=lambda method: method["kind"],
)
def test_local_intercepts_reach_the_fit_with_a_column_for_each_site(method):
    model = run(plain(H=1, K=400, strategies=method | INTERCEPT)).models[0]
    sites = designs()
    X = np.vstack(
        [np.c_[X[:, :-1], np.tile(np.eye(3)[i], (len(X), 1))] for i, (X, _) in enumerate(sites)]
    )
    fit = np.linalg.lstsq(X, np.concatenate([y for _, y in sites]))[0]
    np.testing.assert_allclose(model["own"], np.c_[np.tile(fit[:3], (3, 1)), fit[3:]], atol=1e-8)
    assert model["x"][-1] == 0


def test_local_layers_are_neither_sent_nor_compressed():
    methods = [
        {"kind": "fedavg", "step": 0.1, "label": str(n)} | INTERCEPT | more
        for n, more in enumerate([{}, {"compress": {"kind": "rand_k", "k": 3}}])
    ]
    results = run(plain(strategies=methods))
    assert [(row["bytes_up"], row["bytes_down"]) for row in results.summary["results"]] == [
        (3 * 6 * 3 * 8,) * 2
    ] * 2
    np.testing.assert_allclose(*(model["own"] for model in results.models), rtol=1e-12)


@pytest.mark.parametrize("more", [{}, {"compress": {"kind": "top_k", "k": 2}}])
def test_mr_mtl_keeps_the_mean_of_all_models_when_clients_are_absent(more):
    method = {"kind": "mr_mtl", "pull": 1, "step": 0.2} | more
    model = run(plain(K=500, participation=0.6, dropout=0.2, strategies=method)).models[0]
    shares, x = np.array([9, 14, 30]) / 53, model["x"]
    np.testing.assert_allclose(x, shares @ model["own"], atol=1e-8)
    for (X, y), own in zip(designs(), model["own"], strict=True):
        np.testing.assert_allclose(X.T @ (X @ own - y) / len(y) + own - x, 0, atol=1e-7)


def test_an_absent_clients_model_stays_as_it_was():
    method = {"kind": "fedavg", "step": 0.1, "personal": "ditto"}
    own = run(plain(K=1, participation=0.3, x0=2, strategies=method)).models[0]["own"]
    assert sorted((own == 2).all(axis=1)) == [False, True, True]


def test_a_users_algorithm_names_each_clients_model_and_takes_a_second_gradient():
    class MyDitto(fedbatch.Algorithm):
        def init_client(self, x):
            return {"mine": x}

        def client_update(self, x, state, client):
            message, changes = super().client_update(x, state, client)
            mine, second = state["mine"], client.again()
            for step in client.steps:
                mine = mine - step * (second.gradient(mine) + 0.1 * (mine - x))
            return message, changes | {"mine": mine}

        def client_model(self, x, state, client):
            return state["mine"]

    methods = [{"kind": MyDitto, "step": 0.1}, {"kind": "fedavg", "step": 0.1, "personal": "ditto"}]
    results = run(plain(batch_size=2, strategies=methods))
    np.testing.assert_allclose(*(model["own"] for model in results.models), rtol=1e-10)
    assert [row["gradients"] / row["samples"] for row in results.summary["results"]] == [2, 2]


def test_nodes_give_the_local_numbers():
    keys = sites_table([20, 25, 30, 40], apart=1)
    keys["data"]["test"] = 0.3
    ways = ["fine_tune", "ditto", INTERCEPT["personal"]]
    methods = [
        {"kind": "scaffold", "step": 0.05, "personal": own, "output": "best"} for own in ways
    ]
    keys |= {"strategies": [*methods, {"kind": "mr_mtl", "step": 0.1}], "participation": 0.5}
    keys["tune"] = {"trials": 2}
    local, on_nodes = run(keys), deployed(ScriptedGrid(), keys)
    assert_same_numbers(on_nodes, local)
    assert_same_numbers(on_nodes.baselines, local.baselines)
    pd.testing.assert_frame_equal(on_nodes.clients, local.clients)
    for ours, theirs in zip(local.models, on_nodes.models, strict=True):
        np.testing.assert_allclose(ours["own"], theirs["own"], rtol=1e-10)


@pytest.mark.parametrize(("tau", "personal"), [(1, None), (0.35, None), (0.35, "ditto")])
def test_the_tuner_finds_the_best_pull_for_mean_estimation(tau, personal):
    random, M, n = np.random.default_rng(1), 300, 4
    means = random.normal(size=M)
    means *= tau / means.std()
    for name, count in (("training", n), ("validation", 40), ("test", 1)):
        site = np.repeat(np.arange(M), count)
        noise = random.normal(size=(M, count))
        noise /= noise.mean(axis=1).std() * count**0.5
        frame = pd.DataFrame({"site": site, "one": 1.0, "y": means[site] + noise.ravel()})
        frame.to_csv(f"{name}.csv", index=False)
    data = {name: f"{name}.csv" for name in ("validation", "test")} | {"path": "training.csv"}
    data |= {"split": {"kind": "column", "name": "site"}, "features": ["one"], "group": False}
    method = {"kind": "mr_mtl", "pull": "tune", "step": 0.1}
    if personal:
        method = {"kind": "batched_fl", "step": 0.1, "personal": {"kind": "ditto", "pull": "tune"}}
    keys = {"H": 5, "K": 60, "batch_size": "full", "trials": 1, "baselines": [], "curve_points": 0}
    keys |= {"objective": {"kind": "least_squares", "intercept": False}, "data": data}
    (pull,) = run(keys, strategies=method).summary["results"][0]["tuned"].values()
    assert pull == pytest.approx(1 / n / tau**2, rel=0.3)


NORMED = """
from torch import nn
def net():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1)).double()
"""


@pytest.mark.parametrize(
    ("names", "kept"),
    [("norm", ("1.",)), (["3", "0.bias"], ("3.", "0.bias")), ("Intercept", ("3.bias",))],
)
def test_local_layers_in_torch_are_those_of_a_plain_loop(names, kept):
    torch = pytest.importorskip("torch")
    Path("net.py").write_text(NORMED)
    scope = {}
    exec(NORMED, scope)
    nets = [scope["net"]() for _ in range(3)]
    torch.save(nets[0].state_dict(), "start.pt")
    objective = {
        "kind": "torch",
        "model": "net.py:net",
        "loss": "least_squares",
        "initial": "start.pt",
    }
    method = {
        "kind": "fedavg",
        "step": 0.05,
        "momentum": 0.5,
        "personal": {"kind": "layers", "names": names},
    }
    results = run(plain(objective=objective, strategies=method, K=3), out="out")
    sites, shares = [tuple(map(torch.tensor, own)) for own in designs()], np.array([9, 14, 30]) / 53
    for net in nets:
        net.load_state_dict(torch.load("start.pt"))
    for _ in range(3):
        for net, (X, y) in zip(nets, sites, strict=True):
            optimizer = torch.optim.SGD(net.parameters(), 0.05, momentum=0.5)
            for _ in range(3):
                optimizer.zero_grad()
                ((net(X[:, :3])[:, 0] - y).square().mean() / 2).backward()
                optimizer.step()
        states = [net.state_dict() for net in nets]
        mean = {
            n: sum(w * own[n] for w, own in zip(shares, states, strict=True))
            for n in states[0]
            if not n.startswith(kept) and "tracked" not in n
        }
        for net in nets:
            net.load_state_dict(mean, strict=False)
    for client, net in enumerate(nets):
        torch.testing.assert_close(
            torch.load(f"out/state_dicts/0-{client}.pt"), dict(net.state_dict())
        )
    losses = [
        (net.eval()(X[:, :3])[:, 0] - y).square().mean().item() / 2
        for net, (X, y) in zip(nets, sites, strict=True)
    ]
    assert results.table["mean"][0] == pytest.approx(shares @ losses, rel=1e-9)
    assert not Path("out/state_dicts/0.pt").exists()


def test_dittos_models_have_buffers_of_their_own():
    pytest.importorskip("torch")
    Path("net.py").write_text(NORMED)
    objective = {"kind": "torch", "model": "net.py:net", "loss": "least_squares"}
    fedavg = {"kind": "fedavg", "step": 0.05}
    methods = [fedavg, fedavg | {"personal": {"kind": "ditto", "pull": 0}}]
    results = run(
        plain(objective=objective, strategies=methods, baselines={"kind": "alone", "step": 0.05})
    )
    (shared, ditto), (alone,) = results.models, results.baselines.models
    np.testing.assert_allclose(ditto["buffers"], shared["buffers"], rtol=1e-12)
    np.testing.assert_allclose(ditto["own_buffers"], alone["own_buffers"], rtol=1e-12)
    assert np.ptp(ditto["own_buffers"], axis=0).max() > 0.01


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        (
            {"personal": {"kind": "layers", "names": "head"}},
            {},
            "no trained layer or parameter 'head'.*intercept",
        ),
        ({"personal": {"kind": "layers", "names": "norm"}}, {}, "no normalization layer"),
        (INTERCEPT, {"objective": {"kind": "huber", "intercept": False}}, "has no intercept"),
        ({"personal": "layers"}, {}, "personal.names: is required"),
        (INTERCEPT | {"kind": "fedac", "mu": 0.1}, {}, "send a single vector"),
        ({"personal": "ditto", "output": "average"}, {}, "cannot average"),
        ({"kind": "mr_mtl", "personal": "ditto"}, {}, "models of their own already"),
        ({"kind": "mr_mtl", "aggregate": "median"}, {}, "keeps the mean"),
        ({"personal": "ditto"}, {"tune": {"metric": "suboptimality"}}, "for one that all share"),
        ({"output": "best"}, {}, "no rows are held out"),
    ],
)
def test_what_makes_no_sense_is_refused(method, keys, message):
    with pytest.raises(fedbatch.InputError, match=message):
        run(plain(strategies={"kind": "fedavg", "step": 0.1} | method, **keys))


def test_ditto_takes_each_clients_own_number_of_steps_under_any_strategy():
    keys = sites_table([20, 20, 20], apart=1) | {"work": [1, 2, 20], "H": None, "K": 1, "trials": 2}
    methods = [
        {"kind": kind, "step": 0.02, "personal": "ditto"} for kind in ("batched_fl", "fedavg")
    ]
    results = run(keys, strategies=methods)
    np.testing.assert_allclose(*(model["own"] for model in results.models), rtol=1e-12)
    assert [row["gradients"] for row in results.summary["results"]] == [46, 46]


def test_under_mr_mtl_a_flipped_sign_mirrors_that_clients_model_in_the_mean():
    keys = sites_table([20] * 4, apart=1) | {"K": 30, "faulty": {"kind": "sign_flip", "count": 1}}
    (model,) = run(keys, strategies={"kind": "mr_mtl", "pull": 1, "step": 0.05}).models
    np.testing.assert_allclose(model["x"], np.array([1, 1, 1, -1]) @ model["own"] / 4, atol=1e-12)
