"""The terminal: warnings on stderr, and results on stdout."""

import shutil
import sys
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedbatch.base.errors import printable
from fedbatch.cli.results_table import ResultsTable
from fedbatch.results.columns import explanations, in_display_order, subject
from fedbatch.results.findings import Findings
from fedbatch.results.summary import Summary
from fedbatch.results.table import gains_text, measured_note

WIDTH = 80
_CELLS_SHOWN = 100


def _console(stderr: bool = False, width: int | None = None) -> Console:
    """Return a console that never takes text for markup."""
    width = width or min(shutil.get_terminal_size().columns, WIDTH)
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def _say(console: Console, text: str, style: str = "") -> None:
    for line in Text(printable(text)).wrap(console, console.width):
        console.print(Text(line.plain.rstrip(), style))


def tell(notes: list[str]) -> None:
    for note in notes:
        _say(_console(stderr=True), note)


def warn(warnings: list[str]) -> None:
    tell([f"warning: {warning}" for warning in warnings])


def show_results(summary: Summary) -> None:
    console, rows = _console(), summary.results[:_CELLS_SHOWN]
    points = {row.point_name for row in rows}
    rows += [row.replace(is_baseline=True) for row in summary.baselines if row.point_name in points]
    table = ResultsTable(in_display_order(rows), console.width)
    _say(console, " ".join(summary.headline), "bold")
    console.print()
    for number, line in enumerate(table.lines()):
        _say(console, line, "" if number else "underline")
    console.print()
    notes = [subject(rows), *explanations(rows, table.columns), measured_note(summary)]
    if len(summary.results) > _CELLS_SHOWN:
        notes.append(f"These are the first {_CELLS_SHOWN} of {len(summary.results):,} results.")
    _say(console, " ".join(filter(None, notes)), "dim")
    if gains := gains_text(summary):
        console.print()
        for paragraph in [" ".join(gains)] if len(summary.verdicts) == 1 else gains:
            _say(console, paragraph)


def show_claims(findings: Findings) -> None:
    grid = Table("claim", "verdict", "measured", "control", box=box.SIMPLE_HEAD, pad_edge=False)
    for claim in findings.claims:
        control = "failed, as it must" if claim.control_failed else "DID NOT FAIL"
        grid.add_row(claim.name, claim.verdict, claim.measured, control)
    _console(width=shutil.get_terminal_size((400, 0)).columns).print(grid)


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
    _console(width=shutil.get_terminal_size().columns).print(grid)
