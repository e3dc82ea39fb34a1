"""Asynchronous rounds."""

import numpy as np
import pytest
from clock_support import COST, SPEEDS, SPELLS, five_clients, loss, row_of, spell_of
from fixed_points import optimum
from one_at_a_time import buffered, top_1_with_feedback, turn_lengths
from scripted import ScriptedGrid, deployed
from support import SMALL, assert_same_numbers, finals, run

TOP_1 = {"kind": "top_k", "k": 1, "feedback": "ef"}


@pytest.mark.parametrize("speeds", [SPEEDS, [1, 1, 1, 1, 1], [0.4, 0.4, 0.08, 0.08, 0.05]])
@pytest.mark.parametrize("B", [1, 2, 3, 5])
def test_it_follows_a_plain_loop_through_ties_and_repeated_clients(B, speeds):
    cases = [
        ({"kind": "fedbuff"}, {}),
        ({"kind": "batched_fl", "staleness": 2}, {"power": 2, "is_local": False}),
        ({"kind": "fedavg", "compress": TOP_1}, {"send": top_1_with_feedback({})}),
        ({"kind": "fedavg", "aggregate": "median"}, {"rule": np.median}),
    ]
    keys, A, b = five_clients(*(method | {"buffer": B} for method, _ in cases), speed=speeds)
    results = run(keys)
    for cell, (_, plain) in enumerate(cases):
        path, ages = buffered(A, b, turn_lengths(4, speeds), 40, B, [0.1] * 4, **plain)
        np.testing.assert_allclose(results.models[cell]["x"], path[-1][1], atol=1e-12)
        row = row_of(results, cell)
        assert (row["rounds"], row["samples"]) == (len(path), 4 * B * len(path))
        assert (row["seconds"], row["staleness"]) == pytest.approx((path[-1][0], np.mean(ages)))


@pytest.mark.parametrize("availability", SPELLS, ids=lambda each: each.kind)
def test_each_trial_follows_the_plain_loop_when_clients_go_offline(availability):
    keys, A, b = five_clients({"kind": "fedbuff", "buffer": 2}, trials=6)
    results = run(keys, availability=availability.model_dump())
    lengths = list(map(float, turn_lengths(4, SPEEDS)))
    paths = [
        buffered(A, b, lengths, 40, 2, [0.1] * 4, spell=spell_of(availability, t))[0]
        for t in range(6)
    ]
    assert len(set(map(len, paths))) > 1 and row_of(results)["wasted"] > 0
    np.testing.assert_allclose(
        finals(results, "loss")[0], [loss(A, b, path[-1][1]) for path in paths]
    )
    assert row_of(results)["rounds"] == pytest.approx(np.mean(list(map(len, paths))))


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "batched_fl", "schedule": "cosine", "compress": TOP_1},
        {"kind": "fedavg", "schedule": "linear", "compress": "qsgd"},
        {"kind": "fedprox", "aggregate": "trimmed_mean"},
        {"kind": "diloco"},
        {"kind": "fednova"},
        {"kind": "fedadam", "personal": "ditto"},
    ],
    ids=lambda method: method["kind"],
)
def test_a_buffer_of_all_with_equal_speeds_is_the_synchronous_method(method):
    methods = [method | {"step": 0.1} | more for more in ({}, {"buffer": 4})]
    results = run(
        strategies=methods, cost=COST | {"bytes_per_second": 50}, faulty="gaussian", trials=3
    )
    np.testing.assert_allclose(*finals(results, "loss"), rtol=1e-11)
    for key in ("rounds", "samples", "gradients", "bytes_up", "bytes_down", "seconds", "staleness"):
        assert row_of(results, 1)[key] == pytest.approx(row_of(results)[key]), key


def test_a_buffer_of_all_averages_a_networks_statistics_as_the_synchronous_method_does():
    torch = pytest.importorskip("torch")

    def net():
        return torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 3))

    keys = {"M": 3, "H": 2, "K": 3, "batch_size": 8, "data": {"name": "iris"}, "curve_points": 0}
    methods = [{"kind": "fedavg", "step": 0.1} | more for more in ({}, {"buffer": 3})]
    first, second = run(keys, objective={"kind": "torch", "model": net}, strategies=methods).models
    for name in ("x", "buffers"):
        np.testing.assert_allclose(first[name], second[name], atol=1e-6)
    assert np.abs(first["buffers"][:4]).min() > 0.1


@pytest.mark.parametrize(("participation", "B"), [(1, 1), (1, 4), (0.25, 2), (0.9, 6)])
def test_the_mean_staleness_is_the_others_at_work_over_the_buffer(participation, B):
    method = {"kind": "fedbuff", "buffer": B, "step": 0.01}
    keys = {"M": 20, "K": 800 // B, "trials": 2, "speed": "lognormal", "curve_points": 0}
    row = row_of(run(SMALL | keys, strategies=[method], participation=participation))
    assert row["staleness"] == pytest.approx((20 * participation - 1) / B, rel=0.04)


def test_idle_clients_are_picked_evenly_and_none_works_twice_at_once():
    method = {"kind": "batched_fl", "buffer": 1, "staleness": 0, "step": 0.01}
    speeds = [1.01, 1.02, 1.03, 1.04, 1.05, 1.06, 1.07, 1.08, 1.09, 0.1]
    keys = {
        "M": 10,
        "K": 500,
        "trials": 12,
        "speed": speeds,
        "curve_points": 0,
        "strategies": [method],
    }
    alone, crowded = (
        row_of(run(SMALL | keys, participation=p))["clients"]["counted"] for p in (0.1, 0.9)
    )
    np.testing.assert_allclose(alone, 0.1, atol=0.012)
    # The slow client is nearly always at work, and so sends a message in the time that others take for ten.
    assert 0.007 < crowded[-1] < 0.012


def test_a_client_that_is_twice_in_the_buffer_draws_other_samples():
    method = {"kind": "batched_fl", "buffer": 2, "step": 1}
    keys = {"M": 2, "H": 1, "K": 1, "x0": 0, "heterogeneity": 0, "trials": 2000, "curve_points": 0}
    twice, each_once = (
        finals(run(SMALL | keys, strategies=[method], speed=s))[0] for s in ([9, 1], [1, 1])
    )
    assert twice.mean() == pytest.approx(each_once.mean(), rel=0.08)


# A client's mean staleness only approximates its mean discount, so the second prediction is rougher.
@pytest.mark.parametrize(("power", "within"), [(0, 0.02), (0.5, 0.08)])
def test_at_small_steps_fedbuff_minimizes_the_objective_weighted_by_speed(power, within):
    speeds = [0.13, 0.23, 0.37, 0.71, 1.9]
    keys, A, b = five_clients(
        {"kind": "fedbuff", "buffer": 2, "step": 0.002, "staleness": power},
        speed=speeds,
        seconds=1500,
    )
    results, lengths = run(keys), np.array(turn_lengths(4, speeds), float)
    staleness = (lengths * (1 / lengths).sum() - 1) / 2
    pulls = (1 + staleness) ** -power / lengths
    predicted = optimum(pulls[:, None, None] * A, pulls[:, None] * b)
    distances = [
        np.linalg.norm(results.models[0]["x"] - each) for each in (predicted, optimum(A, b))
    ]
    assert distances[0] < within * distances[1]
    np.testing.assert_allclose(
        row_of(results)["clients"]["counted"], pulls / pulls.sum(), rtol=0.05
    )


@pytest.mark.parametrize(
    ("M", "participation", "size"), [(40, 1, 10), (40, 0.2, 4), (3, 1, 1), (1, 1, 1)]
)
def test_fedbuffs_buffer_is_ten_and_at_most_half_of_those_at_work(M, participation, size):
    results = run(
        strategies=[{"kind": "fedbuff", "step": 0.1}], M=M, participation=participation, trials=1
    )
    assert row_of(results)["options"]["buffer"] == size


def test_a_turn_takes_the_step_that_the_schedule_had_at_its_download():
    method = {"kind": "fedbuff", "buffer": 1, "staleness": 0, "schedule": "linear"}
    keys, _, b = five_clients(method, H=1, seconds=None, K=5, speed="equal")
    # All five began at 0 with the whole step, and they arrive at one instant.
    np.testing.assert_allclose(run(keys).models[0]["x"], 0.1 * b.sum(axis=0))


def test_nodes_give_the_same_numbers_with_state_repeats_and_tuning():
    methods = [{"kind": "fedbuff", "buffer": 3, "compress": TOP_1, "step": "tune"}]
    keys = SMALL | {"K": None, "seconds": 9, "cost": COST, "speed": [0.1, 9, 0.3, 30], "trials": 3}
    keys |= {"strategies": methods, "tune": {"budget": 24, "trials": 2}, "dropout": 0.2}
    assert_same_numbers(deployed(ScriptedGrid(), keys), run(keys))


def test_the_order_of_ties_does_not_bias_a_tuned_buffer_and_is_named_for_a_fixed_one():
    keys = SMALL | {"K": 60, "noise": "none", "trials": 1, "curve_points": 0}
    fixed = {"kind": "batched_fl", "buffer": 2, "step": 0.3, "label": "fixed"}
    results = run(keys, strategies=[{"kind": "batched_fl", "buffer": 2}, fixed])
    tuned, biased = results.table["mean"]
    assert row_of(results)["tuned"]["staleness"] < 0.05 and tuned < biased / 3
    assert "under fixed the first half counts 1.41× as much" in str(results)
