"""The verdict's first sentences say who is ahead, by how much, why, and what to try next."""

import re

import pytest
from support import SMALL, run

from fedbatch.base.numbers import one_in, short, times

TUNED = {"strategies": ["batched_fl", "fedavg"]}
QUIET = {"noise": {"kind": "gaussian", "sigma": 0.01}}


def headline(**keys):
    summary = run(**keys).summary
    sentences = summary["headline"]
    assert 2 <= len(sentences) <= 3 and summary["verdict"][: len(sentences)] == sentences
    assert not any(";" in each or re.search(r"\. \w", each) for each in sentences)
    return *sentences, summary["results"]


def test_a_win_by_drift_has_its_figures_and_asks_for_tuned_steps():
    outcome, reason, advice, (batched, fedavg) = headline(K=60, **QUIET)
    assert outcome == (
        f"After 60 rounds, batched_fl wins on this problem with a suboptimality of {short(batched['score'])} "
        f"on average, while fedavg ends {times(fedavg['score'] / batched['score'])} higher."
    )
    assert "mostly bias" in reason and "client drift" in reason
    assert "`step: tune` for batched_fl and fedavg" in advice


def test_batched_fl_loses_to_few_rounds_and_never_to_drift():
    outcome, reason, advice, _ = headline(K=2, H=50, heterogeneity=0.1, **TUNED, **QUIET)
    assert "fedavg wins" in outcome and "rounds are too few" in reason and "drift" not in reason
    assert advice == "Next, allow more rounds, to see whether batched_fl catches up."


def test_a_loss_to_compression_is_not_put_down_to_drift_or_rounds():
    methods = [{"kind": "batched_fl", "step": 0.5, **more} for more in ({}, {"compress": "sign"})]
    _, reason, _, _ = headline(K=60, strategies=methods, **QUIET)
    assert "mostly bias" in reason and "drift" not in reason and "rounds" not in reason


def test_a_loss_to_noise_is_called_so():
    methods = [{"kind": "batched_fl", "step": step} for step in (0.3, 1.5)]
    _, reason, _, _ = headline(K=200, strategies=methods)
    assert (
        reason == "The gap is mostly noise: the runs of batched_fl (step 1.5) scatter more widely."
    )


def test_a_wide_gap_on_one_trial_is_neither_a_win_nor_called_close():
    outcome, reason, advice, _ = headline(K=60, trials=1, **TUNED, **QUIET)
    assert "batched_fl is ahead" in outcome and "at least 6 trials" in reason
    assert advice == "Next, set `trials: 6` or more."


def test_a_strategy_that_diverged_is_in_no_tie():
    methods = [*SMALL["strategies"], {"kind": "fedavg", "step": 1e30, "label": "wild"}]
    for trials in (2, 40):
        summary = run(strategies=methods, trials=trials).summary
        assert "wild" not in summary["headline"][0] and "wild diverged" in " ".join(
            summary["verdict"]
        )


def test_a_far_tail_is_told_in_words_with_its_exact_value():
    outcome, *_, rows = headline(K=60, delta=[1e-9], **QUIET)
    ours, theirs = (short(row["final"]["suboptimality"]["tail"][0]["exact"]) for row in rows)
    assert (
        f"{ours} in the worst run in a billion" in outcome
        and f"with {theirs} in the worst" in outcome
    )


def test_a_sweep_counts_its_wins_and_explains_the_largest():
    tally, reason, _, rows = headline(H=20, sweep={"K": [1, 200]}, heterogeneity=0.3, **QUIET)
    assert (
        tally == "Of the sweep's 2 points, fedavg wins at 1 point and batched_fl wins at 1 point."
    )
    lead = times(rows[3]["score"] / rows[2]["score"])
    assert reason.startswith(
        f"At K = 200, where batched_fl has the largest clear lead ({lead}), the gap"
    )


@pytest.mark.parametrize(
    ("share", "words"),
    [
        (0.05, "20"),
        (1 - 0.99, "100"),
        (0.3, "3.33"),
        (1e-4, "10,000"),
        (2e-7, "5 million"),
        (1e-9, "a billion"),
    ],
)
def test_odds_in_words(share, words):
    assert one_in(share) == words


def test_a_wide_gap_in_a_quantile_asks_for_the_trials_that_settle_it():
    keys = {"K": 60, "tune": {"statistic": 0.9}, **QUIET}
    outcome, _, advice, _ = headline(**keys, trials=20)
    assert "batched_fl is ahead" in outcome
    needed = int(re.search(r"`trials: (\d+)`", advice)[1])
    assert "batched_fl wins" in headline(**keys, trials=needed)[0]


def test_a_sweep_without_a_winner_says_who_is_ahead_where_the_gap_is_widest():
    tally, told, _, _ = headline(H=20, sweep={"K": [3, 200]}, trials=2, **QUIET)
    assert tally == "No strategy is clearly ahead at any point of the sweep."
    assert told.startswith("At K = 200, after 200 rounds, batched_fl is ahead")


def test_the_next_best_is_never_one_that_a_beaten_rival_is_ahead_of():
    steps = {"A": 0.6, "B": 0.3, "C": 1.9}
    methods = [{"kind": "batched_fl", "step": step, "label": name} for name, step in steps.items()]
    keys = {"M": 4, "H": 5, "K": 20, "heterogeneity": 0.5, "trials": 8}
    outcome, *_, rows = headline(
        **keys, strategies=methods, objective={"kind": "quadratic", "dim": 3}
    )
    assert rows[0]["score"] < rows[1]["score"] < rows[2]["score"]
    assert "while C, which it does not clearly beat, ends" in outcome


def test_a_tie_is_not_called_close_if_any_of_its_gaps_is_wide():
    steps = [("batched_fl", 0.5), ("batched_fl", 0.52), ("fedavg", 1e-4)]
    methods = [{"kind": kind, "step": step} for kind, step in steps]
    outcome, *_ = headline(K=20, trials=20, tune={"statistic": 0.9}, strategies=methods)
    assert "is ahead" in outcome and "too close" not in outcome


def test_the_bias_of_an_unstable_step_is_not_put_down_to_few_rounds():
    methods = [{"kind": "batched_fl", "step": step} for step in (0.5, 2.02)]
    _, reason, _, _ = headline(strategies=methods, K=30, **QUIET)
    assert "mostly bias" in reason and "rounds" not in reason


def test_the_bias_of_weight_decay_is_not_put_down_to_drift():
    methods = [{"kind": "fedavg", "step": 0.01, "weight_decay": decay} for decay in (0, 1)]
    keys = {"objective": "least_squares", "data": {"name": "diabetes"}, "noise": "none"}
    _, reason, _, (plain, decayed) = headline(strategies=methods, K=100, **keys)
    assert plain["score"] < decayed["score"] and "mostly bias" in reason and "drift" not in reason


def test_a_failure_among_faulty_clients_is_put_down_to_them():
    methods = [{"kind": "batched_fl", "step": 0.05, "aggregate": a} for a in ("mean", "median")]
    keys = {"M": 4, "K": 40, "faulty": {"kind": "ipm", "epsilon": 30}}
    assert headline(strategies=methods, **keys)[1].endswith("blew up is the faulty clients.")
    assert "robust rule" in headline(strategies=methods[:1], **keys)[1]


def test_no_lead_is_called_the_largest_beside_one_that_has_no_ratio():
    methods = [{"kind": "batched_fl", "step": 1}, {"kind": "fedavg", "step": 0.1}]
    tally, reason, _, rows = headline(strategies=methods, noise="none", sweep={"K": [40, 900]})
    assert "batched_fl wins at all 2" in tally and rows[2]["score"] < 1e-14 < rows[0]["score"]
    assert "largest" not in reason


def test_points_that_end_alike_have_no_best_and_no_worst():
    summary = run(strategies=SMALL["strategies"][:1], sweep={"target": [0.1, 0.2]}).summary
    assert summary["headline"][0].startswith("Every point ends with")


def test_a_low_quantile_is_told_as_a_best_run():
    assert "in the best run in 10" in headline(tune={"statistic": 0.1})[0]
