"""What tables hold beside their data: row names, codes, totals and numbers that stand for gaps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedbatch
from clients.data.formats import read_rows
from clients.data.in_memory import rows_from
from clients.data.rows import ReadOptions
from clients.support.errors import DataError
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.partitions import partition
from fedbatch.scenario.source import read_source

PATIENTS, VISITS = 60, 5
BASE = {"M": 2, "H": 1, "K": 1, "objective": "least_squares", "strategies": "batched_fl"}
OWNERS = np.arange(PATIENTS).repeat(VISITS)
SAVERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


def visits(**columns):
    """Each row's x, rounded down, is its patient."""
    random = np.random.default_rng(0)
    x = OWNERS + random.random(len(OWNERS))
    return pd.DataFrame({**columns, "x": x, "y": random.normal(9, size=len(x))})


def saved(frame, suffix="csv", name="rows", **options):
    getattr(frame, SAVERS[suffix])(path := f"{name}.{suffix}", **options)
    return path


def patients_on_both_sides(path):
    source = read_source(BASE | {"data": {"path": path, "test": 0.2}})
    parted = partition(source.validate().problem)
    assert parted.training.rows.names == ["x"] and not parted.training.rows.text
    sides = (parted.training, parted.held_out["test"])
    training, test = (set(side.held().numbers[:, 0] // 1) for side in sides)
    return len(training & test)


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize(
    "index",
    [
        [f"P{n:03}" for n in OWNERS],
        OWNERS,
        181_218 + 7919 * OWNERS,
        pd.MultiIndex.from_arrays([np.where(OWNERS % 2, "north", "south"), 5000 + 3 * OWNERS]),
        pd.MultiIndex.from_arrays([OWNERS, np.arange(len(OWNERS)) % VISITS]),
    ],
)
def test_patients_in_the_row_names_are_held_out_whole(index, suffix):
    assert patients_on_both_sides(saved(visits().set_axis(index), suffix)) == 0


@pytest.mark.parametrize("suffix", SAVERS)
def test_a_test_file_may_not_share_the_patients_in_its_row_names(suffix):
    frame = visits().set_axis(181_218 + 7919 * OWNERS)
    data = {"path": saved(frame[::2], suffix), "test": saved(frame[1::2], suffix, "test")}
    with pytest.raises(fedbatch.InputError, match="60 values of .* among the training rows"):
        make_plan(read_source(BASE | {"data": data, "tune": {"metric": "loss"}}))


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("share", [1, 0.7])
def test_the_row_numbers_of_stacked_tables_are_no_ids(share, suffix):
    frame = visits().set_axis(np.arange(len(OWNERS)) % 100)
    frame = frame if share == 1 else frame.sample(frac=share, random_state=0)
    rows = read_rows(Path(saved(frame, suffix)), ReadOptions(group=True))
    assert rows.ids is None and rows.names == ["x"] and "(row names)" in rows.layout


@pytest.mark.parametrize(
    "column",
    [
        {"Ear tag": [f"DE 09 {41000 + 37 * n}" for n in OWNERS]},
        {"Ear tag": 276_000_941_000 + 37 * OWNERS},
        {"serial_no": [f"SN-{4000 + 74 * n:04X}" for n in OWNERS]},
        {"Kuh": [f"{'ABC'[n % 3]}7-{n * 911 % 997:03}-Z" for n in OWNERS]},
    ],
)
def test_rows_with_one_issued_number_are_held_out_whole(column):
    assert patients_on_both_sides(saved(visits(**column), index=False)) == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Postcode", [["01067", "20095", "50667"][n % 3] for n in OWNERS]),
        ("home_zip", 10_001 + 100 * OWNERS),
        ("Postal code", [f"SW{n % 9} {n // 9}AA" for n in OWNERS]),
        ("slot", [f"{n % 12 + 1:02}:{n // 12}0 AM" for n in OWNERS]),
    ],
)
def test_postcodes_and_times_of_day_are_categories(name, values):
    path = saved(visits(**{name: values}), index=False)
    rows = read_rows(Path(path), ReadOptions(group=True))
    assert rows.ids is None and rows.text[name].tolist() == list(map(str, values))


def homes():
    random = np.random.default_rng(1)
    area = random.uniform(30, 150, 12).round(1)
    return pd.DataFrame({"town": ["A"] * 5 + ["B"] * 7, "area": area, "price": 3000 * area + 1})


def total(frame, label):
    return pd.DataFrame([{"town": label} | frame[["area", "price"]].sum().round().to_dict()])


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize(
    "arrange",
    [
        lambda rows: [rows, total(rows, "Total")],
        lambda rows: [rows, total(rows, None)],
        lambda rows: [rows, total(rows, "Total"), total(pd.concat([rows] * 2), "Total")],
        lambda rows: [total(rows, "TOTAL:"), rows],
        lambda rows: [rows, total(rows, "Summe").assign(area=np.nan)],
        lambda rows: [
            *(rows[:5], total(rows[:5], "A Total")),
            *(rows[5:], total(rows[5:], "B Total")),
            total(rows, "Grand Total"),
        ],
    ],
)
def test_rows_of_totals_are_passed_over(arrange, suffix):
    frame = pd.concat(arrange(homes()))
    path = Path(saved(frame, suffix, index=False))
    rows = read_rows(path, ReadOptions())
    np.testing.assert_allclose(rows.targets, homes()["price"])
    assert f"totals, passed over: {len(frame) - 12}." in rows.layout
    assert len(read_rows(path, ReadOptions(verbatim=True))) == len(frame)


def test_ordinary_rows_are_not_taken_for_totals():
    for seed in range(200):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.integers(-1, 3, (40, 3)), columns=["a", "b", "y"])
        frame.insert(0, "operation", random.choice(["total hip", "knee"], 40))
        assert len(rows_from(frame, ReadOptions())) == 40
    doses = 2.0 ** np.arange(16)
    assert len(rows_from(pd.DataFrame({"dose": doses, "y": 3 * doses}), ReadOptions())) == 16


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("stand_in", [-9999, -999.0, 99999])
def test_a_number_that_stands_for_a_gap_is_refused_until_it_is_explained(stand_in, column):
    frame = visits()
    frame.loc[[3, 70], column] = stand_in
    with pytest.raises(DataError, match=f"'{column}': {stand_in:.0f} lies far .*data.na_values"):
        rows_from(frame, ReadOptions())
    for keys, gaps in (({"na_values": (str(stand_in),)}, 2), ({"verbatim": (column,)}, 0)):
        rows = rows_from(frame, ReadOptions(**keys))
        assert np.isnan(rows.numbers[:, 0] + rows.targets).sum() == gaps


def test_nines_among_numbers_of_their_size_are_readings():
    assert (
        rows_from(visits(price=np.minimum(400 + 20 * OWNERS, 999)), ReadOptions()).numbers.max()
        == 999
    )
