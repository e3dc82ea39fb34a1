"""The terminal: warnings on stderr, and results on stdout."""

import sys
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedbatch.base.errors import printable
from fedbatch.results import table
from fedbatch.results.findings import Findings
from fedbatch.results.summary import Summary

_CELLS_SHOWN = 100


def _console(stderr: bool = False) -> Console:
    """Return a console that never takes text for markup, and wraps nothing without a terminal."""
    interactive = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if interactive else 400
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def tell(notes: list[str]) -> None:
    for note in notes:
        print(printable(note), file=sys.stderr)


def warn(warnings: list[str]) -> None:
    tell([f"warning: {warning}" for warning in warnings])


def show_results(summary: Summary) -> None:
    console = _console()
    shown = summary.results[:_CELLS_SHOWN]
    points = {row.point_name for row in shown}
    shown += [
        row.replace(is_baseline=True) for row in summary.baselines if row.point_name in points
    ]
    headings, rows = table.display_rows(shown)
    cells = [
        [_text(f.text) + (Text(f"\n{f.note}", "dim") if f.note else "") for f in row]
        for row in rows
    ]
    names = headings.index("strategy") + 1
    # A narrow terminal gets the columns in several tables, so that no number is cut.
    unlimited, columns = console.options.update_width(9999), list[int]()
    for column in range(names, len(headings)):
        wider = _grid(headings, cells, names, [*columns, column])
        if columns and console.measure(wider, options=unlimited).maximum > console.width:
            console.print(_grid(headings, cells, names, columns))
            columns = []
        columns.append(column)
    console.print(_grid(headings, cells, names, columns))
    if len(summary.results) > _CELLS_SHOWN:
        console.print(f"These are the first {_CELLS_SHOWN} of {len(summary.results):,} cells.")
    console.print(_text(table.caption(summary.results), "dim"))
    if note := table.measured_note(summary):
        console.print(note)
    console.print()
    for index, sentence in enumerate(summary.verdict):
        console.print(_text(sentence, "" if index else "bold"))
    for index, sentence in enumerate(table.gains_text(summary)):
        console.print(Text("\n" * (not index)) + _text(sentence, "" if index else "bold"))


def _grid(headings: list[str], cells: list[list[Text]], names: int, columns: list[int]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings[:names]:
        grid.add_column(_text(heading), overflow="fold", max_width=24)
    for column in columns:
        grid.add_column(headings[column], justify="right", no_wrap=True)
    for row in cells:
        grid.add_row(*row[:names], *(row[column] for column in columns))
    return grid


def show_claims(findings: Findings) -> None:
    grid = Table("claim", "verdict", "measured", "control", box=box.SIMPLE_HEAD, pad_edge=False)
    for claim in findings.claims:
        control = "failed, as it must" if claim.control_failed else "DID NOT FAIL"
        grid.add_row(claim.name, claim.verdict, claim.measured, control)
    _console().print(grid)


def show_folder(folder: Path | None, to_stderr: bool) -> None:
    report = folder and folder / "report.html"
    place = f"Report: {report}" if report and report.exists() else f"Results: {folder}"
    print(place if to_stderr else f"\n{place}", file=sys.stderr if to_stderr else sys.stdout)


def show_list(descriptions: dict[str, str]) -> None:
    width = max(map(len, descriptions)) + 2
    if not sys.stdout.isatty():
        print("\n".join(name.ljust(width) + text for name, text in descriptions.items()))
        return
    grid = Table.grid(padding=(0, 2))
    for name, description in descriptions.items():
        grid.add_row(Text(name, "bold"), description)
    _console().print(grid)
