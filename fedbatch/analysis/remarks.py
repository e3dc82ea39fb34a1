"""What a verdict says besides who wins: how sure that is, how fair, and at what cost."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from operator import attrgetter

from fedbatch.analysis.phrases import joined
from fedbatch.base.numbers import byte_size, counted, duration, one_in, short
from fedbatch.metrics.metric import SUBOPTIMALITY
from fedbatch.results.settings import in_words
from fedbatch.results.summary import Comparison, Row
from fedbatch.results.table import metric_text

_MOST_EXPLAINED = 4
_RARE = 1e-4
"""The largest δ whose tail the verdict tells."""


def on_lead(leader: Row, rival: Row, comparison: Comparison) -> Iterator[str]:
    """Yield the lead over the runner-up, where its interval covers more than the trials' noise."""
    lead, instances, rows = comparison.lead, leader.instances, leader.held_out_rows
    if not ((instances > 1 or rows) and lead and math.isfinite(lead.low)):
        return
    if comparison.verdict in ("same_algorithm", "within_rounding"):
        return
    text = f"The lead of {leader.label} over {rival.label} is {short(lead.value)}, with the 95% interval "
    text += f"[{short(lead.low)}, {short(lead.high)}]"
    if instances > 1:
        text += f", and it is ahead on {comparison.wins:,} of {instances:,} instances"
    if rows:
        text += f". That interval allows for the luck of the draw in {counted(rows, leader.measured_on + ' row')}"
    yield f"{text}."


def far_tail(row: Row) -> tuple[float, float] | None:
    """Return the δ and the value of a row's furthest known tail, if that is a rare run's."""
    tails = ((tail.delta, *row.quantile(tail)) for tail in row.ranked.tail if tail.delta <= _RARE)
    return min(((delta, value) for delta, value, basis in tails if basis), default=None)


def on_far_tail(rows: list[Row]) -> Iterator[str]:
    """Yield what the rarest run is that the best of these rows knows, and where each ends in it."""
    if not (far := far_tail(rows[0])):
        return
    ends = [
        f"{'about ' * (basis == 'estimate')}{metric_text(row.metric, value)} for {row.label}"
        for row in rows
        for tail in row.ranked.tail
        for value, basis in [row.quantile(tail)]
        if tail.delta == far[0] and basis and row.metric == rows[0].metric
    ]
    yield (
        f"The worst run in {one_in(far[0])} is the result that only one run in {one_in(far[0])} "
        f"does worse than. It is {joined(ends)}."
    )


def on_bias(rows: list[Row], where: str = "") -> Iterator[str]:
    """Yield how much of each strategy's error is bias, over its rows."""
    shares: dict[str, list[float]] = {}
    for row in rows:
        parts = row.error if row.metric == SUBOPTIMALITY.name and not row.has_failed else None
        if parts and not row.deterministic and (total := parts.bias + parts.variance) > 0:
            shares.setdefault(row.label, []).append(parts.bias / total)
    clauses = [
        f"{' to '.join(dict.fromkeys(f'{end(own):.0%}' for end in (min, max)))} for {label}"
        for label, own in list(shares.items())[:_MOST_EXPLAINED]
    ]
    if clauses:
        yield (
            f"The share of bias in the error{where} is {joined(clauses)}. Bias is an offset that all "
            "runs share, and the rest is variance, the scatter that noise adds."
        )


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
        yield f"{row.label} counted {short(row.discarded)} messages a trial as zero, since they were not finite."
    yield from _on_first_to_target(rows, attrgetter("bytes"), "with the fewest bytes", byte_size)
    yield from _on_first_to_target(
        rows, attrgetter("seconds"), "in the least modelled time", duration
    )
    yield from (f"Tuning has turned {row.label} into {row.became}." for row in rows if row.became)
    yield from on_tuning(rows)


def on_tuning(rows: list[Row]) -> Iterator[str]:
    """Yield which data tuning used, the keys that it left out, and those that ended on an edge."""

    def listed(opening: str, keys_of: Callable[[Row], Iterable[str]]) -> Iterator[str]:
        found: dict[str, dict[str, None]] = {}
        for row in rows:
            found.setdefault(row.label, {}).update(dict.fromkeys(keys_of(row)))
        if parts := [f"{label} ({', '.join(keys)})" for label, keys in found.items() if keys]:
            yield f"{opening}: {joined(parts, len(parts))}."

    def on_edge(row: Row) -> list[str]:
        return [name for name, key in row.tuning.keys.items() if key.on_edge] if row.tuning else []

    tuning = next((row.tuning for row in rows if row.tuning and row.held_out_rows), None)
    if tuning and (count := tuning.validation_rows):
        yield f"Tuning selected on {counted(count, 'validation row')}, which no strategy trained on."
    elif tuning:
        yield "Tuning selected on the training loss, since the clients have too few rows to set some aside."
    if len({row.label for row in rows}) > 1:
        yield from listed("Some keys were left untuned", lambda row: row.untuned)
    yield from listed("Some keys ended on an edge of the range that tuning searched", on_edge)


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
    feat = f"{in_words(first.metric)} {metric_text(first.metric, target)} {unit}: {written(least)}"
    if following == least:
        yield f"{first.label} and {second.label} reach {feat}."
    else:
        then = f"needs {written(following)}" if following < math.inf else "never does"
        yield f"{first.label} reaches {feat} in the median trial, while {second.label} {then}."
