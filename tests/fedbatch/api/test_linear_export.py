"""A saved model outside its run: `predict` by client, coefficients.csv and scikit-learn's pipeline."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model
from support import command, run, write_scenario

import fedbatch

KEYS = {"H": 2, "K": 30, "trials": 1, "batch_size": "full", "curve_points": 0}
FEDAVG = {"kind": "fedavg", "step": 0.2}
BY_SITE = {"path": "rows.csv", "target": "y", "split": {"kind": "column", "name": "site"}}


def messy(objective="logistic", **written):
    random, n = np.random.default_rng(0), 150
    age, dose = random.normal(60, 12, n).round(), random.normal(0.02, 0.01, n).round(4)
    level = (age - 60) / 12 - 100 * dose + 2 + random.normal(size=n)
    targets = {
        "logistic": np.where(level > 0.6, "admitted", "home"),
        "softmax": np.digitize(level, [-1, 1]),
    }
    pd.DataFrame(
        {
            "site": random.choice(["North", "south", "=west"], n),
            "age": np.where(random.random(n) < 0.1, "?", age.astype(str)),
            "dose": np.where(random.random(n) < 0.1, -9, dose),
            "smoker": random.choice(["yes", "Yes", " YES", "never", ""], n),
            "ward": random.choice(["01", "2", "3.0", ""], n),
            "insured": random.random(n) < 0.5,
            "region": random.choice(["EU", "NA", "APAC"], n),
            "y": targets.get(objective, level.round(2)),
        }
    ).to_csv("rows.csv", index=False, **written)
    data = BY_SITE | {"categorical": ["ward"], "na_values": [-9]}
    return KEYS | {"objective": objective, "data": data, "strategies": FEDAVG}


def predicted(*flags, file="rows.csv"):
    return pd.read_csv(io.StringIO(command("predict", "out", file, *flags).stdout))


def assert_agrees(pipeline, rows, expected):
    if hasattr(pipeline, "predict_proba"):
        np.testing.assert_allclose(pipeline.predict_proba(rows), expected.iloc[:, 1:], atol=1e-10)
        assert list(pipeline.predict(rows)) == list(expected["prediction"])
    else:
        np.testing.assert_allclose(pipeline.predict(rows), expected["prediction"], atol=1e-10)


@pytest.mark.parametrize("objective", ["least_squares", "logistic", "softmax"])
@pytest.mark.parametrize("more", [{}, {"personal": "ditto"}], ids=["shared", "own"])
def test_the_pipeline_predicts_from_the_raw_table_as_predict_does(objective, more):
    run(messy(objective), strategies=FEDAVG | more, out="out")
    pipeline, expected = fedbatch.load("out").to_sklearn(), predicted()
    for rows in (
        pd.read_csv("rows.csv"),
        pd.read_csv("rows.csv", dtype=str, keep_default_na=False),
    ):
        assert_agrees(pipeline, rows.drop(columns="y").iloc[:, ::-1], expected)


@pytest.mark.parametrize(
    "keys",
    [{"objective": {"kind": "logistic", "intercept": False}}, {"objective": "softmax"}],
    ids=["no intercept", "softmax of two classes"],
)
def test_other_forms_of_the_model(keys):
    results = run(messy() | keys, out="out")
    assert_agrees(results.to_sklearn(), pd.read_csv("rows.csv"), predicted())


def test_a_table_without_a_header_arrays_and_a_named_set():
    keys = messy("least_squares", header=False)
    keys["data"] |= {"target": 8, "categorical": [5], "split": {"kind": "column", "name": 1}}
    results = run(keys, strategies=FEDAVG | {"personal": "fine_tune"}, out="out")
    assert_agrees(results.to_sklearn(), pd.read_csv("rows.csv", header=None), predicted())
    X, y = datasets.load_digits(return_X_y=True)
    keys = KEYS | {
        "M": 2,
        "K": 5,
        "objective": {"kind": "softmax", "l2": 0.1},
        "strategies": FEDAVG,
    }
    named, arrays = (
        run(keys, data=data).to_sklearn()
        for data in ({"name": "digits"}, {"path": (X, y), "standardize": True})
    )
    assert named.score(X, y) > 0.85
    np.testing.assert_allclose(named.predict_proba(X), arrays.predict_proba(X), atol=1e-6)


def test_the_pipeline_needs_nothing_of_fedbatch():
    pipeline = run(messy(), strategies=FEDAVG | {"personal": "ditto"}).to_sklearn()
    Path("model.pkl").write_bytes(pickle.dumps(pipeline))
    code = (
        "import pickle, sys, pandas; sys.modules.update(fedbatch=None, clients=None, strategies=None); "
        "print(*pickle.load(open('model.pkl', 'rb')).predict(pandas.read_csv('rows.csv')))"
    )
    said = subprocess.check_output([sys.executable, "-W", "error", "-c", code], text=True)
    assert said.split() == list(pipeline.predict(pd.read_csv("rows.csv")))


def test_the_coefficients_are_scikit_learns_in_the_columns_own_units():
    rows = datasets.load_diabetes(as_frame=True, scaled=False).frame[["age", "bmi", "bp", "target"]]
    keys = KEYS | {"M": 2, "K": 200, "objective": "least_squares", "data": {"path": rows}}
    run(keys, strategies={"kind": "batched_fl", "step": 0.8}, out="out")
    found = pd.read_csv("out/coefficients.csv").set_index("feature")["coefficient"]
    fit = linear_model.LinearRegression().fit(rows.drop(columns="target"), rows["target"])
    assert list(found.index) == ["(intercept)", "age", "bmi", "bp"]
    np.testing.assert_allclose(found, [fit.intercept_, *fit.coef_], rtol=1e-9)


def test_the_coefficients_give_the_positive_classs_log_odds_for_each_client():
    run(
        messy(),
        strategies=FEDAVG | {"personal": {"kind": "layers", "names": "intercept"}},
        out="out",
    )
    table = pd.read_csv("out/coefficients.csv", keep_default_na=False)
    assert set(table["class"]) == {"admitted"} and set(table["client"]) == {
        "North",
        "south",
        "'=west",
    }
    own = table[table["client"] == "south"].set_index(["feature", "value"])
    Path("new.csv").write_text(
        "site,age,dose,smoker,ward,insured,region\nSouth,,0.5,never,,True,NA\n"
    )
    terms = {
        ("(intercept)", ""): 1,
        ("dose", ""): 0.5,
        ("age", ""): float(own["missing_as"]["age", ""]),
    }
    terms |= {(name, "(missing)"): 1 for name in ("age", "ward")}
    terms |= {("smoker", "never"): 1, ("insured", "True"): 1, ("region", "NA"): 1}
    chance = predicted(file="new.csv")["probability_admitted"][0]
    odds = sum(factor * own["coefficient"][key] for key, factor in terms.items())
    assert 1 / (1 + np.exp(-odds)) == pytest.approx(chance, rel=1e-9)


def test_predict_picks_each_rows_own_model():
    methods = [FEDAVG | {"personal": "ditto", "label": "ditto"}, FEDAVG | {"label": "shared"}]
    results = run(
        messy("least_squares"),
        strategies=methods,
        baselines={"kind": "alone", "step": 0.1},
        out="out",
    )
    rows = pd.read_csv("rows.csv", dtype=str, keep_default_na=False)
    errors = predicted("--model", "ditto")["prediction"] - rows["y"].astype(float)
    assert (errors**2).mean() / 2 == pytest.approx(results.table["mean"][0])
    south = predicted("--model", "ditto", "--client", "South")
    assert_agrees(results.to_sklearn("ditto", "south"), rows, south)
    assert list(np.isclose(south["prediction"], errors + rows["y"].astype(float))) == list(
        rows["site"] == "south"
    )

    rows.assign(site="east").to_csv("east.csv", index=False)
    assert "'east' took no part" in command("predict", "out", "east.csv", "--model", "ditto").stderr
    assert_agrees(
        results.to_sklearn("ditto"), rows.assign(site="east"), predicted("--model", "shared")
    )
    assert (
        "has no model" in command("predict", "out", "east.csv", "--model", "alone", status=2).stderr
    )
    with pytest.raises(ValueError, match="unknown categories"):
        results.to_sklearn("alone").predict(rows.assign(site="east"))

    rows.drop(columns="site").to_csv("nameless.csv", index=False)
    for flags, message in (
        (["--model", "ditto"], "--client"),
        (["--model", "ditto", "--client", "east"], "no such client"),
        (["--model", "shared", "--client", "south"], "no effect"),
    ):
        assert message in command("predict", "out", "nameless.csv", *flags, status=2).stderr


def test_a_model_that_is_not_linear_is_refused():
    with pytest.raises(fedbatch.InputError, match="only a linear model"):
        run().to_sklearn()


def test_true_and_false_stay_booleans_and_headings_may_change_their_case():
    keys = messy()
    keys["data"]["target"] = "insured"
    pipeline, rows = run(keys, out="out").to_sklearn(), pd.read_csv("rows.csv")
    assert_agrees(pipeline, rows.rename(columns=str.title), predicted())
    assert pipeline.score(rows, rows["insured"]) > 0.5


def test_a_model_of_libsvm_rows_takes_a_sparse_matrix():
    datasets.dump_svmlight_file(*datasets.load_wine(return_X_y=True), "rows.svm", zero_based=False)
    keys = KEYS | {"M": 2, "objective": "softmax", "data": {"path": "rows.svm"}}
    pipeline = run(keys, strategies=FEDAVG, out="out").to_sklearn()
    assert_agrees(pipeline, datasets.load_svmlight_file("rows.svm")[0], predicted(file="rows.svm"))


def test_files_of_one_name_go_by_their_folders():
    keys = messy()
    for site, own in pd.read_csv("rows.csv").groupby("site"):
        Path(site).mkdir()
        own.drop(columns="site").to_csv(f"{site}/data.csv", index=False)
    run(keys, data={"path": "*/data.csv"}, strategies={"kind": "mr_mtl", "step": 0.1}, out="out")
    (problem,) = fedbatch.load("out").summary["problems"]
    assert problem["names"] == ["=west/data.csv", "North/data.csv", "south/data.csv"]
    for flags in ([], ["--client", "north"]):
        assert (
            "model of North/data.csv" in command("predict", "out", "North/data.csv", *flags).stderr
        )
    name = write_scenario(keys | {"data": {"path": "*/data.csv"}})
    command("deploy", name, "--server", "localhost", "--out", "made")
    assert Path("made/site-1/inputs/sites/1/training/North/data.csv").is_file()
