"""A deployed round on masked sums, beside the same round in the clear, on four warm nodes."""

import os
import statistics
from typing import Any

import numpy as np

import fedbatch
from benchmarks.measure import row
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.flower.host import SITES_VARIABLE
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink, start_supernode
from fedbatch.scenario.source import read_source

COMMON = {"M": 4, "H": 5, "batch_size": 16, "baselines": []}
LINEAR = COMMON | {
    "K": 30, "objective": "logistic", "data": {"name": "breast_cancer", "test": 0.2},
    "strategies": {"kind": "batched_fl", "step": 0.1},
}  # fmt: skip
MILLION = COMMON | {
    "K": 8, "objective": {"kind": "torch", "hidden": [1000, 930]}, "data": {"name": "digits"},
    "strategies": {"kind": "batched_fl", "step": 0.1},
}  # fmt: skip


def deployed(keys: dict[str, Any], masked: bool, quorum: int | None = None) -> fedbatch.Results:
    plan = make_plan(read_source(keys | {"secure_aggregation": masked}))
    options = Options("deployment", superlink=CONNECTION, quorum=quorum)
    return fedbatch.Results(run_plan(plan, options)[0])


def compare(job: str, keys: dict[str, Any], quorum: int | None = None) -> None:
    """The two sides take turns, three times, and each one's median counts."""
    sides = zip(
        *((deployed(keys, True, quorum), deployed(keys, False)) for _ in range(3)), strict=True
    )
    masked, plain = map(list, sides)
    np.testing.assert_allclose(masked[0].trials["loss"], plain[0].trials["loss"], rtol=1e-9)
    (ours, our_bytes), (theirs, their_bytes) = (
        [
            statistics.median(r.summary["measured"][n] for r in side)
            for n in ("round_seconds", "round_bytes")
        ]
        for side in (masked, plain)
    )
    result = f"{ours / theirs:.2f}× the time, {our_bytes / their_bytes:.2f}× the bytes"
    row(job, f"{ours:.2f} s", f"in the clear: {theirs:.2f} s", result, "" if quorum else "1.5×, 2×")


with Sandbox() as sandbox:
    sandbox.environment[SITES_VARIABLE] = str(sandbox.folder)
    link = start_superlink(sandbox)
    for part in range(4):
        start_supernode(sandbox, link, part, 4)
    os.environ["FLWR_HOME"] = sandbox.environment["FLWR_HOME"]
    compare("A masked round of a linear model, 100 trials", LINEAR)
    compare("The same with a quorum", LINEAR, quorum=3)
    compare("A masked round of a million parameters", MILLION)
