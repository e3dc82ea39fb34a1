"""Users' tables under default settings, against pandas and scikit-learn."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from own_tables import BASE, N, case, keys_for, learned, predicted, prepared, table
from pyarrow import parquet
from sklearn import metrics
from sklearn.datasets import load_digits, load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import means, run

import fedbatch
from clients.data.formats import read_rows
from clients.data.rows import ReadOptions
from clients.support.errors import DataError
from fedbatch.api.prediction import predictions
from fedbatch.scenario.source import read_source

RANDOM = np.random.default_rng(2)


@pytest.mark.parametrize(
    ("name", "metric", "low", "high"),
    [
        ("numbered-patients", "test_accuracy", 0.4, 0.6),
        ("repeated-patients", "test_accuracy", 0.2, 0.7),
        ("label-case", "test_accuracy", 0.9, 1),
        ("rare-positive", "test_f1", 0, 0),
        ("unseen-label", "test_f1", 5 / 9 - 1e-12, 5 / 9 + 1e-12),
        ("unseen-label", "test_balanced_accuracy", 2 / 3 - 1e-12, 2 / 3 + 1e-12),
        ("row-names", "loss", 0.07599360, 0.07599362),
        ("parquet-index", "loss", 0, 1e-12),
    ],
)
def test_the_right_value_of_a_case(name, metric, low, high):
    assert low <= means(run(case(name).data), metric)["batched_fl"] <= high


@pytest.mark.parametrize(
    ("name", "settings", "clients", "rows"),
    [
        ("gaps-of-the-healthy", {}, 4, 1000),
        ("region-na", {}, 4, 1000),
        ("merged-cells", {}, 2, 20),
        ("parquet-ids", {}, 6, 60),
        ("test-in-training", {}, 2, 52),
    ],
)
def test_a_case_keeps_its_clients_and_rows(name, settings, clients, rows):
    told = learned(case(name, **settings)).description
    assert len(told.rows) == clients
    assert told.rows.sum() + sum(map(sum, told.held_out.values())) == rows


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dates", r"left out: 'date' \(dates\)"),
        ("json", "is JSON, which is not a format"),
        ("visit-rows", "36 rows with no 'clinic'.* 12 rows with no target"),
    ],
)
def test_a_case_is_refused_with_its_first_cause(name, message):
    with pytest.raises(fedbatch.InputError, match=message):
        learned(case(name))


@pytest.mark.parametrize(
    ("name", "save", "said"),
    [
        ("rows.csv", pd.DataFrame.to_csv, "'1' (row names)"),
        ("rows.csv", lambda rows, path: rows.to_csv(path, index_label=False), "'1' (row names)"),
        ("rows.parquet", lambda rows, path: rows.rename_axis("car").to_parquet(path), "'car' (row"),
    ],
)
def test_the_read_line_names_the_row_names_that_it_leaves_out(name, save, said):
    save(table().rename(index=lambda n: f"car {n}"), name)
    info = learned(read_source(BASE | {"M": 2, "data": {"path": name}}))
    assert info.dim == 2 and f"Left out: {said}" in info.notes[0]


def test_unscaled_wine_is_learned_by_both_strategies():
    accuracies = means(run(case("unscaled").data), "test_accuracy")
    assert len(accuracies) == 2 and min(accuracies.values()) > 0.95


def test_the_hospitals_have_sixteen_weights(reference_data):
    files = str(Path(reference_data("processed.va.data")).with_name("processed.*.data"))
    data = {"path": files, "features": list(range(1, 11)), "categorical": [3, 7], "threshold": 0}
    assert learned(read_source(BASE | {"data": data | {"missing": "drop"}})).dim == 16


def test_the_model_and_its_probabilities_are_those_of_scikit_learns_pipeline():
    random = np.random.default_rng(1)
    frame = table(dose=1e4 * random.random(N), ward=random.choice(["icu", "day", ""], N))
    frame.loc[frame["y"] * random.random(N) > 0.5, "dose"] = np.nan
    written = frame.astype({"dose": object}).fillna({"dose": "None"})
    run(keys_for(written), out="out", K=3000)
    numbers = SimpleImputer().fit_transform(frame[["x", "dose"]])
    X = [
        StandardScaler().fit_transform(numbers),
        frame["dose"].isna(),
        pd.get_dummies(frame["ward"]),
    ]
    X = np.column_stack([*X, np.ones(N)])
    fit = LogisticRegression(C=1 / (0.01 * N), fit_intercept=False, tol=1e-12).fit(X, frame["y"])
    answers = predicted("out", "rows0.csv")
    assert list(answers) == ["prediction", "probability_0", "probability_1"]
    np.testing.assert_allclose(answers.iloc[:, 1:], fit.predict_proba(X), atol=1e-6)
    Path("gaps.csv").write_text("x,dose,ward\n,,\n1,,attic\n")
    assert predicted("out", "gaps.csv").notna().sum().tolist() == [2, 2, 2]


@pytest.mark.parametrize("spell", [str, lambda name: name[:-5].title().replace(" ", ".")])
def test_a_named_sets_model_finds_its_columns_by_name(spell):
    run(BASE | {"M": 2, "objective": "softmax", "data": {"name": "iris"}}, out="out")
    iris = load_iris(as_frame=True)
    iris.data.to_csv("plain.csv", index=False, header=False)
    iris.frame.iloc[:, ::-1].rename(columns=spell).to_csv("reversed.csv", index=False)
    answers = predicted("out", "reversed.csv")
    assert (answers["prediction"] == iris.target).mean() > 0.9
    pd.testing.assert_frame_equal(answers, predicted("out", "plain.csv"))


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("iris", lambda X: X.iloc[:, ::-1].rename(columns={X.columns[3]: "pw"}), "'petal width"),
        ("digits", lambda X: X, "Divide scikit-learn's by 16"),
    ],
)
def test_a_named_sets_model_refuses_rows_that_it_would_misread(name, rows, message):
    run(BASE | {"M": 2, "K": 1, "objective": "softmax", "data": {"name": name}}, out="out")
    X = {"iris": load_iris, "digits": load_digits}[name](as_frame=True).data
    rows(X).to_csv("rows.csv", index=False)
    with pytest.raises(fedbatch.InputError, match=message):
        predictions(Path("out"), Path("rows.csv"), None)


def test_arrow_columns_and_bytes_in_a_dataframe():
    frame = table(n=np.arange(N) % 7, key=[RANDOM.bytes(16) for _ in range(N)])
    for rows in (frame, frame.convert_dtypes(dtype_backend="pyarrow")):
        found = learned(read_source(BASE | {"M": 2, "data": rows})).preparation
        assert (found.names, found.left_out) == (["x", "n"], {"key": "an id"})


@pytest.mark.parametrize("objective", ["logistic", "softmax", {"kind": "torch", "hidden": [4]}])
@pytest.mark.parametrize(
    ("labels", "asked", "positive"),
    [(("normal", "fraud"), None, "fraud"), (("yes", "no"), None, "yes"), ((2, 4), 2, 2)],
)
def test_f1_and_the_auc_are_those_of_the_positive_class(objective, labels, asked, positive):
    training, test = (
        own.assign(y=np.where(own["x"] + own["y"] > 1.5, *labels[::-1]))
        for own in (table(), table(1))
    )
    test.to_csv("test.csv", index=False)
    Path("own.py").write_text("from sklearn.metrics import average_precision_score as precision")
    keys = keys_for(training, test="test.csv", positive=asked) | {"objective": objective, "K": 20}
    results = run(keys, out="out", metrics=["f1", "auc", "own.py:precision"])
    answers, truth = predicted("out", "test.csv"), test["y"] == positive
    chances = answers[f"probability_{positive}"]
    expected = {
        "f1": metrics.f1_score(truth, answers["prediction"] == positive),
        "auc": metrics.roc_auc_score(truth, chances),
        "precision": metrics.average_precision_score(truth, chances),
    }
    for name, value in expected.items():
        assert results.trials[f"test_{name}"][0] == pytest.approx(value, abs=1e-6)
    assert f"The positive class is '{positive}'." in results.summary["notes"]


def test_parquets_index_is_no_feature_and_its_decimals_are_numbers():
    frame = table(patient=np.arange(N) // 3).set_index("patient")
    cells = pa.Table.from_pandas(frame)
    parquet.write_table(
        cells.set_column(0, "x", cells["x"].cast(pa.decimal128(20, 12))), "rows.parquet"
    )
    rows = read_rows(Path("rows.parquet"), ReadOptions(group=True))
    assert (rows.names, rows.text, rows.target_name, rows.id_name) == (["x"], {}, "y", "patient")
    np.testing.assert_allclose(rows.numbers[:, 0], frame["x"], atol=1e-12)


def test_a_workbooks_hidden_sheet_and_merged_title_are_passed_over():
    book = openpyxl.Workbook()
    book.active.append(["old", "values"])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Visits")
    for row in (
        ["Visits in May"],
        ["site", "x", "y"],
        ["north", 1, 0],
        [None, 2, 1],
        ["south", 3, 1],
    ):
        sheet.append(row)
    for block in ("A1:C1", "A3:A4"):
        sheet.merge_cells(block)
    book.active = 1
    book.save("rows.xlsx")
    rows = read_rows(Path("rows.xlsx"), ReadOptions(client="site"))
    assert list(rows.clients) == ["north", "north", "south"] and rows.names == ["x"]


@pytest.mark.parametrize(
    ("text", "wanted", "message"),
    [
        ("a,y\n1,0\n2,1\n\ufeffa,y\n3,0\n", {}, "line 4, repeats the header"),
        ("a,y\nu,no\nv,yes\na,y\nu,no\n", {"header": True}, "line 4, repeats the header"),
        ("a,y\n1,0\n2,1\n", {"separator": ";", "target": "y"}, "not separated by ';'"),
        ("a:y\n1:0\n2:1\n", {"target": "y"}, "set data.separator"),
        ('{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n', {}, "is JSON"),
        ("% by me\n@RELATION r\n@ATTRIBUTE a REAL\n@DATA\n1,0\n", {}, "is ARFF"),
        ("<html><table><tr><td>1,0</td></tr></table>", {}, "is XML or HTML"),
    ],
)
def test_a_message_names_the_first_cause(text, wanted, message):
    Path("rows.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_rows(Path("rows.csv"), replace(ReadOptions(), **wanted))


def test_rows_without_a_client_are_never_dropped_unasked():
    frame, split = table(site=["north", "south", ""] * 40), {"kind": "column", "name": "site"}
    with pytest.raises(fedbatch.InputError, match="40 rows with no 'site'"):
        prepared(frame, split=split)
    Path("net.py").write_text("import torch\ndef net(): return torch.nn.Linear(1, 2)\n")
    own = {"objective": {"kind": "torch", "model": "net.py:net"}}
    with pytest.raises(fedbatch.InputError, match="40 rows with no 'site'"):
        learned(read_source(keys_for(frame, split=split) | own))
    assert "40 of 40 in no client" in prepared(frame, split=split, missing="drop").warnings[0]
