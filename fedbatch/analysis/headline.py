"""A verdict's first sentences: who is ahead and by how much, why, and what to try next."""

from fedbatch.analysis.clock_remarks import on_unequal_samples
from fedbatch.analysis.phrases import (
    FAILED,
    after,
    gap,
    joined,
    scope,
    score_in_words,
    unit,
    worst_run,
)
from fedbatch.analysis.remarks import far_tail
from fedbatch.analysis.standing import Standing
from fedbatch.base.numbers import counted, short
from fedbatch.metrics.metric import LOSS, SUBOPTIMALITY
from fedbatch.results.summary import DOUBTS, FEWEST_TRIALS, Comparison, Row
from fedbatch.results.table import metric_text

_CLOSE = 1.5
"""The ratio of errors up to which a tie is called close. A wider gap is told, though it names no winner."""
_BUDGET_KEYS = {"seconds": "`seconds`", "samples": "T"}
_BIAS_CAUSES = {
    "rounds": ", since the rounds are too few to get there",
    "drift": ", through client drift or too few rounds",
}


def headline(standing: Standing, trains_faster: str | None) -> list[str]:
    """Return two or three sentences. The last is the advice, and a middle one is the reason."""
    leader, rows = standing.leader, standing.rows.values()
    if leader.has_failed:
        whom = (
            FAILED
            if all(row.has_failed for row in rows)
            else "each strategy with that many diverged or blew up"
        )
        return [f"{after(leader)}, {whom}.", _after_failure(leader)]
    sentences = (
        _outcome(standing),
        _reason(standing),
        _advice(standing, trains_faster),
    )
    return [sentence for sentence in sentences if sentence]


def _outcome(standing: Standing) -> str:
    leader, rows = standing.leader, standing.rows
    pairs = standing.open_comparisons
    if standing.tied and all(_is_narrow(pair) and not _is_untested(pair) for pair in pairs):
        tied = [leader, *(rows[cell] for cell in standing.tied)]
        return (
            f"{after(leader)}, {joined([row.label for row in tied])} are too close to call "
            f"{scope(leader)}, with {score_in_words(leader, tied[-1])}."
        )
    score, far = score_in_words(leader), far_tail(leader)
    if far:
        score += f" and {metric_text(leader.metric, far[1])} in {worst_run(far[0])}"
    if (second := standing.runner_up) is None:
        return f"{after(leader)}, {leader.label} reaches {score}."
    rival, behind = rows[second], gap(rows[second], standing.versus[second].ratio)
    if far and (theirs := far_tail(rival)) and theirs[0] == far[0] and not rival.has_failed:
        behind += f", with {metric_text(rival.metric, theirs[1])} in {worst_run(far[0])}"
    name = rival.label
    if len(standing.rivals) > 1:
        is_next = not any(rows[cell].rank < rival.rank for cell in standing.beaten)
        name = f"the next best, {name}," if is_next else f"{name}, which it does not clearly beat,"
    verb = "wins" if standing.has_winner else "is ahead"
    return f"{after(leader)}, {leader.label} {verb} {scope(leader)} with {score}, while {name} {behind}."


def _is_narrow(comparison: Comparison) -> bool:
    return comparison.ratio <= _CLOSE or comparison.verdict == "within_rounding"


def _is_untested(comparison: Comparison) -> bool:
    """Return whether no gap, however wide, could have been clear."""
    return comparison.has_too_few or comparison.verdict == "tuned_on_these_rows"


def _reason(standing: Standing) -> str:
    if pairs := standing.open_comparisons:
        doubts = ", or ".join(dict.fromkeys(DOUBTS[pair.verdict] for pair in pairs))
        return f"There is no winner, since {doubts}."
    if (second := standing.runner_up) is not None:
        return _why_ahead(standing.leader, standing.rows[second], standing.versus[second])
    if standing.rivals:
        return f"There is no winner, since {DOUBTS['same_algorithm']}."
    if len(standing.rows) > 1:
        return "No two strategies use equally many rounds, so none wins."
    return ""


def _why_ahead(winner: Row, rival: Row, comparison: Comparison) -> str:
    if rival.has_failed:
        cause = "the faulty clients" if rival.faulty else "too large a step"
        return f"The likely reason that {rival.label} {gap(rival, 1)} is {cause}."
    if (share := _share_of_bias(winner, rival)) is not None:
        if share < 0.5:
            return f"The gap is mostly noise: the runs of {rival.label} scatter more widely."
        cause = _BIAS_CAUSES.get(rival.bias_cause, "")
        return f"The gap is mostly bias: the average model of {rival.label} ends further from the optimum{cause}."
    if winner.held_out_rows:
        ours, theirs = (row.final[LOSS.name].mean for row in (winner, rival))
        if ours <= theirs:
            losses = f"{short(ours)} against {short(theirs)}"
            return f"The winner also fits the training rows better, with a loss of {losses}."
        return (
            f"The likely cause is overfitting, since {rival.label} has the lower training loss, "
            f"at {short(theirs)} against {short(ours)}."
        )
    if winner.deterministic and rival.deterministic and winner.instances == 1:
        return "Nothing is random here, so every run ends this way."
    count = winner.instances if winner.instances > 1 else winner.trials
    return f"The winner is ahead in {comparison.wins:,} of {counted(count, unit(winner))}."


def _share_of_bias(winner: Row, rival: Row) -> float | None:
    """Return how much of the gap in mean suboptimality is bias, where that gap is what ranks them."""
    ours, theirs = winner.error, rival.error
    if not (ours and theirs and (winner.metric, winner.statistic) == (SUBOPTIMALITY.name, "mean")):
        return None
    whole = theirs.bias + theirs.variance - ours.bias - ours.variance
    return (theirs.bias - ours.bias) / whole if whole > 0 else None


def _advice(standing: Standing, trains_faster: str | None) -> str:
    leader, rows = standing.leader, standing.rows
    if (second := standing.runner_up) is None:
        if standing.rivals or len(rows) == 1:
            return "Next, add another method to `strategies`, to have something to compare with."
        return "Next, give `cost` and `seconds`, so that they compete in equal time."
    pairs = standing.open_comparisons
    if advice := (pairs and _to_settle(leader, pairs)) or fairer_race(standing):
        return advice
    if pairs:
        choice = (
            "the simplest" if all(map(_is_narrow, pairs)) else f"{leader.label}, which is ahead"
        )
        choice = f"{trains_faster}, which trains faster" if trains_faster else choice
        if any(pair.verdict == "within_rows" for pair in pairs):
            return f"More trials cannot settle this, so test on more rows, or choose {choice}."
        return f"This run cannot settle it, so choose {choice}."
    if rows[second].bias_cause and (_share_of_bias(leader, rows[second]) or 0) >= 0.5:
        return f"Next, allow more rounds, to see whether {rows[second].label} catches up."
    budget = _BUDGET_KEYS[leader.budget.unit] if leader.budget else "H and K"
    return f"Next, sweep {budget}, to see where the lead holds."


def fairer_race(standing: Standing) -> str:
    """Return advice against what makes the comparison with the runner-up unfair, if anything does."""
    if (second := standing.runner_up) is None:
        return ""
    pair = [standing.leader, standing.rows[second]]
    if not standing.leader.budget and any(on_unequal_samples(pair)):
        return "Equal rounds are not equal work here, so give a budget of `seconds` or T for a fair race."
    if fixed := [row.label for row in pair if "step" in row.untuned]:
        return (
            f"Next, set `step: tune` for {joined(fixed)}, since a fixed step may not be the best."
        )
    return ""


def _after_failure(leader: Row) -> str:
    if leader.faulty:
        return "Next, try a robust rule such as `aggregate: median`, or a smaller step."
    if "step" in leader.untuned:
        return "Next, lower the step, or set `step: tune`."
    return "Next, give `step` a range of smaller values, or bound the updates with `clip`."


def _to_settle(leader: Row, pairs: list[Comparison]) -> str:
    """Return the change of the scenario that would settle these comparisons, if one would."""
    doubts, needed = {pair.verdict for pair in pairs}, [p.needed for p in pairs if p.needed]
    key = f"{unit(leader)}s"
    if "tuned_on_these_rows" in doubts:
        return "Next, give `data.test` too, so that fresh rows can rank them."
    if not leader.leaves_out:  # or else there are no more clients to be had
        if any(pair.has_too_few for pair in pairs):
            return f"Next, set `{key}: {max(needed, default=FEWEST_TRIALS)}` or more."
        if len(needed) == len(pairs):
            return f"Next, set `{key}: {max(needed)}`, which should show the lead if it is real."
    return ""
