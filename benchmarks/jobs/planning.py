"""The CPU time of calibration and planning, beside the last release's. It needs the git history."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import RELEASE, ROOT, checked_out, row, use_one_core

CALIBRATION = """
import json, time, dp_accounting
from pathlib import Path
try:
    from strategies.privacy.accounting import noise_for
    cache = [Path("cache")]
except ImportError:
    from fedbatch.study.accounting import noise_for
    cache = []
start = time.process_time()
noise = noise_for(3.0, 0.1, 100, 1e-5, *cache)
print(json.dumps([time.process_time() - start, [noise]]))
"""
PLANNING = """
import json, time
from fedbatch.base.progress import unwatched
from fedbatch.planner.advice import advise
from fedbatch.planner.search import Goal
from fedbatch.scenario.source import read_source
keys = {
    "M": 4, "H": 10, "K": 8, "heterogeneity": 0.8, "strategies": "batched_fl",
    "objective": {"kind": "quadratic", "dim": 5},
    "noise": {"kind": "student", "sigma": 0.5},
    "cost": {"round_seconds": 1, "sample_seconds": 0.05},
}
for target in (1.0, 0.01):  # the first compiles
    start = time.process_time()
    advice = advise(read_source(keys), Goal(0.05, target, None), unwatched)
choice = (advice if isinstance(advice, dict) else advice.to_json())["choice"]
answer = [choice["H"], choice["K"], choice["quantile"]["value"]]
print(json.dumps([time.process_time() - start, answer]))
"""
JOBS = {
    "Calibrating ε = 3 over 100 rounds, at q = 0.1": (CALIBRATION, 1e-5),
    "`fedbatch plan` by simulation, on a tiny problem": (PLANNING, 0.01),
}
"""Each job's script and tolerance. The release tunes to other steps, so its quantile differs a little."""


def timed(code: str | Path, script: str) -> tuple[float, list[float]]:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-c", script]
        variables = os.environ | {"PYTHONPATH": str(code), "XDG_CACHE_HOME": folder}
        return json.loads(subprocess.check_output(command, cwd=folder, env=variables))


use_one_core()
with checked_out(RELEASE) as release:
    for job, (script, tolerance) in JOBS.items():
        (before, theirs), (now, ours) = (timed(code, script) for code in (release, ROOT))
        assert all(abs(a / b - 1) < tolerance for a, b in zip(ours, theirs, strict=True)), job
        row(job, f"{now:.1f} s", f"{RELEASE}: {before:.1f} s", f"{before / now:.1f}× faster", "")
