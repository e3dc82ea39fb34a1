"""`fedbatch report`: the page, and its figures and table as files for a paper."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report import selection
from fedbatch.report.engine import FORMATS, drawn
from fedbatch.report.latex import latex
from fedbatch.report.merging import merge, run_names
from fedbatch.report.page import render_page
from fedbatch.report.paper_figures import WIDTHS, paper_figures
from fedbatch.report.paper_table import Shape, paper_table
from fedbatch.report.plain_tables import csv, markdown
from fedbatch.report.points import Points
from fedbatch.results.data import ResultData
from fedbatch.results.folder import REPORT, load_as_stored
from fedbatch.results.ownership import other_exports, write_exports
from fedbatch.results.spreads import flat_rows
from fedbatch.results.table import is_accuracy

_SUFFIXES = {"markdown": "md", "latex": "tex", "csv": "csv", "md": "md", "tex": "tex"}


@dataclass(frozen=True)
class Exports:
    """The flags of `fedbatch report`. One that was not given is None."""

    figures: list[str] | None
    tables: list[str] | None
    point: int | None
    strategies: list[str] | None
    slices: list[str] | None
    metric: str | None
    columns: list[str] | None
    width: str | None
    std: bool
    target: float | None


class Written(NamedTuple):
    files: list[Path]
    older: list[Path]
    """The exports of earlier commands that still lie beside them, and may show something else."""
    undrawn: list[str]
    """The runs that are in no figure, since they lack the point that the figures show."""


def write_report(folders: list[Path], out: Path | None, asked: Exports) -> Written:
    """Write the page, which always has all the results, and the exports beside it."""
    formats = _choices("--figures", asked.figures, FORMATS)
    suffixes = [_SUFFIXES[name] for name in _choices("--table", asked.tables, _SUFFIXES)]
    width = next(iter(_choices("--width", [asked.width or ""], WIDTHS)), None)
    _require_effects(asked, bool(formats), suffixes)
    loaded = [load_as_stored(folder) for folder in folders]
    runs = dict(zip(run_names([folder.resolve().name for folder in folders]), loaded, strict=True))
    results = merge({name: run.with_baselines() for name, run in runs.items()})
    point = asked.point or 0
    out = out or (folders[0] if len(runs) == 1 else Path("comparison"))
    page = out if out.suffix.lower() == ".html" else out / REPORT

    at = Points(results, point).names[point]
    results = _selected(results, asked)
    names = list(dict.fromkeys(row.point_name for row in results.rows))
    if asked.point is not None and at not in names:
        raise InputError(
            f"--point {point} is {at or 'of a run without a sweep'}, which the other choices leave out"
        )
    files: dict[str, str | bytes] = {}
    for suffix in suffixes:
        files[f"table.{suffix}"] = _table(
            suffix, results, None if asked.point is None else at, asked, width
        )
    undrawn = []
    if formats:
        shown = names.index(at) if at in names else 0
        there = {row.run_name for row in results.rows if row.point_name == names[shown]}
        undrawn = list(dict.fromkeys(r.run_name for r in results.rows if r.run_name not in there))
        charts = paper_figures(results, shown, WIDTHS[width or "column"])
        files |= drawn({f"figures/{kind}.{end}": spec for kind, spec in charts for end in formats})
    written = write_exports(page.parent, {page.name: render_page(runs, point)} | files)
    is_own_page = not files and [page.parent.resolve()] == [each.resolve() for each in folders]
    return Written(written, [] if is_own_page else other_exports(page.parent, files), undrawn)


def _table(
    suffix: str, results: ResultData, at: str | None, asked: Exports, width: str | None
) -> str:
    """Return the table of the point named `at`, or else of all."""
    if asked.target is not None:
        _require_target(results, asked.target)
    lines = [
        (row, record)
        for row, record in zip(results.rows, flat_rows(results, asked.target), strict=True)
        if at in (None, row.point_name) and (asked.strategies or not row.is_baseline)
    ]
    rows, flat = map(list, zip(*lines, strict=True))
    shape = Shape(_items(asked.columns), asked.std, asked.target is not None)
    if suffix == "csv":
        return csv(rows, flat, shape)
    shape = shape._replace(is_narrow=suffix == "tex" and width == "column")
    table = paper_table(results.summary.name, rows, flat, shape)
    return markdown(table) if suffix == "md" else latex(table, width)


def _require_target(results: ResultData, target: float) -> None:
    results.require_trial_curves()
    metrics = {row.metric for row in results.rows if not row.is_baseline}
    if len(metrics) > 1:
        raise InputError(
            "--target needs one metric, and these results rank by several. Add --metric."
        )
    if math.isnan(target):
        raise InputError("--target needs a number")
    if target > 1 and any(map(is_accuracy, metrics)):
        raise InputError(f"--target {target:g}: an accuracy is a share, so give 0.9 for 90%")


def _selected(results: ResultData, asked: Exports) -> ResultData:
    if asked.strategies:
        results = selection.of_strategies(results, asked.strategies)
    for setting in asked.slices or ():
        results = selection.of_slice(results, setting)
    return selection.of_metric(results, asked.metric) if asked.metric else results


def _require_effects(asked: Exports, has_figures: bool, tables: list[str]) -> None:
    either = has_figures or bool(tables), "--figures or --table"
    needs = {
        "--strategy": (asked.strategies, *either),
        "--slice": (asked.slices, *either),
        "--metric": (asked.metric, *either),
        "--columns": (asked.columns, bool(tables), "--table"),
        "--std": (asked.std, bool(tables), "--table"),
        "--target": (asked.target is not None, bool(tables), "--table"),
        "--width": (asked.width, has_figures or "tex" in tables, "--figures or --table latex"),
    }
    for flag, (given, has_effect, needed) in needs.items():
        if given and not has_effect:
            raise InputError(f"{flag} shapes the exports, so it needs {needed}")


def _items(given: list[str] | None) -> list[str]:
    """Return the words of a flag that can be repeated, and can have commas."""
    return [word.strip() for item in given or () for word in item.split(",") if word.strip()]


def _choices(flag: str, given: list[str] | None, known: Collection[str]) -> list[str]:
    words = [word.lower() for word in _items(given)]
    for word in words:
        if word not in known:
            raise InputError(f"{flag} {word}: unknown choice. {suggestion(word, known)}")
    return words
