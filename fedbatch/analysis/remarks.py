"""What a verdict says besides who wins: how sure that is, how fair, and at what cost."""

import math
from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Literal

from fedbatch.base.numbers import byte_size, counted, duration, number, short
from fedbatch.results.ranking import FEWEST_TRIALS, all_trials, has_failed
from fedbatch.results.summary import Comparison, Row

_EXPLAINED = 4
_PARTS = {
    "bias": "Bias is an offset that all runs share, as from client drift or too few rounds.",
    "variance": "Variance is the scatter that noise adds.",
}


def lead(leader: Row, rival: Row, comparison: Comparison) -> list[str]:
    """Return the lead over the runner-up, where it counts more chance than the table's errors do."""
    found, instances, rows = comparison["lead"], leader["instances"], leader["held_out_rows"]
    if not ((instances > 1 or rows) and found and math.isfinite(number(found["low"]))):
        return []
    if comparison["verdict"] in ("same_algorithm", "within_rounding"):
        return []
    text = f"Its lead over {rival['label']} is {short(found['value'])}, with the 95% interval "
    text += f"[{short(found['low'])}, {short(found['high'])}]"
    if instances > 1:
        text += f", and it is ahead on {comparison['wins']:,} of {instances:,} instances"
    if rows:
        text += f". That interval allows for the luck of the draw in {counted(rows, leader['measured_on'] + ' row')}"
    return [f"{text}."]


def has_too_few(comparison: Comparison) -> bool:
    return comparison["verdict"] in ("too_few_trials", "too_few_instances")


def on_more_trials(row: Row, comparisons: list[Comparison]) -> list[str]:
    """Return how many trials or instances would settle these comparisons, if some number may."""
    unit = "instance" if row["instances"] > 1 else "trial"
    count, needed = (
        row["instances" if row["instances"] > 1 else "trials"],
        [c["needed"] for c in comparisons],
    )
    known = [each for each in needed if each]
    if not any(map(has_too_few, comparisons)):
        if len(known) < len(needed):
            return []
        return [f"If the lead is real, about {max(known):,} {unit}s would show it."]
    opening = f"{counted(count, unit)} {'are' if count > 1 else 'is'} too few, so a lead gets no interval."
    if count == 1 or not known:
        return [f"{opening} Set `{unit}s: {FEWEST_TRIALS}` or more."]
    return [f"{opening} At this spread, `{unit}s: {max(known)}` would do."]


def why(losers: list[Row], winners: list[Row]) -> list[str]:
    """Return what the errors are made of, for each strategy over the rows given for it."""
    shares: dict[str, list[float]] = {}
    for row in (*losers, *winners):
        parts = row["error"] if row["metric"] == "suboptimality" and not has_failed(row) else None
        if parts and not row["deterministic"] and (total := sum(map(number, parts.values()))) > 0:
            shares.setdefault(row["label"], []).append(number(parts["bias"]) / total)
    clauses, used = [], {}
    for label, own in list(shares.items())[:_EXPLAINED]:
        part = "bias" if min(own) + max(own) >= 1 else "variance"
        low, high = (
            f"{end(s if part == 'bias' else 1 - s for s in own):.0%}" for end in (min, max)
        )
        clauses.append(f"{label}'s error is {low if low == high else f'{low} to {high}'} {part}")
        used[part] = _PARTS[part]
    return [f"{'; '.join(clauses)}. {' '.join(used.values())}"] * bool(clauses)


def on(rows: list[Row]) -> list[str]:
    """Return the remarks on one point's strategies."""
    return [
        *(note for pair in combinations(rows, 2) for note in _kinship(*pair)),
        *(note for row in rows for note in _troubles(row)),
        *(
            f"{row['label']} took {short(row['discarded'])} messages a trial for zero, as they were not finite."
            for row in rows
            if row["discarded"]
        ),
        *_first_to_target(rows, "bytes", "in bytes", byte_size),
        *_first_to_target(rows, "seconds", "in modelled time", duration),
        *(
            f"Tuning has turned {row['label']} into {row['became']}."
            for row in rows
            if row["became"]
        ),
        *on_tuning(rows),
    ]


def on_tuning(rows: list[Row]) -> list[str]:
    """Return the rows that tuning used, which keys were not tuned, and which ended on an edge of their range."""

    def listed(opening: str, keys_of: Callable[[Row], Iterable[str]]) -> list[str]:
        found: dict[str, dict[str, None]] = {}
        for row in rows:
            found.setdefault(row["label"], {}).update(dict.fromkeys(keys_of(row)))
        parts = [f"{', '.join(keys)} of {label}" for label, keys in found.items() if keys]
        return [f"{opening}: {'; '.join(parts)}."] * bool(parts)

    def edges(row: Row) -> list[str]:
        return (
            [name for name, key in row["tuning"]["keys"].items() if key["on_edge"]]
            if row["tuning"]
            else []
        )

    compared = len({row["label"] for row in rows}) > 1
    return [
        *list(dict.fromkeys(filter(None, map(_tuned_on, rows))))[:1],
        *listed("Left untuned", lambda row: row["untuned"] if compared else []),
        *listed("Ended on an edge of the range searched", edges),
    ]


def _tuned_on(row: Row) -> str | None:
    if not (row["tuning"] and row["held_out_rows"]):
        return None
    if rows := row["tuning"]["validation_rows"]:
        return (
            f"Tuning selected on {counted(rows, 'validation row')}, which no strategy trained on."
        )
    return "Tuning selected on the training loss, since the clients have too few rows to set some aside."


def _kinship(first: Row, second: Row) -> list[str]:
    if not first["minibatch_size"] or first["minibatch_size"] != second["minibatch_size"]:
        return []
    if first["became"] or second["became"]:  # which has a remark of its own
        return []
    steps_differ = any(first[key] != second[key] for key in ("step", "schedule", "output"))
    return [
        f"{first['label']} and {second['label']} are the same algorithm"
        f"{' with different steps or outputs' if steps_differ else ', not rivals'}: "
        f"minibatch SGD that syncs every {counted(first['minibatch_size'], 'sample')}."
    ]


def _troubles(row: Row) -> list[str]:
    if row["diverged"]:
        return [
            f"{row['label']} diverged in {row['diverged']:,} of {counted(all_trials(row), 'trial')}."
        ]
    if row["blew_up"]:
        return [
            f"{row['label']} blew up in {row['blew_up']:,} of {counted(all_trials(row), 'trial')}."
        ]
    if has_failed(row):
        return [f"{row['label']} blew up: it ends far above the {short(row['start'])} it began at."]
    return []


def _first_to_target(
    rows: list[Row], cost: Literal["bytes", "seconds"], unit: str, written: Callable[[float], str]
) -> list[str]:
    """Return who reaches the target first in a cost in which the strategies differ."""
    spent = [number(row[cost]) for row in rows]
    targets = [(row["to_target"], row) for row in rows if row["to_target"]]
    reaching = [(number(target["median"][cost]), row) for target, row in targets]
    reaching.sort(key=lambda pair: pair[0])
    if len(reaching) < 2 or not max(spent) > 1.02 * min(spent) or not 0 < reaching[0][0] < math.inf:
        return []
    (least, first), (following, second) = reaching[:2]
    target = f"{first['metric']} {short(targets[0][0]['target'])}"
    if following == least:
        return [
            f"{first['label']} and {second['label']} reach {target} first {unit}, after {written(least)}."
        ]
    then = f"needs {written(following)}" if following < math.inf else "never does"
    return [
        f"{first['label']} reaches {target} first {unit}, after {written(least)} in the median trial; "
        f"{second['label']} {then}."
    ]
