"""Flower's deployment engine, as processes of this machine."""

import os
import re
import subprocess

import psutil
import pytest
from support import SMALL, assert_same_numbers, command, run, write_scenario

import fedbatch
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink, start_supernode

pytestmark = pytest.mark.system

KEYS = SMALL | {"K": 1}


def test_the_same_command_resumes_after_a_superlink_crash():
    keys = SMALL | {"K": 60}
    arguments = ["run", write_scenario(keys), "--runtime", "deployment", "--nodes", "2"]
    with subprocess.Popen(["fedbatch", *arguments], stderr=subprocess.PIPE, text=True) as process:
        # The round under way is lost, so the kill comes well after the last one of a single digit.
        assert any(re.search(r"round (1[2-9]|[2-5]\d) of 60", line) for line in process.stderr)
        children = psutil.Process(process.pid).children()
        (superlink,) = [
            child for child in children if "flower-superlink" in " ".join(child.cmdline())
        ]
        superlink.kill()
        assert "error: the SuperLink died" in process.stderr.read()
        assert process.wait() == 1
    resumed = command(*arguments)
    assert not re.search(r"round \d of 60", resumed.stderr)
    assert "2 of 2 nodes alive" in resumed.stderr
    assert_same_numbers(fedbatch.load("results/small"), run(keys))


def test_on_an_existing_superlink_with_a_warm_node_and_a_stock_one():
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
        start_supernode(theirs, link, 0, 2)
        start_supernode(theirs, link, 1, 2, "--stock")
        command(*arguments, CONNECTION, env=environment)
    assert_same_numbers(fedbatch.load("results/small"), run(KEYS))


def test_check_counts_tunings_rounds():
    assert "5,006 rounds of messages, 4,004 of them for tuning" in command("check", "drift").stdout
