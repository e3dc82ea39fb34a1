"""The results as a paper's table: few columns, one notation in each, and the best marked."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.base.numbers import counted, percent
from fedbatch.report.style import in_words
from fedbatch.results.settings import point_name, setting_text
from fedbatch.results.summary import Row
from fedbatch.results.sweep import swept_keys
from fedbatch.results.table import flat_row, shown_metrics, trials_text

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
    """The power of ten, in scientific notation."""
    mark: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Column:
    heading: str
    entries: list[Entry]
    is_text: bool
    names_rows: bool
    """Whether it says which row is which, and so is repeated where the table is split."""


@dataclass(frozen=True)
class PaperTable:
    caption: str
    columns: list[Column]


def chosen_columns(rows: list[Row], asked: list[str]) -> list[str]:
    """Return the names of the columns that were asked for, after those that name a row."""
    known = list(dict.fromkeys(name for row in rows for name in flat_row(row)))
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
    """Return the table. A `narrow` one has the mean and the farthest quantile, unless others are `asked`."""
    flat, keys = list(map(flat_row, rows)), swept_keys(rows)
    marks: dict[str, list[str]] = {}
    for position, (row, record) in enumerate(zip(rows, flat, strict=True)):
        for tail in row.ranked.tail:
            record[column := f"tail_{tail.delta:g}"], basis = row.quantile(tail)
            marks.setdefault(column, [""] * len(rows))[position] = _MARKS.get(basis, "")
    fixed = {key: flat[0][key] for key in keys if all(r.get(key) == flat[0].get(key) for r in flat)}
    usual = _usual_columns(rows, flat, list(marks))
    if narrow:
        usual = ["mean", *[name for name in usual if name in marks][-1:]]
    columns = [
        _column(column, rows, [record.get(column) for record in flat], marks.get(column))
        for column in chosen_columns(rows, asked or usual)
        if column not in fixed or column in asked
    ]
    where = f" at {point_name(fixed)}" * bool(fixed)
    return PaperTable(_caption(name + where, rows, columns), columns)


def _caption(subject: str, rows: list[Row], columns: list[Column]) -> str:
    metrics = " or ".join(dict.fromkeys(in_words(row.metric) for row in rows))
    rounds, points = {row.K for row in rows}, {row.point_name for row in rows}
    length = f" of {counted(min(rounds), 'round')}" * (len(rounds) == 1)
    if len(budgets := {str(row.budget) for row in rows}) == 1 and rows[0].budget:
        length = f" of {budgets.pop()}"
    entries = [entry for column in columns if not column.is_text for entry in column.entries]
    unequal = len({(row.point_name, row.K) for row in rows}) > len(points)
    scope = " at each setting" * (len(points) > 1)
    notes = {
        "The strategies take unequally many rounds.": unequal,
        f"The best value of a column{scope} is in bold, whether or not its lead is clear.": any(
            entry.bold for entry in entries
        ),
        **{note: any(entry.mark == mark for entry in entries) for mark, note in _NOTES.items()},
        "A dash is a value that is unknown or does not apply.": any(e.text == "–" for e in entries),
    }
    opening = f"Final {metrics} in {subject}, over {trials_text(rows)}{length}."
    return " ".join([opening, *(note for note, applies in notes.items() if applies)])


def _usual_columns(rows: list[Row], flat: list[dict[str, Any]], tails: list[str]) -> list[str]:
    def values(name: str) -> list[Any]:
        return [record.get(name) for record in flat]

    metrics = [m for m in shown_metrics(rows) if any(m in r.final and m != r.metric for r in rows)]
    ratios = {row.bytes / (row.rounds or 1) / row.M for row in rows}
    figures = ["mean", "stderr", "median", *tails, *metrics]
    return [
        *["metric"] * (len(set(values("metric"))) > 1),
        "step",
        *["K"] * (len(set(values("K"))) > 1),
        *["bytes"] * (max(ratios) > 1.02 * min(ratios)),
        *["epsilon"] * any(values("epsilon")),
        *(name for name in figures if not all(v is None or math.isnan(v) for v in values(name))),
        *["diverged"] * any(values("diverged")),
    ]


def _column(name: str, rows: list[Row], values: list[Any], marks: list[str] | None) -> Column:
    """Return one column. Only that of a quantile has `marks`."""
    is_swept = any(name in row.point for row in rows)
    heading = name if is_swept else _HEADINGS.get(name, in_words(name))
    if is_swept or any(isinstance(value, str) for value in values):
        texts = [Entry(" ".join(setting_text(value).split())) for value in values]
        return Column(heading, texts, is_text=True, names_rows=is_swept or name == "label")
    numbers = [math.nan if value is None else float(value) for value in values]
    is_metric = any(name in row.final for row in rows)
    higher = any((name if is_metric else row.metric) in row.better_higher for row in rows)
    entries = _in_one_notation(numbers, name)
    if name in ("mean", "median") or marks or is_metric:
        for position in _best(rows, [-n if higher else n for n in numbers], entries):
            entries[position] = entries[position]._replace(bold=True)
    if name in ("bias", "variance") and any(row.metric != "suboptimality" for row in rows):
        heading += " of suboptimality"
    if marks:
        heading = _quantile_heading(float(name.removeprefix("tail_")), higher)
        entries = [entry._replace(mark=mark) for entry, mark in zip(entries, marks, strict=True)]
    return Column(heading, entries, is_text=False, names_rows=False)


def _best(rows: list[Row], numbers: list[float], entries: list[Entry]) -> list[int]:
    """Return the places of the least number at each point, and of those that are printed alike."""
    groups: dict[tuple[str, str], list[int]] = {}
    for position, row in enumerate(rows):
        groups.setdefault((row.point_name, row.metric), []).append(position)
    best = []
    for group in groups.values():
        if len(group) > 1 and (
            finite := [place for place in group if math.isfinite(numbers[place])]
        ):
            least = entries[min(finite, key=numbers.__getitem__)]
            best += [place for place in finite if entries[place] == least]
    return best


def _quantile_heading(delta: float, higher_is_better: bool) -> str:
    if delta < 1e-4:
        return "worst in " + re.sub(r"e\+0?", "e", f"{1 / delta:.3g}")
    return f"{percent(delta if higher_is_better else 1 - delta)} quantile"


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
