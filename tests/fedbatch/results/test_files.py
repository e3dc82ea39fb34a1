"""No file of the user's is lost, and no result outlives the inputs that gave it."""

import json
import os
import resource
import shutil
import sys
from pathlib import Path

import pytest
from scripted import ScriptedGrid, deployed
from support import ROOT, SMALL, assert_same_numbers, command, means, run, write_scenario

import fedbatch
from clients.support import memory
from fedbatch.runtimes import local

TORCH = SMALL | {
    "objective": {"kind": "torch", "hidden": [2]},
    "data": {"name": "iris"},
    "trials": 1,
}


def write(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_a_run_leaves_the_users_files_in_its_folder():
    own = ["state_dicts/best.pt", ".draft/notes", ".lock", "figures/mine.pdf", "table.tex"]
    for name in own:
        write(f"out/{name}")
    run(TORCH, out="out")
    assert Path("out/state_dicts/1.pt").exists()
    fedbatch.run(SMALL, out="out", overwrite=True)
    assert [Path("out", name).read_text() for name in own] == ["mine"] * 5
    assert not Path("out/state_dicts/1.pt").exists()


@pytest.mark.parametrize("name", ["state_dicts/0.pt", "summary.json", "report.html"])
def test_a_users_file_of_one_of_our_names_stops_even_overwrite(name):
    write(f"out/{name}")
    with pytest.raises(fedbatch.InputError, match="would be replaced"):
        fedbatch.run(TORCH, out="out", overwrite=True)
    assert Path("out", name).read_text() == "mine"


def test_reports_and_claims_replace_only_their_own_files():
    run(out="out")
    write("site/report.html")
    for arguments in (["report", "out"], ["claims"]):
        assert "would be replaced" in command(*arguments, "--out", "site", status=2).stderr
    assert Path("site/report.html").read_text() == "mine"
    for _ in range(2):
        command("report", "out", "--out", "paper", "--table", "csv")
    write("paper/table.csv", "edited")
    command("report", "out", "--out", "paper", "--table", "csv", status=2)


def test_exports_go_when_their_results_are_replaced_and_edited_ones_stay():
    run(out="out")
    command("report", "out", "--table", "csv,latex")
    write("out/table.tex", "edited")
    run(out="out")
    assert Path("out/table.csv").exists()
    fedbatch.run(SMALL | {"seed": 1}, out="out", overwrite=True)
    assert not Path("out/table.csv").exists() and Path("out/table.tex").read_text() == "edited"


def test_a_folder_of_the_first_release_is_recognized_as_ours():
    run(out="new")
    Path("new/table.md").write_text("| strategy | step | rounds |\n")  # as that release began it
    shutil.copytree(ROOT / "tests/stored/format-1/results", "out")
    for name in ("report.html", "table.md"):
        shutil.copy(f"new/{name}", "out")
    write("out/table.csv")
    command("report", "out")
    fedbatch.run(SMALL, out="out", overwrite=True)
    assert not Path("out/table.md").exists() and Path("out/table.csv").read_text() == "mine"


def test_an_old_folder_keeps_renamed_pages_and_exports_that_changed_later():
    run(out="new")
    Path("new/table.md").write_text("| strategy | step | rounds |\n")  # as that release began it
    shutil.copytree(ROOT / "tests/stored/format-1/results", "out")
    for name, copy in (("report.html",) * 2, ("report.html", "kept.html"), ("table.md",) * 2):
        shutil.copy(f"new/{name}", f"out/{copy}")
    os.utime("out/report.html", (0, 0))
    fedbatch.run(SMALL, out="out", overwrite=True)
    assert Path("out/table.md").exists() and Path("out/kept.html").exists()


def test_an_old_folder_keeps_a_users_files_under_names_that_it_did_not_have():
    shutil.copytree(ROOT / "tests/stored/format-1/results", "out")
    Path("out/baselines").mkdir()
    write("out/baselines/curves.csv")
    write("out/trial_curves.npz")
    with pytest.raises(fedbatch.InputError, match="trial_curves.npz is not a result"):
        fedbatch.run(SMALL, out="out", overwrite=True)
    Path("out/trial_curves.npz").rename("mine.npz")
    fedbatch.run(SMALL, out="out", overwrite=True)
    assert Path("out/baselines/curves.csv").read_text() == Path("mine.npz").read_text() == "mine"


def test_a_run_keeps_the_exports_of_another_that_lie_in_its_folder():
    run(out="first")
    command("report", "first", "--out", "paper", "--table", "csv")
    run(out="paper", seed=1)
    assert Path("paper/table.csv").exists()


def test_an_edited_scenario_in_a_results_folder_needs_overwrite():
    run(out="out")
    write("out/scenario.yaml", "# my notes\n" + Path("out/scenario.yaml").read_text())
    with pytest.raises(fedbatch.InputError, match="an edited scenario.yaml"):
        run(out="out")
    fedbatch.run("out/scenario.yaml", out="out", overwrite=True)


@pytest.mark.parametrize("lost", [3, "a line"])
def test_a_truncated_curves_file_is_noticed_and_a_rerun_repairs_it(lost):
    run(out="out")
    text = Path("out/curves.csv").read_text()
    write("out/curves.csv", text[:-3] if lost == 3 else "".join(text.splitlines(True)[:-1]))
    with pytest.raises(fedbatch.InputError, match="curves.csv is cut short"):
        fedbatch.load("out")
    assert_same_numbers(run(out="out"), fedbatch.load("out"))


PLUGIN = """
from pathlib import Path
import fedbatch
{top}
class Bowl(fedbatch.Objective):
    dim = 1
    def loss(self, client, x):
        {inside}
        return x[:, 0] ** 2 + {level}
    def gradient(self, client, x):
        return 2 * x
"""
BOWL = SMALL | {"objective": "code/bowl.py:Bowl", "noise": "none", "trials": 1}
READS = "float(Path(__file__).with_name('level.txt').read_text())"


@pytest.mark.parametrize(
    ("top", "inside", "level", "file"),
    [
        ("import helper", "", "helper.LEVEL", "code/helper.py"),
        ("", "from helper import LEVEL", "LEVEL", "code/helper.py"),
        ("from tools import LEVEL", "", "LEVEL", "code/tools/levels.py"),
        ("import importlib", "", "importlib.import_module('helper').LEVEL", "code/helper.py"),
        ("import declares", "", READS, "code/level.txt"),
        ("import afar", "", "afar.LEVEL", "library/afar.py"),
        ("INPUT_FILES = ['level.txt']", "", READS, "code/level.txt"),
    ],
)
@pytest.mark.system
def test_editing_what_a_plugin_uses_gives_new_results(top, inside, level, file, monkeypatch):
    write("code/bowl.py", PLUGIN.format(top=top, inside=inside, level=level))
    write("code/tools/__init__.py", "from .levels import LEVEL")
    write("code/declares.py", "INPUT_FILES = 'level.txt'")
    Path("library").mkdir()
    monkeypatch.syspath_prepend("library")
    for value, folder in ((1, "results/small"), (2, "results/small-2")):
        write(file, f"{'LEVEL = ' * file.endswith('.py')}{value}")
        command("run", write_scenario(BOWL), "--no-report")
        assert means(fedbatch.load(folder), "loss")["fedavg"] == value
    assert means(deployed(ScriptedGrid(), BOWL), "loss")["fedavg"] == 2
    command("deploy", "small.yaml", "--out", "project")
    assert list(Path("project/inputs").rglob(file.partition("/")[2]))
    sys.modules.pop("afar", None)


def test_overwrite_recomputes_and_later_runs_get_its_numbers():
    write("code/bowl.py", PLUGIN.format(top="", inside="", level=READS))
    for value in (1, 2, 3):
        write("code/level.txt", str(value))
        assert means(fedbatch.run(BOWL, out="out", overwrite=True), "loss")["fedavg"] == value
    assert means(fedbatch.run(BOWL, out="out"), "loss")["fedavg"] == 3


@pytest.mark.parametrize("before", ["whole_cohort", "block_rounds"])
def test_a_file_replaced_in_mid_run_stops_it_and_nothing_mixed_is_kept(before, monkeypatch):
    keys = SMALL | {"objective": "huber", "data": {"path": "rows"}, "instances": 2}
    first, second = "1 1:1\n2 1:3\n" * 3, "1 1:1\n2 1:4\n" * 3
    write("rows", first)
    with monkeypatch.context() as patch, pytest.raises(fedbatch.RunError, match="rows changed"):
        go_on = getattr(local, before)
        patch.setattr(local, before, lambda *given: write("rows", second) or go_on(*given))
        run(keys, out="out")
    write("rows", first)
    assert_same_numbers(run(keys, out="out"), run(keys))


def test_a_folder_works_after_it_is_moved_with_its_project(monkeypatch):
    write("old/data/rows.csv", "x,y\n" + "1,a\n-1,b\n" * 4)
    write("old/study/net.py", "import torch\ndef net(): return torch.nn.Linear(1, 2)")
    objective = {"kind": "torch", "model": "net.py:net"}
    write_scenario(
        TORCH | {"objective": objective, "data": {"path": "../data/rows.csv"}}, "old/study/s.yaml"
    )
    monkeypatch.chdir("old/study")
    command("run", "s.yaml")
    before, old = command("predict", "results/s", "../data/rows.csv").stdout, str(Path.cwd())
    monkeypatch.chdir("../..")
    Path("old").rename("new")
    monkeypatch.chdir("new/study")
    for name in ("summary.json", "scenario.yaml", "report.html"):
        assert old not in Path("results/s", name).read_text()
    assert command("predict", "results/s", "../data/rows.csv").stdout == before
    stored = fedbatch.load("results/s")
    Path("latest").symlink_to("results/s")
    assert_same_numbers(stored, fedbatch.run("latest/scenario.yaml"))
    assert fedbatch.load("latest").summary["files"] == stored.summary["files"]
    assert_same_numbers(stored, fedbatch.run("results/s/scenario.yaml"))
    assert_same_numbers(stored, fedbatch.run(stored.summary["scenario"]))
    assert (
        json.loads(command("run", "s.yaml", "--json", "--out", "results/s").stdout)["name"] == "s"
    )


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/a/b", "a", ("memory.max", "memory.current")),
        ("4:memory:/elsewhere", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes")),
    ],
)
def test_memory_checks_respect_a_containers_limit(membership, folder, names, monkeypatch):
    write("membership", membership)
    for name, text in (
        *zip(names, ("900000000", "800000000"), strict=True),
        ("memory.stat", "inactive_file 200000000"),
    ):
        write(f"groups/{folder}/{name}", text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(memory, "_CGROUPS", Path("groups"))
    with pytest.raises(fedbatch.InputError, match="and 0.3 GB is available"):
        run(trials=10**7)


def test_memory_checks_respect_a_process_limit():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))

    done = command(
        "check", write_scenario(SMALL | {"trials": 5 * 10**7}), status=2, preexec_fn=limit
    )
    assert "GB is available" in done.stderr


def test_a_full_temporary_folder_gets_one_message(offline):
    script = 'mount -t tmpfs -o size=4k,nr_inodes=2 none /tmp && TMPDIR=/tmp exec "$@"'
    script = f"mount -t tmpfs none /var/tmp && cd / && {script}"
    full = [*offline, "unshare", "--mount", "sh", "-c", script, "full"]
    arguments = "run", "compose", "--runtime", "simulation", "--out", "/var/tmp/out"
    assert "No space left" in command(*arguments, prefix=full, status=1).stderr
