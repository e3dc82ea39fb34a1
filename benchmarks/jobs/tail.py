"""The worst run in a million."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import command_cost, row

SCENARIO = """
{M: 8, H: 16, K: 40, objective: {kind: quadratic, dim: 10}, noise: gaussian, sampling: fast,
 strategies: {kind: batched_fl, step: 0.5}, delta: 1e-6, trials: 1e7}
"""

with TemporaryDirectory() as folder:
    Path(folder, "tail.yaml").write_text(SCENARIO)
    command_cost("run", "tail.yaml", "--set", "trials=10", folder=folder)
    seconds, gigabytes, output = command_cost("run", "tail.yaml", "--json", folder=folder)
    (tail,) = json.loads(output)["results"][0]["final"]["suboptimality"]["tail"]
    quantile = "{value:.3g} in [{low:.3g}, {high:.3g}]".format(**tail)
    row("10⁷ trials, δ = 10⁻⁶", f"{seconds:.0f} s, {gigabytes:.2f} GB", "", quantile, "120 s, 1 GB")
