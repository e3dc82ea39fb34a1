"""Noise that is drawn once for a team, against noise that each lane draws for itself."""

from dataclasses import replace

import numpy as np
import pytest
from support import run

import fedbatch
from clients.cohorts import kept_noise
from clients.objectives._family import Spread
from clients.objectives.quadratic import QuadraticFamily
from clients.protocol.calls import GradientCall
from clients.protocol.requests import Samples
from clients.protocol.turns import Turns
from clients.support.noise import Noise
from fedbatch.engine import teams
from fedbatch.runtimes import local

KEYS = {
    "M": 4, "H": 3, "K": 5, "trials": 70, "heterogeneity": 0.5,
    "objective": {"kind": "quadratic", "dim": 5},
    "noise": {"kind": "gaussian", "sigma": 1},
    "strategies": ["batched_fl", "fedavg", "scaffold", {"kind": "minibatch", "sync_every": 1}],
}  # fmt: skip


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"sampling": "fast"},
        {"noise": {"kind": "sphere", "sigma": 1}},
        {"noise": {"kind": "student", "sigma": 1}},
        {"participation": 0.5},
        {"sweep": {"noise.sigma": [1, 2], "objective.dim": [2, 5]}},
    ],
    ids=str,
)
def test_teams_change_no_number_by_a_single_bit(more, monkeypatch):
    together = run(KEYS | more)
    monkeypatch.setattr(teams, "_draws", lambda _: None)
    alone = run(KEYS | more)
    assert together.trials.equals(alone.trials) and together.table.equals(alone.table)


@pytest.mark.parametrize(("jobs", "sizes"), [(1, [3, 1]), (2, [2, 1, 1]), (4, [1, 1, 1, 1])])
def test_strategies_with_the_same_rounds_team_up_unless_a_thread_would_idle(
    jobs, sizes, monkeypatch
):
    formed = []

    def take_turns(team, rounds):
        formed.extend([len(team)] * (team[0].stage == 0))
        teams.take_turns(team, rounds)

    monkeypatch.setattr(local, "take_turns", take_turns)
    fedbatch.run(KEYS, jobs=jobs)
    assert sorted(formed, reverse=True) == sizes


def test_a_kept_draw_serves_its_own_stream_trials_and_sample_alone():
    spread = Spread(2, curvature=0, shift=0, aligned=True, stream="0")
    cohort = QuadraticFamily(range(2), Noise("gaussian", 1), np.ones(3), spread)
    samples, turns = Samples("0/run", np.arange(5), 0), Turns(np.arange(2), np.ones(2), np.ones(2))

    def gradient(**other):
        call = GradientCall(np.zeros((5, 3)), replace(samples, **other), turns)
        return cohort.mean_gradient(call).result

    others = [{"stream": "1/run"}, {"trials": np.array([0, 1, 2, 3, 9])}, {"first": 4}]
    plain, plain_others = gradient(), [gradient(**other) for other in others]
    with kept_noise.keeping_noise("0/run", trials=5, samples=4):
        for other, expected in zip(others, plain_others, strict=True):
            np.testing.assert_array_equal(gradient(), plain)
            kept_noise.kept_noise("0/run", 2, 3)[0].fill(np.nan)
            assert np.isnan(gradient()).all()
            np.testing.assert_array_equal(gradient(**other), expected)
            kept_noise.kept_noise("0/run", 2, 3)[1].fill(2**64 - 1)
