"""A deployed round on four warm nodes, beside a trivial app's on four stock SuperNodes."""

import os
import re
import statistics
import time
from typing import Any

import psutil

import fedbatch
from benchmarks.measure import flower_app, row
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink, start_supernode
from fedbatch.scenario.source import read_source

TORCH = {
    "M": 4, "H": 5, "K": 8, "batch_size": 16, "objective": "torch", "data": {"name": "digits"},
    "strategies": {"kind": "fedavg", "step": 0.1},
}  # fmt: skip
IDLE_SECONDS = 20


def trivial_round() -> float:
    with Sandbox() as sandbox:
        link = start_superlink(sandbox)
        for part in range(4):
            start_supernode(sandbox, link, part, 4, "--stock")
        app = flower_app(sandbox.folder, "trivial_app")
        log = sandbox.start("flwr", "run", app, CONNECTION, "--stream").communicate()[0]
    return statistics.median(map(float, re.findall(r"round took (\S+)", log)))


def compare(job: str, scenario: Any, tolerance: float) -> None:
    options = Options("deployment", superlink=CONNECTION)
    results = fedbatch.Results(run_plan(make_plan(read_source(scenario)), options)[0])
    local = fedbatch.run(scenario)
    assert (abs(results.trials["loss"] / local.trials["loss"] - 1) < tolerance).all()
    ours, beside = results.summary["measured"]["round_seconds"], f"a trivial app: {theirs:.1f} s"
    row(job, f"{ours:.2f} s", beside, f"{theirs / ours:.0f}× faster", "4×")


def cpu_seconds(node: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in (node, *node.children(recursive=True)))


theirs = trivial_round()
with Sandbox() as sandbox:
    link = start_superlink(sandbox)
    nodes = [psutil.Process(start_supernode(sandbox, link, part, 4).pid) for part in range(4)]
    os.environ["FLWR_HOME"] = sandbox.environment["FLWR_HOME"]
    compare("A deployed round, 3 strategies × 100 trials", "compose", 1e-10)
    compare("A deployed round of a torch model", TORCH, 1e-4)
    time.sleep(IDLE_SECONDS)
    before = cpu_seconds(nodes[0])
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(nodes[0]) - before) / IDLE_SECONDS
row("An idle node", f"{share:.1%} of a core", "", "", "")
