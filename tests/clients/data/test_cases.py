"""Tables as people save them, each with the optimum that scikit-learn or SciPy finds."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import ROOT, command, means, run, write_scenario

import fedbatch
from clients.data.formats import read_rows
from clients.data.rows import ReadOptions
from clients.support.errors import DataError
from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.source import read_source

BASE = {"M": 2, "H": 2, "K": 3, "trials": 2, "strategies": [{"kind": "fedavg", "step": 0.1}]}


def case(name, **settings):
    shutil.copytree(ROOT / "tests/cases" / name, ".", dirs_exist_ok=True)
    settings = {"standardize": False} | settings  # the optima are those of the raw features
    return make_plan(read_source("scenario.yaml", {f"data.{k}": v for k, v in settings.items()}))


def optimum(plan):
    return plan.planned_cells[0].info.reference.optimum


def read(text, **wanted):
    Path("rows.csv").write_text(text)
    return read_rows(Path("rows.csv"), ReadOptions(**wanted))


@pytest.mark.parametrize(
    ("name", "settings", "value", "warning"),
    [
        ("duplicate-name-dropped", {}, 0.07543805, ""),
        ("year-headers", {}, 0.03264020, ""),
        ("year-headers", {"target": None}, 0.03264020, ""),
        ("hash-header", {}, 0.68326241, ""),
        ("hash-header", {"target": None}, 0.68326241, ""),
        ("semicolon-in-cell", {}, 0.40718650, ""),
        ("dash-missing", {"missing": "drop"}, 0.65148434, "dropped: 8 of 12"),
        ("id-column", {"exclude": "id"}, 0.63747310, ""),
        ("id-column", {}, 0.63747310, ""),
        ("labels-with-dot", {}, 0.47794022, ""),
        ("timestamp", {}, 0.68466745, ""),
        ("age-bands", {}, 0.67987183, ""),
        ("apostrophes", {}, 0.68738682, ""),
        ("infinity-cells", {"missing": "drop"}, 0.13796357, "dropped: 2 of 8"),
        ("site-empty-text-column", {}, 0.20853806, "filled in"),
        ("site-empty-text-column", {"path": ["b.csv", "a.csv"]}, 0.20853806, "filled in"),
        ("unseen-test-label", {}, 0.06075614, "no training row has: 'd'"),
    ],
)
def test_the_optimum_of_each_case(name, settings, value, warning):
    plan = case(name, **settings)
    assert optimum(plan) == pytest.approx(value, abs=2e-8)
    assert warning in "".join(plan.warnings) and bool(warning) == bool(plan.warnings)


@pytest.mark.parametrize("objective", ["softmax", "torch"])
def test_a_test_label_that_training_lacks_counts_as_wrong(objective):
    keys = case("unseen-test-label").resolved | {"objective": objective, "K": 200}
    with_unseen = run(keys)
    Path("test.csv").write_text(Path("test.csv").read_text().replace("2,0,s,d\n", ""))
    without = run(keys)
    losses = [means(r, "test_loss")["batched_fl"] for r in (with_unseen, without)]
    assert 3 * losses[0] == pytest.approx(2 * losses[1] + log_loss([1], [0.0], labels=[0, 1]))
    accuracies = [means(r, "test_accuracy")["batched_fl"] for r in (with_unseen, without)]
    assert accuracies[0] == pytest.approx(accuracies[1] * 2 / 3) and accuracies[1] > 0


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("a,b,y\n1,,0\n2,,1\n", {}, ": the column 'b' is empty. .* list it in data.exclude"),
        ("a,b,c,y\n1,,?,0\n2,,?,1\n", {"categorical": "c"}, ": the columns 'b', 'c' are empty"),
        (
            "site,a,b,y\nn,1,u,0\nn,2,v,1\ns,3,,0\ns,4,,1\n",
            {"split": {"kind": "column", "name": "site"}},
            ": the column 'b' is empty",
        ),
        ("a,b,y\n1,,0\n,2,1\n", {}, ". Set data.missing: fill, or list fewer data.features"),
    ],
)
def test_an_empty_feature_column_is_named(text, keys, message):
    Path("rows.csv").write_text(text)
    data = {"path": "rows.csv", "missing": "drop", **keys}
    scenario = BASE | {"objective": "least_squares", "data": data}
    with pytest.raises(fedbatch.InputError, match=f"all 2 rows of .* have missing values{message}"):
        make_plan(read_source(scenario))


def test_predict_gives_a_row_for_each_row():
    case("predict-blank-row")
    run(read_source("scenario.yaml", {"data.missing": "drop"}).data, out="out")
    done = command("predict", "out", "blank.csv")
    assert [line == '""' for line in done.stdout.splitlines()[1:]] == [False, True, False]
    assert "no prediction for 1 row with missing values" in done.stderr
    Path("bare.csv").write_text(",\n1,\n1,0.5\n,\n")
    assert len(command("predict", "out", "bare.csv").stdout.splitlines()) == 5


def test_run_and_check_say_what_they_read():
    case("dash-missing")
    note = "12 rows with a header. The target is the column 'y'. "
    note += "Numeric features: 2. Text columns: none. Rows dropped: 0."
    assert note in command("check", "scenario.yaml").stdout
    assert note in " ".join(command("run", "scenario.yaml", "--no-report").stderr.split())


FRAME = pd.DataFrame(
    {"x": [0.5, None, 1 / 3], "town": ["Köln", "Bonn", None], "y": ["a", "b", "a"]}
)


@pytest.mark.parametrize("name", ["rows[1].parquet", "rows.xlsx", "rows.csv.xz"])
def test_parquet_and_workbooks_read_as_csv_does(name):
    if "parquet" in name:
        FRAME.to_parquet(name)
    elif "xlsx" in name:
        FRAME.to_excel(name, index=False, startrow=2, startcol=1)
    else:
        FRAME.to_csv(name, index=False)
    rows = read_rows(Path(name), ReadOptions())
    np.testing.assert_allclose(rows.numbers[:, 0], FRAME["x"], rtol=1e-15)
    assert (list(rows.text["town"]), list(rows.targets)) == (["Köln", "Bonn", ""], list("aba"))
    Path(name).write_bytes(Path(name).read_bytes()[:40])
    with pytest.raises(DataError, match="cannot read"):
        read_rows(Path(name), ReadOptions())


@pytest.mark.parametrize("target", [None, "y"])
def test_a_sheet_of_notes_before_the_data_is_named(target):
    with pd.ExcelWriter("rows.xlsx") as book:
        pd.DataFrame({"About": ["Made in May"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False)
    with pytest.raises(DataError, match="on 'Notes', the first of 2 sheets"):
        read_rows(Path("rows.xlsx"), ReadOptions(target=target))


@pytest.mark.parametrize(
    ("text", "wanted", "numbers"),
    [
        ("1  2 0\n 3 4 1\n", {"separator": " "}, [[1, 2], [3, 4]]),
        ("7,8,9\n1,2,0\n", {"header": True}, [[1, 2]]),
        ("0,1,2\n5,6,7\n", {"header": False}, [[0, 1], [5, 6]]),
        ("a,b,y\n-999,none,0\n1,2,1\n", {"na_values": ("-999", "None")}, [[np.nan] * 2, [1, 2]]),
        ("zip,b,y\n007,1,0\n7,2,1\n", {"categorical": ("zip",)}, [[1], [2]]),
        ("a,a,y\n1,2,0\n", {"exclude": (1,)}, [[2]]),
        ("# made by me, today, at home\na,b,y\n1,2,0\n", {}, [[1, 2]]),
        ("a,b,y\n1,2,0,\n3,4,1,\n", {"target": "y"}, [[1, 2], [3, 4]]),
        ("0,x;y,0\n1,x;z,1\n", {}, [[0], [1]]),
        ("a,note,y\n" + f"1,{'x' * 200_000},0\n", {}, [[1]]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_keys_settle_what_a_file_leaves_open(text, wanted, numbers):
    np.testing.assert_array_equal(read(text, **wanted).numbers, numbers)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400,410,420\n" + "".join(f"0.{i},0.{i},{i % 2}\n" for i in range(12)), "data.header"),
        ("a;b,c\nd;e,f\n", "data.separator"),
        ("a,y\n5%,0\n7%,1\n", "line 2, .* data.categorical"),
        ("a,y\n" + "1,0\n" * 300 + "x,1\n", "line 302, .* data.na_values"),
        ("a,b,y\n" + "1,2,0\n" * 300 + "1,2\n", "line 302, has another number"),
        ("a,y\n" + "1,0\n" * 262_144 + "1,2,3\n", "line 262146, has another number"),
        ("a;y\n1,5;0\n" + "2;0\n" * 300 + "1.200;0\n", "'1.200' may have a thousands separator"),
    ],
    ids=lambda value: value[:12],
)
def test_an_ambiguous_file_names_the_key_that_settles_it(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_a_client_may_be_called_na():
    rows = read("site,x,y\nNA,1,0\nEU,2,1\n?,3,1\n", client="site")
    assert list(rows.clients) == ["NA", "EU", ""]
    assert next(iter(read("site,x,y\nNA,1,0\n", client="site", na_values=("NA",)).clients)) == ""


@pytest.mark.parametrize(("name", "value"), [("X", 1e200), ("X", np.inf), ("y", np.inf)])
def test_wild_values_in_an_npz_get_one_message(name, value):
    arrays = {"X": np.ones((4, 2)), "y": np.ones(4)}
    arrays[name][1] = value
    np.savez("rows.npz", **arrays)
    with pytest.raises(fedbatch.InputError, match=f"{name} must hold finite numbers below"):
        run(BASE, objective="huber", data={"path": "rows.npz"})


def test_control_characters_in_labels_stay_off_the_terminal():
    Path("rows.csv").write_text("x,y\n" + "1,\x1b[2Ja\n-1,\x1b[2Jb\n" * 2)
    methods = [{"kind": "fedavg", "step": 0.1, "label": "\x1b[31mred"}]
    keys = BASE | {"objective": "logistic", "data": {"path": "rows.csv"}, "strategies": methods}
    name = write_scenario(keys)
    for done in (
        command("check", name),
        command("run", name, "--no-report"),
        command("predict", "results/small", "rows.csv"),
        command("predict", "results/small", "rows.csv", "--model", "x", status=2),
    ):
        assert "red" in done.stdout + done.stderr and "\x1b" not in done.stdout + done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")  # noqa: PTH110
def test_a_full_disk_under_predict_gets_one_message():
    shutil.copytree(ROOT / "tests/stored/format-1", "old")
    full = ["sh", "-c", '"$@" > /dev/full', "full"]
    done = command("predict", "old/results", "old/rows.csv", prefix=full, status=1)
    assert done.stderr.splitlines()[-1] == "error: No space left on device"
