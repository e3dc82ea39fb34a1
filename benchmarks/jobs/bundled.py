"""Each bundled scenario, from the command to its report."""

from tempfile import TemporaryDirectory

from benchmarks.measure import command_cost, row
from fedbatch.scenario.bundled import bundled_scenarios

with TemporaryDirectory() as folder:
    times = {name: command_cost("run", name, folder=folder)[0] for name in bundled_scenarios()}
slowest = max(times, key=lambda name: times[name])
row(
    f"The slowest of {len(times)} bundled scenarios",
    f"{times[slowest]:.0f} s (`{slowest}`)",
    "",
    "",
    "60 s",
)
