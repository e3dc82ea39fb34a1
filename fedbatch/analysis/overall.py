"""The verdict on a whole run, from those on its points."""

from collections import Counter

from fedbatch.analysis import remarks
from fedbatch.analysis.verdict import FAILED, scope, score_in_words
from fedbatch.base.numbers import counted
from fedbatch.results.settings import point_name
from fedbatch.results.summary import Comparison, Row, Verdict

_POINTS_LISTED = 6


def overall(verdicts: list[Verdict], rows: list[Row], comparisons: list[Comparison]) -> list[str]:
    """Return the one point's verdict, or a count of who wins where."""
    if len(verdicts) == 1:
        return verdicts[0].text
    text = _tally(verdicts, rows)
    if too_few := [comparison for comparison in comparisons if comparison.has_too_few]:
        text += remarks.on_more_trials(rows[too_few[0].cells[0]], too_few)
    if faster := Counter(v.trains_faster for v in verdicts if v.trains_faster).most_common():
        each = (f"{label} trains faster at {counted(count, 'point')}" for label, count in faster)
        text.append(f"Where the held-out rows name no winner, {', '.join(each)}.")
    if len(rows) > len(verdicts):
        for label, count in Counter(row.label for row in rows if row.has_failed).items():
            text.append(f"{label} diverged or blew up at {count:,} of {len(verdicts):,} points.")
    winners = {point_name(verdict.point): verdict.winner for verdict in verdicts}
    best = {row.point_name: row.rank for row in rows if row.label == winners[row.point_name]}
    losers = [row for row in rows if row.rank > best.get(row.point_name, row.rank)]
    text += [f"At the points lost, {reason}" for reason in remarks.on_bias(losers)]
    return [*text, *remarks.on_tuning(rows)]


def _tally(verdicts: list[Verdict], rows: list[Row]) -> list[str]:
    total, failed = len(verdicts), sum(verdict.failed for verdict in verdicts)
    if failed == total:
        return [f"At all {total:,} points, {FAILED}."]
    if len(rows) == total:  # one strategy a point
        if len({(row.metric, row.statistic) for row in rows}) > 1:
            return ["The points are ranked by different measures, so none is the best."]
        text = [f"At {failed:,} of {total:,} points, the run diverged or blew up."] * bool(failed)
        for end, pick in (("best", min), ("worst", max)):
            row = pick((row for row in rows if not row.has_failed), key=lambda row: row.rank)
            where = f"{'other ' * bool(failed)}point is {row.point_name}"
            text.append(f"The {end} {where}, with {score_in_words(row)}.")
        return text
    winners = Counter(verdict.winner for verdict in verdicts if not verdict.failed)
    if len(winners) == 1 and not failed:
        (winner,) = winners
        if winner:
            return [f"{winner} wins at all {total:,} points, {scope(rows[0])}."]
        return [f"No strategy is clearly ahead at any of the {total:,} points."]
    tally = [f"{label} wins at {count:,}" for label, count in winners.most_common() if label]
    tally += [f"none is clearly ahead at {winners[None]:,}"] * bool(winners[None])
    tally += [f"{FAILED} at {failed:,}"] * bool(failed)
    text = [f"Of {total:,} points, {', '.join(tally)}, {scope(rows[0])}."]
    for label, count in winners.most_common():
        points = [point_name(v.point) for v in verdicts if v.winner == label]
        if label and count <= _POINTS_LISTED:
            text.append(f"{label} wins at: {'; '.join(points)}.")
    return text
