"""What a verdict says besides who wins: how sure that is, how fair, and at what cost."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from operator import attrgetter

from fedbatch.base.numbers import byte_size, counted, duration, short
from fedbatch.metrics.metric import SUBOPTIMALITY
from fedbatch.results.summary import FEWEST_TRIALS, Comparison, Row

_MOST_EXPLAINED = 4
_PARTS = {
    "bias": "Bias is an offset that all runs share, as from client drift or too few rounds.",
    "variance": "Variance is the scatter that noise adds.",
}


def on_lead(leader: Row, rival: Row, comparison: Comparison) -> Iterator[str]:
    """Yield the lead over the runner-up, where its interval covers more than the trials' noise."""
    lead, instances, rows = comparison.lead, leader.instances, leader.held_out_rows
    if not ((instances > 1 or rows) and lead and math.isfinite(lead.low)):
        return
    if comparison.verdict in ("same_algorithm", "within_rounding"):
        return
    text = f"Its lead over {rival.label} is {short(lead.value)}, with the 95% interval "
    text += f"[{short(lead.low)}, {short(lead.high)}]"
    if instances > 1:
        text += f", and it is ahead on {comparison.wins:,} of {instances:,} instances"
    if rows:
        text += f". That interval allows for the luck of the draw in {counted(rows, leader.measured_on + ' row')}"
    yield f"{text}."


def on_more_trials(row: Row, comparisons: list[Comparison]) -> Iterator[str]:
    """Yield how many trials or instances would settle these comparisons, if some number may."""
    if row.leaves_out:  # there are no more clients to be had
        return
    unit, count = ("instance", row.instances) if row.instances > 1 else ("trial", row.trials)
    needed = [comparison.needed for comparison in comparisons if comparison.needed]
    if any(comparison.has_too_few for comparison in comparisons):
        opening = f"{counted(count, unit)} {'are' if count > 1 else 'is'} too few, so a lead gets no interval."
        if count == 1 or not needed:
            yield f"{opening} Set `{unit}s: {FEWEST_TRIALS}` or more."
        else:
            yield f"{opening} At this spread, `{unit}s: {max(needed)}` would do."
    elif len(needed) == len(comparisons):
        yield f"If the lead is real, about {max(needed):,} {unit}s would show it."


def on_bias(rows: list[Row]) -> Iterator[str]:
    """Yield whether each strategy's error is mostly bias or variance, over its rows."""
    shares: dict[str, list[float]] = {}
    for row in rows:
        parts = row.error if row.metric == SUBOPTIMALITY.name and not row.has_failed else None
        if parts and not row.deterministic and (total := parts.bias + parts.variance) > 0:
            shares.setdefault(row.label, []).append(parts.bias / total)
    clauses, used = [], {}
    for label, own in list(shares.items())[:_MOST_EXPLAINED]:
        part = "bias" if min(own) + max(own) >= 1 else "variance"
        own = own if part == "bias" else [1 - share for share in own]
        low, high = f"{min(own):.0%}", f"{max(own):.0%}"
        clauses.append(f"{label}'s error is {low if low == high else f'{low} to {high}'} {part}")
        used[part] = _PARTS[part]
    if clauses:
        yield f"{'; '.join(clauses)}. {' '.join(used.values())}"


def on_point(rows: list[Row]) -> Iterator[str]:
    """Yield the remarks on one point's strategies."""
    for first, second in combinations(rows, 2):
        yield from _on_same_algorithm(first, second)
    for row in rows:
        if count := row.diverged or row.blew_up:
            verb = "diverged" if row.diverged else "blew up"
            yield f"{row.label} {verb} in {count:,} of {counted(row.all_trials, 'trial')}."
        elif row.has_failed:
            yield f"{row.label} blew up: it ends far above the {short(row.start)} it began at."
    for row in (row for row in rows if row.discarded):
        yield f"{row.label} took {short(row.discarded)} messages a trial for zero, as they were not finite."
    yield from _on_first_to_target(rows, attrgetter("bytes"), "in bytes", byte_size)
    yield from _on_first_to_target(rows, attrgetter("seconds"), "in modelled time", duration)
    yield from (f"Tuning has turned {row.label} into {row.became}." for row in rows if row.became)
    yield from on_tuning(rows)


def on_tuning(rows: list[Row]) -> Iterator[str]:
    """Yield which data tuning used, the keys that it left out, and those that ended on an edge."""

    def listed(opening: str, keys_of: Callable[[Row], Iterable[str]]) -> Iterator[str]:
        found: dict[str, dict[str, None]] = {}
        for row in rows:
            found.setdefault(row.label, {}).update(dict.fromkeys(keys_of(row)))
        if parts := [f"{', '.join(keys)} of {label}" for label, keys in found.items() if keys]:
            yield f"{opening}: {'; '.join(parts)}."

    def on_edge(row: Row) -> list[str]:
        return [name for name, key in row.tuning.keys.items() if key.on_edge] if row.tuning else []

    tuning = next((row.tuning for row in rows if row.tuning and row.held_out_rows), None)
    if tuning and (count := tuning.validation_rows):
        yield f"Tuning selected on {counted(count, 'validation row')}, which no strategy trained on."
    elif tuning:
        yield "Tuning selected on the training loss, since the clients have too few rows to set some aside."
    if len({row.label for row in rows}) > 1:
        yield from listed("Left untuned", lambda row: row.untuned)
    yield from listed("Ended on an edge of the range searched", on_edge)


def _on_same_algorithm(first: Row, second: Row) -> Iterator[str]:
    if not first.minibatch_size or first.minibatch_size != second.minibatch_size:
        return
    if first.H * first.K != second.H * second.K:  # one runs for longer
        return
    if first.became or second.became:  # which has a remark of its own
        return
    steps = attrgetter("step", "schedule", "output")
    yield (
        f"{first.label} and {second.label} are the same algorithm"
        f"{', not rivals' if steps(first) == steps(second) else ' with different steps or outputs'}: "
        f"minibatch SGD that syncs every {counted(first.minibatch_size, 'sample')}."
    )


def _on_first_to_target(
    rows: list[Row], cost: Callable[[object], float], unit: str, written: Callable[[float], str]
) -> Iterator[str]:
    """Yield who reaches the target first, in a cost in which the strategies differ."""
    spent = list(map(cost, rows))
    costs = [(cost(r.to_target.median), r, r.to_target.target) for r in rows if r.to_target]
    costs.sort(key=lambda each: each[0])
    differ = max(spent) > 1.02 * min(spent) or rows[0].budget  # or else rounds tell the same
    if len(costs) < 2 or not differ or not 0 < costs[0][0] < math.inf:
        return
    (least, first, target), (following, second, _) = costs[:2]
    feat = f"{first.metric} {short(target)} first {unit}, after {written(least)}"
    if following == least:
        yield f"{first.label} and {second.label} reach {feat}."
    else:
        then = f"needs {written(following)}" if following < math.inf else "never does"
        yield f"{first.label} reaches {feat} in the median trial; {second.label} {then}."
