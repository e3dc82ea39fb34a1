"""Resuming is rerunning the command."""

import errno
import signal
import subprocess
from pathlib import Path

import pytest
from support import SMALL, assert_same_numbers, command, run, summary_in, wait_until, write_scenario

import fedbatch
from fedbatch.engine import cache
from fedbatch.results.ownership import Manifest
from fedbatch.runtimes import local

LONG = SMALL | {"H": 50, "K": 40, "trials": 5000, "strategies": ["batched_fl", "fedavg"]}


@pytest.fixture
def computed(monkeypatch):
    """The blocks that were not found in the cache, since this was last called."""
    jobs, block_rounds = [], local.block_rounds

    def counting(trajectory, *rest):
        yield from block_rounds(trajectory, *rest)
        jobs.append(trajectory.job)

    monkeypatch.setattr(local, "block_rounds", counting)
    return lambda: [jobs.pop() for _ in list(jobs)]


def again(keys):
    """Runs into the same folder, with its cache, and without the results that it held."""
    Manifest.read(Path("out")).remove_all()
    return fedbatch.run(keys, out="out")


def test_finished_work_is_reused_when_the_scenario_grows(computed):
    keys = LONG | {"sweep": {"K": [3]}}
    again(keys)
    assert computed()
    keys["strategies"] = [{"kind": "fedavg", "label": "renamed"}, "batched_fl"]
    again(keys)
    assert not computed()
    keys["strategies"].append({"kind": "minibatch", "pooled": True})
    again(keys)
    assert {job.spec.kind for job in computed()} == {"minibatch"}
    keys["sweep"] = {"K": [2, 3]}
    again(keys)
    assert {job.spec.K for job in computed()} == {2}
    grown = again(keys | {"trials": 9000})
    assert min(job.trials.start for job in computed()) >= 4096
    assert_same_numbers(grown, run(keys, trials=9000))


def test_a_changed_file_or_version_or_a_damaged_block_is_noticed(computed, monkeypatch):
    keys, rows = SMALL | {"objective": "huber", "data": {"path": "rows"}}, Path("rows")
    rows.write_text("1 1:1\n2 1:3\n" * 3)
    before = fedbatch.run(keys, out="out")
    rows.write_text("1 1:1\n2 1:4\n" * 3)
    with pytest.raises(fedbatch.InputError, match="--overwrite"):
        fedbatch.run(keys, out="out")
    after = again(keys)
    assert len(computed()) == 4 and not before.trials.equals(after.trials)
    for block in Path("out/.cache").iterdir():
        block.write_bytes(block.read_bytes()[:-9] + bytes(9))
    assert_same_numbers(again(keys), after)
    assert len(computed()) == 2
    monkeypatch.setattr(cache, "build_id", lambda: "0.2.0")
    again(keys)
    assert len(computed()) == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.system
def test_a_run_killed_and_resumed_equals_an_undisturbed_one(ending, computed):
    with subprocess.Popen(["fedbatch", "run", write_scenario(LONG), "--out", "out"]) as process:
        wait_until(lambda: len(list(Path("out/.cache").glob("[!.]*"))) > 6)
        process.send_signal(ending)
        assert process.wait() and not Path("out/summary.json").exists()
    resumed = fedbatch.run("small.yaml", out="out")
    left = len(computed())
    undisturbed = fedbatch.run("small.yaml")
    assert resumed.summary == undisturbed.summary and left <= len(computed()) - 6


def test_a_full_disk_loses_neither_old_results_nor_finished_work(computed, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    old = again(SMALL)
    with monkeypatch.context() as patch, pytest.raises(fedbatch.RunError, match="No space left"):
        patch.setattr("os.fsync", full)
        fedbatch.run(SMALL | {"seed": 1}, out="out", overwrite=True)
    assert_same_numbers(fedbatch.load("out"), old)
    computed()
    resumed = fedbatch.run(SMALL | {"seed": 1}, out="out", overwrite=True)
    assert_same_numbers(resumed, fedbatch.load("out"))
    assert not computed()


@pytest.mark.system
def test_two_runs_into_one_folder_leave_one_whole_result():
    arguments = [
        "fedbatch",
        "run",
        write_scenario(LONG | {"trials": 1000}),
        "--out",
        "out",
        "--no-report",
    ]
    runs = [subprocess.Popen([*arguments, "--set", f"seed={seed}"]) for seed in (1, 2)]
    assert sorted(process.wait() for process in runs) == [0, 2]
    assert_same_numbers(fedbatch.load("out"), run(summary_in("out")["scenario"]))


def test_a_rerun_without_a_report_keeps_the_one_there():
    command("run", write_scenario(SMALL))
    command("run", "small.yaml", "--no-report")
    assert Path("results/small/report.html").exists()
