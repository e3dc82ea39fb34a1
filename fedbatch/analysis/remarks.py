"""What a verdict says besides who wins: how sure that is, how fair, and at what cost."""

import math
from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Literal

from fedbatch.base.numbers import byte_size, counted, duration, number, short
from fedbatch.results.ranking import all_trials, has_failed
from fedbatch.results.summary import Comparison, Row

_EXPLAINED = 4
_PARTS = {
    "bias": "Bias is an offset that all runs share, as from client drift or too few rounds.",
    "variance": "Variance is the scatter that noise adds.",
}


def lead(leader: Row, rival: Row, comparison: Comparison) -> list[str]:
    """Return the lead over the runner-up across instances."""
    found = comparison["lead"]
    if leader["instances"] == 1 or not (found and math.isfinite(number(found["low"]))):
        return []
    return [
        f"Its lead over {rival['label']} is {short(found['value'])}, with the 95% interval "
        f"[{short(found['low'])}, {short(found['high'])}], and it is ahead on {comparison['wins']:,} of "
        f"{leader['instances']:,} instances."
    ]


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
    """Return which keys were not tuned, and which ended on an edge of their range."""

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
        *listed("Left untuned", lambda row: row["untuned"] if compared else []),
        *listed("Ended on an edge of the range searched", edges),
    ]


def _kinship(first: Row, second: Row) -> list[str]:
    if not first["minibatch_size"] or first["minibatch_size"] != second["minibatch_size"]:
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
