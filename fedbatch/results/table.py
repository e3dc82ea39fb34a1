"""The results as a table: exact for programs, and rounded for people."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from fedbatch.base.numbers import byte_size, counted, counted_any, duration, percent, short
from fedbatch.results.settings import point_name, setting_text, tuned_text
from fedbatch.results.summary import Interval, Row, Summary
from fedbatch.results.sweep import swept_keys

_POINTS_TOLD = 12
_ACCURACIES = ("test_accuracy", "test_balanced_accuracy", "test_worst_client_accuracy")


class Field(NamedTuple):
    """One entry of a table, with the value that it is sorted by and a note in small print."""

    text: str
    value: float | str
    note: str = ""


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[Field]]


def text_field(text: str, note: str = "") -> Field:
    return Field(text, text, note)


def number_field(value: float = math.nan, note: str = "") -> Field:
    return Field(short(value), value, note)


def count_field(count: float) -> Field:
    return Field(f"{count:,.0f}", count)


def interval_field(found: Interval) -> Field:
    interval = f"[{short(found.low)}, {short(found.high)}]"
    return number_field(found.value, "no interval" if math.isnan(found.low) else interval)


def name_fields(row: Row, keys: list[str]) -> list[Field]:
    """Return the row's values of these swept keys, and its label."""
    values = [row.point.get(key) for key in keys]
    settings = (Field(setting_text(v), v if isinstance(v, int | float) else str(v)) for v in values)
    return [*settings, text_field(row.label, "baseline" * row.is_baseline)]


def flat_row(row: Row) -> dict[str, Any]:
    """Return the row's line of table.csv."""
    record = {"label": row.label, "strategy": row.strategy, **row.point}
    for key in ("M", "H", "K", "step", "samples", "bytes", "trials", "diverged", "metric"):
        record.setdefault(key, getattr(row, key))
    for key, value in _also_tuned(row).items():
        record[f"tuned_{key}"] = setting_text(value) if isinstance(value, dict) else value
    if row.bytes_up is not None:
        record |= {"bytes_up": row.bytes_up, "bytes_down": row.bytes_down}
    if row.clients or row.budget:
        for key in ("rounds", "seconds", "wasted", "staleness"):
            record.setdefault(key, getattr(row, key))
    record |= dict(row.privacy or {})
    record |= {"mean": row.ranked.mean, "stderr": row.ranked.stderr, "median": row.ranked.median}
    record |= {name: row.final[name].mean for name in _test_metrics([row])}
    record |= dict(row.error or {})
    for tail in row.ranked.tail:
        name = f"tail_{tail.delta:g}"
        record |= {name: tail.value, f"{name}_low": tail.low, f"{name}_high": tail.high}
        more = {"exact": tail.exact, "estimate": tail.estimate, "bound": row.guarantee(tail)}
        record |= {f"{name}_{key}": value for key, value in more.items() if not math.isnan(value)}
    return record


def display_rows(rows: list[Row]) -> Table:
    places = {
        name: place for place, name in enumerate(dict.fromkeys(row.point_name for row in rows))
    }
    if any(row.is_baseline for row in rows):  # each goes below its point's strategies
        rows = sorted(rows, key=lambda row: (row.run or 0, places[row.point_name]))
    keys = swept_keys(rows)
    table = Table([*keys, "strategy"], [name_fields(row, keys) for row in rows])

    def add(heading: str, fields: Iterable[Field]) -> None:
        table.headings.append(heading)
        for line, field in zip(table.rows, fields, strict=True):
            line.append(field)

    if len({row.metric for row in rows}) > 1:
        add("metric", (text_field(row.metric) for row in rows))
    add("step", map(_step, rows))
    if any(map(_also_tuned, rows)):
        add("also tuned", (text_field(tuned_text(_also_tuned(row))) for row in rows))
    if any(row.privacy for row in rows):
        add("ε", map(_epsilon, rows))
        add("δ", (number_field(row.privacy.delta if row.privacy else math.nan) for row in rows))
    add("rounds", (count_field(row.rounds) for row in rows))
    add("samples", (count_field(row.samples) for row in rows))
    if any((row.gradients or 0) > row.samples for row in rows):
        add("gradients", (count_field(row.gradients or row.samples) for row in rows))
    add("bytes", (Field(byte_size(row.bytes), row.bytes) for row in rows))
    add("mean", map(_mean, rows))
    add("median", (number_field(row.ranked.median) for row in rows))
    higher = any(row.higher_is_better for row in rows)
    for delta in dict.fromkeys(tail.delta for row in rows for tail in row.ranked.tail):
        heading = f"worst {percent(delta)}" if higher else f"{percent(1 - delta)} quantile"
        add(heading, (_quantile(row, delta) for row in rows))
    for name in shown_metrics(rows):
        add(name.replace("_", " "), (_held_out(row, name) for row in rows))
    add("diverged", map(_failures, rows))
    return table


def shown_metrics(rows: list[Row]) -> list[str]:
    """Return the metrics whose means get a column of their own in a table for people."""
    return [name for name in _test_metrics(rows) if name != "test_loss"]


def trials_text(rows: list[Row]) -> str:
    trials = counted_any((row.trials for row in rows), "trial")
    instances = max(row.instances for row in rows)
    return f"{instances:,} instances of {trials}" if instances > 1 else trials


def caption(rows: list[Row]) -> str:
    metrics = " or ".join(dict.fromkeys(row.metric for row in rows))
    sentences = [
        f"Final {metrics} over {trials_text(rows)}, with the mean's standard error and the "
        "quantiles' 95% intervals. Samples and bytes are one trial's, over all clients, without tuning."
    ]
    if any(row.is_baseline for row in rows):
        sentences.append("A baseline is there to compare with, and cannot win.")
    tails = [(row, tail) for row in rows for tail in row.ranked.tail]
    if {row.statistic for row in rows} == {"median"}:
        sentences.append("Strategies are ranked by the median.")
    for row, tail in tails:
        if tail.unknown and not row.quantile(tail)[1]:
            sentences.append(f"A quantile is unknown since {tail.unknown}.")
    if any(tail.has_exact for _, tail in tails):
        sentences.append("An exact value is computed, and has no sampling error.")
    if any(tail.estimates for _, tail in tails):
        sentences.append(
            "An estimate is subset simulation's, with the range of its repeats, and is no guarantee."
        )
    if any(not math.isnan(row.guarantee(tail)) for row, tail in tails):
        sentences.append("A bound is a proven upper limit of the quantile.")
    return " ".join(dict.fromkeys(sentences))


def gains_text(summary: Summary) -> list[str]:
    """Return whether federating is worth it: in full without a sweep, and else in a sentence a point."""
    if len(summary.verdicts) == 1:
        return [sentence for each in summary.gains for sentence in each.text]
    return [f"At {point_name(each.point)}: {each.text[0]}" for each in summary.gains[:_POINTS_TOLD]]


def measured_note(summary: Summary) -> str:
    if not (traffic := summary.measured):
        return ""
    return (
        f"Measured in Flower's {summary.runtime} on {counted(traffic.nodes, 'node')}: "
        f"{duration(traffic.round_seconds)} and {byte_size(traffic.round_bytes)} a round, "
        "for all strategies and trials together."
    )


def spreadsheet_text(value: Any) -> Any:
    """Return the value, behind an apostrophe if a spreadsheet would run it as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if risky else value


def _test_metrics(rows: list[Row]) -> list[str]:
    """Return the metrics of the test rows, but for the error, which accuracy repeats."""
    names = dict.fromkeys(name for row in rows for name in row.final)
    return [name for name in names if name.startswith("test_") and name != "test_error"]


def _also_tuned(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.tuned.items() if key != "step"}


def _step(row: Row) -> Field:
    if not (row.tuning and row.tuning.steps):
        return number_field(row.step)
    return number_field(row.step, "on edge" if row.tuning.on_edge else "tuned")


def _epsilon(row: Row) -> Field:
    privacy = row.privacy
    return number_field(privacy.epsilon, f"for a {privacy.level}") if privacy else number_field()


def _mean(row: Row) -> Field:
    notes = [f"± {short(row.ranked.stderr, 2)}"] * math.isfinite(row.ranked.stderr)
    if row.exact and not row.exact.skipped and row.metric == "suboptimality":
        notes.append(f"exact {short(row.exact.mean)}")
    return number_field(row.ranked.mean, "\n".join(notes))


def _quantile(row: Row, delta: float) -> Field:
    tail = next((each for each in row.ranked.tail if each.delta == delta), None)
    if not tail:
        return number_field()
    value, basis = row.quantile(tail)
    text, notes = short(value), []
    if basis == "measured":
        notes.append(f"[{short(tail.low)}, {short(tail.high)}]")
    elif not basis and tail.unknown:
        text = "unknown"
    elif not basis:
        sign, value = ("≤", tail.high) if row.higher_is_better else ("≥", tail.low)
        text = f"{sign} {short(value)}" if math.isfinite(value) else "–"
        notes.append(f"needs {tail.trials_needed:,} trials")
    if tail.has_exact:
        notes.append("exact" if basis == "exact" else f"exact {short(tail.exact)}")
    if tail.estimates:
        text = f"≈ {text}" if basis == "estimate" else text
        notes.append("estimate" if basis == "estimate" else f"estimate {short(tail.estimate)}")
        notes.append(f"{short(min(tail.estimates))} to {short(max(tail.estimates))}")
    if not math.isnan(bound := row.guarantee(tail)):
        notes.append(f"bound {short(bound)}")
    return Field(text, value, "\n".join(notes))


def _held_out(row: Row, metric: str) -> Field:
    mean = row.final[metric].mean if metric in row.final else math.nan
    is_share = metric in _ACCURACIES and math.isfinite(mean)
    return Field(f"{mean:.1%}" if is_share else short(mean), mean)


def _failures(row: Row) -> Field:
    note = f"{row.blew_up:,} blew up" if row.blew_up else ""
    return Field(f"{row.diverged:,}", row.diverged + row.blew_up, note)
