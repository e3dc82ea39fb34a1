"""A client's converged ridge fit, against scikit-learn's."""

import numpy as np
import pytest
from scipy import special
from sklearn import linear_model

from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

RIDGES = np.array([0.3, 6.0, 100.0])


def fitted(X, y, **objective):
    """The rows that the one client trains on, and its fit at each ridge."""
    keys = {"M": 1, "H": 1, "K": 1, "objective": objective}
    (planned, _) = make_plan(
        read_source(keys | {"data": {"path": (X, y), "standardize": False}})
    ).cells
    return whole_cohort(planned.spec.problem).ridge_fits(0, RIDGES)


@pytest.mark.parametrize(("rows", "unit"), [(60, 1), (5, 1), (60, 1e-9)])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_is_ridge_regression(rows, unit, intercept):
    random = np.random.default_rng(0)
    X = 3 + random.normal(size=(rows, 8)) @ random.normal(size=(8, 8))
    y = unit * (50 + X[:, 0] + random.normal(size=rows))
    spread = X.var(axis=0).mean() if intercept else (X**2).mean()
    for ridge, w in zip(
        RIDGES, fitted(X, y, kind="least_squares", intercept=intercept), strict=True
    ):
        fit = linear_model.Ridge(ridge * spread, fit_intercept=intercept).fit(X, y)
        np.testing.assert_allclose(w, [*fit.coef_, *[fit.intercept_] * intercept], atol=1e-7 * unit)


@pytest.mark.parametrize(("kind", "edges"), [("logistic", [0.5]), ("softmax", [-1, 1])])
def test_a_classifier_is_scikit_learns_but_for_a_slight_pull_on_its_intercepts(kind, edges):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5))
    y = np.digitize(X[:, 0] + random.logistic(size=400), edges)
    for ridge, w in zip(RIDGES, fitted(X + 4, y, kind=kind), strict=True):
        fit = linear_model.LogisticRegression(C=1 / (ridge * X.var(axis=0).mean()), tol=1e-10)
        outputs = np.c_[X + 4, np.ones(400)] @ w.reshape(6, -1)
        outputs = np.c_[0 * outputs, outputs] if kind == "logistic" else outputs
        expected = fit.fit(X, y).predict_proba(X)
        np.testing.assert_allclose(special.softmax(outputs, axis=1), expected, atol=1e-3)
