import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SMALL, assert_same_numbers, command, run, summary_in, write_scenario

import fedbatch
from fedbatch.base.numbers import short


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_run_writes_a_folder_that_loads_and_reruns_to_the_same_numbers():
    done = command("run", write_scenario(SMALL))
    assert "batched_fl" in done.stdout and "results/small/report.html" in done.stdout
    stored = fedbatch.load("results/small")
    assert_same_numbers(stored, run())
    assert_same_numbers(stored, fedbatch.run("results/small/scenario.yaml"))
    assert {"trials", "seed", "problem_seed"} <= stored.summary["scenario"].keys()


def test_json_is_the_strict_summary_alone():
    wild = SMALL | {"K": 200, "strategies": [{"kind": "fedavg", "step": 100}]}
    done = command("run", write_scenario(wild), "--json", "--no-report", "--out", "there")
    summary = json.loads(done.stdout, parse_constant=pytest.fail)
    assert summary == summary_in("there") and not Path("there/report.html").exists()
    assert summary["results"][0]["final"]["loss"]["mean"] == "inf"


def test_bad_input_exits_2_with_one_line_and_writes_nothing():
    done = command("run", write_scenario(SMALL | {"trails": 3}), status=2)
    assert done.stderr == "error: small.yaml:11: trails: unknown key. Did you mean trials?\n"
    assert not done.stdout and os.listdir() == ["small.yaml"]
    assert "Did you mean drift?" in command("run", "drfit", status=2).stderr


def test_results_are_never_silently_lost():
    name = write_scenario(SMALL)
    for settings in ([], [], ["--set", "trials=7"]):
        command("run", name, "--no-report", *settings)
    trials = {
        path.name: summary_in(path)["scenario"]["trials"] for path in Path("results").glob("s*")
    }
    assert trials == {"small": 40, "small-2": 7}
    assert "--overwrite" in command("run", name, "--out", "results/small-2", status=2).stderr
    assert summary_in("results/small-2")["scenario"]["trials"] == 7
    command("run", name, "--out", "results/small-2", "--overwrite")
    assert summary_in("results/small-2")["scenario"]["trials"] == 40


def test_a_users_own_file_in_the_out_folder_is_not_overwritten():
    before = Path(write_scenario(SMALL, "scenario.yaml")).read_text()
    with pytest.raises(fedbatch.InputError, match="scenario.yaml is not a result"):
        fedbatch.run("scenario.yaml", out=".", overwrite=True)
    assert Path("scenario.yaml").read_text() == before


def test_python_writes_nothing_unless_asked():
    results = run()
    assert not os.listdir() and list(results.table["label"]) == ["batched_fl", "fedavg"]


def test_init_check_and_list():
    command("init", "mine")
    assert "The scenario is valid" in command("check", "mine.yaml").stdout
    assert "exists" in command("init", "mine", status=2).stderr
    assert "Client drift holds FedAvg back" in command("list").stdout


def test_check_says_which_column_is_the_target():
    Path("rows.csv").write_text("dose,Effect\n1,2\n2,5\n")
    keys = {"M": 1, "H": 1, "K": 1, "objective": "huber", "data": {"path": "rows.csv"}}
    assert "The target is the column 'Effect'" in command("check", write_scenario(keys)).stdout


def test_a_plain_run_and_its_report_import_only_what_they_need():
    keys = SMALL | {"strategies": ["batched_fl", "fedavg"]}
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import fedbatch.__main__"
    )
    arguments = [sys.executable, "-c", script, "run", write_scenario(keys), "--out", "out"]
    imported = set(subprocess.check_output(arguments, text=True).split())
    assert "jinja2" in imported and Path("out/report.html").exists()
    assert not imported & {
        *("altair", "cryptography", "dp_accounting", "flwr", "jsonschema", "ray"),
        *("scipy.stats", "sklearn", "torch", "vl_convert"),
    }


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedbatch", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "run" in done.stdout
    assert not imported & {"numpy", "numba", "flwr", "pandas", "pydantic", "altair", "scipy"}


@pytest.mark.system
def test_a_users_files_with_our_names():
    names = [Path("clients.py"), Path("strategies.py")]
    for name in names:
        name.write_text("raise SystemExit('the wrong file ran')")
    path = os.pathsep.join([".", *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    command("check", "drift", env=os.environ | {"PYTHONPATH": path})
    subprocess.run(
        [sys.executable, "-m", "fedbatch", "check", "drift"], check=True, capture_output=True
    )
    for name in names:
        name.unlink()
    for name in names:
        name.write_text("raise SystemExit('the wrong file ran')")
        assert f"{name} hides fedbatch's own" in python("import fedbatch").stderr
        name.unlink()


def test_it_runs_read_only_in_an_odd_path_without_a_terminal(offline):
    folder = Path("mes données").absolute()
    for package in ("fedbatch", "strategies", "clients", "scenarios"):
        shutil.copytree(
            ROOT / package, folder / "lib" / package, ignore=shutil.ignore_patterns("*.nb?")
        )
    read_only = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind -o ro "$0" "$0" && exec "$@"',
        folder / "lib",
    ]
    environment = os.environ | {
        "PYTHONPATH": str(folder / "lib"),
        "LC_ALL": "C",
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
    name = write_scenario(SMALL | {"description": "Écart"}, folder / "été.yaml")
    command(
        "run",
        name,
        "--no-report",
        prefix=read_only,
        env=environment,
        cwd=folder,
        stdin=subprocess.DEVNULL,
    )
    assert_same_numbers(fedbatch.load(folder / "results/été"), run())
    assert list((folder / "cache").rglob("*.nbi"))  # the kernels are cached where they can be


def test_a_narrow_terminal_cuts_no_number(monkeypatch):
    monkeypatch.setenv("COLUMNS", "44")
    printed = command("run", write_scenario(SMALL), "--no-report").stdout
    assert "…" not in printed and max(map(len, printed.splitlines())) <= 44
    assert all(
        f"{short(row['score'])} ±" in printed for row in summary_in("results/small")["results"]
    )
