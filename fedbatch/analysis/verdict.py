"""The comparison in words."""

import math
from collections import Counter
from collections.abc import Callable

from fedbatch.analysis import remarks
from fedbatch.analysis.clock_remarks import on_clock
from fedbatch.base.numbers import counted, percent, short, times
from fedbatch.base.statistics import MISS
from fedbatch.results.summary import DOUBTS, Comparison, Row, Verdict

FAILED = "every strategy diverged or blew up"


def judge(
    rows: dict[int, Row],
    comparisons: list[Comparison],
    K: int,
    on_training: Callable[[dict[int, Row]], tuple[str | None, str]],
) -> Verdict:
    """Return the verdict on one point's rows, by cell. A winner is clearly ahead of all its rivals.

    K is the scenario's. Strategies that use other numbers of rounds are reported, but are no rivals.
    `on_training` returns which of some tied cells trains faster, and a sentence on that.
    """
    ranked = sorted(rows, key=lambda cell: rows[cell].rank)
    first, *rivals = rivals_in_order(rows, K)
    leader = rows[first]
    pairs = {comparison.cells: comparison for comparison in comparisons}
    versus = {b if a == first else a: pair for (a, b), pair in pairs.items() if first in (a, b)}
    undecided = [cell for cell in rivals if versus[cell].verdict not in ("clear", "same_algorithm")]
    beaten = [cell for cell in rivals if versus[cell].is_clear]
    won = bool(beaten) and not undecided and not leader.has_failed

    unit = "instance" if leader.instances > 1 else "trial"
    budget, text, faster = f"After {leader.budget or counted(leader.K, 'round')}, ", [], None
    failed = all(row.has_failed for row in rows.values())
    if leader.has_failed and (rivals or failed):
        text.append(
            f"{budget}{FAILED if failed else 'no strategy wins: each one diverged or blew up'}."
        )
    elif undecided:
        tied, tie, settled = _tie(rows, first, undecided, pairs)
        open_pairs = [versus[cell] for cell in tied]
        text += [budget + tie, *remarks.on_more_trials(leader, open_pairs)]
        stable = {cell: rows[cell] for cell in (first, *tied) if not rows[cell].has_failed}
        too_few = any(pair.has_too_few for pair in open_pairs)
        if leader.held_out_rows and len(stable) > 1 and not too_few:
            faster, sentence = on_training(stable)
            text += [sentence] * bool(sentence)
        text += settled
    elif won:
        text.append(f"{budget}{leader.label} wins {scope(leader)}.")
    elif len(rows) > 1 and not rivals:
        text.append(
            "No two strategies use equally many rounds, so this is a trade-off and none wins."
        )
    if not leader.has_failed:
        reached = f"{leader.label} reaches {score_in_words(leader)}"
        gaps = [
            f"{rows[cell].label} {_gap(rows[cell], versus[cell])}" for cell in undecided + beaten
        ]
        text.append("; ".join([reached, *gaps]) + ".")
        if beaten:
            text += remarks.on_bias([*(rows[cell] for cell in beaten[:3]), leader])
        if rivals:
            text += remarks.on_lead(leader, rows[rivals[0]], versus[rivals[0]])
    text += [
        f"In the typical {unit}, though, {rows[cell].label} {_ends_better(leader)}."
        for cell in beaten
        if versus[cell].p < MISS and versus[cell].losses > versus[cell].wins
    ]
    text += [
        _unequal_rounds(rows[cell], leader, versus[cell], cell in rivals)
        for cell in ranked
        if rows[cell].K != leader.K and not leader.budget
    ]
    text += on_clock([rows[cell] for cell in ranked])
    text += remarks.on_point(list(rows.values()))
    winner, lead = (leader.label, versus[beaten[0]].ratio) if won else (None, math.nan)
    return Verdict(
        point=leader.point, winner=winner, lead=lead, failed=failed, trains_faster=faster, text=text
    )


def rivals_in_order(rows: dict[int, Row], K: int) -> list[int]:
    """Return the cells that compete, the best first.

    Under a budget of time or samples all do. Otherwise they are those with equal rounds, or
    else the best of all and any that use more.
    """
    ranked = sorted(rows, key=lambda cell: rows[cell].rank)
    if rows[ranked[0]].budget:
        return ranked
    counts = Counter(row.K for row in rows.values())
    rounds = K if counts[K] > 1 else counts.most_common(1)[0][0]
    if counts[rounds] > 1:
        return [cell for cell in ranked if rounds == rows[cell].K]
    return ranked if min(counts) == rows[ranked[0]].K else ranked[:1]


def _tie(
    rows: dict[int, Row], first: int, undecided: list[int], pairs: dict[tuple[int, int], Comparison]
) -> tuple[list[int], str, list[str]]:
    """Return the cells that tie with the leader, a sentence on them, and one on each that they beat."""
    tied: list[int] = []
    settled = []
    for cell in undecided:
        if better := [other for other in tied if pairs[other, cell].is_clear]:
            settled.append(f"{rows[better[0]].label} is clearly ahead of {rows[cell].label}.")
        else:
            tied.append(cell)
    names = " or ".join(rows[cell].label for cell in tied)
    reasons = ", or ".join(dict.fromkeys(DOUBTS[pairs[first, cell].verdict] for cell in tied))
    reasons = reasons.replace("the held-out", f"the {rows[first].measured_on}")
    tie = f"there is no clear difference between {rows[first].label} and {names}"
    return tied, f"{tie} {scope(rows[first])}: {reasons}.", settled


def scope(row: Row) -> str:
    if row.leaves_out:
        return f"over {row.instances:,} clients, each left out in turn"
    return f"over {row.instances:,} instances" if row.instances > 1 else "on this split"


def score_in_words(row: Row) -> str:
    statistic = row.statistic
    if isinstance(statistic, str):
        where = "on average" if statistic == "mean" else "in the median"
    else:
        where = f"at the {percent(1 - statistic if row.higher_is_better else statistic)} quantile"
    return f"{row.metric} {short(row.score)} {where}"


def _ends_better(row: Row) -> str:
    return "ends higher" if row.higher_is_better else "ends lower"


def _gap(row: Row, comparison: Comparison) -> str:
    if math.isinf(row.score) or (row.diverged and row.has_failed):
        return "diverged"
    if row.blew_up and row.has_failed:
        return "blew up"
    if not 1.01 < comparison.ratio < math.inf or row.higher_is_better:
        return f"ends at {short(row.score)}"
    return f"ends {times(comparison.ratio)} higher"


def _unequal_rounds(row: Row, leader: Row, comparison: Comparison, reported: bool) -> str:
    text = f"Rounds are unequal: {row.label} uses {row.K:,}, not {leader.K:,}"
    if reported or math.isinf(leader.score):
        return f"{text}."
    if not comparison.is_clear:
        return f"{text}, with no clear difference from {leader.label}."
    if row.rank < leader.rank:
        return f"{text}, and {_ends_better(row)} than {leader.label}, at {short(row.score)}."
    return f"{text}, and {_gap(row, comparison)}."
