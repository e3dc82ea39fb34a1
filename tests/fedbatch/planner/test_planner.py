import json
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, command, write_scenario

import fedbatch
from fedbatch.base.progress import unwatched
from fedbatch.planner.advice import advise
from fedbatch.planner.quantiles import Quantiles
from fedbatch.planner.search import Goal
from fedbatch.scenario.source import read_source

EXACT = {
    "M": 2,
    "T": 100,
    "H": 1,
    "objective": {"kind": "quadratic", "dim": 2, "mu": 0.5, "L": 2},
    "strategies": "batched_fl",
}
ROOMY = SMALL | {"H": 40, "K": 50}


def least_error(K):
    """Of gradient descent on EXACT, over all steps."""
    steps = np.linspace(0.1, 1, 1_000_000)
    return ((1 - 0.5 * steps) ** (2 * K) / 8 + (1 - 2 * steps) ** (2 * K) / 2).min()


def advice(keys, target=None, max_rounds=None, delta=0.05):
    found = advise(read_source(keys), Goal(delta, target, max_rounds), unwatched)
    return found.to_json() | {"text": "\n".join(found.lines())}


@pytest.mark.slow
def test_a_planned_scenario_meets_its_target_on_other_seeds():
    done = command("plan", "drift", "--target", 1e-4, "--delta", 0.01, "--out", "choice.yaml")
    assert "The theorem prescribes" in done.stdout and "K = 388" in done.stdout
    for seed in (11, 12, 13):
        (row,) = fedbatch.run("choice.yaml", set={"seed": seed}).summary["results"]
        assert row["final"]["suboptimality"]["tail"][0]["value"] < 1e-4
        assert row["tuning"] is None and row["K"] < 20
    assert (
        "already exists"
        in command(
            "plan", "drift", "--target", 1, "--delta", 0.1, "--out", "choice.yaml", status=2
        ).stderr
    )


def test_it_finds_the_fewest_rounds():
    assert advice(EXACT, target=(least_error(5) * least_error(6)) ** 0.5)["choice"]["K"] == 6


def test_like_clients_favour_local_steps_and_unlike_ones_batching():
    for level, winner in ((0, "fedavg"), (1, "batched_fl")):
        found = advice(ROOMY | {"heterogeneity": level}, target=1e-3)
        assert found["reached"] and found["choice"]["strategy"] == winner


@pytest.mark.slow
def test_the_cost_model_trades_rounds_for_samples():
    dear_rounds, dear_samples = (
        advice(ROOMY | {"cost": {"round_seconds": 1, "sample_seconds": price}}, target=2e-3)[
            "choice"
        ]
        for price in (1e-5, 10)
    )
    assert dear_rounds["K"] < dear_samples["K"] and dear_samples["samples"] < dear_rounds["samples"]


def test_with_rounds_alone_it_finds_the_least_error():
    arguments = "plan", write_scenario(EXACT), "--max-rounds", 5, "--delta", 0.05, "--json"
    choice = json.loads(command(*arguments).stdout)["choice"]
    assert choice["K"] == 5 and 1 <= choice["quantile"]["value"] / least_error(5) < 1.5


def test_a_target_out_of_reach_is_said_to_be():
    found = advice(SMALL, target=1e-9)
    assert found["reached"] is False and "No setting within T = 18 reaches" in found["text"]
    assert found["choice"]["quantile"]["value"] < 0.1


def test_a_target_is_not_taken_for_the_ranking_metrics():
    keys = SMALL | {"objective": "logistic", "data": {"name": "breast_cancer", "test": 0.3}}
    with pytest.raises(fedbatch.InputError, match="--target is an error of training"):
        advice(keys | {"tune": {"metric": "auc"}}, target=0.99)


def test_a_goal_is_required():
    with pytest.raises(fedbatch.InputError, match="--target, --max-rounds or both"):
        advice(SMALL)


def test_it_searches_the_keys_that_tuning_does():
    found = advice(EXACT | {"strategies": "accelerated"}, max_rounds=2)
    assert set(found["choice"]["tuned"]) == {"step", "server_momentum"}
    assert fedbatch.run(found["scenario"]).table["mean"][0] == pytest.approx(
        found["choice"]["quantile"]["value"]
    )


@pytest.mark.slow
def test_it_is_steady_near_the_noise_floor():
    # One step of 1 lands on the mean noise of all the samples, and no setting does better.
    keys = {"M": 4, "H": 1, "T": 96, "noise": "gaussian"}
    keys["strategies"] = {"kind": "batched_fl", "server_clip": 1e9}  # has no exact law
    keys["objective"] = {"kind": "quadratic", "dim": 2, "mu": 1, "L": 1}
    floor = -np.expm1(-1) / 2 / 384 * np.log(20)
    assert [
        advice(keys | {"seed": seed}, target=1.06 * floor)["choice"]["K"] for seed in range(20)
    ] == [1] * 20


FLOOR = {"M": 4, "H": 1, "T": 24, "noise": "gaussian", "strategies": "batched_fl"}
FLOOR["objective"] = {"kind": "quadratic", "dim": 2, "mu": 1, "L": 1}


def test_one_in_a_billion_is_exact_where_there_is_a_law():
    # One step of 1 lands on the mean noise of all the samples, whose square is exponential.
    floor = -np.expm1(-1) / 2 / 96 * np.log(1e9)
    found = advice(FLOOR, target=1.03 * floor, delta=1e-9)
    assert (found["basis"], found["reached"], found["choice"]["K"]) == ("exact", True, 1)
    assert "This answer is exact" in found["text"]
    (row,) = fedbatch.run(found["scenario"]).summary["results"]
    assert row["final"]["suboptimality"]["tail"][0]["exact"] == found["choice"]["quantile"]["value"]
    assert found["choice"]["quantile"]["value"] == pytest.approx(floor, rel=0.03)


def test_under_another_light_noise_it_is_certified():
    found = advice(FLOOR | {"noise": "uniform"}, target=0.2, delta=1e-9)
    assert found["basis"] == "certified" and found["choice"]["bound"] <= 0.2
    assert "at most" in found["text"]


CLIPPED = {"strategies": {"kind": "batched_fl", "server_clip": 1e9}}  # has no exact law


def test_a_race_on_trials_runs_its_steps_together_and_the_least_quantile_wins(monkeypatch):
    races, at = [], Quantiles.at
    monkeypatch.setattr(Quantiles, "at", lambda *given: races.append(at(*given)) or races[-1])
    choice = advice(FLOOR | {"noise": "student"}, max_rounds=1)["choice"]
    race, _confirmation, _theory = races
    steps = np.array([each.values["step"] for each in race])
    assert np.log2(steps / steps[-1]) == pytest.approx([-0.15, -0.075, 0])
    assert choice["step"] == steps[np.argmin([each.value for each in race])]


def test_without_a_law_it_is_estimated_and_the_estimate_is_near_the_truth():
    found = advice(FLOOR | CLIPPED | {"M": 8, "T": 4}, max_rounds=2, delta=1e-6)
    assert found["basis"] == "estimated" and found["scenario"]["rare_events"]
    assert "no guarantee" in found["text"]
    plain = {"kind": "batched_fl", "step": found["choice"]["step"]}
    (row,) = fedbatch.run(found["scenario"] | {"strategies": plain, "rare_events": False}).summary[
        "results"
    ]
    exact = row["final"]["suboptimality"]["tail"][0]["exact"]
    assert found["choice"]["quantile"]["value"] == pytest.approx(exact, rel=0.15)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"objective": {"kind": "wiggle", "dim": 2}}, "not known to be convex"),
        ({"noise": {"kind": "student", "sigma": 0.01}}, "heavy-tailed"),
        (CLIPPED | {"M": 1, "T": 1}, "few draws decide"),
    ],
)
def test_nothing_is_approved_on_an_estimate_that_cannot_be_trusted(keys, reason):
    arguments = (
        write_scenario(FLOOR | keys),
        "--target",
        50,
        "--delta",
        1e-9,
        "--out",
        "choice.yaml",
    )
    said = command("plan", *arguments, status=2).stderr
    assert "no setting can be approved" in said and reason in said
    assert not Path("choice.yaml").exists()


def test_a_torch_model_cannot_be_planned_that_far():
    keys = {"M": 2, "H": 1, "K": 2, "objective": "torch", "data": {"name": "breast_cancer"}}
    with pytest.raises(fedbatch.InputError, match="--delta must be at least 1e-05 here"):
        advice(keys, max_rounds=2, delta=1e-9)


BY_THE_CLOCK = EXACT | {"T": None, "seconds": 30, "speed": [1, 0.1]}
BY_THE_CLOCK |= {"cost": {"round_seconds": 1, "sample_seconds": 0.1}}


def test_the_least_time_is_that_of_the_fewest_and_shortest_rounds():
    found = advice(BY_THE_CLOCK, target=(least_error(8) * least_error(7)) ** 0.5)
    choice = found["choice"]
    assert (choice["H"], choice["K"], choice["seconds"]) == (1, 8, 16) and found["basis"] == "exact"
    assert 16 <= found["scenario"]["seconds"] < 16 * 1.08 and found["theory"] is None
    (row,) = fedbatch.run(found["scenario"]).summary["results"]
    assert row["score"] == pytest.approx(choice["quantile"]["value"])


def test_the_least_time_is_sought_among_the_schedulers():
    methods = ["batched_fl", {"kind": "batched_fl", "wait_for": 0.5}]
    found = advice(BY_THE_CLOCK | {"strategies": methods}, target=1e-4)
    # The clients are alike, so the slow one is not worth waiting for.
    assert found["scenario"]["strategies"][0]["wait_for"] == 0.5 and found["reached"]
    assert found["choice"]["seconds"] == pytest.approx(1.1 * found["choice"]["K"])


def test_a_target_beyond_the_time_is_not_claimed_and_rounds_are_no_limit_there():
    found = advice(BY_THE_CLOCK | {"seconds": 5}, target=1e-9)
    assert not found["reached"] and "No setting within 5 s" in found["text"]
    with pytest.raises(fedbatch.InputError, match="searched for the least time"):
        advice(BY_THE_CLOCK, target=1e-3, max_rounds=5)


def test_labels_say_in_words_what_the_planner_tunes():
    methods = ["batched_fl", {"kind": "batched_fl", "deadline": 3}]
    source, seen = read_source(BY_THE_CLOCK | {"strategies": methods, "seconds": 5}), []
    found = advise(source, Goal(0.05, 1e-9, None), seen.append)
    labels = {"batched_fl (tuned H)", "batched_fl (tuned deadline)"}
    assert {s.detail.partition(" in ")[0] for s in seen if " in " in s.detail} == labels
    label = found.to_json()["choice"]["label"]
    assert label in labels and found.lines()[1].startswith(f"  {label} for 5 s")
