"""The results as a table: exact for programs, and rounded for people."""

import math
from typing import Any, NamedTuple

from fedbatch.base.numbers import (
    byte_size,
    counted,
    counted_any,
    duration,
    number,
    percent,
    short,
)
from fedbatch.results.ranking import all_trials, is_better_higher
from fedbatch.results.summary import BELOW_ROUNDING, INFINITE, Row, Summary, Tail

_ACCURACIES = ("test_accuracy", "test_balanced_accuracy", "test_worst_client_accuracy")


class Field(NamedTuple):
    text: str
    value: float | str
    """Is what the field is sorted by."""
    note: str = ""


Table = tuple[list[str], list[list[Field]]]
"""Headings, and the fields of each row."""


def swept_keys(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row["point"]))


def name_fields(row: Row, keys: list[str]) -> list[Field]:
    return [*(_setting(row["point"].get(key)) for key in keys), Field(row["label"], row["label"])]


def flat_rows(rows: list[Row]) -> list[dict[str, Any]]:
    flat = []
    for row in rows:
        final = row["final"][row["metric"]]
        record = {"label": row["label"], "strategy": row["strategy"], **row["point"]}
        for key in ("M", "H", "K", "step", "samples", "bytes", "trials", "diverged", "metric"):
            record.setdefault(key, row[key])
        record |= {
            f"tuned_{key}": setting_text(v) if isinstance(v, dict) else v
            for key, v in row.get("tuned", {}).items()
            if key != "step"
        }
        record |= {key: row[key] for key in ("bytes_up", "bytes_down") if key in row}
        record |= row.get("privacy") or {}
        record |= {key: number(final[key]) for key in ("mean", "stderr", "median")}
        held_out = (key for key in row["final"] if key.startswith("test_") and key != "test_error")
        record |= {key: number(row["final"][key]["mean"]) for key in held_out}
        record |= {key: number(value) for key, value in (row["error"] or {}).items()}
        for tail in final["tail"]:
            name = f"tail_{tail['delta']:g}"
            ends = {f"{name}_{end}": number(tail[end]) for end in ("low", "high")}
            record |= {name: number(tail["value"]), **ends}
            more: dict[str, Any] = {key: tail.get(key) for key in ("exact", "estimate")}
            more["bound"] = _guarantee(tail, row)
            record |= {f"{name}_{key}": number(v) for key, v in more.items() if v is not None}
        flat.append(record)
    return flat


def display_rows(rows: list[Row]) -> Table:
    keys = swept_keys(rows)
    deltas = dict.fromkeys(t["delta"] for row in rows for t in row["final"][row["metric"]]["tail"])
    higher = any(is_better_higher(row, row["metric"]) for row in rows)
    quantiles = [
        f"worst {percent(delta)}" if higher else f"{percent(1 - delta)} quantile"
        for delta in deltas
    ]
    private = ["ε", "δ"] * any(row.get("privacy") for row in rows)
    mixed = ["metric"] * (len({row["metric"] for row in rows}) > 1)
    others = ["also tuned"] * any(row.get("tuned", {}).keys() - {"step"} for row in rows)
    headings = [
        *keys,
        "strategy",
        *mixed,
        "step",
        *others,
        *private,
        "rounds",
        "samples",
        "bytes",
        "mean",
        "median",
    ]
    shown = list(dict.fromkeys(name for row in rows for name in row["final"] if is_shown(name)))
    body = []
    for row in rows:
        final, tuning = row["final"][row["metric"]], row["tuning"]
        tails = {tail["delta"]: tail for tail in final["tail"]}
        how = (
            "" if not (tuning and tuning["steps"]) else "on edge" if tuning["on_edge"] else "tuned"
        )
        body.append(
            [
                *name_fields(row, keys),
                *(Field(row["metric"], row["metric"]) for _ in mixed),
                figure_field(row["step"], how),
                *(_also_tuned(row) for _ in others),
                *(_privacy(row) if private else ()),
                Field(f"{row['rounds']:,}", row["rounds"]),
                Field(f"{row['samples']:,.0f}", row["samples"]),
                Field(byte_size(row["bytes"]), row["bytes"]),
                _mean(row),
                figure_field(final["median"]),
                *(
                    _tail(tails[delta], row) if delta in tails else figure_field(None)
                    for delta in deltas
                ),
                *(_held_out(row, name) for name in shown),
                _failures(row),
            ]
        )
    return [*headings, *quantiles, *(name.replace("_", " ") for name in shown), "diverged"], body


def trials_text(rows: list[Row]) -> str:
    trials, instances = (
        counted_any((row["trials"] for row in rows), "trial"),
        max(row.get("instances", 1) for row in rows),
    )
    return f"{instances:,} instances of {trials}" if instances > 1 else trials


def caption(rows: list[Row]) -> str:
    metrics = " or ".join(dict.fromkeys(row["metric"] for row in rows))
    trials = trials_text(rows)
    tails = [(tail, row) for row in rows for tail in row["final"][row["metric"]]["tail"]]
    reasons = dict.fromkeys(
        tail["unknown"]
        for tail, row in tails
        if "unknown" in tail and not best_quantile(tail, row)[1]
    )
    statistics = {row["statistic"] for row in rows}
    terms = {
        " Strategies are ranked by the median.": statistics == {"median"},
        **{f" A quantile is unknown since {reason}.": True for reason in reasons},
        " An exact value is computed, and has no sampling error.": any(
            tail.get("exact") is not None for tail, _ in tails
        ),
        " An estimate is subset simulation's, with the range of its repeats, and is no guarantee.": any(
            tail.get("estimates") for tail, _ in tails
        ),
        " A bound is a proven upper limit of the quantile.": any(
            _guarantee(*pair) is not None for pair in tails
        ),
    }
    return (
        f"Final {metrics} over {trials}, with the mean's standard error and the quantiles' 95% "
        "intervals. Samples and bytes are one trial's, over all clients, without tuning."
    ) + "".join(term for term, used in terms.items() if used)


def measured_note(summary: Summary) -> str:
    if not (measured := summary.get("measured")):
        return ""
    return (
        f"Measured in Flower's {summary['runtime']} on {counted(int(measured['nodes']), 'node')}: "
        f"{duration(measured['round_seconds'])} and {byte_size(measured['round_bytes'])} a round, "
        "for all strategies and trials together."
    )


def setting_text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(
            setting_text(v) if k == "kind" else f"{k} {setting_text(v)}" for k, v in value.items()
        )
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    return str(value).lower() if isinstance(value, bool) else "–" if value is None else str(value)


def point_name(point: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in point.items())


def cell_name(label: str, point: dict[str, Any]) -> str:
    return f"{label} at {point_name(point)}" if point else label


def _setting(value: Any) -> Field:
    return Field(setting_text(value), value if isinstance(value, int | float) else str(value))


def figure_field(value: float | str | None, note: str = "") -> Field:
    return Field(short(value), number(value), note)


def is_shown(metric: str) -> bool:
    return metric.startswith("test_") and metric not in ("test_loss", "test_error")


def _failures(row: Row) -> Field:
    diverged, blew_up = row["diverged"], row.get("blew_up", 0)
    return Field(f"{diverged:,}", diverged + blew_up, f"{blew_up:,} blew up" * bool(blew_up))


def _privacy(row: Row) -> list[Field]:
    found = row.get("privacy")
    return list(map(figure_field, (found["epsilon"], found["delta"]) if found else (None, None)))


def _held_out(row: Row, metric: str) -> Field:
    mean = number(row["final"][metric]["mean"] if metric in row["final"] else None)
    return Field(
        f"{mean:.1%}" if metric in _ACCURACIES and math.isfinite(mean) else short(mean), mean
    )


def tuned_text(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {short(v) if isinstance(v, float) else setting_text(v)}"
        for key, v in values.items()
    )


def _also_tuned(row: Row) -> Field:
    text = tuned_text({key: value for key, value in row.get("tuned", {}).items() if key != "step"})
    return Field(text, text)


def least_bound(row: Row, delta: float) -> dict[str, Any] | None:
    """Return the check of the least bound at this δ."""
    checks = (check for check in row["bounds"]["checks"] if check["delta"] == delta)
    return min(checks, key=lambda check: number(check["value"]), default=None)


def best_quantile(tail: Tail, row: Row) -> tuple[float, str]:
    """Return the quantile, and whether it is "measured", "exact" or an "estimate". Unknown is ""."""
    too_low = tail["low"] == "-inf" and tail.get("exact") is not None  # as for a δ near 1
    if all_trials(row) >= tail["trials_needed"] and not too_low:
        return number(tail["value"]), "measured"
    found = {"exact": tail.get("exact"), "estimate": tail.get("estimate")}
    return next(((number(v), basis) for basis, v in found.items() if v is not None), (math.nan, ""))


def _guarantee(tail: Tail, row: Row) -> float | None:
    least = least_bound(row, tail["delta"])
    if not least or least["verdict"] in (BELOW_ROUNDING, INFINITE):
        return None
    return number(least["value"]) if row["bounds"]["metric"] == row["metric"] else None


def _tail(tail: Tail, row: Row) -> Field:
    (value, basis), guarantee = best_quantile(tail, row), _guarantee(tail, row)
    text, notes, higher = short(value), [], is_better_higher(row, row["metric"])
    if basis == "measured":
        notes.append(f"[{short(tail['low'])}, {short(tail['high'])}]")
    elif not basis and "unknown" in tail:
        text = "unknown"
    elif not basis:
        sign, value = ("≤", number(tail["high"])) if higher else ("≥", number(tail["low"]))
        text = f"{sign} {short(value)}" if math.isfinite(value) else "–"
        notes.append(f"needs {tail['trials_needed']:,} trials")
    if tail.get("exact") is not None:
        notes.append("exact" if basis == "exact" else f"exact {short(tail['exact'])}")
    if repeats := sorted(map(number, tail.get("estimates", []))):
        text = f"≈ {text}" if basis == "estimate" else text
        notes.append("estimate" if basis == "estimate" else f"estimate {short(tail['estimate'])}")
        notes.append(f"{short(repeats[0])} to {short(repeats[-1])}")
    if guarantee is not None:
        notes.append(f"bound {short(guarantee)}")
    return Field(text, value, "\n".join(notes))


def _mean(row: Row) -> Field:
    final, exact = row["final"][row["metric"]], row["exact"]["mean"] if "exact" in row else None
    notes = [f"± {short(final['stderr'], 2)}"] * math.isfinite(number(final["stderr"]))
    if exact is not None and row["metric"] == "suboptimality":
        notes.append(f"exact {short(exact)}")
    return figure_field(final["mean"], "\n".join(notes))


def spreadsheet_text(value: Any) -> Any:
    """Return the value, behind an apostrophe if a spreadsheet would run it as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r")
    )
    return f"'{value}" if risky else value
