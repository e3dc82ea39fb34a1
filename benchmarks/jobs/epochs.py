"""Shuffled epochs, beside rows that are drawn with replacement."""

from functools import partial

from benchmarks.measure import A9A, best_in_turns, row, use_one_core

use_one_core()

from fedbatch.api.pipeline import Options, run_plan  # noqa: E402
from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402

for name, data in (("a9a", A9A["data"]), ("`breast_cancer`", {"name": "breast_cancer"})):
    plans = (
        make_plan(read_source(A9A | {"data": data | {"order": order}}))
        for order in ("shuffled", "replacement")
    )
    timed = best_in_turns(*(partial(run_plan, plan, Options()) for plan in plans))
    ours, theirs = (seconds for seconds, _ in timed)
    losses = [results.finals[0]["loss"].mean() for _, (results, _) in timed]
    assert abs(losses[0] / losses[1] - 1) < 0.02, losses  # other samples, so not the very same
    row(
        f"Shuffled epochs on {name}",
        f"{ours:.2f} s",
        f"with replacement: {theirs:.2f} s",
        f"{theirs / ours:.2f}× the speed",
        "0.5×",
    )
