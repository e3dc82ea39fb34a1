"""The table of results for people, which the terminal and the page both show."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from fedbatch.base.numbers import byte_size, one_in, percent, short
from fedbatch.base.statistics import USUAL_DELTAS
from fedbatch.results.settings import in_words, tuned_text
from fedbatch.results.summary import Row
from fedbatch.results.table import (
    Field,
    also_tuned,
    count_field,
    metric_text,
    number_field,
    shown_metrics,
    text_field,
    trials_text,
)

_UNEQUAL = 1.02


class Column(NamedTuple):
    heading: str
    fields: list[Field]
    is_main: bool
    """Whether a reader needs it at first sight. The others come on request."""
    delta: float | None = None
    """The share of runs beyond it, if it is a tail."""


def in_display_order(rows: list[Row]) -> list[Row]:
    """Return the rows with each baseline below its point's strategies."""
    places = {name: n for n, name in enumerate(dict.fromkeys(row.point_name for row in rows))}
    return sorted(rows, key=lambda row: (row.run or 0, places[row.point_name]))


def result_columns(rows: list[Row]) -> Iterator[Column]:
    """Yield the columns that follow the rows' names. The main ones are in order of importance."""

    def column(heading: str, field_of: Callable[[Row], Field], is_main: bool = False) -> Column:
        return Column(heading, list(map(field_of, rows)), is_main)

    racing = [row for row in rows if not row.is_baseline] or rows
    metrics = dict.fromkeys(row.metric for row in racing)

    def differ(value_of: Callable[[Row], float]) -> bool:
        """Return whether the strategies of some point do."""
        least: dict[str, float] = {}
        for row in racing:
            least[row.point_name] = min(least.get(row.point_name, math.inf), value_of(row))
        return any(value_of(row) > _UNEQUAL * least[row.point_name] for row in racing)

    yield column(" or ".join(map(in_words, metrics)), _score, True)
    if len({row.metric for row in rows}) > 1:
        yield column("measured as", lambda row: text_field(in_words(row.metric)), True)
    if any(row.diverged or row.blew_up for row in rows):
        yield column("failed trials", _failures, True)
    if any(row.privacy for row in rows):
        yield column("ε", _epsilon, True)
        yield column("δ", lambda row: number_field(row.privacy.delta if row.privacy else math.nan))
    for name in shown_metrics(rows):
        if name not in metrics:
            yield column(in_words(name), partial(_mean_of, name), True)
    yield column("rounds", lambda row: count_field(row.rounds), differ(lambda row: row.rounds))
    for delta in dict.fromkeys(tail.delta for row in rows for tail in row.ranked.tail):
        tails = [(row, tail) for row in rows for tail in row.ranked.tail if tail.delta == delta]
        is_main = any(_is_asked(row) or row.quantile(tail)[1] == "measured" for row, tail in tails)
        if is_main or any(row.quantile(t)[1] or row.guarantee(t) < math.inf for row, t in tails):
            fields = [_quantile(row, delta) for row in rows]
            yield Column(f"worst in {one_in(delta)}", fields, is_main, delta)
    yield column("step", _step, True)
    if any(map(also_tuned, rows)):
        yield column("also tuned", lambda row: text_field(tuned_text(also_tuned(row))))
    if any(row.statistic != "mean" for row in rows):
        yield column("mean", _mean)
    if any(row.statistic != "median" for row in rows):
        yield column("median", lambda row: _metric_field(row.metric, row.ranked.median))
    yield column("samples", lambda row: count_field(row.samples))
    if any((row.gradients or 0) > row.samples for row in rows):
        yield column("gradients", lambda row: count_field(row.gradients or row.samples))
    unequal = differ(lambda row: row.bytes)
    if any(row.bytes_up is None for row in rows):  # as the first release stored them
        yield column("bytes", lambda row: _bytes(row.bytes), unequal)
    else:
        yield column("upload", lambda row: _bytes(row.bytes_up or 0), unequal)
        yield column("download", lambda row: _bytes(row.bytes_down or 0), unequal)


def subject(rows: list[Row]) -> str:
    """Return a sentence on what the first column holds."""
    racing = [row for row in rows if not row.is_baseline] or rows
    metrics = " or ".join(dict.fromkeys(in_words(row.metric) for row in racing))
    statistics = " or ".join(dict.fromkeys(_statistic(row) for row in racing))
    ways = {"Higher" if row.higher_is_better else "Lower" for row in racing}
    better = f" {ways.pop()} is better." if len(ways) == 1 else ""
    if all(row.all_trials == 1 for row in rows):
        return f"The final {metrics} of one trial.{better}"
    error = ", ± its standard error" * any(row.statistic == "mean" for row in racing)
    if any(row.statistic != "mean" and row.instances > 1 for row in racing):
        error += ", taken in each instance and then averaged"
    return f"The final {metrics}: {statistics} of {trials_text(rows)}{error}.{better}"


def explanations(rows: list[Row], columns: list[Column]) -> Iterator[str]:
    """Yield what the terms in these columns mean."""
    tails = [column for column in columns if column.delta]
    fields = [field for column in tails for field in column.fields]
    if tails:
        odds = one_in(tails[0].delta or 1)
        yield f"“Worst in {odds}” means that only one run in {odds} ends worse."
    if any(field.text[0] in "≥≤" for field in fields):
        yield "A tail with ≥ or ≤ is rarer than these trials can measure. Raise `trials`, or set `rare_events`."
    if any(field.text == "–" for field in fields):
        yield "A dash is a tail that its run did not ask for, or had too few trials for."
    if any(field.text[0] == "≈" for field in fields):
        yield "A value with ≈ is an estimate, and no guarantee."
    for reason in dict.fromkeys(
        tail.unknown for row in rows for tail in row.ranked.tail if not row.quantile(tail)[1]
    ):
        if reason and tails:
            yield f"A tail is unknown since {reason}."
    raced = {(r.run, r.point_name, r.K) for r in rows if not (r.budget or r.is_baseline)}
    if len(raced) > len({each[:2] for each in raced}):
        yield "A strategy with other rounds than the rest does not compete with them."
    if any(row.is_baseline for row in rows):
        yield "A baseline is there to compare with, and cannot win."


def _statistic(row: Row) -> str:
    if isinstance(row.statistic, str):
        return f"the {row.statistic}"
    return f"the {percent(1 - row.statistic if row.higher_is_better else row.statistic)} quantile"


def _is_asked(row: Row) -> bool:
    """Return whether the scenario asks for its tails, by a `delta` of its own or by `rare_events`."""
    tails = row.ranked.tail
    has_own_deltas = tuple(tail.delta for tail in tails) != USUAL_DELTAS
    return has_own_deltas or any(tail.estimates or tail.unknown for tail in tails)


def _metric_field(metric: str, value: float, *notes: str) -> Field:
    return Field(metric_text(metric, value), value, "\n".join(notes))


def _score(row: Row) -> Field:
    return _mean(row) if row.statistic == "mean" else _metric_field(row.metric, row.score)


def _mean(row: Row) -> Field:
    notes = [f"± {metric_text(row.metric, row.ranked.stderr, 2)}"] * math.isfinite(
        row.ranked.stderr
    )
    if row.exact and not row.exact.skipped and row.metric == "suboptimality":
        notes.append(f"exact {short(row.exact.mean)}")
    return _metric_field(row.metric, row.ranked.mean, *notes)


def _mean_of(metric: str, row: Row) -> Field:
    return _metric_field(metric, row.final[metric].mean if metric in row.final else math.nan)


def _quantile(row: Row, delta: float) -> Field:
    if not (tail := next((each for each in row.ranked.tail if each.delta == delta), None)):
        return number_field()

    def shown(value: float) -> str:
        return metric_text(row.metric, value)

    value, basis = row.quantile(tail)
    text, notes = shown(value), []
    if basis == "measured":
        notes.append(f"[{shown(tail.low)}, {shown(tail.high)}]")
    elif not basis and tail.unknown:
        text = "unknown"
    elif not basis:
        sign, value = ("≤", tail.high) if row.higher_is_better else ("≥", tail.low)
        text = f"{sign} {shown(value)}" if math.isfinite(value) else "–"
    if tail.has_exact:
        notes.append("exact" if basis == "exact" else f"exact {shown(tail.exact)}")
    if tail.estimates:
        text = f"≈ {text}" if basis == "estimate" else text
        notes.append("estimate" if basis == "estimate" else f"estimate {shown(tail.estimate)}")
        notes.append(f"{shown(min(tail.estimates))} to {shown(max(tail.estimates))}")
    if not math.isnan(bound := row.guarantee(tail)):
        notes.append(f"bound {short(bound)}")
    return Field(text, value, "\n".join(notes))


def _step(row: Row) -> Field:
    if not (row.tuning and row.tuning.steps):
        return number_field(row.step)
    return number_field(row.step, "edge of the range" if row.tuning.on_edge else "tuned")


def _epsilon(row: Row) -> Field:
    privacy = row.privacy
    return number_field(privacy.epsilon, f"for a {privacy.level}") if privacy else number_field()


def _bytes(count: float) -> Field:
    return Field(byte_size(count), count)


def _failures(row: Row) -> Field:
    kinds = {"diverged": row.diverged, "blew up": row.blew_up}
    note = "\n".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return Field(f"{sum(kinds.values()):,}", sum(kinds.values()), note)
