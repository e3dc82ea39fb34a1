"""The flags of `fedbatch report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="An .html file or a folder.  [default: DIR, or comparison]"
        ),
    ] = None,
    figures: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMAT", help="Also export charts: pdf, svg or png."),
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMAT", help="Also export the table: csv, markdown or latex."),
    ] = None,
    point: Annotated[
        int | None,
        typer.Option(metavar="N", help="The sweep point of the page, the charts and the table."),
    ] = None,
    slices: Annotated[
        list[str] | None,
        typer.Option(
            "--slice", metavar="KEY=VALUE", help="Export only the points with this swept value."
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Export only these strategies. Repeat it."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The metric of the exports.  [default: the ranked one]"),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="The table's columns, as table.csv names them."),
    ] = None,
    width: Annotated[
        str | None,
        typer.Option(
            "--width",
            metavar="WIDTH",
            help="column or page.  [default: column, or page for a wide table]",
        ),
    ] = None,
    std: Annotated[
        bool, typer.Option("--std", help="Give the table's means ± their standard deviation.")
    ] = False,
    target: Annotated[
        float | None,
        typer.Option(
            metavar="VALUE", help="Add the rounds to this value of the metric to the table."
        ),
    ] = None,
) -> None:
    """Write a report again, compare runs, or export for a paper.

    Each DIR is a results folder.
    """
    from fedbatch.cli import display
    from fedbatch.report.export import Exports, write_report

    asked = Exports(figures, table, point, strategy, slices, metric, columns, width, std, target)
    written, older, undrawn = write_report(folders, out, asked)
    print(*written, sep="\n")
    if older:
        names = ", ".join(map(str, older))
        display.warn(
            [f"these files are from an earlier export, and may show other results: {names}"]
        )
    if undrawn:
        names = ", ".join(undrawn)
        display.warn([f"the figures of one point leave out {names}. Choose another with --point."])
