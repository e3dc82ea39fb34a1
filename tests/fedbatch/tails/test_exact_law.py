"""The exact law, against SciPy, published values and the product's own trials."""

import math

import numpy as np
import pytest
from scipy import integrate, stats
from support import SMALL, finals, run

import fedbatch
from fedbatch.analysis import guarantees
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source
from fedbatch.tails.quadratic_form import Mixture, QuadraticForm


def law_of(scenario, keys):
    (planned,) = make_plan(read_source(scenario, keys)).planned_cells
    return guarantees.law_of(
        planned, planned.cell.step, lambda _: whole_cohort(planned.info.problem)
    )


@pytest.mark.parametrize("dim", [1, 2, 30])
@pytest.mark.parametrize("offset2", [0, 5, 1e6])
def test_quantiles_match_scipys_chi_squared_laws(dim, offset2):
    law = Mixture([QuadraticForm.of(2 * np.eye(dim), np.eye(dim)[0] * offset2**0.5, np.eye(dim))])
    known = stats.ncx2(dim, offset2) if offset2 else stats.chi2(dim)
    for delta in (0.999, 0.5, 0.3, 0.05, 1e-9, 1e-30):
        assert law.quantile(delta) == pytest.approx(known.isf(delta), rel=1e-9)


@pytest.mark.parametrize(("variance", "offset"), [(0.3, 0), (1e-3, 2), (1e-10, 2), (50, -9)])
def test_unequal_scales_match_a_direct_integral(variance, offset):
    law = Mixture([QuadraticForm.of(2 * np.eye(2), np.array([0, offset]), np.diag([1, variance]))])
    for delta in (0.9, 0.4, 1e-6):
        level = law.quantile(delta)

        def density(z, level=level):
            """Integrates over the coordinate that scatters less, which keeps it smooth."""
            if variance < 1:
                beyond = stats.chi2.sf(level - (offset + variance**0.5 * z) ** 2, 1)
            else:
                beyond = stats.ncx2.sf((level - z * z) / variance, 1, offset**2 / variance)
            return stats.norm.pdf(z) * beyond

        total = integrate.quad(density, -10, 10, epsabs=0, epsrel=1e-7, limit=200)[0]
        assert total == pytest.approx(delta, rel=1e-6)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ({"kind": "batched_fl", "step": 0.5}, (2.107364e-5, 2.766020e-5, 4.320614e-5, 5.044274e-5)),
        ({"kind": "batched_fl", "step": 1}, (1.071037e-5, 1.694574e-5, 3.628640e-5, 4.698379e-5)),
        ({"kind": "fedavg"}, (1.245826e-3, 1.319461e-3, 1.465221e-3, 1.525714e-3)),
        ({"kind": "fedavg", "schedule": "linear"}, (1.489746e-4, 1.622756e-4, 1.894276e-4, 2.009608e-4)),
        ({"kind": "fedprox", "prox": 1}, (9.078504e-4, 9.607080e-4, 1.065271e-3, 1.108647e-3)),
        (
            {"kind": "fedavgm", "step": 0.01, "server_step": 2, "server_momentum": 0.5},
            (6.526130e-5, 8.011039e-5, 1.132075e-4, 1.280967e-4),
        ),
        ({"kind": "scaffold"}, (7.732648e-6, 1.214276e-5, 2.528005e-5, 3.225182e-5)),
    ],
)  # fmt: skip
def test_drift_has_the_values_of_the_recursions_worked_by_hand(method, expected):
    law = law_of("drift", {"strategies": [{"step": 0.05} | method]})
    assert (law.mean, *map(law.quantile, (0.05, 1e-6, 1e-9))) == pytest.approx(expected, rel=1e-6)


class OwnSteps(fedbatch.LocalSolver, linear=True, deterministic=True):
    def solve(self, x, state, client):
        y = x
        for step in client.steps:
            y = y - step * (1 + client.round % 2) * client.gradient(y)
        return x - y


class Bent(fedbatch.LocalSolver, linear=True, deterministic=True):
    def solve(self, x, state, client):
        return np.tanh(client.mean_gradient(x))


FULL_BATCHES = {
    "objective": {"kind": "least_squares", "l2": 0.1},
    "data": {"name": "diabetes", "standardize": True, "split": "dirichlet"},
    "batch_size": "full",
    "heterogeneity": None,
}


@pytest.mark.parametrize(
    ("method", "keys"),
    [
        *(({"kind": kind}, {}) for kind in ("batched_fl", "fedavg", "fedavgm", "fedprox", "scaffold")),
        *(({"kind": kind}, {}) for kind in ("accelerated", "fedac", "feddyn")),
        ({"kind": "minibatch", "sync_every": 1, "output": "average"}, {}),
        ({"kind": "fedprox", "prox": 2, "momentum": 0.5, "weight_decay": 0.1}, {}),
        ({"kind": "fedavg", "momentum": 0.5, "schedule": "inverse", "output": "weighted"}, {}),
        ({"kind": "scaffold", "schedule": "cosine", "warmup": 0.3, "output": "average"}, {}),
        ({"kind": "fedavg", "client_optimizer": OwnSteps}, {}),
        *(({"kind": kind}, {"H": None, "work": [1, 2, 2, 7]}) for kind in ("batched_fl", "fedavg", "fednova")),
        ({"kind": "fedavg", "step": 0.05}, FULL_BATCHES),
        ({"kind": "fedavg"}, {"instances": 3, "trials": 7000}),
    ],
)  # fmt: skip
def test_the_trials_follow_it(method, keys):
    scenario = SMALL | {"trials": 20_000, "delta": [0.5, 0.02], "curve_points": 0} | keys
    results = run(scenario, strategies=[{"step": 0.3} | method])
    (row,), (errors,) = results.summary["results"], finals(results)
    assert abs(errors.mean() - row["exact"]["mean"]) < 4 * errors.std() / len(errors) ** 0.5
    for tail in row["final"]["suboptimality"]["tail"]:
        above = int((errors > tail["exact"]).sum())
        assert stats.binomtest(above, len(errors), tail["delta"]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"objective": "wiggle"}, "not quadratic"),
        ({"noise": "student"}, "heavy tails"),
        ({"noise": "uniform"}, "not Gaussian"),
        ({"participation": 0.5}, "not every client"),
        ({"dropout": 0.1}, "not every client"),
        (FULL_BATCHES | {"batch_size": 1}, "rows are drawn"),
        ({"strategies": {"kind": "fedadam", "step": 0.1}}, "not linear"),
        ({"strategies": {"kind": "minibatch", "pooled": True, "step": 0.1}}, "not linear"),
        ({"strategies": {"kind": "fedavg", "clip": 99, "step": 0.1}}, "not linear"),
        ({"strategies": {"kind": "fedavg", "client_optimizer": Bent, "step": 0.1}}, "its parts say so"),
        ({"M": 200, "strategies": {"kind": "scaffold", "step": 0.1}}, "1,005 numbers, and the limit is 1,000"),
        ({"M": 150, "K": 100, "strategies": {"kind": "scaffold", "step": 0.1, "schedule": "linear"}}, "operations"),
    ],
)  # fmt: skip
def test_where_it_does_not_apply_it_says_why(keys, reason):
    row = run(**keys, trials=2).summary["results"][0]
    assert reason in row["exact"]["skipped"] and row["exact"]["mean"] is None
    assert all(tail["exact"] is None for final in row["final"].values() for tail in final["tail"])


def test_without_noise_it_is_the_one_value_of_every_trial():
    results = run(noise="none", delta=1e-9, trials=1)
    exact = [
        row["final"]["suboptimality"]["tail"][0]["exact"] for row in results.summary["results"]
    ]
    assert exact == pytest.approx(np.ravel(finals(results)), rel=1e-10)


def test_a_method_that_overflows_ends_at_infinity():
    law = law_of(SMALL, {"K": 400, "strategies": {"kind": "fedavg", "step": 50}})
    assert law.mean == law.quantile(0.5) == math.inf


def test_an_optimum_far_from_zero_does_not_spoil_it():
    A, found = np.array([np.diag([1, 0.5]), np.diag([0.5, 1])]), []
    for place in (0, 1e8):
        np.savez("clients.npz", A=A, b=A @ np.full(2, place))
        keys = {
            "objective": {"kind": "quadratic", "file": "clients.npz"},
            "M": 2,
            "heterogeneity": None,
        }
        found.append(run(**keys, K=100, x0=place + 1).summary)
    near, far = ([row["exact"]["mean"] for row in summary["results"]] for summary in found)
    assert far == pytest.approx(near, rel=1e-5)
    assert not found[0]["warnings"] and "lost in the rounding" in found[1]["warnings"][0]


def test_a_large_sweep_goes_without(monkeypatch):
    monkeypatch.setattr("fedbatch.analysis.rows.MOST_CELLS", 1)
    assert "more than 1 cells" in run().summary["results"][0]["exact"]["skipped"]
