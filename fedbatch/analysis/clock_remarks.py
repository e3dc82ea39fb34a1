"""What the verdict says of time: how each strategy spent it, and whom that favoured."""

import itertools
import math
from collections.abc import Iterator

from fedbatch.base.numbers import counted, short, times
from fedbatch.results.summary import ClientShares, Row

_WORTH_SAYING = 0.05
"""The share of the work, or of the weight, from which a departure is told."""
_MOST_TOLD = 6
_MESSAGES_TO_TELL = 4000
"""The messages among which a random choice of clients no longer favours either half by a tenth."""


def on_clock(rows: list[Row]) -> Iterator[str]:
    """Yield the remarks on one point's strategies, which are given with the best first."""
    sound = [row for row in rows if not row.has_failed]
    if rows[0].budget:
        yield from (
            _on_tuned_turns(row) for row in sound[:1] if row.tuned.keys() & {"H", "deadline"}
        )
    yield from on_unequal_samples(rows)
    yield from itertools.islice((text for row in sound for text in _on_clients(row)), _MOST_TOLD)
    leaning = {row.label: row.clients.of_faster_half for row in sound if row.clients}
    if told := {label: s for label, (weight, s) in leaning.items() if s > weight + _WORTH_SAYING}:
        shares = ", ".join(f"{share:.0%} under {label}" for label, share in told.items())
        weight = leaning[next(iter(told))][0]
        yield f"The faster clients have {weight:.0%} of the weight, and count for {shares}."


def _on_clients(row: Row) -> Iterator[str]:
    if row.rounds < 1:
        yield f"{row.label} makes no update at all in {'some trials' if row.rounds else 'that time'}."
    if not (clients := row.clients):
        return
    if row.participants == row.M and (unheard := clients.counted.count(0)):
        yield f"{row.label} never hears from {unheard:,} of the {row.M:,} clients."
    elif (ratio := _favour_of_ties(row, clients)) > 1 + 2 * _WORTH_SAYING:
        yield (
            f"At equal speeds the last clients' messages are always the stale ones, so under {row.label} the first "
            f"half counts {times(ratio)} as much as the second. Tune `staleness`, or let the speeds differ."
        )
    if row.wasted > _WORTH_SAYING:
        yield f"{row.label} wastes {row.wasted:.0%} of its samples on turns that do not count."


def _favour_of_ties(row: Row, clients: ClientShares) -> float:
    """Return how much more the first half of the clients counts, where only their order can explain that."""
    messages, half = row.rounds * row.options.get("buffer", 0), row.M // 2
    are_tied = len(set(clients.speed)) == 1 and math.isclose(row.samples, messages * row.H)
    is_chance = row.participants < row.M and messages * row.trials < _MESSAGES_TO_TELL
    if not (half and row.options.get("staleness") and are_tied) or is_chance:
        return 1.0
    first, second = (
        sum(clients.counted[s]) / sum(clients.weight[s]) for s in (slice(half), slice(half, None))
    )
    return first / second if second else 1.0


def _on_tuned_turns(row: Row) -> str:
    rounds = counted(row.K, "update" if "buffer" in row.options else "round")
    if "deadline" in row.tuned:
        return (
            f"{row.label} is tuned to a deadline of {short(row.tuned['deadline'])} s: "
            f"{rounds}, with {counted(row.H, 'sample')} for the mean client."
        )
    return f"{row.label} is tuned to H = {row.H:,}, which gives {rounds}."


def on_unequal_samples(rows: list[Row]) -> Iterator[str]:
    """Yield a warning where a budget of samples, or equally many rounds, gave far from equally much work."""
    if not (budget := rows[0].budget):
        rows = [row for row in rows if row.K == rows[0].K]
        if len({(row.H, row.options.get("buffer")) for row in rows}) == 1:
            return
    elif budget.unit == "seconds":
        return
    fewest, most = (pick(rows, key=lambda row: row.samples) for pick in (min, max))
    if fewest.samples >= (1 - _WORTH_SAYING) * most.samples:
        return
    gap = (
        f"{fewest.label} draws {fewest.samples:,.0f} samples, and {most.label} {most.samples:,.0f}"
    )
    if budget:
        yield f"The budget is not spent equally: {gap}."
    else:
        yield f"Equal rounds are not equal work here: {gap}."
