"""Flower's deployment engine, as processes of this machine."""

import os
import subprocess

import psutil
import pytest
from support import SMALL, assert_same_numbers, command, run, write_scenario

import fedbatch
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink, start_supernode

pytestmark = pytest.mark.system

KEYS = SMALL | {"K": 3}


def test_the_same_command_resumes_after_a_superlink_crash():
    arguments = ["run", write_scenario(KEYS), "--runtime", "deployment", "--nodes", "2"]
    with subprocess.Popen(["fedbatch", *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert any("round 2 of 3" in line for line in process.stderr)
        children = psutil.Process(process.pid).children()
        (superlink,) = [
            child for child in children if "flower-superlink" in " ".join(child.cmdline())
        ]
        superlink.kill()
        assert "error: the SuperLink died" in process.stderr.read()
        assert process.wait() == 1
    resumed = command(*arguments)
    assert "round 1 of 3" not in resumed.stderr and "2 of 2 nodes alive" in resumed.stderr
    assert_same_numbers(fedbatch.load("results/small"), run(KEYS))


def test_on_an_existing_superlink():
    arguments = "run", write_scenario(KEYS), "--runtime", "deployment", "--superlink"
    with Sandbox() as theirs:
        link = start_superlink(theirs)
        environment = os.environ | {"FLWR_HOME": theirs.environment["FLWR_HOME"]}
        assert (
            f"Did you mean {CONNECTION}?"
            in command(*arguments, "fedbach", env=environment, status=2).stderr
        )
        failed = command(*arguments, CONNECTION, "--deadline", 2, env=environment, status=1)
        assert "error: no node connected within the deadline of 2 s" in failed.stderr
        start_supernode(theirs, link, 0, 1)
        command(*arguments, CONNECTION, env=environment)
    assert_same_numbers(fedbatch.load("results/small"), run(KEYS))


def test_check_counts_tunings_rounds():
    assert "4,005 rounds of messages, 3,003 of them for tuning" in command("check", "drift").stdout
