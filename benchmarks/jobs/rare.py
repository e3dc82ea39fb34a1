"""The worst run in a billion: by the exact law, and by subset simulation."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.measure import best_time, command_cost, row
from fedbatch.analysis import rows
from fedbatch.analysis.summarize import summarize
from fedbatch.base.progress import unwatched
from fedbatch.engine.cache import Cache
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.local import LocalRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

LOGISTIC = """
{M: 8, H: 8, K: 40, objective: {kind: logistic, l2: 0.1}, data: {name: breast_cancer, standardize: true},
 strategies: {kind: batched_fl, step: theory}, trials: 1000, delta: [0.05, 1e-9], rare_events: true}
"""

plan, cache = make_plan(read_source("drift")), Cache(None, "local")
outcomes = tune_and_run(plan.cells, LocalRuntime(cache, unwatched, None))
with_law, results = best_time(lambda: summarize(plan, outcomes, "local", cache, unwatched, 1))
assert not any(not cell.exact or cell.exact.skipped for cell in results.rows)
with mock.patch.object(rows, "law_of", return_value="left out"):
    without, _ = best_time(lambda: summarize(plan, outcomes, "local", cache, unwatched, 1))
added = f"{with_law - without:.2f} s more"
row(
    "Summarizing `drift`, with exact tails",
    f"{with_law:.2f} s",
    f"without: {without:.2f} s",
    added,
    "1 s more",
)

with TemporaryDirectory() as folder:
    Path(folder, "rare.yaml").write_text(LOGISTIC)
    command_cost("run", "rare.yaml", "--set", "rare_events=false", folder=folder)  # compiles
    seconds, _, output = command_cost("run", "rare.yaml", "--json", folder=folder)
    (result,) = json.loads(output)["results"]
    measured, rare = result["final"]["suboptimality"]["tail"]
    found = (
        f"{rare['estimate']:.3g}, from {min(rare['estimates']):.3g} to {max(rare['estimates']):.3g}"
    )
    row("δ = 10⁻⁹ for logistic regression", f"{seconds:.0f} s", "", found, "60 s")
    for tail, quantile in ((measured, measured["value"]), (rare, rare["estimate"])):
        bounds = {
            c["bound"]: c["value"]
            for c in result["bounds"]["checks"]
            if c["delta"] == tail["delta"]
        }
        least, published = min(bounds.values()), bounds["published"]
        slack = f"{least / quantile:,.0f}× the quantile"
        row(
            f"Its least bound at δ = {tail['delta']:g}",
            f"{least:.3g}",
            f"published: {published:.3g}",
            slack,
            "",
        )
    row(
        "`fedbatch run tails`",
        f"{command_cost('run', 'tails', folder=folder)[0]:.1f} s",
        "",
        "",
        "",
    )
