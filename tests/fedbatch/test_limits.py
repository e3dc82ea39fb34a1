"""Runs on a machine that limits them: in address space, or in what can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SMALL, assert_same_numbers, command, run, write_scenario

import fedbatch
from fedbatch.claims import checking
from fedbatch.report import page
from fedbatch.results.findings import Findings

LIMITED = ["sh", "-c", 'ulimit -v 32000000 && ulimit -c 0 && exec "$@"', "limited"]


def fail(*_):
    raise MemoryError


def test_a_failing_report_loses_no_result_and_leaves_no_older_page(monkeypatch):
    run(out="out", trials=2)
    with monkeypatch.context() as patched:
        patched.setattr(page, "render_page", fail)
        failed = command("run", write_scenario(SMALL), "--out", "out", "--overwrite", status=1)
    assert "the results are stored in out, but their report failed" in failed.stderr
    assert_same_numbers(fedbatch.load("out"), run())
    assert not Path("out/report.html").exists()
    command("report", "out")
    assert Path("out/report.html").exists()


def test_the_results_are_in_place_before_the_report_is_begun(monkeypatch):
    monkeypatch.setattr(page, "render_page", lambda _: repr(fedbatch.load("out")))
    results = run(out="out")
    assert Path("out/report.html").read_text(encoding="utf-8") == repr(results)


def test_a_failing_page_loses_no_finding(monkeypatch):
    monkeypatch.setattr(checking, "render_claims", fail)
    with pytest.raises(MemoryError):
        checking.save_claims(Findings(seed=0, version="", passed=True, claims=[]), Path("out"))
    assert '"claims"' in Path("out/claims.json").read_text()


@pytest.mark.system
def test_under_ulimit_every_page_is_written_and_figures_fail_with_one_message():
    fresh = {"prefix": LIMITED, "env": os.environ | {"XDG_CACHE_HOME": str(Path.cwd() / "cache")}}
    command("run", write_scenario(SMALL), "--out", "out", **fresh)
    assert_same_numbers(fedbatch.load("out"), run())
    run(out="other", trials=2)
    command("report", "out", "other", "--table", "latex", **fresh)
    command("claims", "--only", next(iter(checking.CLAIMS)), "--out", "claims", **fresh)
    for folder in ("out", "comparison", "claims"):
        assert Path(folder, "report.html").stat().st_size > 800_000  # with the charts' scripts
    shown = (
        "import fedbatch; r = fedbatch.load('out'); r._repr_html_(); r.plot()._repr_mimebundle_()"
    )
    subprocess.run([*LIMITED, sys.executable, "-c", shown], check=True)

    (line,) = command("report", "out", "--figures", "pdf", status=1, **fresh).stderr.splitlines()
    assert line.startswith("error: cannot draw the figures") and "ulimit -v" in line


@pytest.mark.system
@pytest.mark.parametrize(
    "runtime",
    [
        "local",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("simulation", "deployment")),
    ],
)
def test_it_runs_where_neither_the_install_nor_the_home_can_be_written(offline, runtime):
    fixed = Path("fixed").absolute()
    for package in ("fedbatch", "strategies", "clients", "scenarios"):
        shutil.copytree(ROOT / package, fixed / package, ignore=shutil.ignore_patterns("*.nb?"))
    mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    others = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    confined = {
        "prefix": [*offline, "unshare", "--mount", "sh", "-c", mount, fixed],
        "env": others | {"PYTHONPATH": str(fixed), "HOME": str(fixed)},
    }
    command("run", write_scenario(SMALL), "--runtime", runtime, "--out", "out", **confined)
    assert_same_numbers(fedbatch.load("out"), run())
    command("report", "out", "--figures", "svg", **confined)
    assert Path("out/figures/rounds.svg").exists()
