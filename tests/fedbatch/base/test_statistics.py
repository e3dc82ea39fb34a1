"""Tails, comparisons and costs, against exact laws."""

from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats
from support import SMALL, exact_law, random_quadratics, run

from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.trial_errors import TrialErrors
from fedbatch.base import statistics

FROM_FILE = {"objective": {"kind": "quadratic", "file": "clients.npz"}, "H": 4, "K": 15}
LINE = {"M": 2, "H": 5, "K": 20, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
VARIANCE = 4 * (1 - np.exp(-2 / 3)) / 2  # of a coordinate of Gaussian noise with σ = 2, d = 3


def words(results):
    return " ".join(results.summary["verdict"])


@pytest.mark.parametrize(("n", "delta"), [(72, 0.05), (400, 0.05), (2000, 0.01), (30, 0.5)])
def test_quantile_intervals_cover_at_their_stated_rate(n, delta):
    samples = np.sort(np.random.default_rng(n).pareto(1, (4000, n)), axis=1)
    truth = 1 / delta - 1
    intervals = [statistics.quantile(sample, delta) for sample in samples]
    coverage = np.mean([found.low <= truth <= found.high for found in intervals])
    assert 0.95 - 3 * np.sqrt(0.05 * 0.95 / 4000) < coverage < 0.985


@pytest.mark.parametrize(("delta", "needed"), [(0.05, 72), (0.01, 368), (0.001, 3688)])
def test_nothing_is_extrapolated(delta, needed):
    assert statistics.trials_needed(delta) == needed
    assert statistics.quantile(np.arange(needed), delta).high == needed - 1
    assert statistics.quantile(np.arange(needed - 1), delta).high == np.inf
    assert np.isnan(statistics.quantile(np.arange(1 / delta - 1), delta).value)
    assert statistics.quantile(np.arange(1, 1001), delta).value == 1000 - 1000 * delta


@pytest.mark.parametrize("n", [1, 7, 400, 10_000_000])
def test_intervals_agree_with_scipys_binomial_law(n):
    for delta in (0.5, 0.05, 1e-6):
        low, high = stats.binom.ppf([0.025, 0.975], n, 1 - delta)
        found = statistics.quantile(range(1, n + 1), delta)
        assert (found.low, found.high) == (low or -np.inf, high + 1 if high < n else np.inf)
    for k in (0, n // 3, n):
        found = statistics.violation_rate(k, n, 0.05)
        assert (found.low, found.high) == pytest.approx(
            stats.binomtest(k, n).proportion_ci(), rel=1e-4
        )


def chance_above(level, mean, covariance, hessian):
    """P(½yᵀAy > level) for Gaussian y, by Imhof's inversion of the characteristic function."""
    root = np.linalg.cholesky(covariance)
    weights, axes = np.linalg.eigh(root.T @ hessian @ root / (2 * level))
    offsets = (axes.T @ np.linalg.solve(root, mean)) ** 2

    def part(u, wave):
        spread = 1 + (weights * u) ** 2
        angle = np.sum(np.arctan(weights * u) + offsets * weights * u / spread) / 2
        size = np.prod(spread**-0.25) * np.exp(-np.sum(offsets * (1 - 1 / spread)) / 2)
        return wave(angle) * size / u

    near = integrate.quad(lambda u: part(u, lambda angle: np.sin(angle - u / 2)), 0, 50, limit=500)[
        0
    ]
    far = integrate.quad(part, 50, np.inf, (np.sin,), weight="cos", wvar=0.5)[0]
    far -= integrate.quad(part, 50, np.inf, (np.cos,), weight="sin", wvar=0.5)[0]
    return 0.5 + (near + far) / np.pi


@pytest.mark.parametrize(
    ("kind", "sampling"), [("batched_fl", "fast"), ("fedavg", "per_sample"), ("fedavg", "fast")]
)
def test_tails_bias_and_variance_agree_with_the_exact_law(kind, sampling):
    (A, b), n = random_quadratics(), 500_000
    results = run(
        FROM_FILE, noise={"kind": "gaussian", "sigma": 2}, strategies=[{"kind": kind, "step": 0.2}],
        trials=n, sampling=sampling, delta=[0.1, 1e-2, 1e-3, 1e-4],
    )  # fmt: skip
    mean, covariance = exact_law(
        A, b, 0, local=kind == "fedavg", step=0.2, H=4, K=15, variance=VARIANCE
    )
    (row,), hessian = results.summary["results"], A.mean(axis=0)
    for tail in row["final"]["suboptimality"]["tail"]:
        expected = chance_above(tail["value"], mean, covariance, hessian)
        assert stats.binomtest(round(n * tail["delta"]), n, expected).pvalue > 1e-3
    exact = {"bias": mean @ hessian @ mean / 2, "variance": np.trace(hessian @ covariance) / 2}
    assert row["error"] == pytest.approx(exact, rel=0.02)


def test_too_few_trials_for_a_delta_are_named():
    run(out="out", delta=[1e-3], noise="uniform")
    assert "rarer than these trials can measure" in Path("out/report.html").read_text()


def test_paired_statistics_by_hand():
    first = np.array([1, 1, 1, 1, 1, 1, 1, 5, np.inf])
    second = np.array([2, 2, 2, 3, 3, 4, np.inf, 4, np.inf])
    found = compare(TrialErrors(first[None]), TrialErrors(second[None]), 0.05)
    assert (found.wins, found.losses, found.difference.value) == (7, 1, 1)
    assert found.p == pytest.approx(stats.binomtest(7, 8).pvalue)


def test_a_gap_that_tuning_cannot_resolve_is_no_clear_difference():
    keys = {"heterogeneity": 0, "H": 2, "K": 200, "trials": 4000}
    results = run(**keys, strategies=["batched_fl", "fedavg"])
    assert "too close to call" in words(results)
    step = results.summary["results"][0]["step"]
    fixed = [{"kind": "batched_fl", "step": step}, {"kind": "fedavg", "step": step / 2}]
    (pair,) = run(**keys, strategies=fixed).summary["comparisons"]
    assert pair["lead"]["low"] > 0 and pair["ratio"] < 1.02 and pair["verdict"] == "within_tuning"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"trials": 5}, "it takes at least 6 trials"),
        (
            {
                "K": 30,
                "strategies": [{"kind": "batched_fl", "step": 3}, {"kind": "fedavg", "step": 3}],
            },
            "blew up",
        ),
        (
            {"strategies": ["batched_fl", {"kind": "minibatch", "sync_every": 1}]},
            "equally many rounds, so none wins",
        ),
    ],
)
def test_no_winner_is_named_without_grounds(keys, expected):
    results = run(SMALL | keys)
    assert results.summary["verdicts"][0]["winner"] is None and expected in words(results)


def test_ranking_by_a_quantile_can_overturn_the_typical_trial():
    # A full step leaves pure noise, usually small. A timid one leaves a steady, moderate error.
    steps = [{"kind": "batched_fl", "step": 1}, {"kind": "fedavg", "step": 0.05}]
    keys = {
        "M": 1,
        "H": 1,
        "K": 10,
        "noise": "gaussian",
        "trials": 4000,
        "tune": {"statistic": 0.99},
    }
    results = run(LINE, **keys, strategies=[*steps, {"kind": "minibatch", "sync_every": 10}])
    assert results.summary["verdicts"][0]["winner"] == "fedavg"
    assert "In the typical trial, though, batched_fl ends lower" in words(results)


def test_the_cost_of_reaching_a_target():
    cost = {"round_seconds": 2, "sample_seconds": 0.1, "bytes_per_second": 32}
    steps = [{"kind": "batched_fl", "step": 0.5}, {"kind": "fedavg", "step": 0.001}]
    quick, slow = run(LINE, strategies=steps, cost=cost, target=1e-3).summary["results"]
    # The error after k rounds is 4⁻ᵏ/2, first below the target at k = 5. A round takes 2 + 0.5 + 0.5 s.
    expected = {"rounds": 5, "samples": 50, "bytes": 160, "seconds": 15}
    assert quick["to_target"]["median"] == expected and quick["seconds"] == 60
    assert quick["to_target"]["tail"][0] == {"delta": 0.05} | expected
    assert set(slow["to_target"]["median"].values()) == {"inf"}


def test_the_clients_differences_are_reported():
    A, b = random_quadratics()
    (found,) = run(FROM_FILE, strategies=SMALL["strategies"]).summary["problems"]
    gradients = A @ np.linalg.solve(A.mean(axis=0), b.mean(axis=0)) - b
    assert found["zeta"] == pytest.approx(np.sqrt((gradients**2).sum() / 4))
    assert found["dissimilarity"] == pytest.approx(
        max(np.linalg.norm(a - A.mean(axis=0), 2) for a in A)
    )
