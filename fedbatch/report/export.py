"""`fedbatch report`: the page, and its figures and table as files for a paper."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import vl_convert

from clients.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.report.figures import figures
from fedbatch.report.merging import merge, run_names
from fedbatch.report.page import VEGA_LITE, render_page
from fedbatch.results.data import ResultData
from fedbatch.results.folder import REPORT, load_as_stored
from fedbatch.results.ownership import write_exports
from fedbatch.results.table import Field, display_rows, spreadsheet_text

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
    "ε": r"$\varepsilon$", "δ": r"$\delta$",
    "±": r"$\pm$", "∞": r"$\infty$", "≥": r"$\geq$", "−": "$-$", "–": "--", "·": r"$\cdot$",
    **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip


def _grid(results: ResultData, escape: Callable[[str], str]) -> list[list[str]]:
    headings, rows = display_rows(results.summary["results"])

    def written(field: Field) -> str:
        return field.text if field.note in ("", "tuned") else f"{field.text} {field.note}"

    lines = [headings, *([written(field) for field in row] for row in rows)]
    return [[escape(" ".join(cell.split())) for cell in line] for line in lines]


def _csv(results: ResultData) -> str:
    frame: pd.DataFrame = results.table.map(spreadsheet_text).rename(columns=spreadsheet_text)
    return frame.to_csv(index=False, lineterminator="\n")


def _markdown(results: ResultData) -> str:
    def escape(text: str) -> str:
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", text)

    head, *body = _grid(results, escape)
    return "".join(f"| {' | '.join(line)} |\n" for line in [head, ["---"] * len(head), *body])


def _latex(results: ResultData) -> str:
    grid = _grid(results, lambda text: text.translate(str.maketrans(_LATEX)))
    head, *body = (" & ".join(line) + r" \\" for line in grid)
    names = grid[0].index("strategy") + 1
    columns = "l" * names + "r" * (len(grid[0]) - names)
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


_TABLES = {"csv": ("csv", _csv), "markdown": ("md", _markdown), "latex": ("tex", _latex)}
_FIGURES: dict[str, Any] = {
    "pdf": vl_convert.vegalite_to_pdf,
    "svg": vl_convert.vegalite_to_svg,
    "png": lambda spec, **options: vl_convert.vegalite_to_png(spec, scale=3, **options),
}


def write_report(
    folders: list[Path],
    out: Path | None,
    figure_formats: list[str],
    table_formats: list[str],
    point: int,
) -> list[Path]:
    """Returns the files written. Exports go beside the page."""
    figure_formats = _formats("--figures", figure_formats, {name: name for name in _FIGURES})
    spellings = {word: name for name, (suffix, _) in _TABLES.items() for word in (name, suffix)}
    table_formats = _formats("--table", table_formats, spellings)
    loaded = [load_as_stored(folder) for folder in folders]
    runs = dict(zip(run_names([folder.resolve().name for folder in folders]), loaded, strict=True))
    results = merge(runs) if len(runs) > 1 else loaded[0]
    out = out or (folders[0] if len(runs) == 1 else Path("comparison"))
    page = out if out.suffix.lower() == ".html" else out / REPORT

    files: dict[str, str | bytes] = {page.name: render_page(runs)}
    for suffix, write in (_TABLES[name] for name in table_formats):
        files[f"table.{suffix}"] = write(results)
    for figure in figures(results) if figure_formats else ():
        spec = figure.chart(point).to_dict(validate=False)
        for name in figure_formats:
            drawn = _FIGURES[name](spec, vl_version=VEGA_LITE, allowed_base_urls=[])
            files[f"figures/{figure.kind}.{name}"] = drawn
    return write_exports(page.parent, files)


def _formats(flag: str, given: list[str], spellings: dict[str, str]) -> list[str]:
    words = [word.strip().lower() for item in given for word in item.split(",")]
    for word in words:
        if word not in spellings:
            raise InputError(f"{flag} {word}: unknown format. {suggestion(word, spellings)}")
    return [spellings[word] for word in words]
