"""The results as a paper's table: few columns, one notation in each, and the best marked."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from clients.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.base.numbers import counted, number, percent
from fedbatch.report.style import in_words
from fedbatch.results.ranking import is_better_higher
from fedbatch.results.summary import Row
from fedbatch.results.table import (
    best_quantile,
    flat_rows,
    is_shown,
    point_name,
    setting_text,
    swept_keys,
    trials_text,
)

_HEADINGS = {
    "label": "strategy",
    "strategy": "kind",
    "K": "rounds",
    "stderr": "standard error",
    "epsilon": "ε",
    "delta": "δ",
}
_COUNTS = ("M", "H", "K", "samples", "bytes", "bytes_up", "bytes_down", "trials", "diverged")
_MARKS = {"exact": "*", "estimate": "†"}
_NOTES = {
    "*": "Values marked * are exact.",
    "†": "Values marked † are estimates by subset simulation.",
}


class Entry(NamedTuple):
    text: str
    power: int | None = None
    """Is that of ten, in scientific notation."""
    mark: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Column:
    heading: str
    entries: list[Entry]
    is_text: bool
    names_rows: bool


@dataclass(frozen=True)
class PaperTable:
    caption: str
    columns: list[Column]


def chosen_columns(rows: list[Row], asked: list[str]) -> list[str]:
    """Return the names of the columns that were asked for, after those that name a row."""
    known = list(dict.fromkeys(name for record in flat_rows(rows) for name in record))
    spellings = (
        {"rounds": "K"} | {name.lower(): name for name in known} | {name: name for name in known}
    )
    asked = [re.sub(r"(?<=^tail_)\d+(\.\d+)?(e-\d+)?", _as_stored, name) for name in asked]
    for name in asked:
        if name not in spellings and name.lower() not in spellings:
            raise InputError(f"--columns {name}: no such column. {suggestion(name, known)}")
    wanted = [spellings.get(name) or spellings[name.lower()] for name in asked]
    return list(dict.fromkeys([*swept_keys(rows), "label", *wanted]))


def _as_stored(delta: re.Match[str]) -> str:
    return f"{float(delta[0]):g}"


def paper_table(name: str, rows: list[Row], asked: list[str], narrow: bool = False) -> PaperTable:
    """Unless columns are `asked` for, a `narrow` table has the mean and the farthest quantile alone."""
    flat, keys = flat_rows(rows), swept_keys(rows)
    marks: dict[str, list[str]] = {}
    for position, (row, record) in enumerate(zip(rows, flat, strict=True)):
        for tail in row["final"][row["metric"]]["tail"]:
            record[column := f"tail_{tail['delta']:g}"], basis = best_quantile(tail, row)
            marks.setdefault(column, [""] * len(rows))[position] = _MARKS.get(basis, "")
    fixed = {key: flat[0][key] for key in keys if all(r.get(key) == flat[0].get(key) for r in flat)}
    usual, rounds = _usual_columns(rows, flat, list(marks)), {row["K"] for row in rows}
    if narrow:
        usual = ["mean", *[name for name in usual if name in marks][-1:]]
    names = chosen_columns(rows, asked or usual)
    columns = [
        _column(column, rows, [record.get(column) for record in flat], marks.get(column))
        for column in names
        if column not in fixed or column in asked
    ]
    entries = [entry for column in columns if not column.is_text for entry in column.entries]
    metrics = " or ".join(dict.fromkeys(in_words(row["metric"]) for row in rows))
    caption = [
        f"Final {metrics} in {name}{f' at {point_name(fixed)}' * bool(fixed)}, over {trials_text(rows)}"
        + (f" of {counted(min(rounds), 'round')}." if len(rounds) == 1 else "."),
        *["The strategies take unequally many rounds."] * (len(rounds) > 1 and "K" not in names),
        *[
            f"The best value of a column{' at each setting' * (len(fixed) < len(keys))} is in bold, "
            "whether or not its lead is clear."
        ]
        * any(entry.bold for entry in entries),
        *(note for mark, note in _NOTES.items() if any(entry.mark == mark for entry in entries)),
        *["A dash is a value that is unknown or does not apply."]
        * any(e.text == "–" for e in entries),
    ]
    return PaperTable(" ".join(caption), columns)


def _usual_columns(rows: list[Row], flat: list[dict[str, Any]], tails: list[str]) -> list[str]:
    def values(name: str) -> list[Any]:
        return [record.get(name) for record in flat]

    metrics = dict.fromkeys(
        m for row in rows for m in row["final"] if is_shown(m) and m != row["metric"]
    )
    ratios = {
        record["bytes"] / row["rounds"] / row["M"] for row, record in zip(rows, flat, strict=True)
    }
    figures = ["mean", "stderr", "median", *tails, *metrics]
    return [
        *["metric"] * (len(set(values("metric"))) > 1),
        "step",
        *["K"] * (len(set(values("K"))) > 1),
        *["bytes"] * (max(ratios) > 1.02 * min(ratios)),
        *["epsilon"] * any(values("epsilon")),
        *(name for name in figures if not all(math.isnan(number(v)) for v in values(name))),
        *["diverged"] * any(values("diverged")),
    ]


def _column(name: str, rows: list[Row], values: list[Any], marks: list[str] | None) -> Column:
    names_rows = name == "label" or any(name in row["point"] for row in rows)
    if names_rows or any(isinstance(value, str) and value != "inf" for value in values):
        heading = (
            "strategy"
            if name == "label"
            else name
            if names_rows
            else _HEADINGS.get(name, in_words(name))
        )
        return Column(
            heading, [Entry(" ".join(setting_text(v).split())) for v in values], True, names_rows
        )
    numbers, metric = (
        list(map(number, values)),
        name if name.startswith("test_") else rows[0]["metric"],
    )
    higher = any(is_better_higher(row, metric) for row in rows)
    entries = _in_one_notation(numbers, name)
    if name in ("mean", "median") or marks is not None or name.startswith("test_"):
        groups: dict[tuple[str, str], list[int]] = {}
        for position, row in enumerate(rows):
            groups.setdefault((point_name(row["point"]), row["metric"]), []).append(position)
        for group in groups.values():
            finite = [position for position in group if math.isfinite(numbers[position])]
            if len(group) > 1 and finite:
                best = entries[
                    (max if higher else min)(finite, key=lambda position: numbers[position])
                ]
                for position in finite:
                    entries[position] = entries[position]._replace(
                        bold=entries[position][:2] == best[:2]
                    )
    heading = _HEADINGS.get(name, in_words(name))
    if name in ("bias", "variance") and any(row["metric"] != "suboptimality" for row in rows):
        heading += " of suboptimality"
    if marks is not None:
        delta = float(name.removeprefix("tail_"))
        heading = (
            f"{percent(delta if higher else 1 - delta)} quantile"
            if delta >= 1e-4
            else f"worst in {1 / delta:.3g}".replace("e+0", "e").replace("e+", "e")
        )
        entries = [entry._replace(mark=mark) for entry, mark in zip(entries, marks, strict=True)]
    return Column(heading, entries, False, False)


def _in_one_notation(values: list[float], name: str) -> list[Entry]:
    """Return the values with equally many decimals if they all can be, and else with powers of ten."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1]
    digits, is_count = 2 if name == "stderr" else 3, name in _COUNTS
    decimals = 0 if is_count else max(digits - 1 - math.floor(math.log10(min(sizes))), 0)
    plain = is_count or (decimals <= 5 and max(sizes) < 1e5 and max(sizes) < 1e3 * min(sizes))

    def entry(value: float) -> Entry:
        if not math.isfinite(value):
            return Entry("–" if math.isnan(value) else "∞" if value > 0 else "−∞")
        if plain or not value:
            return Entry(f"{value:,.{decimals * plain}f}".replace("-", "−"))
        mantissa, power = f"{value:.{digits - 1}e}".split("e")
        return Entry(mantissa.replace("-", "−"), int(power))

    return list(map(entry, values))
