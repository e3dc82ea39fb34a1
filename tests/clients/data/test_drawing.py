"""Rows in shuffled epochs."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support import finals, run

import fedbatch
from clients.data.drawing import Batches
from clients.protocol.requests import Samples


@pytest.mark.parametrize("rows", [1, 2, 7, 100])
def test_each_epoch_has_every_row_once(rows):
    places = Batches(3, True).places(Samples("s", np.arange(1), 0), 0, 0, np.arange(rows), rows)
    assert (np.sort(places.reshape(3, rows)) == np.arange(rows)).all()


def test_every_order_is_as_likely():
    trials = np.arange(24_000)
    orders = Batches(4, True).places(Samples("s", trials, 0), trials, 0, 0, 4)
    counts = [(orders == order).all(axis=1).sum() for order in itertools.permutations(range(4))]
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("objective", ["least_squares", {"kind": "torch", "loss": "least_squares"}])
def test_an_epoch_of_batched_fl_is_a_step_on_all_rows_even_under_unequal_work(objective):
    random = np.random.default_rng(0)
    clients = [(random.normal(size=(n, 2)), random.normal(size=n)) for n in (4, 12, 8)]
    keys = {
        "K": 3,
        "objective": objective,
        "strategies": {"kind": "batched_fl", "step": 0.05},
        "trials": 2,
    }
    whole = run(keys, data=clients, batch_size="full", H=1)
    data = {"path": clients, "order": "shuffled"}
    epochs = run(keys, data=data, batch_size=2, epochs=1, work="by_size")
    np.testing.assert_allclose(finals(epochs, "loss"), finals(whole, "loss"), rtol=1e-6)
    with pytest.raises(fedbatch.InputError, match="data.order: has no effect"):
        run(keys, data=data, batch_size="full", H=1)
