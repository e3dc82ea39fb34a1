"""Prescriptions, outputs, bounds and twins, against formulas worked by hand."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import SMALL, finals, means, run

from clients.data.populations import sphere_population
from clients.kernels import losses
from clients.objectives._family import Spread
from clients.objectives.nonconvex import NonConvexFamily
from clients.support import streams
from clients.support.noise import Noise

LINE = {"M": 2, "H": 3, "K": 4, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
THEORY = SMALL | {
    "strategies": [{"kind": "batched_fl", "step": "theory"}],
    "trials": 400,
    "delta": 0.05,
}
SPHERE = {
    "M": 4, "H": 2, "K": 10, "trials": 50, "stability": True,
    "objective": {"kind": "least_squares", "intercept": False},
    "data": {"population": {"kind": "sphere", "n": 64}, "split": "shared"},
    "strategies": [{"kind": "minibatch", "step": 0.3}],
}  # fmt: skip
OURS = ["moment", "anchored", "chernoff"]
RIDGE = {"kind": "least_squares", "intercept": False, "l2": 0.5}


def row(base, **keys):
    return run(base, **keys).summary["results"][0]


@pytest.mark.parametrize(
    ("objective", "T", "K", "step"),
    [
        ({"kind": "quadratic", "mu": 1, "L": 4}, 4096, 167, 1 / 8),
        ("wiggle", 4096, math.ceil(4 * 8 / 0.175 * math.log(8 * 4096)), 1 / 16),
        ("bump", 128, 32, 1 / 4),
        ("quadratic", 10, 10, 1 / 2),
    ],
)
def test_the_theorys_rounds_and_step(objective, T, K, step):
    results = run(THEORY, M=8, H=None, K="theory", T=T, objective=objective, trials=2)
    (found,) = results.summary["results"]
    assert (found["K"], found["H"], found["step"]) == (K, T // K, step)
    assert ("K is cut to" in " ".join(results.summary["warnings"])) == (K == T)


@pytest.mark.parametrize("kind", ["student", "pareto"])
def test_heavy_tailed_noise_follows_its_law_at_the_gaussian_variance(kind):
    draws = Noise(kind, 2.0, nu=5).draw((1, 2), np.arange(100_000), 0, 0, 3).ravel()
    scale = Noise("gaussian", 2.0).scale(3) * math.sqrt(3 / 5)
    values, law = (
        (draws, stats.t(5, scale=scale))
        if kind == "student"
        else (abs(draws), stats.pareto(5, scale=scale))
    )
    assert stats.kstest(values, law.cdf).pvalue > 0.001 and abs(np.sign(draws).mean()) < 0.01


def test_both_bounds_by_hand():
    bounds = row(THEORY)["bounds"]
    start, V, sharper = (
        np.linspace(0.1, 1, 5).mean() / 2,
        *(3 * 0.25 * math.log(n / 0.05) / 12 for n in (180, 12)),
    )
    expected = [0.975**6 * start + 4 * V / 0.1, 0.95**6 * start + sharper / 0.2]
    assert [check["value"] for check in bounds["checks"][:2]] == pytest.approx(expected)
    assert bounds["checks"][0]["high"] == pytest.approx(1 - 0.025 ** (1 / 400))
    assert bounds["curve"]["sharp"][-1] == pytest.approx(expected[1])


@pytest.mark.parametrize(
    ("keys", "reason", "bounds"),
    [
        (
            {"strategies": {"kind": "batched_fl", "step": 0.9}},
            "published bound needs",
            ["sharp", *OURS],
        ),
        ({"strategies": {"kind": "batched_fl", "step": 1.1}}, "at most 1/L", OURS),
        ({"strategies": {"kind": "batched_fl", "step": 2}}, "not below 2/L", ["chernoff"]),
        ({"strategies": {"kind": "fedavg", "step": 0.1}}, "another algorithm", ["chernoff"]),
        ({"noise": "student"}, "heavy tails", []),
        (
            {"objective": "least_squares", "data": {"name": "diabetes"}},
            "least squares' sampling noise",
            [],
        ),
    ],
)
def test_a_failed_condition_is_named_and_its_bound_left_out(keys, reason, bounds):
    found = row(THEORY, **keys)["bounds"]
    assert reason in found["fails"][-1] and [check["bound"] for check in found["checks"]] == bounds


def test_sigma_on_data_is_certified():
    Path("rows").write_text("1 1:3 2:4\n0 1:1\n")
    keys = {
        "objective": {"kind": "huber", "tau": 2, "l2": 1, "intercept": False},
        "noise": "none",
        "heterogeneity": 0,
    }
    assert row(THEORY, **keys, data={"path": "rows", "split": "shared"})["bounds"]["sigma"] == 2 * (
        5 + 3
    )


@pytest.mark.parametrize(("kind", "updates"), [("batched_fl", 4), ("fedavg", 12)])
@pytest.mark.parametrize("output", ["average", "weighted"])
def test_averaged_outputs_cover_the_iterates_before_each_update(kind, updates, output):
    method = {
        "kind": kind,
        "step": 0.5,
        "schedule": {"kind": "inverse", "offset": 3},
        "output": output,
    }
    t = np.arange(updates)
    iterates = np.cumprod([1, *(1 - 1.5 / (3 + t[:-1]))])
    expected = np.average(iterates, weights=3 + t if output == "weighted" else None)
    results = run(LINE, strategies=[method])
    assert results.models[0]["x"] == pytest.approx([expected])
    assert means(results)[kind] == pytest.approx(expected**2 / 2)


@pytest.mark.parametrize(
    ("theorem", "steps", "weights"),
    [  # L = 1.5, μ = 0.5, κ = 3, K = 4
        (6, [1 / 3, 1 / 3, 4 / 13, 4 / 14], [0, 0, 12, 13]),
        (8, [4 / 13, 4 / 14, 4 / 15, 4 / 16], None),
        (11, [8 / 7, 8 / 8, 8 / 9, 8 / 10], [7, 8, 9, 10]),
    ],
)
def test_the_theorems_schedules_and_outputs(theorem, steps, weights):
    Path("rows").write_text("1 1:1\n")  # one example, whose gradient is 1.5·w − 1
    method = {
        "kind": "fedavg" if theorem == 11 else "minibatch",
        "step": {"kind": "theory", "theorem": theorem},
    }
    data = {"path": "rows", "population": {"kind": "pool", "n": 3}, "split": "shared"}
    iterates = list(itertools.accumulate(steps, lambda w, eta: w - eta * (1.5 * w - 1), initial=0))
    expected = np.average(iterates[:-1], weights=weights) if weights else iterates[-1]
    assert run(SPHERE, H=1, K=4, objective=RIDGE, data=data, strategies=[method]).models[0][
        "x"
    ] == pytest.approx([expected])


@pytest.mark.parametrize(
    ("kind", "theorem", "step"), [("minibatch", 3, 8 / math.sqrt(2048)), ("fedavg", 10, 64 / 400)]
)
def test_the_convex_theorems_steps(kind, theorem, step):
    method = {"kind": kind, "step": {"kind": "theory", "theorem": theorem}}
    data = {"population": "sphere", "n": 4096, "split": "shared"}
    found = row(SPHERE, K=200, trials=2, data=data, strategies=[method])
    assert (found["step"], found["output"]) == (pytest.approx(step), "average")


def test_the_spheres_risk_is_exact():
    results = run(SPHERE, objective=RIDGE)
    w, truth = results.models[0]["x"], np.full(5, 5**-0.5)

    def risk(w):
        return np.sum((w - truth) ** 2) / 10 + 0.5 + 0.25 * w @ w

    assert finals(results, "test_loss")[0][0] == pytest.approx(risk(w), rel=1e-12)
    assert finals(results, "excess_risk")[0][0] == pytest.approx(
        risk(w) - risk(truth / 3.5), rel=1e-9
    )
    features, targets, _ = sphere_population(5, 1, False, "least_squares", "0").draw(
        (1, 2), np.arange(40), 5000
    )
    assert np.mean((features @ w - targets) ** 2) / 2 + 0.25 * w @ w == pytest.approx(
        risk(w), rel=0.005
    )


@pytest.mark.parametrize("kind", ["minibatch", "fedavg"])
def test_the_twin_estimator_matches_brute_force(kind):
    pool, n, step = [(1.0, 1.0), (0.5, -1.0), (1.5, 0.0)], 2, 0.4
    Path("pool").write_text("".join(f"{y} 1:{x}\n" for x, y in pool))

    def output(examples, draws):
        """Two clients, one round of two samples."""
        slopes = lambda w, i: (examples[i][0] * w - examples[i][1]) * examples[i][0]  # noqa: E731
        if kind == "minibatch":
            return 1 - step * np.mean([slopes(1, i) for i in draws])
        firsts = [1 - step * slopes(1, i) for i in draws[:2]]
        return np.mean([w - step * slopes(w, i) for w, i in zip(firsts, draws[2:], strict=True)])

    def loss(examples, w):
        return np.mean([(x * w - y) ** 2 / 2 for x, y in examples])

    exact = []
    for *examples, fresh in itertools.product(pool, repeat=n + 1):
        for j, *draws in itertools.product(range(n), repeat=5):
            w, twin = (
                output(examples, draws),
                output([*examples[:j], fresh, *examples[j + 1 :]], draws),
            )
            exact.append((abs(w - twin), (w - twin) ** 2, loss(pool, w) - loss(examples, w)))
    data = {"path": "pool", "population": {"kind": "pool", "n": n}, "split": "shared"}
    final = row(
        SPHERE, M=2, K=1, x0=1, trials=200_000, data=data, strategies=[{"kind": kind, "step": step}]
    )["final"]
    for metric, expected in zip(
        ("stability_l1", "stability_l2", "generalization_gap"), np.mean(exact, axis=0), strict=True
    ):
        assert abs(final[metric]["mean"] - expected) < 4 * final[metric]["stderr"] < 0.05 * expected


def test_theorem_2_by_hand():
    # With this step the model stays at 0, where the mean loss is (1/5 + 1)/2.
    checks = row(SPHERE, trials=4000, strategies=[{"kind": "minibatch", "step": 1e-6}])[
        "stability"
    ]["checks"]
    expected = [
        2 * math.sqrt(2) / 64 * 1e-5 * math.sqrt(0.6),
        16 * (1 / 512 + 10 / 64**2) * 1e-11 * 0.6,
    ]
    assert [check["value"] for check in checks[:2]] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("loss", losses.KINDS)
def test_stability_runs_on_a_heterogeneous_split_without_a_bound(loss, open_report):
    data = {"name": "breast_cancer", "standardize": True, "population": {"kind": "pool", "n": 40}}
    keys = {"objective": {"kind": loss, "l2": 0.01}, "data": data, "heterogeneity": 1}
    found = row(SPHERE, out="out", **keys, strategies=[{"kind": "batched_fl", "step": 0.01}])
    assert found["final"]["stability_l1"]["mean"] > 0 and found["final"]["excess_risk"]["mean"] > 0
    page = open_report("out/report.html")
    assert "no bound" in page.inner_text(
        "#stability-bounds"
    ) and "one training set" in page.inner_text("#stability-bounds")
    assert page.locator("#chart-stability_l2 g.mark-line path").count() == 1


def test_the_report_draws_the_published_and_the_least_bound_over_the_quantile(open_report):
    run(THEORY, out="out")
    page = open_report("out/report.html")
    named = page.locator("#chart-bounds g.role-legend-label text").all_text_contents()
    assert named == ["measured", "least bound", "published bound", "Chernoff's bound"]
    assert "confirmed" in page.inner_text("#bounds") and "Chernoff" in page.inner_text("#bounds")


# The papers' lemmas that are pure algebra, each with its control.

RANDOM = np.random.default_rng(0)
POINTS, OTHERS, FEATURES = RANDOM.normal(size=(3, 10_000, 5))
FEATURES /= np.linalg.norm(FEATURES, axis=1, keepdims=True)


@pytest.mark.parametrize(("step", "holds"), [(1 / 16, True), (3 / 8, False)])
def test_the_descent_lemma(step, holds):
    f = NonConvexFamily(
        range(1), Noise(), "wiggle", 5, Spread(1, curvature=0, shift=0, aligned=False, stream="0")
    )
    g, e = f.gradient(0, POINTS), OTHERS
    bound = f.loss(0, POINTS) + np.sum(
        -step / 2 * g * g - step * g * e + 8 * step**2 * e * e, axis=1
    )
    assert (f.loss(0, POINTS - step * (g + e)) <= bound).all() == holds
    assert (np.sum(g * g, axis=1) >= 2 * 0.175 * f.loss(0, POINTS)).all()


@pytest.mark.parametrize("kind", losses.KINDS)
def test_losses_bound_their_own_gradients(kind):
    loss, margins = losses.Loss(kind), 2 * POINTS[:, 0]
    ratio = loss.slope(margins, 1.0) ** 2 / (2 * loss.largest_curvature * loss.value(margins, 1.0))
    assert 0.5 < ratio.max() <= 1 + 1e-9  # so half of L would not do


def test_an_examples_count_in_a_batch_is_binomial():
    batches = (
        16 * streams.fractions((1, 2), np.arange(100_000)[:, None], 0, 0, np.arange(8))
    ).astype(int)
    assert (batches == 3).sum(axis=1).var() / (8 / 16 * 15 / 16) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("step", "holds"), [(2, True), (2.5, False)])
def test_a_convex_step_does_not_expand(step, holds):
    def moved(w):
        return (
            w
            - step
            * losses.Loss("least_squares").slope(np.sum(FEATURES * w, axis=1), 1.0)[:, None]
            * FEATURES
        )

    expansion = np.linalg.norm(moved(POINTS) - moved(OTHERS), axis=1) / np.linalg.norm(
        POINTS - OTHERS, axis=1
    )
    assert (expansion.max() <= 1 + 1e-9) == holds
