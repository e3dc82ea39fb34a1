"""Lanes that reach different rounds in one budget of time."""

import numpy as np
import pytest
from clock_support import COST, row_of
from scripted import ScriptedGrid, deployed
from support import SMALL, assert_same_numbers, outcome_of, run

import fedbatch
from fedbatch.engine.outcomes import Assembly
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import final_job

UNEVEN = {"K": None, "seconds": 14, "cost": COST, "speed": {"kind": "lognormal", "sigma": 1}}
UNEVEN |= {"availability": {"kind": "markov", "share": 0.7, "stay": 5}, "participation": 0.75}
WINE = {"M": 4, "H": 3, "objective": {"kind": "softmax", "l2": 0.1}, "baselines": []}
WINE |= {"data": {"name": "wine", "test": 0.2}}
TOP_1 = {"kind": "top_k", "k": 1, "feedback": "ef"}
CASES = [
    (SMALL, {"kind": "scaffold", "schedule": "cosine", "output": "average"}),
    (SMALL, {"kind": "batched_fl", "wait_for": 0.5, "compress": TOP_1, "schedule": "linear"}),
    (SMALL, {"kind": "fedbuff", "buffer": 2, "compress": TOP_1}),
    (WINE, {"kind": "fedbuff", "buffer": 2, "personal": "ditto", "output": "best"}),
]


def numbers_of(job, cohort, lanes, resumes=False):
    whole = Assembly(job)
    for block in job.split(lanes):
        whole.add(block, outcome_of(block, cohort, resumes))
    found = whole.outcome
    return [
        *found.final.values(),
        *found.curves.values(),
        *found.totals.curve_costs,
        found.totals.pulls,
    ]


@pytest.mark.parametrize(("problem", "method"), CASES, ids=[str(method) for _, method in CASES])
def test_results_do_not_depend_on_blocks_resuming_or_the_runtime(problem, method):
    keys = (
        problem | UNEVEN | {"strategies": [method | {"step": 0.1}], "trials": 5, "curve_points": 4}
    )
    (cell,) = make_plan(read_source(keys)).cells
    cohort = whole_cohort(cell.spec.problem)
    job = final_job(cell, cohort.describe(), {})
    together = numbers_of(job, cohort, 5)
    np.testing.assert_equal(numbers_of(job, cohort, 5, resumes=True), together)
    for apart, whole in zip(numbers_of(job, cohort, 2), together, strict=True):
        np.testing.assert_allclose(apart, whole, rtol=1e-12)
    results = run(keys)
    assert (results.curves["round"] % 1).any()
    assert_same_numbers(deployed(ScriptedGrid(), keys), results)


def test_the_best_round_counts_each_trials_own_updates():
    keys = (
        WINE
        | UNEVEN
        | {"strategies": [{"kind": "fedbuff", "step": 0.01, "output": "best"}], "trials": 8}
    )
    results = run(keys, availability="always")
    assert results.trials["best_round"].nunique() > 1
    assert results.trials["best_round"].mean() == pytest.approx(row_of(results)["rounds"], abs=1)


def test_a_folder_opens_again_and_a_cut_curve_is_noticed(tmp_path):
    run(SMALL | UNEVEN, out="out", trials=7, curve_trials=3)
    assert fedbatch.load("out").curves["seconds"].max() == 14
    lines = (tmp_path / "out/curves.csv").read_text().splitlines(keepends=True)
    (tmp_path / "out/curves.csv").write_text("".join(lines[:-1]))
    with pytest.raises(fedbatch.InputError, match="cut short"):
        fedbatch.load("out")


def test_instances_with_speeds_of_their_own_each_use_the_whole_time():
    keys = SMALL | {
        "K": None,
        "seconds": 20,
        "cost": COST,
        "speed": {"kind": "lognormal", "sigma": 0.7},
    }
    keys |= {"strategies": [{"kind": "fedavg", "step": 0.1}], "trials": 1}
    each = [row_of(run(keys, problem_seed=seed))["rounds"] for seed in range(4)]
    assert len(set(each)) > 1 and row_of(run(keys, instances=4))["rounds"] == np.mean(each)
