"""The comparison in words."""

import math
from collections import Counter
from itertools import combinations
from typing import Any

from fedbatch.results.comparisons import Row, score
from fedbatch.results.numbers import counted, number, percent, short, times

_DOUBTS = {
    "same_algorithm": "they are one algorithm at one step",
    "diverged": "both diverged",
    "within_rounding": "they agree to rounding error",
    "within_noise": "the paired trials do not separate them",
    "within_tuning": "the gap is within what tuning can resolve",
}


def judge(rows: dict[int, Row], comparisons: list[dict[str, Any]]) -> dict[str, Any]:
    """The `winner`'s label, if it is clearly ahead of all rivals, and the verdict's `text`.

    Rivals use equally many rounds. Others buy or save communication, and are set beside them.
    """
    rounds, count = Counter(row["K"] for row in rows.values()).most_common(1)[0]
    ranked = sorted(rows, key=lambda index: score(rows[index]))
    rivals = [index for index in ranked if count == 1 or rows[index]["K"] == rounds]
    leader = rows[rivals[0]]
    versus = {
        other: comparison
        for comparison in comparisons
        for one, other in (comparison["cells"], comparison["cells"][::-1])
        if one == rivals[0]
    }
    doubts = [i for i in rivals[1:] if versus[i]["verdict"] not in ("clear", "same_algorithm")]
    beaten = [i for i in rivals[1:] if versus[i]["verdict"] == "clear"]
    won = bool(beaten) and not doubts

    budget = f"After {counted(leader['K'], 'round')}, "
    if score(leader) == math.inf:
        text = ["No strategy wins: each one diverged." if len(rows) > 1 else "The run diverged."]
    elif doubts:
        reason = _DOUBTS[versus[doubts[0]]["verdict"]]
        names = " and ".join(rows[index]["label"] for index in (rivals[0], *doubts))
        text = [f"{budget}there is no clear difference between {names}: {reason}."]
    else:
        text = [f"{budget}{leader['label']} wins."] if won else []
    if score(leader) < math.inf:
        gaps = [f"{rows[index]['label']} {_gap(rows[index], versus[index])}" for index in beaten]
        reached = f"{leader['label']} reaches a {_measure(leader)} of {short(leader['score'])}"
        text.append("; ".join([reached, *gaps]) + ".")
    text += [
        _unequal_rounds(rows[index], leader, versus[index], index in rivals)
        for index in ranked
        if rows[index]["K"] != leader["K"]
    ]
    for first, second in combinations(rows.values(), 2):
        if first["minibatch_size"] and first["minibatch_size"] == second["minibatch_size"]:
            text.append(
                f"{first['label']} and {second['label']} are the same algorithm, not rivals: "
                f"minibatch SGD that syncs every {counted(first['minibatch_size'], 'sample')}."
            )
    text += [note for row in rows.values() for note in _troubles(row)]
    return {"point": leader["point"], "winner": leader["label"] if won else None, "text": text}


def _measure(row: Row) -> str:
    statistic = row["statistic"]
    name = statistic if isinstance(statistic, str) else f"{percent(statistic)} quantile of"
    return f"{name} {row['metric']}"


def _gap(row: Row, comparison: dict[str, Any]) -> str:
    if score(row) == math.inf:
        return "diverged"
    ratio = number(comparison["ratio"])
    if not math.isfinite(ratio):
        return f"ends at {short(row['score'])}"
    return f"ends {times(ratio)} higher"


def _unequal_rounds(row: Row, leader: Row, comparison: dict[str, Any], reported: bool) -> str:
    text = f"Rounds are unequal: {row['label']} uses {row['K']:,}, not {leader['K']:,}"
    if reported or score(leader) == math.inf:
        return f"{text}."
    if comparison["verdict"] != "clear":
        return f"{text}, with no clear difference from {leader['label']}."
    if score(row) < score(leader):
        return f"{text}, and ends lower than {leader['label']}, at {short(row['score'])}."
    return f"{text}, and {_gap(row, comparison)}."


def _troubles(row: Row) -> list[str]:
    if row["diverged"]:
        return [
            f"{row['label']} diverged in {row['diverged']:,} of {counted(row['trials'], 'trial')}."
        ]
    return []
