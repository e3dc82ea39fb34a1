"""Privacy for each row: its ε, its noise, its batches and its clipping."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from own_tables import sites_table
from scipy import optimize, stats
from scripted import ScriptedGrid, deployed
from support import assert_same_numbers, command, run, write_scenario

import fedbatch
from clients.cohorts.private_rows import poisson_batch, private_mean_gradient
from clients.protocol.calls import GradientCall
from clients.protocol.requests import RowNoise, Samples
from clients.protocol.turns import Turns
from clients.support import streams
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

dp = pytest.importorskip("dp_accounting")

SIZES = (12, 40, 100)
DITTO = {"personal": {"kind": "ditto", "pull": 1}}


def sites(sizes=SIZES, scale=1.0, **keys):
    random = np.random.default_rng(0)
    X = scale * random.normal(size=(sum(sizes), 3))
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        site=np.repeat([f"s{i:03}" for i in range(len(sizes))], sizes),
        y=np.digitize(X[:, 0] + random.normal(size=len(X)), [-0.5, 0.5]),
    )
    frame.to_csv("rows.csv", index=False)
    data = {"path": "rows.csv", "target": "y", "standardize": False}
    data["split"] = {"kind": "column", "name": "site"}
    return {"H": 3, "K": 5, "objective": "least_squares", "data": data, "trials": 2} | keys


def private(kind="fedavg", more=None, **keys):
    return {"kind": kind, "step": 0.05, "privacy": {"level": "row"} | keys} | (more or {})


def planned(keys):
    return make_plan(read_source(keys)).cells[0].spec


@pytest.mark.parametrize(
    ("kind", "more", "gradients"),
    [
        ("batched_fl", {}, 5),
        ("fedavg", {}, 15),
        ("fednova", {}, 15),
        ("mr_mtl", {}, 15),
        ("fedavg", DITTO, 30),
        ("batched_fl", DITTO, 20),
        ("batched_fl", {"personal": {"kind": "fine_tune", "steps": 7}}, 12),
    ],
)
def test_at_full_batches_epsilon_is_the_gaussian_mechanisms(kind, more, gradients):
    def exact(z, delta=1e-5):
        nu, Phi = math.sqrt(gradients) / z, stats.norm.cdf
        return optimize.brentq(
            lambda e: Phi(nu / 2 - e / nu) - math.exp(e) * Phi(-nu / 2 - e / nu) - delta, 0, 99
        )

    given = planned(
        sites(batch_size="full", strategies=private(kind, more, noise_multiplier=6))
    ).privacy
    assert given["epsilon"] == pytest.approx(exact(6), rel=1e-4) and given["level"] == "row"
    found = planned(sites(batch_size="full", strategies=private(kind, more, epsilon=2))).privacy
    assert 1.998 < exact(found["noise_multiplier"]) <= found["epsilon"] <= 2


@pytest.mark.parametrize("kind", ["fedavg", "batched_fl"])
@pytest.mark.parametrize(("sizes", "slack"), [(SIZES, 0.999), (range(30, 42), 0.88)])
@pytest.mark.system
def test_each_client_gets_the_noise_that_its_own_rate_needs(kind, sizes, slack):
    noise = planned(sites(sizes, batch_size=4, strategies=private(kind, epsilon=1))).row_noise
    for rows, z in list(zip(sizes, noise.multipliers, strict=True))[:4]:
        rate, count = (min(12 / rows, 1), 5) if kind == "batched_fl" else (4 / rows, 15)
        event = dp.SelfComposedDpEvent(dp.PoissonSampledDpEvent(rate, dp.GaussianDpEvent(z)), count)
        assert slack < dp.pld.PLDAccountant().compose(event).get_epsilon(1e-5) <= 1 + 1e-4


def test_a_batch_has_each_row_on_its_own_with_the_rate():
    batches = [poisson_batch((1, 2), trial, 0, 0, 0.1, 20) for trial in range(4000)]
    assert stats.chisquare(np.bincount(np.concatenate(batches))).pvalue > 0.001
    sizes = np.bincount(np.minimum(list(map(len, batches)), 6))
    law = stats.binom.pmf(np.arange(6), 20, 0.1)
    assert stats.chisquare(sizes, 4000 * np.append(law, 1 - law.sum())).pvalue > 0.001


def gradient_call(cohort, lanes, count=1, clip=0.7, multipliers=(2.0, 0.5, 1.0), spread=1.0):
    x = spread * np.random.default_rng(1).normal(size=(lanes, cohort.dim))
    noise = RowNoise(np.zeros(lanes) + clip, np.array(multipliers), 1, 1)
    turns = Turns(np.arange(3), np.full(3, count), np.array([0.5, 0.3, 0.2]))
    return GradientCall(
        x, Samples("test", np.arange(lanes), 4, privacy=noise), turns, np.zeros((lanes, 0))
    )


def test_the_noise_has_the_accounted_variance_in_empty_batches_too():
    keys = sites(scale=1e-30, objective={"kind": "least_squares", "intercept": False})
    cohort = whole_cohort(planned(keys).problem)
    call = gradient_call(cohort, 20_000)
    call = replace(call, turns=Turns(np.array([0]), np.array([1]), np.ones(1)))
    noise = cohort.mean_gradient(call).result
    key = streams.stream_key("test", "rows")
    empty = [trial for trial in range(5000) if not len(poisson_batch(key, trial, 0, 4, 1 / 12, 12))]
    assert len(empty) > 1500
    assert noise.var() == pytest.approx((2 * 0.7) ** 2, rel=0.02)
    assert noise[empty].var() == pytest.approx((2 * 0.7) ** 2, rel=0.06)


@pytest.mark.parametrize("objective", ["least_squares", "huber", "softmax"])
@pytest.mark.parametrize(("batch", "count"), [(1, 1), (5, 3), ("full", 1)])
def test_the_kernel_is_its_plain_twin(objective, batch, count):
    keys = sites(objective={"kind": objective, "l2": 0.1}, batch_size=batch, noise="sphere")
    cohort = whole_cohort(planned(keys).problem)
    call = gradient_call(cohort, 35, count, clip=np.linspace(0.1, 9, 35))
    plain = private_mean_gradient(cohort, call).result
    np.testing.assert_allclose(cohort.mean_gradient(call).result, plain, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("width", [4, 2000], ids=["stacked", "row by row"])
def test_torch_clips_as_a_loop_over_the_rows_does(width):
    torch = pytest.importorskip("torch")
    net = torch.nn.Sequential(
        torch.nn.Linear(3, width), torch.nn.Tanh(), torch.nn.Linear(width, 3)
    ).double()
    keys = sites(objective={"kind": "torch", "model": net}, batch_size=8)
    cohort = whole_cohort(planned(keys).problem)
    assert cohort.trainer.profile.stacks == (width == 4)
    call = gradient_call(cohort, 1, multipliers=(0, 0, 0), spread=0.3)
    torch.nn.utils.vector_to_parameters(torch.tensor(call.x[0]), net.parameters())
    rows, total, clipped = pd.read_csv("rows.csv"), 0, 0
    for client, (_, own) in enumerate(rows.groupby("site")):
        key = streams.stream_key("test", "rows")
        for place in poisson_batch(key, 0, client, 4, 8 / len(own), len(own)):
            net.zero_grad()
            logits = net(torch.tensor(own[["a", "b", "c"]].to_numpy()[[place]]))
            torch.nn.functional.cross_entropy(
                logits, torch.tensor(own["y"].to_numpy()[[place]])
            ).backward()
            gradient = torch.cat([p.grad.ravel() for p in net.parameters()]).numpy()
            length = np.linalg.norm(gradient)
            total += call.turns.weights[client] * gradient * min(1, 0.7 / length) / 8
            clipped += length > 0.7
    assert clipped > 3
    np.testing.assert_allclose(cohort.mean_gradient(call).result[0], total, rtol=1e-8, atol=1e-12)


def test_dittos_second_gradient_has_a_batch_and_noise_of_its_own():
    ditto = {"personal": {"kind": "ditto", "pull": 0}}
    keys = sites([30], K=1, strategies=private("fedavg", ditto, noise_multiplier=1))
    model = run(keys).models[0]
    assert np.abs(model["own"][0] - model["x"]).min() > 1e-4
    model = run(keys, strategies={"kind": "fedavg", "step": 0.05} | ditto).models[0]
    np.testing.assert_allclose(model["own"][0], model["x"], rtol=1e-12)


def test_state_compression_and_robust_rules_go_with_it_and_nodes_agree():
    more = [DITTO, {"compress": {"kind": "top_k", "feedback": "ef"}}, {"aggregate": "median"}]
    methods = [private("scaffold", own | {"label": str(own)}, noise_multiplier=3) for own in more]
    keys = sites(strategies=methods, weights="uniform", batch_size=2, participation=0.7)
    assert_same_numbers(deployed(ScriptedGrid(), keys), run(keys))


def test_a_deployment_refuses_it():
    name = write_scenario(sites(strategies=private(noise_multiplier=3)))
    assert "cannot be deployed" in command("deploy", name, "--out", "project", status=2).stderr


def test_an_algorithm_that_reads_the_rows_more_often_than_accounted_is_stopped():
    class Twice(fedbatch.LocalSolver):
        def solve(self, x, state, client):
            return sum(client.gradient(x) - client.again().gradient(0 * x) for _ in client.steps)

    with pytest.raises(fedbatch.RunError, match="reads the rows otherwise"):
        run(sites(strategies=private(more={"client_optimizer": Twice}, noise_multiplier=3)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.order": "shuffled"}, "Poisson batches"),
        ({"data.split": "shared", "data.exclude": "site", "M": 2}, "each row to be one client's"),
        ({"data": None, "objective": "quadratic", "M": 2}, "clients that hold rows"),
        (
            {"strategies": private(epsilon=1, noise_multiplier=1)},
            "either epsilon or noise_multiplier",
        ),
        ({"strategies": private(level="patient")}, "unknown level 'patient'"),
        ({"strategies": private("minibatch", {"pooled": True}, epsilon=1)}, "or be private"),
    ],
)
def test_what_its_epsilon_would_not_cover_is_refused(keys, message):
    with pytest.raises(fedbatch.InputError, match=message):
        fedbatch.run(sites(strategies=private(epsilon=1)), set=keys)


@pytest.mark.parametrize(
    ("layer", "loss"),
    [
        ("nn.BatchNorm1d(3)", "nn.CrossEntropyLoss()"),
        ("nn.BatchNorm1d(3, track_running_stats=False)", "nn.CrossEntropyLoss()"),
        ("nn.Identity()", "nn.CrossEntropyLoss(reduction='sum')"),
    ],
)
def test_layers_and_losses_that_mix_rows_are_refused(layer, loss):
    pytest.importorskip("torch")
    Path("net.py").write_text(
        f"from torch import nn\ndef net(): return nn.Sequential({layer}, nn.Linear(3, 3))\nloss = {loss}\n"
    )
    objective = {"kind": "torch", "model": "net.py:net", "loss": "net.py:loss"}
    with pytest.raises(fedbatch.InputError, match="privacy: .*mix(es)? rows.*GroupNorm"):
        run(sites(objective=objective, batch_size=8, strategies=private(epsilon=1)))


@pytest.mark.parametrize(("level", "more"), [("row", {}), ("client", {"clip": 1})])
def test_no_round_is_picked_by_losses_without_noise(level, more):
    keys = sites_table([40, 40])
    keys["data"]["test"] = 0.2
    method = {"kind": "fedavg", "output": "best", "privacy": {"level": level, "epsilon": 2}}
    with pytest.raises(fedbatch.InputError, match="cannot cover `output: best`"):
        run(keys, strategies=method | more, client_sampling="poisson")
