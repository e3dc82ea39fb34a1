"""CSV, .npz and idx files, splits, test rows and predictions."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, finals, run

import fedbatch
from clients.data.formats import from_arrays, read_rows
from clients.data.rows import ReadOptions
from clients.data.splits.base import Clients
from clients.data.splits.dirichlet import DirichletSplit
from clients.support.errors import DataError
from fedbatch.api.prediction import predictions
from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.source import read_source

CLEAN = "size,town,weight,fate\n1.5,Köln,10,yes\n2.25,Bonn,,no\n-3,Köln,30,no\n0.5,Bonn,40,yes\n"
BASE = {"M": 2, "H": 2, "K": 3, "trials": 2, "strategies": [{"kind": "fedavg", "step": 0.1}]}
RIDGE = {"l2": 1e-3, "intercept": False}


def read(content, encoding="utf-8", **wanted):
    Path("rows.csv").write_bytes(content.encode(encoding))
    return read_rows(Path("rows.csv"), ReadOptions(**wanted))


def plan(data, kind="logistic", **keys):
    return make_plan(read_source(BASE | {"objective": {"kind": kind} | RIDGE, "data": data} | keys))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        ("Survey of 2024\n\n" + CLEAN.replace("\n", "\n\n"), "utf-8"),
        ("Survey,,,\n,,,\n" + CLEAN + ",,,\n", "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (
            CLEAN.replace(",,", ",NA,")
            .replace(",", " , ")
            .upper()
            .replace("KÖLN", "Köln")
            .replace("BONN", "Bonn"),
            "utf-8",
        ),
        ("\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()), "utf-8"),
        (pd.read_csv(io.StringIO(CLEAN)).to_csv(), "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content, encoding):
    rows = read(content, encoding, target="fate")
    np.testing.assert_array_equal(rows.numbers, [[1.5, 10], [2.25, np.nan], [-3, 30], [0.5, 40]])
    assert [list(values) for values in rows.text.values()] == [["Köln", "Bonn"] * 2]
    assert [label.lower() for label in rows.targets] == ["yes", "no", "no", "yes"]


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        (CLEAN, {"target": "fat"}, "no column 'fat'. Did you mean 'fate'"),
        ("1,2,0\n3,4,1\n", {"target": "fate"}, "no header, .* give a position from 1 to 3"),
        (CLEAN.replace("30", "3O"), {}, "line 4, column 'weight': '3O' is not a plain number"),
        (
            "a;b\n1,250;0\n3,500;1\n",
            {},
            "line 2, column 'a': .* decimal comma or a thousands separator",
        ),
        (CLEAN.replace(",30,", ","), {}, "line 4, has another number of cells"),
        (CLEAN.replace("weight", "size"), {}, "2 columns named 'size'"),
        ("a,b\n", {}, "no rows"),
        ('"a","b","c"\n' + "1,2,0\n" * 9 + "1,2,0,7\n" * 3, {}, "line 11, has another number"),
        ("a;b;y\n1.200;2,5;0\n950;3,5;1\n", {}, "'1.200' may have a thousands separator"),
    ],
)
def test_a_faulty_or_ambiguous_table_names_the_cause(content, wanted, message):
    with pytest.raises(DataError, match=message):
        read(content, **wanted)


@pytest.mark.parametrize(
    ("content", "targets"),
    [
        ("colour,x,y\n#ff0000,1,+\nred,2,-\n", ["+", "-"]),
        ("0,1,2\n5,6,7\n", [7]),
        ("x,y\n1,−\n2,a\n", ["−", "a"]),
        ("1,5;2,5;0,5\n3,5;1,5;4,5\n", [0.5, 4.5]),
        ("id\twhen\ty\n1\tat 12:30\t0\n2\tnoon\t1\n", [0, 1]),
        ('note,x,y\n"two\n\nlines, ""quoted""",1,黑撮讳吝\nplain,2,São\n', ["黑撮讳吝", "São"]),
    ],
)
def test_no_row_or_label_is_misread(content, targets):
    assert list(read(content).targets) == targets


def test_libsvm_columns_mean_the_same_in_every_file():
    Path("train").write_text("1 0:1 2:1\n0 1:1\n")
    Path("new").write_text("0 1:5\n")
    prepared = plan({"path": "train"}).planned_cells[0].info.preparation
    assert prepared.features(read_rows(Path("new"), ReadOptions())).toarray().tolist() == [
        [0, 5, 0]
    ]


def test_files_of_one_name_are_told_apart_and_must_share_a_target():
    for folder, text in (("a", "x,y\n1,0\n,1\n"), ("b", "x,y\n1,1\n"), ("c", "x,z\n1,1\n")):
        Path(folder).mkdir()
        Path(folder, "rows.csv").write_text(text)
    assert "1 of 2 in a/rows.csv" in plan({"path": ["a/rows.csv", "b/rows.csv"]}).warnings[0]
    with pytest.raises(fedbatch.InputError, match="the target is 'y' in .* but 'z' in"):
        plan({"path": ["a/rows.csv", "c/rows.csv"]})


def hospitals(reference_data, **keys):
    files = str(Path(reference_data("processed.va.data")).with_name("processed.*.data"))
    return {
        "path": files,
        "features": list(range(1, 11)),
        "threshold": 0,
        "missing": "drop",
        "standardize": True,
    } | keys


@pytest.mark.parametrize(
    ("weights", "optimum"), [("size", 0.432638865008), ("uniform", 0.402310712476)]
)
def test_the_hospitals_optimum(reference_data, weights, optimum):
    found = plan(hospitals(reference_data), M=None, weights=weights)
    info = found.planned_cells[0].info
    assert info.reference.optimum == pytest.approx(optimum, abs=1e-12)
    assert list(info.description.rows) == [303, 261, 46, 130]
    assert "77 of 123 in processed.switzerland.data" in found.warnings[0]


def test_users_are_told_when_missing_values_empty_a_client(reference_data):
    with pytest.raises(
        fedbatch.InputError, match="all 123 rows of processed.switzerland.data have missing"
    ):
        plan(hospitals(reference_data, features=None), M=None)
    filled = plan(hospitals(reference_data, features=None, missing="mean"), M=None)
    assert (
        filled.planned_cells[0].info.description.rows.sum() == 920
        and "filled in" in filled.warnings[0]
    )


def test_the_red_wines_optimum_and_its_wild_scales(reference_data):
    found = plan(
        {"path": reference_data("winequality-red.csv"), "target": "quality", "standardize": False},
        "least_squares",
    )
    reference = found.planned_cells[0].info.reference
    assert (reference.optimum, reference.L) == (
        pytest.approx(0.214301361681, abs=1e-12),
        pytest.approx(3669.21, abs=0.01),
    )
    assert "data.standardize" in found.warnings[0]


def test_the_penguins_optimum(reference_data):
    pd.read_csv(reference_data("penguins.csv")).dropna().to_csv("whole.csv", index=False)
    data = {"path": "whole.csv", "target": "species", "features": [3, 4, 5, 6], "standardize": True}
    info = (
        plan(data | {"split": {"kind": "column", "name": "island"}}, "softmax", M=None)
        .planned_cells[0]
        .info
    )
    assert (info.reference.optimum, info.reference.L) == (
        pytest.approx(0.050606898597, abs=1e-12),
        pytest.approx(1.373678, abs=1e-6),
    )
    assert info.client_names == ["Biscoe", "Dream", "Torgersen"]


def test_a_header_with_a_byte_order_mark(reference_data):
    assert read_rows(
        Path(reference_data("cleveland_bom_header.csv")), ReadOptions(features=("age",))
    ).numbers.shape == (303, 1)


@pytest.mark.parametrize("split", ["shared", "dirichlet"])
@pytest.mark.system
def test_a9as_optimum_on_its_narrower_test_file(reference_data, split):
    data = {"path": reference_data("a9a"), "test": reference_data("a9a.t"), "split": split}
    found = plan(data)
    keys = found.resolved | {
        "x0": found.planned_cells[0].info.reference.minimizer,
        "strategies": [{"kind": "fedavg", "step": 1e-30}],
    }
    (row,) = run(keys).summary["results"]
    assert row["final"]["test_accuracy"]["mean"] == pytest.approx(13_858 / 16_281, abs=1e-12)


def test_standardizing_uses_training_rows_only():
    Path("train.csv").write_text("x,y\n1,0\n3,1\n")
    Path("test.csv").write_text("y,x\n0,100\n1,300\n")
    prepared = (
        plan({"path": "train.csv", "test": "test.csv", "standardize": True})
        .planned_cells[0]
        .info.preparation
    )
    assert (prepared.center, prepared.scale) == ([2], [1])
    Path("all.csv").write_text("x,y\n" + "".join(f"{2**i},{i % 2}\n" for i in range(10)))
    info = plan({"path": "all.csv", "test": 0.4, "standardize": True}).planned_cells[0].info
    assert round(6 * info.preparation.center[0]).bit_count() == info.description.rows.sum() == 6


def dirichlet_deal(targets, M, alpha):
    rows = from_arrays("rows", targets[:, None], targets)
    return DirichletSplit(kind="dirichlet", alpha=alpha).deal(rows, Clients(M, [], 0, "0"))


@given(st.integers(1, 30), st.integers(0, 100), st.sampled_from([1e-100, 1e-4, 0.3, 1e9]))
def test_a_dirichlet_split_uses_every_row_once_and_leaves_no_client_empty(M, extra, alpha):
    row_indices = dirichlet_deal(np.arange(M + extra) % 4.0, M, alpha)
    assert (
        sorted(np.concatenate(row_indices)) == list(range(M + extra))
        and min(map(len, row_indices)) >= 1
    )


def test_dirichlet_shares_have_the_dirichlet_variance():
    targets = np.arange(100_000) % 100.0
    shares = [
        np.bincount(targets[own].astype(int), minlength=100) / 1000
        for own in dirichlet_deal(targets, 10, 0.3)
    ]
    assert np.var(shares) == pytest.approx(0.1 * 0.9 / (10 * 0.3 + 1), rel=0.15)


def test_npz_and_idx_files_hold_the_same_images():
    images, labels = (
        np.arange(96, dtype=np.uint8).reshape(6, 4, 4),
        np.arange(6, dtype=np.uint8) % 3,
    )
    np.savez("rows.npz", X=images.astype(np.float32) / 255, y=labels)
    for name, array in (("a-images-idx3.gz", images), ("a-labels-idx1.gz", labels)):
        Path(name).write_bytes(
            gzip.compress(
                bytes([0, 0, 8, array.ndim])
                + np.array(array.shape, ">u4").tobytes()
                + array.tobytes()
            )
        )
    losses = [
        finals(run(BASE, objective="softmax", data={"path": path}), "loss")
        for path in ("rows.npz", "a-images-idx3.gz")
    ]
    np.testing.assert_array_equal(*losses)
    np.savez("pickled.npz", X=np.array([[print]]), y=labels[:1])
    with pytest.raises(fedbatch.InputError, match="cannot read .*pickled.npz"):
        plan({"path": "pickled.npz"})


@pytest.mark.parametrize("objective", ["logistic", "softmax", {"kind": "torch", "hidden": [8]}])
def test_predict_applies_scaling_categories_and_label_names(objective, open_report):
    lines = [
        f"{1000 + i},{town},{'=big' if i > 20 or town == 'B' else 'small'}"
        for i in range(41)
        for town in "AB"
    ]
    Path("rows.csv").write_text("size,town,fate\n" + "\n".join(lines))
    data = {"path": "rows.csv", "standardize": True, "test": 0.2}
    results = run(BASE, out="out", objective=objective, data=data, K=100, H=10, batch_size=4)
    Path("new.csv").write_text("town;note;size\nA;x;1002\nB;x;1002\nA;x;1039\nA;x;\n")
    predicted = predictions(Path("out"), Path("new.csv"), None)
    assert list(predicted["prediction"][:3]) == ["small", "'=big", "'=big"]
    assert predicted["probability_small"].between(0, 1).all()
    assert json.loads(results.models[0]["preprocessing"])["categories"] == {"town": ["A", "B"]}

    (row,), (problem,) = results.summary["results"], results.summary["problems"]
    pooled = np.average(row["by_client"]["test_accuracy"], weights=problem["test_rows"])
    assert pooled == pytest.approx(finals(results, "test_accuracy")[0][0]) and pooled > 0.8
    if objective == "logistic":
        assert command("predict", "out", "new.csv").stdout.startswith(
            "prediction,probability_=big,probability_small\nsmall,0."
        )
        page = open_report("out/report.html")
        assert (
            page.locator("#chart-holdings g.mark-rect path").count() == 4
            and page.locator("#by-client tbody tr").count() == 3 * 2
        )


@pytest.mark.parametrize("stray", ['"', '"wide'])
def test_stray_quotes_never_swallow_rows(stray):
    rows = [f"{n},{stray if n in (3, 6) else 'plain'},{n % 2}" for n in range(12)]
    with pytest.raises(DataError, match="line 5, opens a quote"):
        read("\n".join(["a,b,y", *rows]))


def test_a_quoted_cell_may_span_lines():
    assert len(read('a,b,y\n1,"first, second,\nthird",0\n2,other,1\n')) == 2


def test_a_first_row_of_numbers_near_2000_is_no_header():
    assert len(read("1850,2100\n" + "1200,1500\n2500,3000\n1400,1700\n" * 5)) == 16


def test_a_header_as_r_writes_it_names_the_columns_after_the_row_names():
    content = "a,b,y\n" + "".join(f"car {n},{n},2,{n % 2}\n" for n in range(8))
    for rows in (
        read(content),
        read(content, header=True),
        read(content.replace("car ", "").replace(",", " ")),
    ):
        assert (len(rows), rows.names, rows.target_name, rows.text) == (8, ["a", "b"], "y", {})


@pytest.mark.parametrize("separator", ",;")
def test_commas_in_a_column_that_is_set_aside_say_nothing_of_the_others(separator):
    content = 'tags|size|y\n"1,2"|1.250|0\n3|2.500|1\n'.replace("|", separator)
    assert read(content, exclude=("tags",)).numbers.ravel().tolist() == [1.25, 2.5]


def test_points_that_may_group_thousands_are_refused_beside_quoted_decimal_commas():
    content = 'bill,mass,y\n"39,1",3.750,1\n"40,3",950,0\n"36,7",3.450,1\n'
    with pytest.raises(DataError, match="'3.750' may have a thousands separator"):
        read(content)
    assert read(content.replace("3.750", "3.75")).numbers[:, 1].tolist() == [3.75, 950, 3.45]
