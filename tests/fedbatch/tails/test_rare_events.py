"""Subset simulation, against the exact law and against plain trials."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support import SMALL, command, run, write_scenario

import fedbatch
from fedbatch.tails.rare_events import RareEvents
from fedbatch.tails.subset_simulation import Effort, repeat, run_together

RARE = SMALL | {
    "rare_events": True,
    "curve_points": 0,
    "strategies": {"kind": "fedavg", "step": 0.2},
}


def tail_of(results):
    (row,) = results.summary["results"]
    return row["final"][row["metric"]]["tail"]


def test_it_is_within_5_percent_of_the_exact_quantile_at_one_in_a_billion():
    methods = [{"kind": "batched_fl", "step": 0.42}, {"kind": "fedavg", "step": 0.037}]
    keys = {"strategies": methods, "tune": None, "trials": 400, "rare_events": True}
    results = fedbatch.run("tails", set=keys, jobs=1)
    for row in results.summary["results"]:
        reached, *beyond = row["final"]["suboptimality"]["tail"]
        assert reached["estimate"] is None and beyond[-1]["delta"] == 1e-9
        for tail in beyond:
            assert tail["value"] is None and len(set(tail["estimates"])) == 4
            assert tail["estimate"] == pytest.approx(tail["exact"], rel=0.05)
    assert not results.summary["warnings"]


CANCER = {"name": "breast_cancer", "standardize": True}
ON_ROWS = {"noise": "none", "objective": {"kind": "logistic", "l2": 0.1}}


@pytest.mark.parametrize(
    "keys",
    [
        {"participation": 0.5, "strategies": {"kind": "scaffold", "step": 0.2}},
        {"strategies": {"kind": "fedadam", "step": 0.2, "compress": {"kind": "rand_k", "k": 2}}},
        {"instances": 2, "objective": {"kind": "quadratic", "dim": 2}},
        ON_ROWS | {"data": CANCER, "K": 3},
        ON_ROWS
        | {
            "data": {"population": {"kind": "sphere", "n": 12}, "split": "shared"},
            "heterogeneity": None,
        },
    ],
)
@pytest.mark.system
def test_it_agrees_with_plain_trials_where_they_reach(keys):
    (estimated,) = tail_of(run(RARE | keys, delta=1e-3))
    (measured,) = tail_of(run(RARE | keys, delta=1e-3, trials=40_000 // keys.get("instances", 1)))
    assert measured["estimate"] is None
    assert estimated["estimate"] == pytest.approx(measured["value"], rel=0.08)


def test_ties_do_not_bias_it():
    repeats = [repeat(40, [1e-5], Effort(1000, 2), np.random.default_rng(n)) for n in range(3)]
    found = run_together(repeats, lambda runs, _: (runs % 2).sum(axis=1).astype(float))
    assert np.median([each.quantiles for each in found]) == stats.binom.isf(1e-5, 40, 0.5)


def without_a_law(step):
    return {"kind": "batched_fl", "step": step, "server_clip": 1e9}


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"objective": "wiggle"}, "not known to be convex"),
        ({"noise": "student"}, "heavy-tailed"),
        ({"dropout": 1e-6}, "too seldom"),
        ({"client_sampling": "poisson", "participation": 0.99999}, "too seldom"),
        ({"M": 1, "H": 1, "K": 1, "strategies": without_a_law(1)}, "few draws decide"),
    ],
)
def test_where_it_cannot_be_trusted_the_quantile_is_unknown(keys, reason):
    printed = command("run", write_scenario(RARE | {"delta": 1e-7} | keys))
    (tail,) = tail_of(fedbatch.load("results/small"))
    assert tail["estimate"] is None and reason in tail["unknown"]
    assert "unknown" in printed.stdout and reason in printed.stdout and "≈" not in printed.stdout


@pytest.mark.slow
def test_what_it_prints_without_a_law_is_within_15_percent_of_the_law_that_it_lacks():
    printed = unknown = 0
    for M, K, step, dim in itertools.product([1, 3], [1, 6], [0.2, 1], [1, 4]):
        keys = RARE | {"M": M, "K": K, "H": 1, "x0": 0, "heterogeneity": 0, "trials": 2}
        keys |= {
            "objective": {"kind": "quadratic", "dim": dim, "mu": 1},
            "delta": [1e-3, 1e-5, 1e-7],
        }
        laws = tail_of(
            run(keys, rare_events=False, strategies={"kind": "batched_fl", "step": step})
        )
        for tail, law in zip(tail_of(run(keys, strategies=without_a_law(step))), laws, strict=True):
            printed, unknown = printed + ("unknown" not in tail), unknown + ("unknown" in tail)
            assert "unknown" in tail or tail["estimate"] == pytest.approx(law["exact"], rel=0.15)
    assert printed >= 16 and unknown >= 8


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (
            {"objective": "torch", "data": CANCER, "noise": "none"},
            "too many runs for a torch model",
        ),
        (ON_ROWS | {"data": CANCER | {"order": "shuffled"}}, "shuffled"),
        ({"K": 20_000}, "the limit is 50,000"),
    ],
)
def test_what_it_cannot_do_is_refused(keys, reason):
    with pytest.raises(fedbatch.InputError, match=f"rare_events.*{reason}"):
        run(RARE | keys)


def test_it_is_labelled_kept_and_the_same_on_any_number_of_cores(monkeypatch):
    keys = RARE | {"delta": 1e-3, "noise": "sphere", "H": 40}
    printed = command("run", write_scenario(keys), "--jobs", 2).stdout
    (stored,) = tail_of(fedbatch.load("results/small"))
    assert "≈" in printed and "no guarantee" in printed and [stored] == tail_of(run(keys))
    monkeypatch.delattr(RareEvents, "estimates")
    assert "≈" in command("run", "small.yaml").stdout


def test_the_report_draws_the_law_and_the_estimate_over_the_trials(open_report):
    run(RARE, out="out", delta=1e-3)
    page = open_report("out/report.html")
    assert page.locator("#chart-tail g.mark-line path").count() == 2
    assert page.locator("#chart-tail g.mark-rule.role-mark line").count() == 1
    assert all(word in page.inner_text("#results") for word in ("exact", "estimate", "bound"))
    assert "Chernoff" in page.inner_text("#bounds")
