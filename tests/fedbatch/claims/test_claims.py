import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from support import command

import fedbatch
from clients.cohorts import cohort
from clients.objectives.linear.population import PopulationCohort
from clients.protocol.requests import Samples
from clients.protocol.schedules import Schedule
from clients.solvers import MeanGradient
from clients.solvers.client import Client
from clients.support.noise import Noise
from fedbatch.base.errors import RunError
from fedbatch.base.progress import unwatched
from fedbatch.claims.checking import CLAIMS, check_claims
from fedbatch.claims.runner import cloned
from fedbatch.cli import main
from fedbatch.experiment.problems import cohorts
from fedbatch.theory import convergence
from strategies.federation import server


@pytest.mark.parametrize(
    "name",
    [
        *("no_heterogeneity_bias", "light_tail", "bounds_follow_the_tail", "strongly_convex_rate"),
        *(
            "stability_implies_generalization",
            "whole_training_set",
            "local_schedule",
            "weighted_output",
        ),
    ],
)
@pytest.mark.system
def test_a_cheap_claim_holds_and_its_control_fails(name):
    assert json.loads(command("claims", "--only", name, "--json").stdout)["passed"]


@pytest.mark.slow
def test_every_claim_holds_and_every_control_fails(open_report):
    claims = json.loads(command("claims", "--json").stdout)["claims"]
    assert [(c["name"], c["verdict"], c["control_failed"]) for c in claims] == [
        (name, "held", True) for name in CLAIMS
    ]
    page = open_report("results/claims/report.html")
    assert all(page.locator(f"#chart-{name} g.role-mark path").count() for name in CLAIMS)


def test_clients_that_share_noise_are_caught(monkeypatch):
    train = cohort.train
    monkeypatch.setattr(
        cohort, "train", lambda clients, request, size: train(clients, cloned(request), size)
    )
    assert check_claims(["nonconvex_speedup"], 0, unwatched).claims[0].verdict == "refuted"


def bounds_lose_their_logarithm(monkeypatch):
    without = SimpleNamespace(log=lambda x: np.sign(math.log(x)), sqrt=math.sqrt)
    monkeypatch.setattr(convergence, "math", without)


def local_schedules_count_rounds(monkeypatch):
    def by_round(client):
        return np.repeat(client._request.steps.factors(), client.H)

    monkeypatch.setattr(Client, "_factors", property(by_round))


def weights_are_ignored(monkeypatch):
    monkeypatch.setattr(
        Schedule, "output_weights", lambda _, output, first, count, total: np.ones(count)
    )


def clients_sample_half_the_training_set(monkeypatch):
    whole = PopulationCohort.kernel_data

    def half(cohort, samples):
        return whole(cohort, samples)._replace(sizes=cohort.sizes // 2)

    monkeypatch.setattr(PopulationCohort, "kernel_data", half)


def rounds_reuse_their_samples(monkeypatch):
    monkeypatch.setattr(
        server, "Samples", lambda stream, trials, _, *rest: Samples(stream, trials, 0, *rest)
    )


def the_noise_is_heavy_tailed(monkeypatch):
    monkeypatch.setattr(
        cohorts, "Noise", lambda **keys: Noise(**keys | {"kind": "pareto", "nu": 5})
    )


def there_is_no_noise(monkeypatch):
    monkeypatch.setattr(Noise, "scale", lambda _, dim: 0.0)


@pytest.mark.parametrize(
    ("plant", "claim"),
    [
        (bounds_lose_their_logarithm, "bounds_follow_the_tail"),
        (local_schedules_count_rounds, "local_schedule"),
        (weights_are_ignored, "weighted_output"),
        (clients_sample_half_the_training_set, "whole_training_set"),
        (rounds_reuse_their_samples, "whole_training_set"),
        (rounds_reuse_their_samples, "strongly_convex_rate"),
        (the_noise_is_heavy_tailed, "light_tail"),
        (there_is_no_noise, "nonconvex_speedup"),
    ],
)
@pytest.mark.system
def test_a_planted_bug_is_caught_by_a_claim_about_what_it_breaks(plant, claim, monkeypatch):
    plant(monkeypatch)
    assert check_claims([claim], 0, unwatched).claims[0].verdict == "refuted"


def test_a_claim_gives_its_command_and_scenarios_that_run():
    (claim,) = check_claims(["local_schedule"], 7, unwatched).to_json()["claims"]
    assert claim["command"] == "fedbatch claims --only local_schedule --seed 7"
    (row,) = fedbatch.run(claim["scenarios"][0]).summary["results"]
    assert ["T = 16", row["final"]["excess_risk"]["mean"]] in claim["figure"]["lines"]["measured"]


def test_a_wrong_average_is_caught_and_fails_the_command(monkeypatch):
    monkeypatch.setattr(
        MeanGradient, "solve", lambda _, x, state, client: client.mean_gradient(x) * 8 / 7
    )
    with pytest.raises(RunError, match="not every claim held"):
        main.claims(only=["no_heterogeneity_bias"])


def test_an_unknown_claim_gets_a_suggestion():
    assert "Did you mean light_tail?" in command("claims", "--only", "light_tails", status=2).stderr
