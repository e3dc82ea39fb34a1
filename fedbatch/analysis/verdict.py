"""The comparison in words."""

import math
from collections import Counter
from collections.abc import Callable

from fedbatch.analysis import remarks
from fedbatch.base.numbers import counted, number, percent, short, times
from fedbatch.base.statistics import MISS
from fedbatch.results.ranking import DOUBTS, has_failed, is_better_higher, rank, score
from fedbatch.results.summary import Comparison, Row, Verdict

FAILED = "every strategy diverged or blew up"


def judge(
    rows: dict[int, Row],
    comparisons: list[Comparison],
    K: int,
    on_training: Callable[[dict[int, Row]], tuple[str | None, str]],
) -> Verdict:
    """Return the `winner`'s label, if it is clearly ahead of all rivals, and the verdict's `text`.

    K is the scenario's. Strategies that buy or save communication are set beside the rivals.
    `on_training` returns who of some cells trains faster, and the sentence on that.
    """
    ranked = sorted(rows, key=lambda cell: rank(rows[cell]))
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
    budget, text, faster = f"After {counted(leader['K'], 'round')}, ", [], None
    failed = all(map(has_failed, rows.values()))
    if has_failed(leader) and (rivals or failed):
        text.append(
            f"{budget}{FAILED if failed else 'no strategy wins: each one diverged or blew up'}."
        )
    elif doubts:
        tied, tie, settled = _tie(rows, first, doubts, comparisons)
        open_pairs = [versus[cell] for cell in tied]
        text += [budget + tie, *remarks.on_more_trials(leader, open_pairs)]
        sound = {cell: rows[cell] for cell in (first, *tied) if not has_failed(rows[cell])}
        if (
            leader["held_out_rows"]
            and len(sound) > 1
            and not any(map(remarks.has_too_few, open_pairs))
        ):
            faster, sentence = on_training(sound)
            text.append(sentence)
        text += settled
    elif won:
        text.append(f"{budget}{leader['label']} wins {scope(leader)}.")
    elif len(rows) > 1 and not rivals:
        text.append(
            "No two strategies use equally many rounds, so this is a trade-off and none wins."
        )
    if not has_failed(leader):
        reached = f"{leader['label']} reaches {score_in_words(leader)}"
        gaps = [
            f"{rows[cell]['label']} {_gap(rows[cell], versus[cell])}" for cell in doubts + beaten
        ]
        text.append("; ".join([reached, *gaps]) + ".")
        text += remarks.why([rows[cell] for cell in beaten[:3]], [leader] * bool(beaten))
        text += [
            note for cell in rivals[:1] for note in remarks.lead(leader, rows[cell], versus[cell])
        ]
    text += [
        f"In the typical {unit}, though, {rows[cell]['label']} {_ends_better(leader)}."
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
        "trains_faster": faster,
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
) -> tuple[list[int], str, list[str]]:
    """Return who ties with the leader, the words for that, and for each doubt that another settles."""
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
    reasons = reasons.replace("the held-out", f"the {rows[first]['measured_on']}")
    return (
        tied,
        f"there is no clear difference between {rows[first]['label']} and {names} {scope(rows[first])}: {reasons}.",
        settled,
    )


def scope(row: Row) -> str:
    return f"over {row['instances']:,} instances" if row["instances"] > 1 else "on this split"


def score_in_words(row: Row) -> str:
    statistic = row["statistic"]
    if isinstance(statistic, str):
        where = "on average" if statistic == "mean" else "in the median"
    else:
        higher = is_better_higher(row, row["metric"])
        where = f"at the {percent(1 - statistic if higher else statistic)} quantile"
    return f"{row['metric']} {short(row['score'])} {where}"


def _ends_better(row: Row) -> str:
    return "ends higher" if is_better_higher(row, row["metric"]) else "ends lower"


def _gap(row: Row, comparison: Comparison) -> str:
    if math.isinf(score(row)) or (row["diverged"] and has_failed(row)):
        return "diverged"
    if row["blew_up"] and has_failed(row):
        return "blew up"
    ratio = number(comparison["ratio"])
    if not 1.01 < ratio < math.inf or is_better_higher(row, row["metric"]):
        return f"ends at {short(row['score'])}"
    return f"ends {times(ratio)} higher"


def _unequal_rounds(row: Row, leader: Row, comparison: Comparison, reported: bool) -> str:
    text = f"Rounds are unequal: {row['label']} uses {row['K']:,}, not {leader['K']:,}"
    if reported or math.isinf(score(leader)):
        return f"{text}."
    if comparison["verdict"] != "clear":
        return f"{text}, with no clear difference from {leader['label']}."
    if rank(row) < rank(leader):
        return f"{text}, and {_ends_better(row)} than {leader['label']}, at {short(row['score'])}."
    return f"{text}, and {_gap(row, comparison)}."
