"""Each client's own model, against values worked out by hand and plain loops."""

import pytest
import two_clients
from support import run
from two_clients import LINEAR, OWN_MODELS, TORCH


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
