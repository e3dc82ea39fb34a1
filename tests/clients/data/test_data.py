import bz2
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import datasets, linear_model
from support import assert_same_numbers, run

from clients.data.splits.mixed import mixed_partition
from clients.objectives.linear import optimum
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

ROWS = "1 1:0.5 3:2\n-1 2:1.5\n1 1:-1 2:0.25\n-1 3:1\n-1 1:0.5 3:2\n"


def scenario(data, **objective):
    return {
        "M": 2, "H": 2, "K": 3, "trials": 5, "data": data,
        "objective": {"kind": "logistic", "l2": 1e-3} | objective,
        "strategies": [{"kind": "fedavg", "step": 0.1}],
    }  # fmt: skip


def reference(keys):
    return make_plan(read_source(keys)).planned_cells[0].info.reference


@pytest.mark.parametrize("split", ["mixed", "shared"])
@pytest.mark.parametrize(
    ("name", "value", "L"),
    [
        ("a1a", 0.327062131260, 1.568158),
        ("a9a", 0.333340752069, 1.572920),
        ("heart_scale", 0.355646692412, 0.694615),
    ],
)
def test_reference_optima(reference_data, name, value, L, split):
    found = reference(scenario({"path": reference_data(name), "split": split}, intercept=False))
    assert (found.optimum, found.L) == (pytest.approx(value, abs=1e-12), pytest.approx(L, abs=1e-6))
    assert not found.warnings


def test_the_solver_for_many_features_finds_the_same(reference_data, monkeypatch):
    monkeypatch.setattr(optimum, "_DENSE_UP_TO", 10)
    found = reference(scenario({"path": reference_data("a1a")}, intercept=False))
    assert found.optimum == pytest.approx(0.327062131260, abs=1e-12)
    assert pytest.approx(1.568158, abs=1e-6) == found.L


@pytest.mark.parametrize(("name", "attained"), [("a9a", False), ("heart_scale", True)])
def test_an_optimum_that_is_not_attained_is_warned_of(reference_data, name, attained):
    found = reference(scenario({"path": reference_data(name)}, l2=0))
    assert ("No optimum is attained" in "".join(found.warnings)) != attained


def test_the_search_for_an_optimum_ends_once_the_classes_are_separated(monkeypatch):
    products = Mock(wraps=optimum.gram)
    monkeypatch.setattr(optimum, "gram", products)
    Path("rows.csv").write_text("".join(f"{x},{x % 3},{int(x > 4)}\n" for x in range(12)))
    found = reference(scenario({"path": "rows.csv", "features": "all"}, l2=0))
    assert (found.optimum, found.minimizer) == (0, None) and products.call_count < 6
    assert "No optimum is attained" in found.warnings[0]


def test_least_squares_agrees_with_scikit_learn():
    X, y = datasets.load_diabetes(return_X_y=True)
    fit = linear_model.LinearRegression().fit(X, y)
    found = reference(
        scenario({"name": "diabetes", "standardize": False}, kind="least_squares", l2=0)
    )
    np.testing.assert_allclose(found.minimizer, [*fit.coef_, fit.intercept_], rtol=1e-8)
    assert found.optimum == pytest.approx(np.mean((fit.predict(X) - y) ** 2) / 2, rel=1e-12)


def test_huber_agrees_with_scipy():
    X, y = datasets.load_diabetes(return_X_y=True)
    X = np.column_stack([X, np.ones(len(y))])
    fit = optimize.least_squares(
        lambda w: X @ w - y,
        np.linalg.lstsq(X, y)[0],
        lambda w: X,
        loss="huber",
        f_scale=2,
        ftol=1e-15,
        xtol=1e-15,
    )
    found = reference(scenario({"name": "diabetes"}, kind="huber", tau=2, l2=0))
    assert found.optimum == pytest.approx(fit.cost / len(y), rel=1e-10)


@pytest.mark.parametrize(("weights", "expected"), [("size", 1.0), ("uniform", 1.5)])
def test_weights_define_the_objective_and_the_average_alike(weights, expected):
    Path("rows").write_text("0 1:1\n0 1:1\n3 1:1\n")  # sorted, the clients get (0, 0) and (3)
    keys = scenario({"path": "rows"}, kind="least_squares", l2=0, intercept=False)
    results = run(keys, heterogeneity=1, weights=weights, K=200)
    assert results.models[0]["x"] == pytest.approx([expected])
    assert results.summary["results"][0]["final"]["suboptimality"]["mean"] < 1e-14


@given(st.integers(1, 60), st.integers(1, 12), st.floats(0, 1))
def test_the_mixed_split_deals_every_row_once_and_evenly(extra, M, level):
    row_indices = mixed_partition(np.arange(M + extra - 1) % 3.0, M, level, "0")
    assert sorted(np.concatenate(row_indices)) == list(range(M + extra - 1))
    assert 1 <= min(map(len, row_indices)) >= max(map(len, row_indices)) - 1


@pytest.mark.parametrize(("level", "share"), [(0, 0.5), (0.5, 0.75), (1, 1)])
def test_heterogeneity_sorts_that_share_of_the_rows(level, share):
    targets = np.arange(20_000) % 2.0
    last = mixed_partition(targets, 4, level, "0")[-1]
    assert targets[last].mean() == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "# a title\n\n" + ROWS.replace("\n", " \n\n").replace(" ", "\t"),
        ROWS.replace("\n1 ", "\n+1 ").rstrip(),
        "7 1:0.5 3:2\n2 2:1.5\n7 1:-1 2:0.25\n2 3:1\n2 1:0.5 3:2\n",
        "1 0:0.5 2:2\n0 1:1.5\n1 0:-1 1:0.25\n0 2:1\n0 0:0.5 2:2\n",
    ],
)
def test_a_libsvm_file_reads_the_same_however_it_was_saved(content):
    Path("clean").write_text(ROWS)
    Path("saved.bz2").write_bytes(bz2.compress(content.encode()))
    assert_same_numbers(run(scenario({"path": "clean"})), run(scenario({"path": "saved.bz2"})))


def test_sparse_rows_stay_sparse():
    Path("wide").write_text("1 1:1 200000:2\n-1 5:1\n")
    problem = read_source(scenario({"path": "wide", "standardize": True})).validate().problem
    features = whole_cohort(problem).shards.features
    assert sparse.issparse(features) and features.shape == (2, 200_001) and features.nnz == 5
