"""`fedbatch report`: the page, and its figures and table as files for a paper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report import selection
from fedbatch.report.engine import FORMATS, drawn
from fedbatch.report.latex import latex
from fedbatch.report.merging import merge, run_names
from fedbatch.report.page import render_page
from fedbatch.report.paper_figures import WIDTHS, paper_figures
from fedbatch.report.paper_table import Entry, chosen_columns, paper_table
from fedbatch.report.points import Points
from fedbatch.results.data import ResultData
from fedbatch.results.folder import REPORT, load_as_stored
from fedbatch.results.ownership import write_exports
from fedbatch.results.table import flat_row, spreadsheet_text


@dataclass(frozen=True)
class Exports:
    """The flags of `fedbatch report`."""

    figures: Sequence[str] = ()
    tables: Sequence[str] = ()
    point: int | None = None
    strategies: Sequence[str] = ()
    slices: Sequence[str] = ()
    metric: str | None = None
    columns: Sequence[str] = ()
    width: str | None = None


def _csv(results: ResultData, columns: list[str], _: str | None) -> str:
    frame = pd.DataFrame(map(flat_row, results.rows))
    if columns:  # a quantile is the trials' own here, so what stands in for it comes along
        chosen = chosen_columns(results.rows, columns)
        wanted = (name + suffix for name in chosen for suffix in ("", "_exact", "_estimate"))
        frame = frame[[name for name in dict.fromkeys(wanted) if name in frame]]
    return (
        frame.map(spreadsheet_text)
        .rename(columns=spreadsheet_text)
        .to_csv(index=False, lineterminator="\n")
    )


def _markdown(results: ResultData, columns: list[str], _: str | None) -> str:
    def escaped(text: str) -> str:
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", " ".join(text.split()))

    def written(entry: Entry) -> str:
        text = escaped(entry.text) + f"e{entry.power}" * (entry.power is not None)
        return (f"**{text}**" if entry.bold else text) + f" {escaped(entry.mark)}" * bool(
            entry.mark
        )

    table = paper_table(results.summary.name, results.rows, columns)
    cells = (
        [escaped(column.heading), "---" if column.is_text else "--:", *map(written, column.entries)]
        for column in table.columns
    )
    lines = [f"| {' | '.join(line)} |" for line in zip(*cells, strict=True)]
    return "\n".join([*lines, "", escaped(table.caption), ""])


def _latex(results: ResultData, columns: list[str], width: str | None) -> str:
    return latex(
        paper_table(results.summary.name, results.rows, columns, width == "column"),
        width,
    )


_TABLES: dict[str, Callable[[ResultData, list[str], str | None], str]] = {
    "csv": _csv,
    "md": _markdown,
    "tex": _latex,
}


def write_report(folders: list[Path], out: Path | None, asked: Exports) -> list[Path]:
    """Return the files written. Exports go beside the page, which always has all the results."""
    formats = _words("--figures", asked.figures, {name: name for name in FORMATS})
    suffixes = _words(
        "--table", asked.tables, {"markdown": "md", "latex": "tex"} | {s: s for s in _TABLES}
    )
    width = next(
        iter(_words("--width", [asked.width or ""], {name: name for name in WIDTHS})), None
    )
    _require_effects(asked, bool(formats), suffixes)
    loaded = [load_as_stored(folder) for folder in folders]
    runs = dict(zip(run_names([folder.resolve().name for folder in folders]), loaded, strict=True))
    results = merge(runs)
    out = out or (folders[0] if len(runs) == 1 else Path("comparison"))
    page = out if out.suffix.lower() == ".html" else out / REPORT

    at = Points(results, asked.point or 0).names[asked.point or 0]
    results = _selected(results, asked)
    names = list(dict.fromkeys(row.point_name for row in results.rows))
    if asked.point is not None and at not in names:
        raise InputError(
            f"--point {asked.point} is {at or 'of a run without a sweep'}, which the other choices leave out"
        )
    tabled = results if asked.point is None else selection.of_point(results, at)
    files: dict[str, str | bytes] = {}
    for suffix in suffixes:
        files[f"table.{suffix}"] = _TABLES[suffix](tabled, _items(asked.columns), width)
    point = names.index(at) if at in names else 0
    if formats:
        charts = paper_figures(results, point, WIDTHS[width or "column"])
        files |= drawn(
            {f"figures/{kind}.{name}": spec for kind, spec in charts for name in formats}
        )
    return write_exports(page.parent, {page.name: render_page(runs, asked.point or 0)} | files)


def _selected(results: ResultData, asked: Exports) -> ResultData:
    if asked.strategies:
        results = selection.of_strategies(results, list(asked.strategies))
    for setting in asked.slices:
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


def _items(given: Sequence[str]) -> list[str]:
    return [word.strip() for item in given for word in item.split(",") if word.strip()]


def _words(flag: str, given: Sequence[str], spellings: dict[str, str]) -> list[str]:
    words = [word.lower() for word in _items(given)]
    for word in words:
        if word not in spellings:
            raise InputError(f"{flag} {word}: unknown choice. {suggestion(word, spellings)}")
    return [spellings[word] for word in words]
