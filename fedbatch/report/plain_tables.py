"""The exported table as CSV and as Markdown."""

import html
import re
from typing import Any

import pandas as pd

from fedbatch.report.paper_table import Entry, PaperTable, Shape, chosen_columns
from fedbatch.results.spreads import TO_TARGET
from fedbatch.results.summary import Row
from fedbatch.results.table import spreadsheet_text


def csv(rows: list[Row], flat: list[dict[str, Any]], shape: Shape) -> str:
    frame = pd.DataFrame(flat)
    if (
        shape.columns
    ):  # a quantile is the trials' own here, so its exact value and estimate come along
        ends = ["", "_exact", "_estimate", *["_std"] * shape.with_std]
        chosen = chosen_columns(rows, flat, shape.columns)
        wanted = [
            "std" if name + end == "mean_std" else name + end for name in chosen for end in ends
        ]
        wanted += [
            name for name in frame if shape.with_target and name.startswith((*TO_TARGET, "reached"))
        ]
        frame = frame[[name for name in dict.fromkeys(wanted) if name in frame]]
    safe = frame.map(spreadsheet_text).rename(columns=spreadsheet_text)
    return safe.to_csv(index=False, lineterminator="\n")


def markdown(table: PaperTable) -> str:
    cells = (
        [_escaped(column.heading), "---" if column.is_text else "--:", *map(_cell, column.entries)]
        for column in table.columns
    )
    lines = [f"| {' | '.join(line)} |" for line in zip(*cells, strict=True)]
    return "\n".join([*lines, "", _escaped(table.caption), ""])


def _cell(entry: Entry) -> str:
    text = _escaped(entry.shown) + ("" if entry.power is None else f"e{entry.power}")
    text = f"**{text}**" if entry.bold else text
    return f"{text} {_escaped(entry.mark)}" if entry.mark else text


def _escaped(text: str) -> str:
    one_line = " ".join(html.escape(text, quote=False).split())
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", one_line)
