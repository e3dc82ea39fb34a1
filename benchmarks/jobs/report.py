"""The CPU time that the report adds to a small run, beside the last release's. It needs the git history."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import RELEASE, ROOT, checked_out, row, use_one_core

SMALL = {
    "M": 4, "H": 5, "K": 20, "trials": 100, "heterogeneity": 0.5,
    "objective": {"kind": "quadratic", "dim": 5},
    "noise": {"kind": "gaussian", "sigma": 0.5},
    "strategies": [{"kind": "batched_fl", "step": 0.5}, {"kind": "fedavg", "step": 0.1}],
}  # fmt: skip
# Timed after a command without a report, since the difference of two commands is mostly noise.
TIMER = """
import json, time
from pathlib import Path
from fedbatch.cli.main import app
from fedbatch.results import folder
stored, save = [], folder.save
folder.save = lambda results, place: stored.append(results) or save(results, place)
app(["run", "small.yaml", "--out", "out", "--no-report"], standalone_mode=False)
start = time.process_time()
from fedbatch.report.page import render_page
Path("report.html").write_text(render_page({"small": stored[0]}), encoding="utf-8")
seconds, summary = time.process_time() - start, json.loads(Path("out/summary.json").read_bytes())
print(json.dumps([seconds, [row["final"]["loss"]["mean"] for row in summary["results"]]]))
"""


def added(code: str | Path) -> tuple[float, list[float]]:
    with TemporaryDirectory() as folder:
        Path(folder, "small.yaml").write_text(json.dumps(SMALL))
        variables = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", TIMER]
        output = subprocess.check_output(command, cwd=folder, env=variables, stderr=subprocess.PIPE)
        return json.loads(output.splitlines()[-1])


use_one_core()
with checked_out(RELEASE) as release:
    turns = [[added(code) for code in (release, ROOT)] for _ in range(4)]
(before, theirs), (now, ours) = map(min, zip(*turns, strict=True))
assert all(abs(mine / old - 1) < 1e-9 for mine, old in zip(ours, theirs, strict=True))
row(
    "What the report adds to a small run",
    f"{now:.2f} s",
    f"{RELEASE}: {before:.2f} s",
    f"{before / now:.1f}× less",
    "3×",
)
