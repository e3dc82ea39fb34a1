import json

import pytest
from support import command

from clients import cohort
from clients.solvers import MeanGradient
from fedbatch.base.errors import RunError
from fedbatch.base.progress import unwatched
from fedbatch.claims.checking import CLAIMS, check_claims
from fedbatch.claims.runner import cloned
from fedbatch.cli import main


@pytest.mark.parametrize(
    "name", ["no_heterogeneity_bias", "light_tail", "stability_implies_generalization"]
)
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
    monkeypatch.setattr(cohort, "train", lambda clients, request: train(clients, cloned(request)))
    assert check_claims(["nonconvex_speedup"], 0, unwatched)["claims"][0]["verdict"] == "refuted"


def test_a_wrong_average_is_caught_and_fails_the_command(monkeypatch):
    monkeypatch.setattr(
        MeanGradient, "solve", lambda _, x, state, client: client.mean_gradient(x) * 8 / 7
    )
    with pytest.raises(RunError, match="not every claim held"):
        main.claims(only=["no_heterogeneity_bias"])


def test_an_unknown_claim_gets_a_suggestion():
    assert "Did you mean light_tail?" in command("claims", "--only", "light_tails", status=2).stderr
