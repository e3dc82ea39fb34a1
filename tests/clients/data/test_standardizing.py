"""When and how features are standardized by default."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from own_tables import BASE, N, keys_for, learned, predicted, table
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from support import means, run

import fedbatch
from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.source import read_source


def test_a_users_own_model_gets_the_columns_as_they_are():
    Path("net.py").write_text("import torch\ndef net(): return torch.nn.Linear(2, 2)\n")
    keys = keys_for(table(dose=[np.nan, 50, 70] * 40)) | {
        "objective": {"kind": "torch", "model": "net.py:net"}
    }
    found = learned(read_source(keys)).preparation
    assert (found.width, found.scale, found.fill[1]) == (2, [1, 1], 60)
    table(id=np.arange(N)).to_csv("rows0.csv", index=False)
    with pytest.raises(fedbatch.InputError, match="The inputs lack 'id'"):
        learned(read_source(keys))


def test_arrays_are_standardized_only_where_their_scales_are_wild():
    frame = table(z=np.arange(N) % 3)
    for factor, wild in ((1, False), (1e4, True)):
        np.savez("rows.npz", X=frame[["x", "z"]] * [factor, 1], y=frame["y"])
        plan = make_plan(read_source(BASE | {"M": 2, "data": {"path": "rows.npz"}}))
        assert plan.resolved["data"]["standardize"] is wild and not plan.warnings


def test_a_huge_constant_does_not_ruin_the_model():
    plain, padded = (run(keys_for(own)) for own in (table(), table(batch=1700000000123456789)))
    assert means(padded, "loss") == pytest.approx(means(plain, "loss"), rel=1e-9)


@pytest.mark.parametrize("standardize", [None, True])
def test_a_column_of_ones_stays_the_intercept_of_a_model_without_one(standardize):
    keys = keys_for(table(one=1).assign(y=lambda rows: 5 + 2 * rows["x"]), standardize=standardize)
    results = run(keys, objective={"kind": "least_squares", "intercept": False})
    assert means(results, "loss")["batched_fl"] < 1e-20


def test_a_column_that_is_one_in_all_training_rows_may_differ_later():
    keys = keys_for(table(on=1).assign(x=lambda rows: rows["x"] + 1, y=lambda rows: 2 * rows["x"]))
    run(keys, objective={"kind": "least_squares", "intercept": False}, out="out")
    Path("off.csv").write_text("x,on\n3,0\n")
    assert predicted("out", "off.csv")["prediction"][0] == pytest.approx(6)


@pytest.mark.parametrize("source", ["table", "arrays", "named"])
def test_a_model_without_an_intercept_passes_through_the_origin(source):
    random = np.random.default_rng(3)
    X = random.normal(3, 1, (N, 2)) * [1, 1e4]
    y = X @ [2, 1e-4] + random.normal(size=N)
    np.savez("rows.npz", X=X, y=y)
    keys = keys_for(pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}))
    if source == "arrays":
        keys["data"] = {"path": "rows.npz"}
    if source == "named":
        keys["data"], (X, y) = {"name": "iris"}, load_iris(return_X_y=True)
    keys |= {"objective": {"kind": "least_squares", "intercept": False}, "K": 1500}
    keys["strategies"] = {"kind": "accelerated", "step": 0.3}
    fit = LinearRegression(fit_intercept=False).fit(X, y)
    best = pytest.approx(metrics.mean_squared_error(y, fit.predict(X)) / 2, rel=1e-8)
    assert means(run(keys, out="out"), "loss")["accelerated"] == best
    assert means(fedbatch.run("out/scenario.yaml"), "loss")["accelerated"] == best
    if source == "table":
        np.testing.assert_allclose(
            predicted("out", "rows0.csv")["prediction"], fit.predict(X), 1e-5
        )
