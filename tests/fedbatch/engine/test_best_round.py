"""`output: best`, against runs that end at each round."""

import numpy as np
import pytest
from own_tables import sites_table
from support import outcome_of, run

from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import final_job


def noisy(**method):
    keys = sites_table([30, 40], dim=6, apart=0.5)
    keys["data"] |= {"test": 0.2, "validation": 0.2}
    return keys | {"strategies": {"kind": "fedavg", "step": 0.15} | method, "K": 8, "baselines": []}


@pytest.mark.parametrize("more", [{}, {"personal": "ditto"}])
def test_each_trial_returns_the_round_that_its_validation_rows_like_best(more):
    best = run(noisy(output="best", **more))
    each = run(noisy(**more), sweep={"K": list(range(1, 9))}, curve_points=0)
    scores = {
        name: each.trials.pivot(index="cell", columns="trial", values=name).to_numpy()
        for name in ("validation_loss", "test_loss")
    }
    rounds = scores["validation_loss"].argmin(axis=0)
    assert list(best.trials["best_round"]) == list(rounds + 1) and len(set(rounds)) > 1
    assert (rounds != scores["test_loss"].argmin(axis=0)).any()
    np.testing.assert_allclose(best.trials["test_loss"], scores["test_loss"][rounds, range(6)])
    for name in {"x", "own"} & best.models[0].keys():
        np.testing.assert_allclose(best.models[0][name], each.models[rounds[0]][name])
    (row,) = best.summary["results"]
    by_client = np.average(row["by_client"]["test_loss"], weights=[6, 8])
    assert by_client == pytest.approx(row["score"]) and row["samples"] == 2 * 3 * 8


def test_it_sets_validation_rows_aside_and_never_stops_on_test_rows():
    keys = noisy(output="best")
    del keys["data"]["validation"]
    summary = run(keys).summary
    assert (
        summary["scenario"]["data"]["validation"] == 0.16 and "to stop on" in summary["notes"][-1]
    )


def test_a_run_that_diverges_from_its_first_round_is_seen_to():
    assert run(noisy(output="best", step=1e99)).table["diverged"][0] == 6


def test_it_resumes_from_any_round():
    (cell,) = make_plan(read_source(noisy(output="best", personal="ditto"))).cells
    cohort, ends = whole_cohort(cell.spec.problem), []
    job = final_job(cell, cohort.describe(), {})
    for resumes in (False, True):
        outcome = outcome_of(job, cohort, resumes)
        ends.append([outcome.final, outcome.by_client])
    np.testing.assert_equal(*ends)
