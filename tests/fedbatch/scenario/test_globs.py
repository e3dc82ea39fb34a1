"""Which held-out file a glob gives each site."""

from pathlib import Path

import pytest

from clients.support.sections import KeyFault
from fedbatch.scenario.globs import with_globs_expanded
from fedbatch.scenario.source import read_source


def touched(pattern, sites):
    for path in (paths := [pattern.replace("*", site) for site in sites]):
        Path(path).parent.mkdir(exist_ok=True, parents=True)
        Path(path).touch()
    return paths


@pytest.mark.parametrize(
    "sites", [("1", "10", "2"), ("York", "York North", "york2"), ("a", "ab", "b")]
)
@pytest.mark.parametrize(
    ("training", "test"),
    [
        ("site*.csv", "site*_test.csv"),
        ("train*.csv", "test*.csv"),
        ("*/train_*.csv", "*/test_*.csv"),
        ("2019/*.csv", "2020/*~.tsv"),
    ],
)
def test_files_go_together_by_their_names(sites, training, test):
    pairs = dict(zip(touched(training, sites), touched(test, sites), strict=True))
    for path in (training, list(pairs)[::-1]):
        keys = with_globs_expanded({"path": path, "test": test})
        assert dict(zip(keys["path"], keys["test"], strict=True)) == pairs


def test_names_that_do_not_tell_are_refused_and_two_lists_keep_their_order():
    training, test = touched("*.csv", ["north", "south"]), touched("test*.tsv", "21")
    with pytest.raises(KeyFault, match="do not tell whose each is"):
        with_globs_expanded({"path": "*.csv", "test": "test*.tsv"})
    assert with_globs_expanded({"path": training, "test": test})["test"] == test


def test_names_put_two_lists_in_order_too():
    training = ["r1_s2.csv", "r2_s1.csv", "r1_s1.csv"]
    keys = with_globs_expanded({"path": training, "test": ["s1_r2.tsv", "s1_r1.tsv", "s2_r1.tsv"]})
    assert keys["test"] == ["s2_r1.tsv", "s1_r2.tsv", "s1_r1.tsv"]


def test_globs_in_lists_are_expanded_from_the_scenarios_folder():
    sites = ["north/a", "north/b", "south"]
    training, test = touched("own/*.csv", sites), touched("own/*_test.csv", sites)
    Path("own/s.yaml").write_text(
        "H: 1\nK: 1\nobjective: logistic\n"
        "data: {path: [north/*.csv, south.csv], test: [south_test.csv, north/*_test.csv]}"
    )
    data = read_source("own/s.yaml").validate().data
    for found, paths in ((data.path, training), (data.test, test)):
        assert found == tuple(str(Path(path).absolute()) for path in paths)


def test_a_glob_in_a_list_repeats_no_file_and_must_match_one():
    touched("*.csv", "abc")
    keys = with_globs_expanded({"path": ["b*.csv", "*.csv", "a.csv"]})
    assert keys["path"] == ["b.csv", "c.csv", "a.csv"]
    with pytest.raises(KeyFault, match="no such file: d"):
        with_globs_expanded({"path": ["a.csv", "d*.csv"]})
