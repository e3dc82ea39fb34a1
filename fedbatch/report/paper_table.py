"""The results as a paper's table: few columns, one notation in each, and the best marked."""

import math
import re
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.base.numbers import counted, percent
from fedbatch.results.settings import in_words, point_name, setting_text, tuned_text
from fedbatch.results.spreads import TO_TARGET
from fedbatch.results.summary import Row
from fedbatch.results.sweep import swept_keys
from fedbatch.results.table import also_tuned, shown_metrics, trials_text

_HEADINGS = {
    "label": "strategy",
    "strategy": "kind",
    "K": "rounds",
    "stderr": "standard error",
    "std": "standard deviation",
    "reached": "share at the target",
    "bytes_up": "bytes uploaded",
    "bytes_down": "bytes downloaded",
    "epsilon": "ε",
    "delta": "δ",
}
_COUNTS = (
    "M",
    "H",
    "K",
    "samples",
    "bytes",
    "bytes_up",
    "bytes_down",
    "trials",
    "diverged",
    "blew_up",
)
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
    spread: str = ""
    """What follows the number, such as "± 0.02" or "[10, 14]"."""

    @property
    def shown(self) -> str:
        """All that stands before the power of ten."""
        both = f"{self.text} {self.spread}".rstrip()
        return f"({both})" if self.spread and self.power is not None else both


@dataclass(frozen=True)
class Column:
    heading: str
    entries: list[Entry]
    is_text: bool
    names_rows: bool
    """Whether it says which row is which, and so is repeated where the table is split."""


@dataclass(frozen=True)
class PaperTable:
    name: str
    caption: str
    columns: list[Column]


def chosen_columns(rows: list[Row], flat: list[dict[str, Any]], asked: list[str]) -> list[str]:
    """Return the names of the columns that were asked for, after those that name a row."""
    known = list(dict.fromkeys(name for record in flat for name in record))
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


class Shape(NamedTuple):
    """What the flags ask of a table."""

    columns: list[str]
    with_std: bool = False
    with_target: bool = False
    is_narrow: bool = False
    """Whether, without `columns`, it has only the tuned keys, the mean and the farthest quantile."""


def paper_table(name: str, rows: list[Row], flat: list[dict[str, Any]], shape: Shape) -> PaperTable:
    """Return the table of these rows, whose lines of table.csv are `flat`."""
    flat, keys, marks = list(map(dict, flat)), swept_keys(rows), dict[str, list[str]]()
    for position, (row, record) in enumerate(zip(rows, flat, strict=True)):
        record["also_tuned"] = tuned_text(also_tuned(row)) or None
        for tail in row.ranked.tail:
            record[column := f"tail_{tail.delta:g}"], basis = row.quantile(tail)
            marks.setdefault(column, [""] * len(rows))[position] = _MARKS.get(basis, "")
    fixed = {key: flat[0][key] for key in keys if all(r.get(key) == flat[0].get(key) for r in flat)}
    names = shape.columns or _usual_columns(rows, flat, list(marks), shape)
    if shape.with_target:
        names = [*names, *_costs_of_a_target(rows, flat)]
    names = [n for n in chosen_columns(rows, flat, names) if n not in fixed or n in shape.columns]
    columns = [
        _to_target(each, rows, flat, shape.with_std)
        if each in TO_TARGET
        else _column(each, rows, flat, marks.get(each), shape.with_std)
        for each in names
    ]
    if "mean" in names and len({row.metric for row in rows}) == 1 and not shape.is_narrow:
        mean = names.index("mean")
        columns[mean] = replace(columns[mean], heading=f"mean {in_words(rows[0].metric)}")
    where = f" at {point_name(fixed)}" * bool(fixed)
    caption = _caption(name + where, rows, columns)
    if TO_TARGET.keys() & names:
        statistic = "the mean" if shape.with_std else "the median and the quartiles"
        caption += (
            f" The cost of a target is {statistic} at the first recorded round that reaches it, "
            "over the trials on the curves. A trial that never does counts as ∞."
        )
    return PaperTable(name, caption, columns)


def _costs_of_a_target(rows: list[Row], flat: list[dict[str, Any]]) -> list[str]:
    """Return the columns of a target. Rounds differ in length against the clock, so there it has seconds."""
    timed = [bool(row.budget and row.budget.unit == "seconds") for row in rows]
    if any(timed) and not all(timed):
        for record in compress(flat, timed):
            record |= {name: None for name in record if name.startswith("rounds_to_target")}
    costs = ["rounds_to_target"] * (not all(timed)) + ["seconds_to_target"] * any(timed)
    return costs + ["reached"] * any(record.get("reached", 1) < 1 for record in flat)


def _caption(subject: str, rows: list[Row], columns: list[Column]) -> str:
    metrics = " or ".join(dict.fromkeys(in_words(row.metric) for row in rows))
    rounds, points = {row.K for row in rows}, {row.point_name for row in rows}
    length = f" of {counted(min(rounds), 'round')}" * (len(rounds) == 1)
    if len(budgets := {str(row.budget) for row in rows}) == 1 and rows[0].budget:
        length = f" of {budgets.pop()}"
    entries = [entry for column in columns if not column.is_text for entry in column.entries]
    unequal = len({(row.point_name, row.K) for row in rows}) > len(points)
    races = {_race(row) for row in rows}
    is_bold = any(entry.bold for entry in entries)
    notes = {
        "The strategies take unequally many rounds.": unequal,
        "The best value of a column is in bold, whether or not its lead is clear.": is_bold,
        "Only strategies of the same run, setting and budget are compared.": is_bold
        and len(races) > 1,
        "± is the standard deviation over the trials.": any("±" in e.spread for e in entries),
        **{note: any(entry.mark == mark for entry in entries) for mark, note in _NOTES.items()},
        "A dash is a value that is unknown or does not apply.": any(e.text == "–" for e in entries),
    }
    opening = f"Final {metrics} in {subject}, over {trials_text(rows)}{length}."
    return " ".join([opening, *(note for note, applies in notes.items() if applies)])


def _usual_columns(
    rows: list[Row], flat: list[dict[str, Any]], tails: list[str], shape: Shape
) -> list[str]:
    def values(name: str) -> list[Any]:
        return [record.get(name) for record in flat]

    def known(names: list[str]) -> list[str]:
        return [name for name in names if not all(v is None or math.isnan(v) for v in values(name))]

    others = ["also_tuned"] * any(values("also_tuned"))
    # A quantile that ranks, or a mean of the instances' medians, is in no other column.
    ranking = ["score"] * any(
        row.statistic != "mean" and (row.statistic != "median" or row.instances > 1) for row in rows
    )
    if shape.is_narrow:
        is_tuned = any("step" in row.tuned or row.tuning for row in rows)
        return [*["step"] * is_tuned, *others, *ranking, "mean", *known(tails)[-1:]]
    metrics = [m for m in shown_metrics(rows) if any(m in r.final and m != r.metric for r in rows)]
    ratios = {row.bytes / (row.rounds or 1) / row.M for row in rows}
    return [
        *["metric"] * (len(set(values("metric"))) > 1),
        "step",
        *others,
        *["K"] * (len(set(values("K"))) > 1),
        *["bytes"] * (max(ratios) > 1.02 * min(ratios)),
        *["epsilon"] * any(values("epsilon")),
        *known([*ranking, "mean", *["stderr"] * (not shape.with_std), "median", *tails, *metrics]),
        *(name for name in ("diverged", "blew_up") if any(values(name))),
    ]


def _numbers(flat: list[dict[str, Any]], name: str) -> list[float]:
    return [math.nan if (value := record.get(name)) is None else float(value) for record in flat]


def _column(
    name: str, rows: list[Row], flat: list[dict[str, Any]], marks: list[str] | None, with_std: bool
) -> Column:
    """Return one column. Only that of a quantile has `marks`."""
    is_swept, values = any(name in row.point for row in rows), [r.get(name) for r in flat]
    heading = name if is_swept else _HEADINGS.get(name, in_words(name))
    if is_swept or any(isinstance(value, str) for value in values):
        texts = [Entry(" ".join(setting_text(value).split())) for value in values]
        return Column(heading, texts, is_text=True, names_rows=is_swept or name == "label")
    numbers, is_metric = _numbers(flat, name), any(name in row.final for row in rows)
    higher = any((name if is_metric else row.metric) in row.better_higher for row in rows)
    has_spread = with_std and (name == "mean" or is_metric)
    deviations = _numbers(flat, f"{name}_std" if is_metric else "std") if has_spread else None
    entries = _in_one_notation(numbers, name, deviations)
    if name in ("score", "mean", "median") or marks or is_metric:
        entries = _with_best_in_bold(rows, [-n if higher else n for n in numbers], entries)
    if name in ("bias", "variance") and any(row.metric != "suboptimality" for row in rows):
        heading += " of suboptimality"
    if name == "score" and len(statistics := {row.statistic for row in rows}) == 1:
        level = statistics.pop()
        heading = level if isinstance(level, str) else _quantile_heading(1 - level, higher)
        heading += " in an instance" * any(row.instances > 1 for row in rows)
    if marks:
        heading = _quantile_heading(float(name.removeprefix("tail_")), higher)
        entries = [entry._replace(mark=mark) for entry, mark in zip(entries, marks, strict=True)]
    return Column(heading, entries, is_text=False, names_rows=False)


def _to_target(name: str, rows: list[Row], flat: list[dict[str, Any]], with_std: bool) -> Column:
    goals = {(r["metric"], r["target"]) for r in flat if name in r}
    goal = "{} {:g}".format(*goals.pop()) if len(goals) == 1 else "each one's target"
    if with_std:
        numbers = _numbers(flat, f"{name}_mean")
        entries = _in_one_notation(numbers, name, _numbers(flat, f"{name}_std"))
    else:
        numbers = _numbers(flat, name)
        medians = _in_one_notation(numbers, "K" if TO_TARGET[name] == "round" else name)
        ends = (_numbers(flat, name + end) for end in ("_low", "_high"))
        entries = list(map(_with_quartiles, medians, *ends))
    entries = _with_best_in_bold(rows, numbers, entries)
    return Column(
        f"{name.partition('_')[0]} to {in_words(goal)}", entries, is_text=False, names_rows=False
    )


def _with_quartiles(median: Entry, low: float, high: float) -> Entry:
    """Return the entry with its quartiles, in its own decimals and power of ten."""
    if not math.isfinite(low):
        return median
    scale, places = 10.0 ** (median.power or 0), len(median.text.partition(".")[2])
    if median.text == "∞":
        return median._replace(spread=f"[{low:,.6g}, ∞]")
    ends = (f"{end / scale:,.{places}f}".replace("inf", "∞") for end in (low, high))
    return median._replace(spread="[{}, {}]".format(*ends))


def _race(row: Row) -> tuple[object, ...]:
    """Return what the strategies that compete have in common."""
    return row.run, row.point_name, row.metric, str(row.budget or row.K)


def _with_best_in_bold(rows: list[Row], numbers: list[float], entries: list[Entry]) -> list[Entry]:
    """Return the entries with the least of each point and run in bold, and any printed alike.

    As in a verdict, only strategies with equal rounds or an equal budget compete. Where a value is
    unknown it could be the best, so none is marked. A failure is never marked.
    """
    groups: dict[tuple[object, ...], list[int]] = {}
    for position, row in enumerate(rows):
        if not row.is_baseline:
            groups.setdefault(_race(row), []).append(position)
    best: set[int] = set()
    for group in groups.values():
        sound = [place for place in group if not rows[place].has_failed]
        if sound and len(group) > 1 and not any(math.isnan(numbers[place]) for place in group):
            least = min(group, key=numbers.__getitem__)
            if math.isfinite(numbers[least]):
                best.update(place for place in sound if entries[place][:2] == entries[least][:2])
    return [entry._replace(bold=place in best) for place, entry in enumerate(entries)]


def _quantile_heading(delta: float, higher_is_better: bool) -> str:
    if delta < 1e-4:
        return "worst in " + re.sub(r"e\+0?", "e", f"{1 / delta:.3g}")
    return f"{percent(delta if higher_is_better else 1 - delta)} quantile"


def _in_one_notation(
    values: list[float], name: str, deviations: list[float] | None = None
) -> list[Entry]:
    """Return the values with equally many decimals if they all can be, and else with powers of ten."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1]
    digits, is_count = 2 if name == "stderr" else 3, name in _COUNTS
    decimals = 0 if is_count else max(digits - 1 - math.floor(math.log10(min(sizes))), 0)
    plain = is_count or (decimals <= 5 and max(sizes) < 1e5 and max(sizes) < 1e3 * min(sizes))
    if spreads := [each for each in deviations or () if 0 < each < math.inf]:
        decimals += min(spreads) < 10**-decimals  # or the least would show no digit

    def entry(value: float, deviation: float) -> Entry:
        if not math.isfinite(value):
            return Entry("–" if math.isnan(value) else "∞" if value > 0 else "−∞")
        power = None if plain or not value else int(f"{value:.{digits - 1}e}".split("e")[1])
        places = decimals * plain if power is None else digits - 1
        text, spread = (f"{each / 10.0 ** (power or 0):,.{places}f}" for each in (value, deviation))
        return Entry(text.replace("-", "−"), power, spread=f"± {spread}" * math.isfinite(deviation))

    return list(map(entry, values, deviations or [math.nan] * len(values)))
