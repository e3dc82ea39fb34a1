"""The verdict on a whole run, from those on its points."""

import math
from collections import Counter
from collections.abc import Iterator

from fedbatch.analysis import remarks
from fedbatch.analysis.headline import fairer_race
from fedbatch.analysis.phrases import FAILED, joined, scope, score_in_words
from fedbatch.analysis.standing import Standing
from fedbatch.base.numbers import counted, times
from fedbatch.results.settings import point_name
from fedbatch.results.summary import Row, Verdict

_POINTS_LISTED = 6


def overall(points: list[tuple[Verdict, Standing]]) -> tuple[list[str], list[str]]:
    """Return the run's headline, and its whole verdict, which begins with that."""
    verdicts = [verdict for verdict, _ in points]
    if len(points) == 1:
        return verdicts[0].headline, verdicts[0].text
    rows = [row for _, standing in points for row in standing.rows.values()]
    if all(verdict.failed for verdict in verdicts):
        opening = [f"At all {len(points):,} points, {FAILED}.", verdicts[0].headline[-1]]
    elif len(rows) == len(points):
        opening = _best_and_worst(rows)
    else:
        opening = _headline(points)
    return opening, [*opening, *_details(verdicts, rows)]


def _best_and_worst(rows: list[Row]) -> list[str]:
    """Return the headline of a sweep with one strategy at each point."""
    if len({(row.metric, row.statistic) for row in rows}) > 1:
        return ["The points are ranked by different measures, so none is the best."]
    failed = sum(row.has_failed for row in rows)
    text = [f"At {failed:,} of {len(rows):,} points, the run diverged or blew up."] * bool(failed)
    sound = sorted((row for row in rows if not row.has_failed), key=lambda row: row.rank)
    if sound[0].rank == sound[-1].rank:
        return [
            *text,
            f"Every {'other ' * bool(failed)}point ends with {score_in_words(sound[0])}.",
        ]
    for end, row in (("best", sound[0]), ("worst", sound[-1])):
        where = f"{'other ' * bool(failed)}point is {row.point_name}"
        text.append(f"The {end} {where}, with {score_in_words(row)}.")
    return text


def _headline(points: list[tuple[Verdict, Standing]]) -> list[str]:
    """Return who wins how often, and what happens at the point that tells most."""

    def interest(point: tuple[Verdict, Standing]) -> tuple[float, ...]:
        verdict, standing = point
        second = standing.runner_up
        ratio = 0 if second is None else standing.versus[second].ratio
        facts = not verdict.failed, verdict.winner, verdict.trains_faster
        return *map(bool, facts), ratio if ratio < math.inf else 0

    verdict, standing = max(points, key=interest)
    tally, where = _tally([each for each, _ in points], standing.leader), point_name(verdict.point)
    told, advice = verdict.headline[1 if verdict.winner else 0], verdict.headline[-1]
    if verdict.winner and all(1 < each.lead < math.inf for each, _ in points if each.winner):
        where += f", where {verdict.winner} has the largest clear lead ({times(verdict.lead)})"
    if verdict.winner:
        advice = (
            fairer_race(standing)
            or "Next, see in the report's charts how the lead changes from point to point."
        )
    return [tally, f"At {where}, {told[0].lower()}{told[1:]}", advice]


def _tally(verdicts: list[Verdict], row: Row) -> str:
    total, failed = len(verdicts), sum(verdict.failed for verdict in verdicts)
    wins = Counter(verdict.winner for verdict in verdicts if verdict.winner).most_common()
    open_ = total - failed - sum(count for _, count in wins)
    if open_ == total:
        return "No strategy is clearly ahead at any point of the sweep."
    if wins and wins[0][1] == total:
        return f"{wins[0][0]} wins at all {total:,} points {scope(row)}."
    parts = [f"{label} wins at {counted(count, 'point')}" for label, count in wins]
    parts += [f"none is clearly ahead at {counted(open_, 'point')}"] * bool(open_)
    parts += [f"{FAILED} at {counted(failed, 'point')}"] * bool(failed)
    return f"Of the sweep's {total:,} points, {joined(parts, len(parts))}."


def _details(verdicts: list[Verdict], rows: list[Row]) -> Iterator[str]:
    for label, count in Counter(v.winner for v in verdicts if v.winner).most_common():
        if count <= _POINTS_LISTED and count < len(verdicts):
            points = [point_name(v.point) for v in verdicts if v.winner == label]
            yield f"{label} wins at {' and at '.join(points)}."
    if faster := Counter(v.trains_faster for v in verdicts if v.trains_faster).most_common():
        each = [f"{label} trains faster at {counted(count, 'point')}" for label, count in faster]
        yield f"Where the held-out rows name no winner, {joined(each, len(each))}."
    if len(rows) > len(verdicts):
        for label, count in Counter(row.label for row in rows if row.has_failed).items():
            yield f"{label} diverged or blew up at {count:,} of {len(verdicts):,} points."
    winners = {point_name(verdict.point): verdict.winner for verdict in verdicts}
    best = {row.point_name: row.rank for row in rows if row.label == winners[row.point_name]}
    losers = [row for row in rows if row.rank > best.get(row.point_name, row.rank)]
    yield from remarks.on_bias(losers, ", at the points that a strategy loses,")
    yield from remarks.on_tuning(rows)
