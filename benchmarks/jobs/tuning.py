"""The runs and the time that tuning takes, beside the last release's. It needs the git history."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import RELEASE, ROOT, checked_out, row

COUNTER = """
import json, sys, time, warnings, fedbatch
warnings.simplefilter("ignore")
times = []
for _ in range(2):  # the first compiles
    start = time.perf_counter()
    rows = fedbatch.run(sys.argv[1]).summary["results"]
    times.append(time.perf_counter() - start)
print(json.dumps([times[1], [row["tuning"]["runs"] for row in rows if row["tuning"]]]))
"""


def spent(code: str | Path, scenario: str) -> tuple[float, list[int]]:
    command = [sys.executable, "-P", "-c", COUNTER, scenario]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)}))


with checked_out(RELEASE) as release:
    for name in ("drift", "homogeneous", "tails", "shootout", "privacy", "digits"):
        (before, theirs), (now, ours) = (spent(code, name) for code in (release, ROOT))
        most = max(mine / old for mine, old in zip(ours, theirs, strict=True))
        row(
            f"Tuning `{name}`",
            f"{sum(ours):,} runs, {now:.1f} s in all",
            f"{RELEASE}: {sum(theirs):,} runs, {before:.1f} s",
            f"at most {most:.2f}× a strategy's runs",
            "1×",
        )
