"""Sampling and dropouts leave the objective as it is, whatever the clients' sizes."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_same_numbers, finals, run

import fedbatch
from clients.protocol.replies import Update
from clients.protocol.requests import Recipe
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.protocol.turns import Turns
from strategies.fedavg import FedAvg
from strategies.federation.server import Server
from strategies.samplers.base import ClientSampler
from strategies.samplers.sampling import SAMPLERS, chances
from strategies.schedulers import Roster, WaitForAll

WEIGHTS = np.array([60, 1, 20, 4, 15]) / 100
LANES = 40_000
ONES = np.ones(5, int)


def round_of(participants, lanes=LANES):
    each = np.arange(lanes)
    steps = np.ones(lanes)
    return Round(0, 1, 1, WEIGHTS, participants, steps, Schedule(), "0", each, participants / 5)


def table(turns, lanes=LANES):
    turns, weights = turns.listed(lanes), np.zeros((5, lanes))
    weights[turns.clients, turns.lanes] = turns.weights
    return weights


def assert_mean(values, expected):
    """Each row's mean is within four standard errors."""
    error = values.std(axis=-1) / values.shape[-1] ** 0.5
    assert (abs(values.mean(axis=-1) - expected) <= 4 * error + 1e-12).all()


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (1, WEIGHTS),
        (2, [1, 0.025, 0.5, 0.1, 0.375]),
        (3, [1, 0.05, 1, 0.2, 0.75]),
        (4, [1, 0.2, 1, 0.8, 1]),
    ],
)
def test_a_round_has_its_number_of_clients_whose_weights_sum_to_1_and_are_right_on_average(
    count, expected
):
    np.testing.assert_allclose(chances(WEIGHTS, count), expected)
    weights = table(SAMPLERS["proportional"].turns(round_of(count)))
    assert ((weights > 0).sum(axis=0) == count).all()
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert_mean(weights, WEIGHTS)


@pytest.mark.parametrize("dropout", [0.1, 0.5, 0.9])
def test_over_every_pattern_of_dropouts_the_clients_count_by_their_weights(dropout):
    stays = np.array(list(itertools.product([False, True], repeat=5))).T
    chance = np.where(stays, 1 - dropout, dropout).prod(axis=0)
    invited = Turns(np.arange(5), ONES, WEIGHTS).listed(32)
    left = invited.take(stays.ravel())
    presence = ClientSampler().presence(invited, left, round_of(5, 32))[:, 0]
    weights = table(left, 32)
    counted = (weights[:, 1:] / weights[:, 1:].sum(axis=0)) @ (presence * chance)[1:]
    np.testing.assert_allclose(counted / counted.sum(), WEIGHTS, rtol=1e-12)
    assert presence.max() == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("sampling", ["proportional", "by_size", "poisson"])
@pytest.mark.parametrize(("count", "dropout"), [(2, 0), (2, 0.5), (5, 0.5)])
def test_the_model_and_its_buffers_rest_at_the_weighted_mean(sampling, count, dropout):
    own = np.array([0.0, 50, 3, 10, 1])
    clients = Roster(SAMPLERS[sampling], dropout=dropout)
    server = Server(FedAvg(), Recipe("", {}, {}), round_of(count), clients)
    mean = np.full((LANES, 1), WEIGHTS @ own)
    state = server.begin(mean, mean)
    asked = server.ask(state, 0)
    weights = table(asked.request.turns).T
    sums = {"update": (weights * (mean - own)).sum(axis=1, keepdims=True)}
    with np.errstate(invalid="ignore"):
        server.update(state, asked, Update(sums, records={"buffers": weights @ own[:, None]}))
    assert_mean(np.array([state.arrays["x"][:, 0], state.buffers[:, 0]]), WEIGHTS @ own)
    assert state.buffers.min() > -1e-12  # a variance must not turn negative


def test_a_sampler_of_ones_own_gains_no_bias_from_dropouts():
    class Everyone(fedbatch.ClientSampler):
        def choose(self, round):
            return np.tile(round.weights[:, None], len(round.trials))

    present = WaitForAll().attendance(Roster(Everyone(), 0.5), round_of(5), {})
    counted = table(present.answering) * present.pace[:, 0]
    assert_mean(counted - WEIGHTS[:, None] * counted.sum(axis=0), 0)


def sites(sizes, methods, **keys):
    """The first site's optimum is 0, and the others' is 10. All have the curvature 1."""
    rows = (f"c{i:02},1,{10 * bool(i)}\n" * size for i, size in enumerate(sizes))
    Path("rows.csv").write_text("who,x,y\n" + "".join(rows))
    base = {
        "H": 2,
        "K": 400,
        "trials": 64,
        "curve_points": 0,
        "objective": {"kind": "least_squares", "intercept": False},
        "data": {
            "path": "rows.csv",
            "standardize": False,
            "split": {"kind": "column", "name": "who"},
        },
        "strategies": [method | {"label": str(i)} for i, method in enumerate(methods)],
    }
    return run(base | keys)


def assert_unbiased(results):
    """Each mean model is within four standard errors of the optimum, and 0.05 for a finite step."""
    for row, errors in zip(results.summary["results"], finals(results), strict=True):
        bias2 = 2 * row["error"]["bias"]
        variance = max(2 * errors.mean() - bias2, 0)
        assert bias2**0.5 < 0.05 + 4 * (variance / len(errors)) ** 0.5 < 0.5, row["label"]


HUGE, TINY = [90, 4, 3, 2, 1], [1, 50, 50, 50, 50]
ABSENCES = [{"dropout": 0.5}, {"participation": 0.4, "dropout": 0.5}]
METHODS = [
    {"kind": "batched_fl", "step": 0.05},
    {"kind": "fedavg", "step": 0.02, "output": "weighted"},
    {"kind": "scaffold", "step": 0.05},
    {"kind": "fednova", "step": 0.02},
    {"kind": "feddyn", "step": 0.2, "alpha": 1},
    {"kind": "fedac", "step": 0.01, "mu": 1},
    {"kind": "fedavgm", "step": 0.005},
    {"kind": "fedadam", "step": 0.02, "server_step": 0.05},
    {"kind": "batched_fl", "step": 0.1, "compress": {"kind": "top_k", "feedback": "ef21"}},
]


@pytest.mark.parametrize("keys", [{"participation": 0.2}, ABSENCES[1]], ids=str)
@pytest.mark.system
def test_every_kind_of_method_ends_about_the_optimum(keys):
    assert_unbiased(sites(HUGE, METHODS, **keys))


@pytest.mark.parametrize("sampling", ["proportional", "by_size", "poisson"])
def test_fednova_is_not_pulled_by_a_busy_client_that_is_sampled(sampling):
    method = {"kind": "fednova", "step": 0.002}
    keys = {"H": None, "work": [1, 9], "participation": 0.5, "client_sampling": sampling}
    assert_unbiased(sites([5, 5], [method], K=600, **keys))  # FedAvg ends 4 away


@pytest.mark.parametrize("sizes", [HUGE, TINY], ids=["huge", "tiny"])
@pytest.mark.parametrize("keys", ABSENCES, ids=str)
def test_a_step_that_is_sound_with_all_clients_stays_so(sizes, keys):
    methods = [
        {"kind": "batched_fl", "step": 1.9},
        {"kind": "fedavgm", "step": 0.6},
        {"kind": "accelerated", "step": 1},
        {"kind": "scaffold", "step": 0.6},
    ]
    assert np.max(finals(sites(sizes, methods, K=100, **keys))) < 2000


def test_equal_clients_get_the_numbers_of_uniform():
    keys = {"participation": 0.5, "dropout": 0.3}
    np.testing.assert_array_equal(
        finals(run(**keys)), finals(run(client_sampling="uniform", **keys))
    )


def test_the_case_of_unequal_sites():
    path = ROOT / "tests/cases/tables/unequal-sites/scenario.yaml"
    results = fedbatch.run(path, jobs=1)
    assert [model["x"][-1] for model in results.models] == pytest.approx([1, 1], abs=0.05)


def test_a_stored_scenario_that_left_uniform_unsaid_reruns_by_it():
    keys = {"participation": 0.4, "K": 5, "trials": 3}
    first = sites(HUGE, METHODS[:1], client_sampling="uniform", **keys)
    stored = first.summary["scenario"].copy()
    assert stored.pop("client_sampling") == "uniform"
    assert run(stored).summary["scenario"]["client_sampling"] == "proportional"
    del stored["defaults"]  # as the first release wrote it
    assert_same_numbers(run(stored), first)
