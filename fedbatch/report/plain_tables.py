"""The exported table as CSV and as Markdown."""

import html
import re

import pandas as pd

from fedbatch.report.paper_table import Entry, PaperTable, chosen_columns
from fedbatch.results.summary import Row
from fedbatch.results.table import flat_row, spreadsheet_text


def csv(rows: list[Row], columns: list[str]) -> str:
    frame = pd.DataFrame(map(flat_row, rows))
    if columns:  # a quantile is the trials' own here, so its exact value and estimate come along
        chosen = chosen_columns(rows, columns)
        wanted = (name + suffix for name in chosen for suffix in ("", "_exact", "_estimate"))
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
    text = _escaped(entry.text) + ("" if entry.power is None else f"e{entry.power}")
    text = f"**{text}**" if entry.bold else text
    return f"{text} {_escaped(entry.mark)}" if entry.mark else text


def _escaped(text: str) -> str:
    one_line = " ".join(html.escape(text, quote=False).split())
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", one_line)
