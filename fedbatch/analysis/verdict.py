"""The comparison in words."""

import math
from collections import Counter

from fedbatch.analysis import remarks
from fedbatch.base.numbers import counted, number, percent, short, times
from fedbatch.base.statistics import MISS
from fedbatch.results.ranking import DOUBTS, has_failed, score
from fedbatch.results.summary import Comparison, Row, Verdict
from fedbatch.results.table import point_name
from fedbatch.study.metrics import NEGATED, SHORTFALL

_POINTS_LISTED = 6
FAILED = "every strategy diverged or blew up"


def judge(rows: dict[int, Row], comparisons: list[Comparison], K: int) -> Verdict:
    """Return the `winner`'s label, if it is clearly ahead of all rivals, and the verdict's `text`.

    K is the scenario's. Strategies that buy or save communication are set beside the rivals.
    """
    ranked = sorted(rows, key=lambda cell: score(rows[cell]))
    first, *rivals = _rivals(rows, ranked, K)
    leader = rows[first]
    versus = {
        other: comparison
        for comparison in comparisons
        for one, other in (comparison["cells"], comparison["cells"][::-1])
        if one == first
    }
    doubts = [cell for cell in rivals if versus[cell]["verdict"] not in ("clear", "same_algorithm")]
    beaten = [cell for cell in rivals if versus[cell]["verdict"] == "clear"]
    won = bool(beaten) and not doubts and not has_failed(leader)

    unit = "instance" if leader["instances"] > 1 else "trial"
    budget, text = f"After {counted(leader['K'], 'round')}, ", []
    failed = all(map(has_failed, rows.values()))
    if has_failed(leader) and (rivals or failed):
        text.append(
            f"{budget}{FAILED if failed else 'no strategy wins: each one diverged or blew up'}."
        )
    elif doubts:
        tie, settled = _tie(rows, first, doubts, comparisons)
        text += [budget + tie, *settled]
    elif won:
        text.append(f"{budget}{leader['label']} wins {scope(leader)}.")
    elif len(rows) > 1 and not rivals:
        text.append(
            "No two strategies use equally many rounds, so this is a trade-off and none wins."
        )
    if not has_failed(leader):
        reached = f"{leader['label']} reaches {_standing(leader)}"
        gaps = [
            f"{rows[cell]['label']} {_gap(rows[cell], versus[cell])}" for cell in doubts + beaten
        ]
        text.append("; ".join([reached, *gaps]) + ".")
        text += remarks.why([rows[cell] for cell in beaten[:3]], [leader] * bool(beaten))
        text += [
            note for cell in rivals[:1] for note in remarks.lead(leader, rows[cell], versus[cell])
        ]
    text += [
        f"In the typical {unit}, though, {rows[cell]['label']} ends lower."
        for cell in beaten
        if versus[cell]["p"] < MISS and versus[cell]["losses"] > versus[cell]["wins"]
    ]
    text += [
        _unequal_rounds(rows[cell], leader, versus[cell], cell in rivals)
        for cell in ranked
        if rows[cell]["K"] != leader["K"]
    ]
    text += remarks.on(list(rows.values()))
    winner, lead = (leader["label"], versus[beaten[0]]["ratio"]) if won else (None, None)
    return {
        "point": leader["point"],
        "winner": winner,
        "lead": lead,
        "failed": failed,
        "text": text,
    }


def _rivals(rows: dict[int, Row], ranked: list[int], K: int) -> list[int]:
    """Return the cells that compete, the best first.

    They are those with equal rounds, or else the best of all and any that use more.
    """
    counts = Counter(row["K"] for row in rows.values())
    rounds = K if counts[K] > 1 else counts.most_common(1)[0][0]
    if counts[rounds] > 1:
        return [cell for cell in ranked if rows[cell]["K"] == rounds]
    return ranked if rows[ranked[0]]["K"] == min(counts) else ranked[:1]


def _tie(
    rows: dict[int, Row], first: int, doubts: list[int], comparisons: list[Comparison]
) -> tuple[str, list[str]]:
    """Return the words for a tie with the leader, and for each doubt that another one settles."""
    verdicts = {tuple(pair["cells"]): pair["verdict"] for pair in comparisons}
    tied: list[int] = []
    settled = []
    for cell in doubts:
        if better := [other for other in tied if verdicts[other, cell] == "clear"]:
            settled.append(f"{rows[better[0]]['label']} is clearly ahead of {rows[cell]['label']}.")
        else:
            tied.append(cell)
    names = " or ".join(rows[cell]["label"] for cell in tied)
    reasons = ", or ".join(dict.fromkeys(DOUBTS[verdicts[first, cell]] for cell in tied))
    return (
        f"there is no clear difference between {rows[first]['label']} and {names} {scope(rows[first])}: {reasons}.",
        settled,
    )


def scope(row: Row) -> str:
    return f"over {row['instances']:,} instances" if row["instances"] > 1 else "on this split"


def _standing(row: Row) -> str:
    statistic, words = row["statistic"], {"mean": "on average", "median": "in the median"}
    where = words.get(str(statistic)) or f"at the {percent(float(statistic))} quantile"
    return f"{_metric_name(row)} {_figure(row)} {where}"


def _metric_name(row: Row) -> str:
    return row["metric"].removesuffix(SHORTFALL).removesuffix(NEGATED)


def _figure(row: Row) -> str:
    """Return the score in the terms of the metric that the user named."""
    metric = row["metric"]
    return short(
        1 - score(row)
        if metric.endswith(SHORTFALL)
        else -score(row)
        if metric.endswith(NEGATED)
        else score(row)
    )


def _gap(row: Row, comparison: Comparison) -> str:
    if score(row) == math.inf:
        return "diverged"
    ratio = number(comparison["ratio"])
    if not 1.01 < ratio < math.inf or _metric_name(row) != row["metric"]:
        return f"ends at {_figure(row)}"
    return f"ends {times(ratio)} higher"


def _unequal_rounds(row: Row, leader: Row, comparison: Comparison, reported: bool) -> str:
    text = f"Rounds are unequal: {row['label']} uses {row['K']:,}, not {leader['K']:,}"
    if reported or score(leader) == math.inf:
        return f"{text}."
    if comparison["verdict"] != "clear":
        return f"{text}, with no clear difference from {leader['label']}."
    if score(row) < score(leader):
        return f"{text}, and ends lower than {leader['label']}, at {short(row['score'])}."
    return f"{text}, and {_gap(row, comparison)}."


def overall(verdicts: list[Verdict], rows: list[Row]) -> list[str]:
    """Return the one point's verdict, or a count of who wins where."""
    return (
        verdicts[0]["text"]
        if len(verdicts) == 1
        else [*_tally(verdicts, rows), *_why_they_lose(verdicts, rows), *remarks.on_tuning(rows)]
    )


def _why_they_lose(verdicts: list[Verdict], rows: list[Row]) -> list[str]:
    winners = {point_name(verdict["point"]): verdict["winner"] for verdict in verdicts}
    best = {
        point_name(row["point"]): score(row)
        for row in rows
        if row["label"] == winners[point_name(row["point"])]
    }
    losers = [row for row in rows if score(row) > best.get(point_name(row["point"]), math.inf)]
    return [f"At the points lost, {reason}" for reason in remarks.why(losers, [])]


def _tally(verdicts: list[Verdict], rows: list[Row]) -> list[str]:
    total, failed = len(verdicts), sum(verdict["failed"] for verdict in verdicts)
    if failed == total:
        return [f"At all {total:,} points, {FAILED}."]
    if len(rows) == total:  # one strategy a point
        sound = [row for row in rows if not has_failed(row)]
        ends = {"best": min(sound, key=score), "worst": max(sound, key=score)}
        return [
            *[f"At {failed:,} of {total:,} points, the run diverged or blew up."] * bool(failed),
            *(
                f"The {end} {'other ' * bool(failed)}point is {point_name(r['point'])}, with {_standing(r)}."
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
