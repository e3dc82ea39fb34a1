"""`fedbatch report`: the page, and its figures and table as files for a paper."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report import selection
from fedbatch.report.engine import FORMATS, drawn
from fedbatch.report.latex import latex
from fedbatch.report.merging import merge, run_names
from fedbatch.report.page import render_page
from fedbatch.report.paper_figures import WIDTHS, paper_figures
from fedbatch.report.paper_table import paper_table
from fedbatch.report.plain_tables import csv, markdown
from fedbatch.report.points import Points
from fedbatch.results.data import ResultData
from fedbatch.results.folder import REPORT, load_as_stored
from fedbatch.results.ownership import write_exports
from fedbatch.results.summary import Row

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


def write_report(folders: list[Path], out: Path | None, asked: Exports) -> list[Path]:
    """Return the files written. Exports go beside the page, which always has all the results."""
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
    rows = [row for row in results.rows if asked.point is None or row.point_name == at]
    rows = [row for row in rows if asked.strategies or not row.is_baseline]
    files: dict[str, str | bytes] = {}
    for suffix in suffixes:
        text = _table(suffix, results.summary.name, rows, _items(asked.columns), width)
        files[f"table.{suffix}"] = text
    if formats:
        shown = names.index(at) if at in names else 0
        charts = paper_figures(results, shown, WIDTHS[width or "column"])
        files |= drawn({f"figures/{kind}.{end}": spec for kind, spec in charts for end in formats})
    return write_exports(page.parent, {page.name: render_page(runs, point)} | files)


def _table(suffix: str, name: str, rows: list[Row], columns: list[str], width: str | None) -> str:
    if suffix == "csv":
        return csv(rows, columns)
    if suffix == "md":
        return markdown(paper_table(name, rows, columns))
    return latex(paper_table(name, rows, columns, narrow=width == "column"), width)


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
