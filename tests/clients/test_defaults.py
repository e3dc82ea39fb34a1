"""Users' tables under default settings, against pandas and scikit-learn."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn import metrics
from sklearn.datasets import load_digits, load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import ROOT, command, means, run

import fedbatch
from clients.data.formats import read_rows
from clients.data.repeats import repeats_beyond_chance
from clients.data.rows import Wanted
from clients.errors import DataError
from fedbatch.api.prediction import predictions
from fedbatch.scenario.source import read_source
from fedbatch.study.cohorts import whole_cohort
from fedbatch.study.partitions import partition
from fedbatch.study.plan import make_plan

BASE = {"H": 1, "K": 300, "trials": 1, "batch_size": "full", "curve_points": 0}
BASE |= {
    "objective": {"kind": "logistic", "l2": 0.01},
    "strategies": {"kind": "batched_fl", "step": 1},
}
N = 120


def case(name, **settings):
    shutil.copytree(ROOT / "tests/cases/tables" / name, ".", dirs_exist_ok=True)
    return read_source("scenario.yaml", settings)


def learned(source):
    return make_plan(source).planned_cells[0].info


def table(seed=0, **columns):
    random = np.random.default_rng(seed)
    x = random.normal(size=N)
    return pd.DataFrame({"x": x, **columns, "y": 1 * (x + random.normal(size=N) > 0)})


def keys_for(*frames, M=None, **data):
    paths = [f"rows{i}.csv" for i in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        frame.to_csv(path, index=False)
    M = M or (None if paths[1:] or "split" in data else 2)
    return BASE | {"M": M, "data": {"path": paths if paths[1:] else paths[0]} | data}


def prepared(*frames, **data):
    return learned(read_source(keys_for(*frames, **data))).preparation


def predicted(folder, file):
    return pd.read_csv(io.StringIO(command("predict", folder, file).stdout))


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


RANDOM = np.random.default_rng(2)
DAYS = pd.date_range("2021-01-03", periods=N // 4, freq="11D").repeat(4)
SPELT = ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S", "%Y%m%d")


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        *(("when", DAYS.strftime(form), "dates") for form in SPELT),
        ("Visit Date", 45000 + np.arange(N) // 4, "dates"),
        ("subjectID", RANDOM.integers(1e6, size=N), "an id"),
        ("MRN", RANDOM.integers(1e6, size=N // 2).repeat(2), "an id"),
        ("who", [f"S{n // 3:03}" for n in range(N)], "an id"),
        (
            "ticket",
            [f"A/5 {n}" if n % 4 == 0 else 7000 + 13 * n for n in range(N)],
            "new in most rows",
        ),
        ("Unnamed: 0", np.arange(N), "row numbers"),
        ("lfd", RANDOM.permutation(N) + 500, "row numbers"),
        ("note", [f"came in on foot at gate {n}" for n in range(N)], "free text"),
        ("email", [f"{chr(97 + n % 26)}{n % 30}@example.org" for n in range(N)], "an id"),
        ("Patienten-Nr", 40_000 + 17 * (np.arange(N) % 30), "an id"),
        ("patient", ["Anna Meyer", "Bob Smith", "Cy Dunn"] * 40, "names"),
        ("when", DAYS.strftime("%a, %d %b %Y"), "dates"),
        ("visit_date", DAYS.strftime("%b-%y"), "dates"),
        ("pressure", [f"{100 + n}/{60 + n % 9}" for n in range(N)], "new in most rows"),
        ("diagnosis", [f"I{10 + n % 30}" for n in range(N)], None),
        ("discharge_disposition_id", np.arange(N) % 26, None),
        ("revenue_to_date", RANDOM.integers(3e4, 1e6, size=N), None),
        ("patient", ["yes", "no"] * 60, None),
        ("household", 1 + np.arange(N) % 6, None),
        ("age", np.arange(N), None),
        ("income", RANDOM.integers(1e6, size=N), None),
        ("valid", np.arange(N) % 2, None),
        ("Index", np.arange(N) % 6, None),
        ("subject", ["art", "maths", "music"] * 40, None),
        ("band", ["10-14", "15-19", "20-24"] * 40, None),
        ("month", ["Jan", "May", "Dec"] * 40, None),
        ("ward_id", np.arange(N) % 4, None),
    ],
)
def test_ids_dates_and_free_text_are_left_out_and_nothing_else(name, values, why):
    keys = keys_for(table(**{name: values}))
    info = learned(read_source(keys))
    assert info.preparation.left_out.get(name) == why and (info.dim == 2) == bool(why)
    assert (f"Left out: {name!r} ({why})" in info.notes[0]) == bool(why)
    if why:
        assert learned(read_source(keys, {"data.categorical": name})).dim > 2


@pytest.mark.parametrize(
    ("values", "known"),
    [
        (["yes", "yes", "Yes ", "yes.", "NO", "no", "no", "no"], ["no", "yes"]),
        (["Köln", "Köln", "KÖLN", "Ｋöln", "Ko\u0308ln", "Bonn"], ["Bonn", "Köln"]),
        (["M", "M", "m", "F", "F", "f"], ["F", "M"]),
        (["<50", ">=50"], ["<50", ">=50"]),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["EU", "NA", ""], ["", "EU", "NA"]),
        (["low", "NA", "", "None"], ["", "None", "low"]),
    ],
)
def test_the_categories_of_a_column(values, known):
    assert prepared(table(c=np.resize(values, N))).categories == {"c": known}


@pytest.mark.parametrize(
    "pair", [("Aa", "aa"), ("AaBb", "aabb"), ("mPa", "MPa"), ("T", "t"), ("1.1", "1.10")]
)
def test_case_that_could_carry_meaning_is_refused_until_the_key_settles_it(pair):
    together, apart = [table(c=np.resize(pair, N))], [table(c=pair[0]), table(1, c=pair[1])]
    for frames in (together, apart):
        with pytest.raises(fedbatch.InputError, match="data.verbatim: column 'c' has .* only in"):
            prepared(*frames, categorical="c")
        for verbatim, count in (("c", 2), (False, 1)):
            found = prepared(*frames, categorical="c", verbatim=verbatim)
            assert len(found.categories["c"]) == count


def test_sites_that_spell_differently_give_the_numbers_of_sites_that_dont():
    first, second = (table(seed, grade=np.arange(N) % 3) for seed in (0, 1))
    first, second = (own.assign(y=own["y"].map({0: "no", 1: "yes"})) for own in (first, second))
    other = second.astype({"grade": float}).assign(y=second["y"].str.upper() + ".")
    clean, mixed = (run(keys_for(first, own, categorical="grade"), K=5) for own in (second, other))
    np.testing.assert_array_equal(clean.models[0]["x"], mixed.models[0]["x"])


@pytest.mark.parametrize(
    ("values", "fault"),
    [([f"{n} kg" for n in range(N)], "'0 kg'"), (["pending"] * 70 + list(range(50)), "'pending'")],
)
def test_numbers_never_become_categories_or_ids_in_silence(values, fault):
    with pytest.raises(fedbatch.InputError, match=f"line 2, column 'c': {fault} is not a plain"):
        prepared(table(c=values))


def sides(keys, file=0):
    parted = partition(read_source(keys).validate().problem, file)
    roles = {"training": parted.training} | parted.held_out
    return {role: dealt.held() for role, dealt in roles.items()}


@pytest.mark.parametrize(
    "split", ["mixed", "shared", "dirichlet", {"kind": "column", "name": "site"}]
)
def test_a_patients_rows_stay_on_one_side_and_in_one_fold(split):
    frame = table(patient=np.arange(N) % 40, site=np.resize(["north", "south", "west"], N))
    keys = keys_for(frame, M=3, split=split, test=0.25, validation=0.25)
    patients = [set(rows.ids) for rows in sides(keys).values()]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 40
    assert all(8 <= len(own) <= 12 for own in patients[1:])
    folds = whole_cohort(read_source(keys).validate().problem).client_data.held_out["test"].folds
    assert len(set(zip(sides(keys)["test"].ids, folds, strict=True))) == len(patients[1])
    keys["data"]["group"] = False
    ungrouped = [set(frame["patient"][rows.places]) for rows in sides(keys).values()]
    assert ungrouped[0] & ungrouped[1]


def test_sites_agree_on_the_side_of_a_patient_whom_both_see():
    frames = table(pid=np.arange(N) % 60), table(1, pid=(30.0 + np.arange(N) % 50))
    keys = keys_for(*frames, test=0.3)
    training, test = (
        {float(name) for file in (0, 1) for name in sides(keys, file)[role].ids}
        for role in ("training", "test")
    )
    assert len(training) + len(test) == len(training | test) == 80 and 12 < len(test) < 36


@pytest.mark.parametrize(
    ("columns", "group"),
    [
        ({"id": np.arange(N) // 4, "doctor_id": np.arange(N) % 23}, "id"),
        ({"visit_id": np.arange(N) // 2, "family_id": np.arange(N) // 4}, "family_id"),
        ({"patient_id": 7 * np.arange(N), "first_name": ["Ann", "Bo", "Cy"] * 40}, "patient_id"),
        ({"id": np.arange(N), "diagnosis": [f"I{10 + n % 30}" for n in range(N)]}, ""),
        ({"full name": ["Ann Lee", "Bo Li", "Cy Dunn", "Di Ott"] * 30}, "full name"),
    ],
)
def test_the_group_among_several_columns(columns, group):
    assert sides(keys_for(table(**columns), test=0.25))["test"].id_name == group


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"record_id": np.arange(N) // 4, "provider_id": np.arange(N) % 23}, "data.group: both"),
        ({"patient_id": np.arange(N) % 2}, "no row aside, since rows of one 'patient_id'"),
    ],
)
def test_groups_that_cannot_be_held_out_name_the_key(columns, message):
    with pytest.raises(fedbatch.InputError, match=message):
        prepared(table(**columns), test=0.2)
    assert prepared(table(**columns)).width == 2


def test_a_huge_constant_does_not_ruin_the_model():
    plain, padded = (run(keys_for(own)) for own in (table(), table(batch=1700000000123456789)))
    assert means(padded, "loss") == pytest.approx(means(plain, "loss"), rel=1e-9)


def test_a_column_of_dashes_at_one_site_is_empty_there():
    found = prepared(table(dose=RANDOM.random(N)), table(1, dose="-"))
    assert (found.names, found.indicators) == (["x", "dose"], [1])


def test_arrow_columns_and_bytes_in_a_dataframe():
    frame = table(n=np.arange(N) % 7, key=[RANDOM.bytes(16) for _ in range(N)])
    for rows in (frame, frame.convert_dtypes(dtype_backend="pyarrow")):
        found = learned(read_source(BASE | {"M": 2, "data": rows})).preparation
        assert (found.names, found.left_out) == (["x", "n"], {"key": "an id"})


def test_clients_that_are_patients_hold_out_rows_of_their_own():
    keys = keys_for(
        table(patient=np.arange(N) % 6), split={"kind": "column", "name": "patient"}, test=0.2
    )
    assert list(learned(read_source(keys)).description.held_out["test"]) == [4] * 6


@pytest.mark.parametrize("ids", [{}, {"visit_id": np.maximum(np.arange(2 * N), 1)}])
def test_copies_of_a_row_stay_on_one_side(ids):
    frame = pd.concat([table(z=RANDOM.normal(size=N))] * 2).assign(**ids)
    found = sides(keys_for(frame, target="y", test=0.3))
    assert not set(found["training"].numbers[:, 0]) & set(found["test"].numbers[:, 0])
    assert 70 <= len(found["test"]) <= 74


@pytest.mark.parametrize(
    ("held_out", "message"),
    [
        (lambda rows: rows, "names a file that also holds the training rows"),
        (
            lambda rows: rows.iloc[::3, ::-1].drop(columns="patient"),
            "40 of 40 rows of .* are among the training rows",
        ),
        (lambda rows: pd.concat([rows[:8], table(1)]).assign(patient=None), "8 of 128 rows"),
        (lambda rows: rows[:30].assign(patient=500 + np.arange(30)), "30 of 30 rows"),
        (lambda rows: table(1, patient=110 + np.arange(N)), "10 values of 'patient'"),
    ],
)
def test_a_test_file_that_repeats_training_is_refused(held_out, message):
    frame = table(patient=np.arange(N))
    held_out(frame).to_csv("test.csv", index=False)
    with pytest.raises(fedbatch.InputError, match=f"data.test: .*{message}"):
        prepared(frame, test="test.csv")
    assert prepared(frame, test="test.csv", group=False, exclude="patient").width == 2


def test_a_test_file_that_repeats_another_sites_rows_is_refused():
    table(1)[:30].to_csv("t0.csv", index=False)
    table(2).to_csv("t1.csv", index=False)
    with pytest.raises(fedbatch.InputError, match="30 of 30 rows of .*t0.csv"):
        prepared(table(0), table(1), test=["t0.csv", "t1.csv"])


@pytest.mark.parametrize("kinds", [4, 100, 3000, 30_000])
def test_rows_alike_by_chance_are_rarely_taken_for_repeats(kinds):
    random = np.random.default_rng(kinds)
    draws = (random.integers(kinds, size=500) for _ in range(1000))
    assert sum(bool(repeats_beyond_chance(own[:100], own[100:])) for own in draws) <= 5


def test_a9as_test_file_is_held_out_though_many_of_its_rows_are_alike(reference_data):
    from clients.data.repeats import fingerprints

    training, test = (
        fingerprints(read_rows(Path(reference_data(name)), Wanted())) for name in ("a9a", "a9a.t")
    )
    assert np.isin(test, training).mean() > 0.1 and not repeats_beyond_chance(test, training)
    assert repeats_beyond_chance(training[:5000], training) == 5000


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
    rows = read_rows(Path("rows.parquet"), Wanted(group=True))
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
    rows = read_rows(Path("rows.xlsx"), Wanted(client="site"))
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
        read_rows(Path("rows.csv"), replace(Wanted(), **wanted))


def test_rows_without_a_client_are_never_dropped_unasked():
    frame, split = table(site=["north", "south", ""] * 40), {"kind": "column", "name": "site"}
    with pytest.raises(fedbatch.InputError, match="40 rows with no 'site'"):
        prepared(frame, split=split)
    Path("net.py").write_text("import torch\ndef net(): return torch.nn.Linear(1, 2)\n")
    own = {"objective": {"kind": "torch", "model": "net.py:net"}}
    with pytest.raises(fedbatch.InputError, match="40 rows with no 'site'"):
        learned(read_source(keys_for(frame, split=split) | own))
    assert "40 of 40 in no client" in prepared(frame, split=split, missing="drop").warnings[0]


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
    keys |= {"objective": {"kind": "least_squares", "intercept": False}, "K": 20_000}
    keys["strategies"] = {"kind": "batched_fl", "step": 0.4}
    fit = LinearRegression(fit_intercept=False).fit(X, y)
    best = pytest.approx(metrics.mean_squared_error(y, fit.predict(X)) / 2, rel=1e-8)
    assert means(run(keys, out="out"), "loss")["batched_fl"] == best
    assert means(fedbatch.run("out/scenario.yaml"), "loss")["batched_fl"] == best
    if source == "table":
        np.testing.assert_allclose(
            predicted("out", "rows0.csv")["prediction"], fit.predict(X), 1e-5
        )
