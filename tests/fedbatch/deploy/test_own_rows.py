"""Each site gets its own rows and no others, and tells the server nothing of single ones."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from support import ROOT, assert_same_numbers, command, run, write_scenario

from clients.protocol.requests import Describe, SurveySites
from fedbatch.engine import codec
from fedbatch.experiment.problems.problem_info import settle
from fedbatch.runtimes.flower import host
from fedbatch.runtimes.flower.messages import Batch, Work
from fedbatch.scenario.source import read_source

KEYS = {"H": 2, "K": 3, "trials": 2, "objective": {"kind": "logistic", "l2": 0.1}}
KEYS |= {"strategies": {"kind": "fedavg", "step": 0.1}}
BY_SITE = {"split": {"kind": "column", "name": "site"}}
SITES = ["east", "north", "old town", "south", "west"]


def patients(count=150, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "name": [f"Patient{seed}x{n:03}z" for n in range(count)],
            "site": np.resize(SITES, count),
            "dose": np.where(np.arange(count) % 7, 100 * random.random(count), np.nan),
            "ward": np.resize(["icu", "day"], count),
            "result": random.choice(["pos", "neg"], count),
        }
    )


def deploy(keys, *flags, status=0):
    arguments = write_scenario(keys), "--server", "localhost", "--out", "made", *flags
    return command("deploy", *arguments, status=status)


def as_deployed():
    """The run of the server's scenario, on the files in the sites' folders."""
    for site in Path("made").glob("site-*/inputs/sites"):
        shutil.copytree(site, "sites", dirs_exist_ok=True)
    text = Path("made/server/small.yaml").read_text().replace("/sites/", f"{Path.cwd()}/sites/")
    Path("deployed.yaml").write_text(text)
    return run(read_source("deployed.yaml").data)


def names_in(folder, names):
    files = [p for p in Path(folder).rglob("*") if p.is_file() and p.suffix != ".py"]
    text = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    return {name for name in names if name in text}


@pytest.mark.parametrize("file", ["rows.csv", "rows.xlsx", "rows.parquet"])
def test_one_table_is_dealt_out_and_gives_the_local_numbers(file):
    frame = patients()
    write = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[file.partition(".")[2]]
    options = {"sep": ";", "decimal": ","} if write == "to_csv" else {}
    getattr(frame, write)(file, index=False, **options)
    keys = KEYS | {"data": {"path": file, "test": 0.2, **BY_SITE}}
    deploy(keys)
    assert not names_in("made/server", frame["name"])
    for node, site in enumerate(SITES):
        own = set(frame["name"][frame["site"] == site])
        assert names_in(f"made/site-{node}", frame["name"]) == own
    assert_same_numbers(as_deployed(), run(keys))


@pytest.mark.parametrize(
    ("file", "split"),
    [("rows.csv", "mixed"), ("rows.npz", "mixed"), ("rows", {"kind": "dirichlet", "alpha": 9})],
)
def test_every_split_and_format_is_dealt_out_with_its_test_file(file, split):
    for path, frame in ((file, patients()), (f"test-{file}", patients(60, 1))):
        X, y = frame[["dose"]].fillna(1).to_numpy(), 3.0 * (frame["result"] == "pos")
        if file == "rows.csv":
            frame.assign(result=y).drop(columns=["site", "ward"]).to_csv(path, index=False)
        elif file == "rows.npz":
            np.savez(path, X=X, y=y)
        else:
            dump_svmlight_file(X, y, path)
    data = {"path": file, "test": f"test-{file}", "split": split, "threshold": 1}
    keys = KEYS | {"M": 3, "data": data}
    deploy(keys)
    assert not list(Path("made").rglob("*rows*.[!p]*")) and not Path("made/server/inputs").exists()
    assert [len(list(Path(f"made/site-{n}/inputs").rglob("client-*"))) for n in range(3)] == [2] * 3
    assert_same_numbers(as_deployed(), run(keys))


@pytest.mark.parametrize(
    ("keys", "data", "message"),
    [
        ({"M": 2}, {"split": "shared"}, "data.split: lets every client draw from all rows"),
        ({"M": 2}, {"population": "pool"}, "data.population: lets every client draw"),
        ({"sweep": {"M": [2, 3]}}, {}, "sweep: deals the rows out in several ways"),
        ({"M": 2, "instances": 2}, {}, "instances: deals the rows out in several ways"),
        ({"M": 15, "objective": "softmax"}, {"target": "site"}, "no site has in 5 rows"),
        ({"M": 50}, {}, "gives client-0 3 training rows, and a site needs 5"),
        ({}, {"path": ["rows.csv", "other.csv"], "test": "test.csv"}, "data.test: is one file"),
        (
            {"strategies": {"kind": "fedavg", "aggregate": "median"}, "weights": "uniform"},
            BY_SITE,
            "needs each single message",
        ),
    ],
)
def test_what_cannot_be_dealt_out_is_refused(keys, data, message):
    patients().to_csv("rows.csv", index=False)
    assert message in deploy(KEYS | keys | {"data": {"path": "rows.csv"} | data}, status=2).stderr
    assert not Path("made").exists()


def test_rows_that_a_users_code_deals_out_are_not_copied_to_every_site():
    shutil.copytree(ROOT / "tests/cases/models/changed-rows", ".", dirs_exist_ok=True)
    Path("nets.py").write_text(Path("nets.py").read_text() + "\nINPUT_FILES = ['rows.csv']\n")
    arguments = "scenario.yaml", "--server", "localhost", "--out", "made"
    assert "every client's rows from rows.csv" in command("deploy", *arguments, status=2).stderr


def test_the_cases_of_sites():
    shutil.copytree(ROOT / "tests/cases/sites", ".", dirs_exist_ok=True)
    arguments = "--server", "localhost", "--out", "made"
    refusal = command("deploy", "names/scenario.yaml", *arguments, status=2).stderr
    assert "b.csv has fewer than 5 rows" in refusal
    command("deploy", "one-table/scenario.yaml", *arguments)
    tables = sorted(Path("made").rglob("*.csv"))
    assert [
        (path.parts[1], *pd.read_csv(path)["hospital"].value_counts().items()) for path in tables
    ] == [
        ("site-0", ("north", 10)),
        ("site-1", ("south", 10)),
    ]


def asked(problem, request, node):
    """The bytes with which a deployed node answers."""
    work = Work(problem.model_dump_json(), {}, {"asked": request})
    message = codec.encode(Batch([work], deployed=True))
    host._hosts.cache_clear()
    return host.answer(message, {"partition-id": node, "num-partitions": 2}, 0, True, {})


def two_sites(first, **keys):
    Path("a.csv").write_text(first if isinstance(first, str) else first.to_csv(index=False))
    patients(40, 1).to_csv("b.csv", index=False)
    data = {"path": ["a.csv", "b.csv"]} | keys.pop("data", {})
    return read_source(KEYS | keys | {"data": data}).validate().problem


@pytest.mark.parametrize("data", [{}, {"features": "all", "withhold": False}])
def test_a_site_sends_no_name_no_rare_value_and_no_lone_number(data):
    frame = patients(40)
    frame.loc[:3, "ward"], frame["dose"] = "leprosy", [123.456] + [np.nan] * 39
    problem = two_sites(frame, data=data)
    replies = [asked(problem, SurveySites(), node) for node in (0, 1)]
    surveys = [codec.decode(reply).replies["asked"].sites[0] for reply in replies]
    agreed, prepared = settle(problem, surveys)
    described = asked(agreed, Describe(), 0)
    for secret in (b"Patient", b"leprosy", np.float64(123.456).tobytes()):
        assert secret not in b"".join([*replies, described, prepared.text.encode()])
    assert prepared.categories["ward"] == ["day", "icu"]
    assert codec.decode(described).replies["asked"].labels is None
    if not data:
        assert (
            run(KEYS, data={"path": ["a.csv", "b.csv"]}).models[0]["preprocessing"] == prepared.text
        )


def test_a_site_sends_no_moments_that_the_run_does_not_use():
    problem = two_sites(patients(40), data={"standardize": False, "missing": "drop"})
    moments = codec.decode(asked(problem, SurveySites(), 0)).replies["asked"].sites[0].moments
    assert not moments.mean.any() and not moments.scatter.any()


def test_names_that_are_the_target_by_mistake_stay_at_the_site():
    problem = two_sites(patients(40), data={"target": "name"}, objective="softmax")
    replies = [asked(problem, SurveySites(), node) for node in (0, 1)]
    assert b"Patient" not in b"".join(replies)
    with pytest.raises(ValueError, match="names a label only if 5 of its rows have it"):
        settle(problem, [codec.decode(reply).replies["asked"].sites[0] for reply in replies])


GOOD = "".join(f"{n}.5,{n % 2}\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "keys", "told"),
    [
        (f"dose,y\n{GOOD}SECRET,1\n", {}, "line 11, column 'dose': [withheld] is not a plain"),
        (f"dose,y\n{GOOD}1,SECRET,1\n", {}, "line 11, has another number of cells"),
        (f"SECRET,7\n{GOOD}", {"data": {"target": "y"}}, "has no column 'y'"),
        ("dose,y\n" + "1,SECRET\n" * 9, {"objective": "huber"}, "holds text"),
        ("1 1:1\n" * 9 + "0 1:SECRET\n", {}, "line 10, is not a LIBSVM row"),
        ("c,y\n" + "SECRETt,1\nSeCRETt,0\n" * 9, {}, "differ only in case"),
        ("dose,y\n1,0\n", {}, "fewer than 5 rows"),
    ],
)
def test_a_fault_is_reported_without_its_cell(text, keys, told, capsys):
    fault = codec.decode(asked(two_sites(text, **keys), SurveySites(), 0)).cause
    assert told in fault and "secret" not in fault.lower()
    assert ("SECRET" in capsys.readouterr().err) == ("SECRET" in text)


def test_an_error_of_a_users_code_leaves_a_site_without_its_text():
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x):\n"
        "        assert not x.any(), f'SECRET {x}'\n"
        "        return super().forward(x)\n"
        "def net(): return Net(1, 2)\n"
    )
    keys = {"objective": {"kind": "torch", "model": "net.py:net"}, "data": {"features": ["dose"]}}
    problem = two_sites(patients(40), **keys)
    surveys = [
        codec.decode(asked(problem, SurveySites(), n)).replies["asked"].sites[0] for n in (0, 1)
    ]
    fault = codec.decode(asked(settle(problem, surveys)[0], Describe(), 0)).cause
    assert "net.py, line 4 raised AssertionError" in fault and "SECRET" not in fault
