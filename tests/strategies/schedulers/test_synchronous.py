"""Rounds that wait for all, for some, or until a deadline."""

import numpy as np
import pytest
import two_clients
from clock_support import COST, SPEEDS, SPELLS, five_clients, loss, row_of, spell_of
from fixed_points import STEP, drifted, optimum
from one_at_a_time import synchronous, turn_lengths
from support import SMALL, finals, run

TOP_1 = {"kind": "top_k", "k": 1, "feedback": "ef"}


@pytest.mark.parametrize(
    "objective", [two_clients.LINEAR, two_clients.TORCH], ids=["linear", "torch"]
)
def test_the_two_clients_reach_the_values_worked_out_by_hand(objective):
    if objective is two_clients.TORCH:
        pytest.importorskip("torch")
    two_clients.assert_by_the_clock(run(two_clients.against_the_clock(objective)))


@pytest.mark.parametrize("availability", SPELLS, ids=lambda each: each.kind)
@pytest.mark.parametrize("share", [1, 0.5])
def test_each_trial_and_its_curve_follow_a_plain_loop_when_clients_go_offline(availability, share):
    methods = [
        {"kind": kind, "schedule": "linear", "wait_for": share} for kind in ("fedavg", "batched_fl")
    ]
    keys, A, b = five_clients(*methods, trials=7, curve_points=10)
    results, lengths = run(keys, availability=availability.model_dump()), turn_lengths(4, SPEEDS)
    for cell, is_local in enumerate((True, False)):
        paths = [
            synchronous(
                *(A, b, lengths, 40, lambda now: [0.1 * (1 - float(now) / 40)] * 4),
                share=share,
                is_local=is_local,
                spell=spell_of(availability, trial),
            )
            for trial in range(7)
        ]
        assert len(set(map(len, paths))) > 1
        curve = results.curves.query(f"cell == {cell} and metric == 'loss'")
        assert len(curve) > 8 and curve["seconds"].iloc[-1] == 40
        for time, rounds, mean in curve[["seconds", "round", "mean"]].values:
            so_far = [
                [(0, np.zeros(3)), *(p for p in path if p[0] <= time + 1e-9)] for path in paths
            ]
            assert mean == pytest.approx(np.mean([loss(A, b, path[-1][1]) for path in so_far]))
            assert rounds == pytest.approx(np.mean([len(path) - 1 for path in so_far]))
        np.testing.assert_allclose(
            finals(results, "loss")[cell], [loss(A, b, p[-1][1]) for p in paths]
        )


@pytest.mark.parametrize("method", [{"kind": "fedavg"}, {"kind": "batched_fl", "compress": TOP_1}])
def test_a_budget_that_holds_k_rounds_gives_the_run_of_k_rounds(method):
    keys = SMALL | {"strategies": [method | {"step": 0.3, "schedule": "cosine", "warmup": 0.2}]}
    by_rounds = run(keys, cost=COST, speed=[1, 2, 0.5, 4])
    by_time = run(keys, cost=COST, speed=[1, 2, 0.5, 4], K=None, seconds=6 * 1.6)
    np.testing.assert_allclose(finals(by_time), finals(by_rounds), rtol=1e-9)
    assert row_of(by_time)["seconds"] == row_of(by_rounds)["seconds"] == 9.6


def test_under_a_deadline_batched_fl_ends_at_the_optimum_and_fedavg_nearer_the_fast():
    methods = {"kind": "batched_fl", "step": 0.8}, {"kind": "fedavg", "step": STEP}
    keys, A, b = five_clients(*(method | {"deadline": 1.5} for method in methods), seconds=225)
    results, fitting = run(keys), [5, 1, 18, 2, 95]
    np.testing.assert_allclose(results.models[0]["x"], optimum(A, b), atol=1e-10)
    np.testing.assert_allclose(results.models[1]["x"], drifted(A, b, steps=fitting), atol=1e-10)
    assert row_of(results)["samples"] == 150 * sum(fitting)
    np.testing.assert_allclose(row_of(results)["clients"]["counted"], 0.2)
    np.testing.assert_allclose(row_of(results, 1)["clients"]["counted"], np.divide(fitting, 121))
    assert "faster clients have 40% of the weight, and count for 93% under 1." in str(results)


def test_a_client_that_fits_no_sample_is_a_dropout():
    keys, A, b = five_clients({"kind": "batched_fl", "step": 0.8, "deadline": 1.3}, seconds=195)
    results, others = run(keys), [0, 2, 3, 4]
    np.testing.assert_allclose(results.models[0]["x"], optimum(A[others], b[others]), atol=1e-10)
    row = row_of(results)
    assert (row["bytes_down"], row["bytes_up"]) == (150 * 5 * 24, 150 * 4 * 24)
    assert row["samples"] == 150 * (3 + 11 + 1 + 57) and "never hears from 1 of the 5" in str(
        results
    )


OWN = """
import fedbatch
class Twice(fedbatch.LocalSolver):
    sends_gradient = True
    def solve(self, x, state, client):
        return client.again().mean_gradient(x + 0.01 * client.mean_gradient(x))
"""


@pytest.mark.parametrize(
    ("method", "samples"),
    [
        ({"kind": "fedavg"}, 52),  # 24 bytes each way
        ({"kind": "scaffold"}, 4),
        ({"kind": "fednova"}, 44),
        ({"kind": "fedavg", "compress": {"kind": "top_k", "k": 1}}, 64),
        ({"kind": "fedavg", "personal": "ditto"}, 26),
        ({"kind": "fedavg", "client_optimizer": "own.py:Twice"}, 26),
        ({"kind": "flower", "strategy": "FedAvg"}, 52),
    ],
    ids=str,
)
def test_bytes_and_second_gradients_take_their_part_of_a_deadline(method, samples, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    cost = COST | {"bytes_per_second": 10}
    keys, *_ = five_clients(
        method | {"deadline": 11, "step": 0.01}, cost=cost, speed="equal", seconds=22
    )
    assert row_of(run(keys))["samples"] == 2 * 5 * samples


def test_fine_tuning_is_paid_for_out_of_the_budget():
    keys, *_ = five_clients(
        {"kind": "fedavg", "personal": {"kind": "fine_tune", "steps": 100}}, speed="equal"
    )
    row = row_of(run(keys))
    assert (row["rounds"], row["seconds"]) == (21, pytest.approx(21 * 1.4 + 10))


def test_waiting_for_all_by_name_changes_nothing_and_ties_all_count():
    methods = [
        {"kind": "fedavg", "step": 0.1} | more for more in ({}, {"wait_for": 1}, {"wait_for": 0.3})
    ]
    plain, named, tied = finals(run(strategies=methods, cost=COST, dropout=0.3, participation=0.75))
    np.testing.assert_allclose([named, tied], [plain, plain], rtol=1e-12)


@pytest.mark.parametrize(
    ("method", "keys", "has_law", "has_bounds"),
    [
        ({}, {}, True, True),
        ({"deadline": 1.5}, {"speed": "equal"}, True, True),
        ({"wait_for": 1}, {}, True, True),
        ({"deadline": 1.5}, {}, True, False),
        ({"deadline": 1.5, "schedule": "linear"}, {}, True, False),
        ({"deadline": 1.15}, {}, False, False),
        ({"wait_for": 0.5}, {}, False, False),
        ({"buffer": 2}, {}, False, False),
        ({}, {"availability": "markov"}, False, False),
        ({"deadline": 1.5}, {"speed": "equal", "availability": "daily"}, False, False),
    ],
    ids=str,
)
def test_exact_laws_and_bounds_appear_only_where_they_hold(method, keys, has_law, has_bounds):
    clock = {"K": None, "seconds": 16, "cost": COST, "speed": [1, 2, 0.5, 4], "curve_points": 0}
    method = {"kind": "batched_fl", "step": 0.5} | method
    row = row_of(run(SMALL | clock | keys, strategies=[method], trials=2000 if has_law else 2))
    bounds = {check["bound"] for check in row["bounds"]["checks"]}
    assert (not row["exact"]["skipped"], "chernoff" in bounds) == (has_law, has_law)
    assert bool(bounds - {"chernoff"}) == has_bounds
    if has_law:
        measured = row["final"]["suboptimality"]
        assert row["exact"]["mean"] == pytest.approx(measured["mean"], abs=4 * measured["stderr"])


def test_privacy_under_a_deadline_counts_the_rounds_that_fit():
    pytest.importorskip("dp_accounting")
    method = {"kind": "batched_fl", "step": 0.1, "clip": 1, "deadline": 2}
    method["privacy"] = {"noise_multiplier": 5, "delta": 1e-5}
    row = row_of(
        run(strategies=[method], K=None, seconds=101, cost=COST, speed="lognormal", trials=1)
    )
    assert row["privacy"]["epsilon"] == pytest.approx(6.572970, abs=1e-4)
