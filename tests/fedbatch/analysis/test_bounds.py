"""The high-probability bounds, against the exact law and against trials."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, run

from clients.support.noise import KINDS, Noise

DRIFT = SMALL | {
    "M": 16, "H": 20, "K": 50, "heterogeneity": 0.5, "trials": 2, "delta": 0.05,
    "objective": {"kind": "quadratic", "dim": 20, "mu": 0.1, "L": 1, "aligned": True},
    "noise": {"kind": "gaussian", "sigma": 0.1},
}  # fmt: skip


def row(base, **keys):
    return run(base, **keys).summary["results"][0]


def slacks(found):
    exact = {tail["delta"]: tail["exact"] for tail in found["final"]["suboptimality"]["tail"]}
    return {
        (c["bound"], c["delta"]): c["value"] / exact[c["delta"]] for c in found["bounds"]["checks"]
    }


def test_drifts_slacks_are_those_worked_by_hand():
    found = row(DRIFT, strategies={"kind": "batched_fl", "step": 0.5})
    assert list(slacks(found).values()) == pytest.approx([4650, 894, 207, 4.3, 1.14], rel=0.004)
    assert found["bounds"]["checks"][3]["value"] == pytest.approx(1.18952e-4, rel=1e-5)
    larger = slacks(row(DRIFT, strategies={"kind": "batched_fl", "step": 0.5**0.5}))
    assert list(larger.values()) == pytest.approx([826, 188, 9.6, 1.25], rel=0.006)


def test_the_claims_quadratic_has_the_slacks_worked_by_hand():
    keys = {
        "M": 1,
        "H": 16,
        "K": 100,
        "noise": "gaussian",
        "objective": {"kind": "quadratic", "dim": 10, "mu": 1, "L": 4},
    }
    found = slacks(row(DRIFT | keys, strategies={"kind": "batched_fl", "step": "theory"}))
    assert list(found.values()) == pytest.approx([2590, 201, 3.8, 5.3, 1.38], rel=0.015)


@pytest.mark.parametrize(
    ("kind", "step"), [("batched_fl", 1), ("fedavg", 0.01), ("scaffold", 0.05)]
)
def test_on_drift_the_least_bound_is_within_half_of_the_truth(kind, step):
    found = slacks(row(DRIFT, strategies={"kind": kind, "step": step}, delta=[0.05, 1e-9]))
    assert all(1 < found["chernoff", delta] < 1.5 for delta in (0.05, 1e-9))


@given(
    st.fixed_dictionaries(
        {"M": st.integers(1, 5), "H": st.integers(1, 4), "K": st.integers(1, 40)}
    ),
    st.integers(1, 6),
    st.sampled_from([1, 1.5, 10, 300]),
    st.floats(0.001, 1.999),
    st.sampled_from([0, 0.1, 30]),
    st.sampled_from([1e-4, 1, 100]),
)
def test_no_bound_is_below_the_exact_quantile(sizes, dim, kappa, step, x0, sigma):
    objective = {"kind": "quadratic", "dim": dim, "L": 1, "mu": 1 / kappa if dim > 1 else 1}
    found = slacks(
        row(
            SMALL | sizes,
            objective=objective,
            noise={"kind": "gaussian", "sigma": sigma},
            strategies={"kind": "batched_fl", "step": step},
            x0=x0,
            trials=1,
            curve_points=0,
            delta=[0.9, 0.05, 1e-12],
        )
    )
    assert {"moment", "anchored", "chernoff"} <= {name for name, _ in found}
    assert min(found.values()) >= 1


@pytest.mark.parametrize("noise", ["rademacher", "sphere", "uniform"])
@pytest.mark.parametrize("dim", [1, 4])
def test_no_bound_is_refuted_under_another_light_noise(noise, dim):
    objective = {"kind": "quadratic", "dim": dim, "mu": 1, "L": 1}
    methods = [
        {"kind": kind, "step": step} for kind in ("batched_fl", "scaffold") for step in (0.3, 1)
    ]
    keys = {"trials": 20_000, "delta": [0.3, 0.002], "x0": 0, "heterogeneity": 0, "curve_points": 0}
    for found in run(objective=objective, noise=noise, strategies=methods, **keys).summary[
        "results"
    ]:
        checks = found["bounds"]["checks"]
        assert {check["verdict"] for check in checks} == {"confirmed"}
        assert min(check["slack"] for check in checks) < 5  # so a lower bound would be noticed


@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_noise_knows_its_variance(kind):
    noise = Noise(kind, 2.0, nu=9)
    assert noise.draw((1, 2), np.arange(100_000), 0, 0, 3).var() == pytest.approx(
        noise.variance(3), rel=0.02
    )


def test_on_a_strongly_convex_loss_that_is_not_quadratic_the_least_is_within_tenfold():
    found = row(
        {"M": 4, "H": 8, "K": 60, "trials": 1000, "delta": 0.05, "curve_points": 0},
        objective={"kind": "logistic", "l2": 1},
        data={"name": "breast_cancer", "standardize": True},
        batch_size="full",
        noise="gaussian",
        sampling="fast",
        strategies={"kind": "batched_fl", "step": "theory"},
    )
    least = min(found["bounds"]["checks"], key=lambda check: check["value"])
    assert least["verdict"] == "confirmed" and 1 < least["slack"] < 10


def test_the_moment_bound_implies_its_simple_form():
    found = row(
        SMALL,
        objective="wiggle",
        K=300,
        delta=1e-6,
        strategies={"kind": "batched_fl", "step": "theory"},
    )
    bounds = {check["bound"]: check["value"] for check in found["bounds"]["checks"]}
    noise = 1 / 16 * 1.5 * 0.25 / 12 * (8 / 0.175 * math.log(2) + math.log(1e6))
    assert bounds["moment"] < (1 - 0.175 / 16) ** 300 * found["start"] + noise
    assert "anchored" not in bounds  # PL is not enough for it
