"""Flower's own FedAvg in a scenario, beside the same strategy in Flower's simulation."""

from benchmarks.measure import QUADRATIC, best_time, row, trial_in_flower
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

TRIALS, ROUNDS = 64, QUADRATIC["K"]
METHOD = {"kind": "flower", "strategy": "FedAvg", "step": 0.05}

plan = make_plan(read_source(QUADRATIC | {"trials": TRIALS, "strategies": [METHOD]}))
seconds, (results, _) = best_time(lambda: run_plan(plan, Options(jobs=1)))
theirs, loss = trial_in_flower(whole_cohort(plan.planned_cells[0].info.problem))
losses, ours = results.finals[0]["loss"], seconds / TRIALS
assert losses.min() / 1.5 < loss < 1.5 * losses.max(), loss
row(
    "A trial's round of Flower's FedAvg in a scenario, 16 clients",
    f"{1000 * ours / ROUNDS:.2f} ms",
    f"in Flower's simulation: {1000 * theirs / ROUNDS:.0f} ms",
    f"{theirs / ours:,.0f}× faster",
    "20×",
)
