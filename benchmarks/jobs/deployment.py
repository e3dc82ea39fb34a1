"""A deployed round of `compose`, beside a trivial app's on the same SuperLink and four nodes."""

import os
import re
import statistics

import fedbatch
from benchmarks.measure import flower_app, row
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink, start_supernode
from fedbatch.scenario.source import read_source
from fedbatch.study.plan import make_plan

local = fedbatch.run("compose")
with Sandbox() as sandbox:
    link = start_superlink(sandbox)
    for part in range(4):
        start_supernode(sandbox, link, part, 4)
    app = flower_app(sandbox.folder, "trivial_app")
    log = sandbox.start("flwr", "run", app, CONNECTION, "--stream").communicate()[0]
    theirs = statistics.median(map(float, re.findall(r"round took (\S+)", log)))

    os.environ["FLWR_HOME"] = sandbox.environment["FLWR_HOME"]
    results, _ = run_plan(
        make_plan(read_source("compose")), Options("deployment", superlink=CONNECTION)
    )
assert (abs(results.trials["loss"] / local.trials["loss"] - 1) < 1e-10).all()
ours = results.summary["measured"]["round_seconds"]
row(
    "A deployed round, 3 strategies × 100 trials",
    f"{ours:.1f} s",
    f"a trivial app: {theirs:.1f} s",
    f"{ours / theirs:.2f}× the time",
    "1.2×",
)
