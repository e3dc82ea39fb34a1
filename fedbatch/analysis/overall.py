"""The verdict on a whole run, from those on its points."""

from collections import Counter

from fedbatch.analysis import remarks
from fedbatch.analysis.verdict import FAILED, scope, score_in_words
from fedbatch.base.numbers import counted
from fedbatch.results.ranking import has_failed, rank
from fedbatch.results.summary import Comparison, Row, Verdict
from fedbatch.results.table import point_name

_POINTS_LISTED = 6


def overall(verdicts: list[Verdict], rows: list[Row], comparisons: list[Comparison]) -> list[str]:
    """Return the one point's verdict, or a count of who wins where."""
    if len(verdicts) == 1:
        return verdicts[0]["text"]
    too_few = list(filter(remarks.has_too_few, comparisons))
    return [
        *_tally(verdicts, rows),
        *(remarks.on_more_trials(rows[too_few[0]["cells"][0]], too_few) if too_few else []),
        *_faster(verdicts),
        *(_failures(rows, len(verdicts)) if len(rows) > len(verdicts) else []),
        *_why_they_lose(verdicts, rows),
        *remarks.on_tuning(rows),
    ]


def _faster(verdicts: list[Verdict]) -> list[str]:
    counts = Counter(filter(None, (verdict["trains_faster"] for verdict in verdicts)))
    each = [
        f"{label} trains faster at {counted(count, 'point')}"
        for label, count in counts.most_common()
    ]
    return [f"Where the held-out rows name no winner, {', '.join(each)}."] * bool(each)


def _failures(rows: list[Row], points: int) -> list[str]:
    counts = Counter(row["label"] for row in rows if has_failed(row))
    return [
        f"{label} diverged or blew up at {count:,} of {points:,} points."
        for label, count in counts.items()
    ]


def _why_they_lose(verdicts: list[Verdict], rows: list[Row]) -> list[str]:
    winners = {point_name(verdict["point"]): verdict["winner"] for verdict in verdicts}
    best = {name: rank(r) for r in rows if r["label"] == winners[name := point_name(r["point"])]}
    losers = [row for row in rows if rank(row) > best.get(point_name(row["point"]), rank(row))]
    return [f"At the points lost, {reason}" for reason in remarks.why(losers, [])]


def _tally(verdicts: list[Verdict], rows: list[Row]) -> list[str]:
    total, failed = len(verdicts), sum(verdict["failed"] for verdict in verdicts)
    if failed == total:
        return [f"At all {total:,} points, {FAILED}."]
    if len(rows) == total:  # one strategy a point
        sound = [row for row in rows if not has_failed(row)]
        ends = {"best": min(sound, key=rank), "worst": max(sound, key=rank)}
        if len({(row["metric"], row["statistic"]) for row in rows}) > 1:
            return ["The points are ranked by different measures, so none is the best."]
        return [
            *[f"At {failed:,} of {total:,} points, the run diverged or blew up."] * bool(failed),
            *(
                f"The {end} {'other ' * bool(failed)}point is {point_name(r['point'])}, with {score_in_words(r)}."
                for end, r in ends.items()
            ),
        ]
    winners = Counter(verdict["winner"] for verdict in verdicts if not verdict["failed"])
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
        points = [point_name(v["point"]) for v in verdicts if v["winner"] == label]
        if label and count <= _POINTS_LISTED:
            text.append(f"{label} wins at: {'; '.join(points)}.")
    return text
