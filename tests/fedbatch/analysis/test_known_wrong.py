"""Numbers that are known to be wrong are not printed."""

from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedGrid, deployed
from support import SMALL, case, finals, run

import fedbatch


@pytest.mark.parametrize("fault", ["gaussian", "sign_flip", "ipm", "alie"])
def test_a_round_without_a_faulty_client_is_an_honest_one(fault):
    keys = {"faulty": fault, "trials": 1, "K": 1, "x0": 1}
    faulty, honest = (
        [case("gaussian-fault", **keys | more, seed=seed).models[0]["x"] for seed in range(8)]
        for more in ({}, {"faulty": {"kind": fault, "count": 0}})
    )
    assert 0 < sum(map(np.array_equal, faulty, honest)) < 8


EARLY = """
import fedbatch
class Early(fedbatch.LocalSolver):
    def solve(self, x, state, client):
        y = x
        for step in client.steps[: client.round + 1]:
            y = y - step * client.gradient(y)
        return x - y
"""


@pytest.mark.parametrize("work", ["equal", [1, 2, 4, 9]])
def test_a_solver_that_stops_early_is_billed_what_it_drew(work):
    Path("early.py").write_text(EARLY)
    keys = SMALL | {"work": work, "cost": {"sample_seconds": 1}, "trials": 3}
    keys |= {"strategies": [{"kind": "fedavg", "client_optimizer": "early.py:Early", "step": 0.1}]}
    keys |= {"H": 4 if work == "equal" else None}
    drawn = np.minimum.outer(np.arange(1, 7), [4] * 4 if work == "equal" else work)
    for results in (run(keys), deployed(ScriptedGrid(), keys)):
        (row,) = results.summary["results"]
        assert (row["samples"], row["seconds"]) == (drawn.sum(), drawn.max(axis=1).sum())


PRIVATE = {"kind": "batched_fl", "step": 0.1, "clip": 1, "privacy": {"noise_multiplier": 2}}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "forge their messages from the honest ones"),
        ({"faulty": "alie"}, "forge their messages from the honest ones"),
        (
            {"faulty": None, "dropout": 0.1, "strategies": PRIVATE | {"output": "average"}},
            "who took",
        ),
    ],
)
def test_epsilon_is_refused_where_it_does_not_hold(settings, reason):
    with pytest.raises(fedbatch.InputError, match=f"privacy: cannot cover .*{reason}"):
        case("private-forgers", **settings)


def test_epsilon_holds_against_faults_that_ignore_the_honest_clients():
    assert case("private-forgers", faulty="sign_flip").table["epsilon"][0] > 0


def test_an_average_does_not_hide_a_torch_model_that_is_not_finite():
    results = case("nan-wins")
    assert list(results.table["diverged"]) == [6, 6] and results.summary["verdicts"][0]["failed"]


@pytest.mark.parametrize("output", ["last", "average", "weighted"])
@pytest.mark.parametrize("kind", ["batched_fl", "fedavg"])
def test_a_model_that_its_last_round_ruins_has_diverged(kind, output):
    results = run(K=1, faulty="nan", strategies=[{"kind": kind, "step": 0.1, "output": output}])
    assert np.isinf(finals(results)[0]).all()


def test_a_bound_below_rounding_is_not_checked_or_shown():
    results = case("bound-of-zero")
    (row,) = results.summary["results"]
    tiny = [check for check in row["bounds"]["checks"] if check["value"] < 1e-26]
    assert {check["verdict"] for check in tiny} == {"not checked: below rounding"}
    assert "tail_0.05_bound" not in results.table and row["exact"]["mean"] is None


def test_an_infinite_bound_is_not_checked():
    (row,) = case("eight.yaml", strategies={"kind": "fedavg", "step": 1000}).summary["results"]
    found = {(check["value"], check["verdict"]) for check in row["bounds"]["checks"]}
    assert found == {("inf", "not checked: infinite")}


def test_a_quantile_under_heavy_tails_is_unknown():
    (row,) = case("student-estimate").summary["results"]
    for tail in row["final"]["suboptimality"]["tail"]:
        assert tail["estimate"] is None and "heavy-tailed" in tail["unknown"]
