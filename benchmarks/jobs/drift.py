"""The first command that a newcomer types: its first time, and beside the last release's."""

import json
import math
import resource
from tempfile import TemporaryDirectory

from benchmarks.measure import RELEASE, ROOT, checked_out, command_cost, row

with TemporaryDirectory() as folder:
    seconds, gigabytes, _ = command_cost("run", "drift", folder=folder, NUMBA_CACHE_DIR=folder)
    job = "`fedbatch run drift`, first time"
    row(job, f"{seconds:.1f} s, {gigabytes:.2f} GB", "", "", "30 s")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(code: str) -> tuple[float, float, float, list[float]]:
    """The CPU seconds, seconds and gigabytes of the command, and each strategy's mean error."""
    with TemporaryDirectory() as folder:
        before = cpu_seconds()
        *costs, output = command_cost("run", "drift", "--json", folder=folder, PYTHONPATH=code)
        means = [each["final"]["suboptimality"]["mean"] for each in json.loads(output)["results"]]
        return cpu_seconds() - before, costs[0], costs[1], means


with checked_out(RELEASE) as release:
    turns = [(cost(str(ROOT)), cost(release)) for _ in range(3)]  # the first compiles
ours, theirs = map(min, zip(*turns, strict=True))
for mine, old in zip(ours[3], theirs[3], strict=True):  # each has tuned its own steps
    assert math.isclose(mine, old, rel_tol=0.05), (ours[3], theirs[3])
row(
    "`fedbatch run drift`, once compiled", f"{ours[1]:.1f} s, {ours[2]:.2f} GB", "", "", "8 s, 1 GB"
)
row(
    "Its CPU time",
    f"{ours[0]:.1f} s",
    f"`{RELEASE}`: {theirs[0]:.1f} s",
    f"{theirs[0] / ours[0]:.1f}× faster",
    "2×",
)
