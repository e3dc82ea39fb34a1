"""Which columns are numbers, categories or no features, and how their values are spelt."""

import numpy as np
import pandas as pd
import pytest
from own_tables import N, keys_for, learned, predicted, prepared, table
from support import command, run

import fedbatch
from fedbatch.scenario.source import read_source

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


def test_a_column_of_dashes_at_one_site_is_empty_there():
    found = prepared(table(dose=RANDOM.random(N)), table(1, dose="-"))
    assert (found.names, found.indicators) == (["x", "dose"], [1])


def test_new_rows_may_have_the_spellings_that_training_merged_but_no_doubtful_new_one():
    frame = table(sex=np.resize(["F", "M", "f"], N), gene=np.resize(["Aa", "Bb"], N))
    fedbatch.run(keys_for(frame), out="out")
    pd.DataFrame({"x": 1.0, "sex": ["f", "F"], "gene": "Aa"}).to_csv("new.csv", index=False)
    assert len(predicted("out", "new.csv").drop_duplicates()) == 1
    pd.DataFrame({"x": 1.0, "sex": "F", "gene": ["Aa", "aa"]}).to_csv("new.csv", index=False)
    assert "differ only in case" in command("predict", "out", "new.csv", status=2).stderr
