"""Held-out rows share no patient and no copy with the training rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from own_tables import N, keys_for, learned, prepared, table

import fedbatch
from clients.data.formats import read_rows
from clients.data.repeats import repeats_beyond_chance
from clients.data.rows import ReadOptions
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.experiment.problems.partitions import partition
from fedbatch.scenario.source import read_source

RANDOM = np.random.default_rng(2)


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


@pytest.mark.parametrize(("repeats", "limit"), [(0, None), (3, None), (3, 60)])
def test_sites_agree_on_a_patient_whom_one_of_them_has_only_once(repeats, limit):
    once, twice = (np.array([f"P{n % (N - r)}" for n in range(N)]) for r in (0, repeats))
    keys = keys_for(table(patient_id=once), table(1, patient_id=twice), test=0.3, limit=limit)
    training, test = (
        {name for file in (0, 1) for name in sides(keys, file)[role].ids}
        for role in ("training", "test")
    )
    assert len(test) > 5 and not training & test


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
        fingerprints(read_rows(Path(reference_data(name)), ReadOptions()))
        for name in ("a9a", "a9a.t")
    )
    assert np.isin(test, training).mean() > 0.1 and not repeats_beyond_chance(test, training)
    assert repeats_beyond_chance(training[:5000], training) == 5000
