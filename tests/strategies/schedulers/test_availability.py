"""When clients are online, and who is chosen among them."""

import numpy as np
import pytest
from clock_support import COST, SPELLS, row_of
from scipy import stats
from support import run

from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.support import streams
from strategies.samplers.sampling import SAMPLERS
from strategies.schedulers import Roster, WaitForAll
from strategies.schedulers.availability import online_at
from strategies.schedulers.clock import Clock

MARKOV, DAILY = SPELLS


def spells(availability):
    own = availability.spells("test", np.arange(4000), 1)
    return lambda times: [each[:, 0] for each in online_at(own, times * np.ones(4000))]


@pytest.mark.parametrize("availability", SPELLS, ids=lambda each: each.kind)
def test_the_online_share_is_the_share_at_any_time(availability):
    at = spells(availability)
    for time in (0, 1, 7.5, 200):
        assert stats.binomtest(int(at(time)[0].sum()), 4000, availability.share).pvalue > 1e-3


def second_spells(availability):
    at = spells(availability)
    was_online, start = at(0)
    online, end = at(start)
    assert (online != was_online).all()
    return (end - start)[online], (end - start)[~online]


def test_markov_spells_are_exponential_with_the_mean_stay():
    for lengths, mean in zip(second_spells(MARKOV), (6, 9), strict=True):
        assert stats.kstest(lengths, "expon", (0, mean)).pvalue > 1e-3


def test_daily_spells_divide_the_period():
    for lengths, length in zip(second_spells(DAILY), (5.1, 11.9), strict=True):
        np.testing.assert_allclose(lengths, length)


def test_a_daily_phase_is_the_plain_generators_draw():
    phases = streams.uniforms(streams.stream_key("test", "spells"), np.arange(4000), 0, 0, 1)[:, 0]
    online, until = spells(DAILY)(0)
    np.testing.assert_allclose(until, 17 * (np.where(phases < 0.3, 0.3, 1) - phases), atol=1e-12)
    assert online.any()


def test_spells_do_not_depend_on_what_was_asked_before():
    at = spells(MARKOV)
    for time in (3, 80, 20):
        np.testing.assert_equal(at(time), spells(MARKOV)(time))


@pytest.mark.parametrize("availability", SPELLS, ids=lambda each: each.kind)
def test_a_run_that_is_too_short_to_meet_every_client_says_how_many_it_misses(availability):
    online, until = spells(availability)(0)
    missed = availability.chance_to_miss(5)
    assert stats.binomtest(int((~online & (until > 5)).sum()), 4000, missed).pvalue > 1e-3
    results = run(K=None, seconds=5, cost=COST, availability=availability.model_dump(), trials=1)
    assert f"about {missed:.0%} of the clients never come online" in results.summary["warnings"][0]


def test_a_runs_samples_follow_the_online_share():
    method = {"kind": "batched_fl", "step": 0.1, "deadline": 1.1}
    results = run(
        strategies=[method], M=10, K=50, cost=COST, availability=MARKOV.model_dump(), trials=200
    )
    row = row_of(results)
    assert row["samples"] / 500 == pytest.approx(0.4, abs=0.015)
    assert row["wasted"] == pytest.approx(1 - np.exp(-1.1 / 6), abs=0.01)


@pytest.mark.parametrize("sampling", SAMPLERS)
def test_only_online_clients_are_chosen_and_only_uniform_is_biased(sampling):
    weights, trials = np.array([0.5, 0.2, 0.1, 0.1, 0.05, 0.05]), np.arange(20_000)
    round = Round(0, 1, 1, weights, 2, np.ones(len(trials)), Schedule(), "test", trials, 1 / 3)
    sampler, clock = SAMPLERS[sampling], Clock(1e-6, 0, np.zeros(6), is_watched=True)
    lasting = MARKOV.model_copy(update={"share": 0.7})
    roster = Roster(sampler, 0.0, sampler.present_stand_for_all, clock, lasting)
    present = WaitForAll().attendance(roster, round, WaitForAll().begin(roster, round))
    turns = present.answering
    online, _ = online_at(roster.spells(round), present.state["now"])
    assert online[turns.lanes, turns.clients].all()
    if not sampler.is_independent:
        invited = present.invited.totals(None, len(trials))[:, 0]
        np.testing.assert_array_equal(invited, np.minimum(online.sum(axis=1), 2))
    counted = np.bincount(turns.clients, turns.weights * present.pace[turns.lanes, 0])
    assert np.allclose(counted / counted.sum(), weights, rtol=0.06) == (sampling != "uniform")
