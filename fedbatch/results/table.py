"""The results as rows of data, and the entries and sentences that tables for people share."""

import math
from typing import Any, NamedTuple

from fedbatch.base.numbers import byte_size, counted, counted_any, duration, short
from fedbatch.results.settings import point_name, setting_text
from fedbatch.results.summary import Interval, Row, Summary

_POINTS_TOLD = 12
_ACCURACIES = ("accuracy", "balanced_accuracy", "worst_client_accuracy")


class Field(NamedTuple):
    """One entry of a table, with the value that it is sorted by and a note in small print."""

    text: str
    value: float | str
    note: str = ""


def text_field(text: str, note: str = "") -> Field:
    return Field(text, text, note)


def number_field(value: float = math.nan, note: str = "") -> Field:
    return Field(short(value), value, note)


def count_field(count: float) -> Field:
    return Field(f"{count:,.0f}", count)


def interval_field(found: Interval) -> Field:
    interval = f"[{short(found.low)}, {short(found.high)}]"
    return number_field(found.value, "no interval" if math.isnan(found.low) else interval)


def is_accuracy(metric: str) -> bool:
    rows, _, name = metric.partition("_")
    return rows in ("test", "validation") and name in _ACCURACIES


def metric_text(metric: str, value: float, digits: int = 3) -> str:
    """Return a metric's value for people. An accuracy is in percent."""
    if is_accuracy(metric) and math.isfinite(value):
        return f"{value:.{1 if digits > 2 else 2}%}"
    return short(value, digits)


def name_fields(row: Row, keys: list[str]) -> list[Field]:
    """Return the row's values of these swept keys, and its label."""
    values = [row.point.get(key) for key in keys]
    settings = (Field(setting_text(v), v if isinstance(v, int | float) else str(v)) for v in values)
    return [*settings, text_field(row.label, "baseline" * row.is_baseline)]


def flat_row(row: Row) -> dict[str, Any]:
    """Return the row's line of table.csv."""
    record = {"label": row.label, "strategy": row.strategy, **row.point}
    for key in (
        "M",
        "H",
        "K",
        "step",
        "samples",
        "bytes",
        "trials",
        "diverged",
        "blew_up",
        "metric",
        "score",
    ):
        record.setdefault(key, getattr(row, key))
    for key, value in also_tuned(row).items():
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


def shown_metrics(rows: list[Row]) -> list[str]:
    """Return the metrics whose means get a column of their own in a table for people."""
    return [name for name in _test_metrics(rows) if name != "test_loss"]


def trials_text(rows: list[Row]) -> str:
    counts: dict[int, list[int]] = {}
    for row in rows:
        counts.setdefault(row.instances, []).append(row.trials)
    return " or ".join(
        f"{instances:,} instances of " * (instances > 1) + counted_any(trials, "trial")
        for instances, trials in counts.items()
    )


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


def also_tuned(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.tuned.items() if key != "step"}
