"""The comparison at one point, in words."""

import math
from collections.abc import Callable, Iterator

from fedbatch.analysis import remarks
from fedbatch.analysis.clock_remarks import on_clock
from fedbatch.analysis.headline import headline
from fedbatch.analysis.phrases import ends_better, gap, unit
from fedbatch.analysis.standing import Standing
from fedbatch.base.statistics import MISS
from fedbatch.results.summary import Comparison, Row, Verdict
from fedbatch.results.table import metric_text


def judge(
    standing: Standing, on_training: Callable[[dict[int, Row]], tuple[str | None, str]]
) -> Verdict:
    """Return the verdict. A winner is clearly ahead of all its rivals.

    `on_training` returns which of some tied cells trains faster, and a sentence on that.
    """
    leader, rows, faster, training = standing.leader, standing.rows, None, ""
    too_few = any(pair.has_too_few for pair in standing.open_comparisons)
    if leader.held_out_rows and standing.tied and not (too_few or leader.has_failed):
        faster, training = on_training({c: rows[c] for c in (standing.first, *standing.tied)})
    opening, won = headline(standing, faster), standing.has_winner
    return Verdict(
        point=leader.point,
        winner=leader.label if won else None,
        lead=standing.versus[standing.beaten[0]].ratio if won else math.nan,
        failed=all(row.has_failed for row in rows.values()),
        trains_faster=faster,
        headline=opening,
        text=[*opening, *[training] * bool(training), *_details(standing)],
    )


def _details(standing: Standing) -> Iterator[str]:
    leader, rows, versus = standing.leader, standing.rows, standing.versus
    ranked = sorted(rows, key=lambda cell: rows[cell].rank)
    if not leader.has_failed:
        for cell, better in standing.outdone.items():
            yield f"{rows[better].label} is clearly ahead of {rows[cell].label}."
        if len(others := standing.undecided + standing.beaten) > 1:
            gaps = (f"{rows[cell].label} {gap(rows[cell], versus[cell].ratio)}" for cell in others)
            yield f"Against {leader.label}, {', '.join(gaps)}."
        if (second := standing.runner_up) is not None:
            yield from remarks.on_lead(leader, rows[second], versus[second])
        yield from remarks.on_far_tail([rows[cell] for cell in ranked])
        if standing.beaten:
            yield from remarks.on_bias([*(rows[cell] for cell in standing.beaten[:3]), leader])
    for cell in standing.beaten:
        if versus[cell].p < MISS and versus[cell].losses > versus[cell].wins:
            yield f"In the typical {unit(leader)}, though, {rows[cell].label} {ends_better(leader)}."
    for cell in ranked:
        if rows[cell].K != leader.K and not leader.budget:
            yield _unequal_rounds(rows[cell], leader, versus[cell], cell in standing.rivals)
    yield from on_clock([rows[cell] for cell in ranked])
    yield from remarks.on_point(list(rows.values()))


def _unequal_rounds(row: Row, leader: Row, comparison: Comparison, reported: bool) -> str:
    text = f"Rounds are unequal: {row.label} uses {row.K:,}, not {leader.K:,}"
    if reported or math.isinf(leader.score):
        return f"{text}."
    if not comparison.is_clear:
        return f"{text}, and is not clearly better or worse than {leader.label}."
    if row.rank < leader.rank:
        return f"{text}, and {ends_better(row)} than {leader.label}, at {metric_text(row.metric, row.score)}."
    return f"{text}, and {gap(row, comparison.ratio)}."
