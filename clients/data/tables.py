"""Choosing a table's target, features, clients and ids among its columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from clients.data import columns, groups, identifiers
from clients.data.headings import Headings
from clients.data.rows import ReadOptions, Rows
from clients.data.sheets import Sheet
from clients.data.spellings import Spelling
from clients.data.totals import total_rows
from clients.support.errors import DataError, listed

_SPARE = (identifiers.ID, identifiers.MOSTLY_NEW, identifiers.FREE_TEXT)
_AS_WRITTEN = Spelling(verbatim=True)


def rows_of(sheet: Sheet, options: ReadOptions) -> Rows:
    filled = _filled_cells(sheet.cells)
    headings = Headings(sheet, filled.any(axis=0))
    _require_columns(sheet, headings, options)
    target = headings.position(options.target or -1, "data.target") if options.labelled else None
    client = (
        None if options.client is None else headings.position(options.client, "data.split.name")
    )
    group = _named_group(headings, options)
    features = headings.features(options, target, {client, group})
    reader = _Reader(sheet, headings, options, _spelling(headings, options))
    as_text = {
        headings.position(column, "data.categorical"): True for column in options.categorical
    }

    targets, target_name = np.zeros(len(sheet.cells)), ""
    if target is not None:
        target_name = headings.unique[target]
        targets = reader.read({target_name: target}, as_text, is_target=True)[target_name]
    clients = None if client is None else reader.clients(client)
    no_features = {}
    if not options.training and (options.features is None or options.group is True):
        others = (i for i in headings.used if i not in (target, client))
        no_features = reader.no_features(others, targets, filled.any(axis=1))
    if options.group is True:
        # A column that the user calls a feature is a group only if it names people.
        meant = {*as_text, *(features.values() if options.listed_features else ())}
        group = reader.evident_group(no_features, meant, clients)

    left_out: dict[str, str] = {}
    if options.training:
        as_text |= {i: name in options.training.text for name, i in features.items()}
    elif options.features is None:
        left_out = {
            name: no_features[i]
            for name, i in features.items()
            if i in no_features and i not in as_text
        }
        if len(features) == 1 and identifiers.ROW_NUMBERS in left_out.values():
            left_out = {}  # the only feature is meant as one
        as_text |= {
            i: True for name, i in features.items() if identifiers.holds_codes(name, sheet.cells[i])
        }
    spare = {name for name, why in left_out.items() if why in _SPARE}
    spare |= options.training.optional if options.training else set()
    kept = {name: i for name, i in features.items() if name not in left_out and name not in spare}
    read = reader.read(kept, as_text)
    numeric = [name for name, values in read.items() if values.dtype.kind == "f"]
    rows = Rows(
        sheet.origin,
        np.array([read[name] for name in numeric]).reshape(len(numeric), len(targets)).T,
        targets,
        numeric,
        {name: values for name, values in read.items() if values.dtype.kind != "f"},
        left_out,
        reader.spare({name: i for name, i in features.items() if name in spare}),
        clients,
        "" if client is None else headings.unique[client],
        None if group is None else reader.ids(group),
        "" if group is None else headings.unique[group],
        target_name=target_name,
        spelling=reader.spelling,
        warnings=_client_warnings(sheet, clients, options),
    )
    index = [] if options.listed_features else [*headings.row_names, *headings.index]
    row_names = [headings.unique[i] for i in index if i not in (target, client)]
    rows = replace(rows, layout=_describe(sheet, rows, row_names))
    return _data_rows(sheet, rows, filled.any(axis=1)) if options.labelled else rows


def _data_rows(sheet: Sheet, rows: Rows, has_cells: Any) -> Rows:
    """Return the rows that are neither empty nor totals of the others."""
    rows = rows if has_cells.all() else rows.take(has_cells)
    count = len(rows)
    while rows.spelling.verbatim is not True and (totals := total_rows(sheet.cells, rows)).any():
        rows = rows.take(~totals)  # a total may have counted the one above it
    remark = f" Rows of totals, passed over: {count - len(rows):,}."
    return replace(rows, layout=rows.layout + remark * (len(rows) < count))


@dataclass(frozen=True)
class _Reader:
    """Reads the columns of one table."""

    sheet: Sheet
    headings: Headings
    options: ReadOptions
    spelling: Spelling

    def read(
        self, positions: dict[str, int], as_text: dict[int, bool], is_target: bool = False
    ) -> dict[str, Any]:
        """Return each column as numbers or as text, by its cells unless `as_text` says which."""
        sheet, options = self.sheet, self.options
        found: dict[str, Any] = {
            name: None if as_text.get(i) else columns.plain_numbers(sheet, i, options)
            for name, i in positions.items()
        }
        unread = {name: i for name, i in positions.items() if found[name] is None}
        written = sheet.written(sorted(set(unread.values())))
        for name, i in unread.items():
            cells, verbatim = written[i], self.spelling.keeps(name)
            if not as_text.get(i):
                found[name] = columns.from_text(
                    sheet,
                    i,
                    name,
                    cells,
                    options,
                    must_be_numbers=i in as_text,
                    verbatim=verbatim,
                    is_target=is_target,
                )
            if found[name] is None:
                has_na = (
                    name in options.training.with_na
                    if options.training
                    else not verbatim and columns.has_na_among_codes(cells)
                )
                found[name] = self._text(cells, name, has_na, self.spelling)
        for name, values in found.items():
            if options.labelled and values.dtype.kind == "f" and not self.spelling.keeps(name):
                columns.require_no_stand_in(sheet.origin, name, values)
        return found

    def spare(self, positions: dict[str, int]) -> dict[str, Any]:
        written = self.sheet.written(list(positions.values()))
        return {
            name: self._text(written[i], name, False, _AS_WRITTEN) for name, i in positions.items()
        }

    def clients(self, position: int) -> Any:
        """Return each row's client. NA is a name here, such as Namibia's or North America's."""
        cells = self.sheet.written([position])[position]
        return self._text(cells, self.headings.unique[position], True, self.spelling)

    def ids(self, position: int) -> Any:
        cells = self.sheet.written([position])[position]
        return self._text(cells, "", False, Spelling(verbatim=False))

    def _text(self, cells: pd.Series, name: str, na_is_a_value: bool, spelling: Spelling) -> Any:
        gaps = columns.gap_words(self.options, na_is_a_value)
        return columns.text_values(cells, name, gaps, spelling)

    def no_features(self, positions: Any, targets: Any, has_cells: Any) -> dict[int, str]:
        """Return what each of these columns holds, if that is no feature."""
        cells = self.sheet.cells if has_cells.all() else self.sheet.cells[has_cells]
        found = {
            i: identifiers.why_left_out(self.headings.written[i], cells[i], targets[has_cells])
            for i in positions
        }
        for i in found.keys() & self.headings.row_names:
            if not found[i] and identifiers.row_names_are_ids(cells[i], targets[has_cells]):
                found[i] = identifiers.ID
        return {i: why for i, why in found.items() if why}

    def evident_group(
        self, no_features: dict[int, str], meant: set[int], clients: Any
    ) -> int | None:
        """Return the position of the id column whose rows belong together, if there is one."""
        names = self.headings.unique
        found = {
            names[i]: (i, groups.IdColumn(names[i], why, self.ids(i)))
            for i, why in no_features.items()
            if why in (identifiers.ID, identifiers.NAMES)
            and (i not in meant or why == identifiers.NAMES or identifiers.names_people(names[i]))
        }
        group = groups.evident_group(self.sheet.origin, [own for _, own in found.values()], clients)
        return found[group.heading][0] if group else None


def _filled_cells(cells: pd.DataFrame) -> Any:
    filled = cells.notna().to_numpy(copy=True)
    for position, kind in cells.dtypes.items():
        if kind.kind == "O":
            blank = [word for word in cells[position].unique() if not str(word).strip()]
            filled[:, position] &= ~cells[position].isin(blank).to_numpy()
    return filled


def _require_columns(sheet: Sheet, headings: Headings, options: ReadOptions) -> None:
    """Refuse a text file of one column where several are needed, for its separator is wrong."""
    needs_several = options.labelled or len(options.listed_features) > 1
    if sheet.separator and len(headings.used) == 1 and needs_several:
        cure = (
            f"Its cells are not separated by {options.separator!r}. Correct or remove data.separator."
            if options.separator
            else "If its cells are not separated by commas, semicolons, tabs, bars or spaces, "
            "set data.separator."
        )
        raise DataError(f"{sheet.origin} has only one column{sheet.remark}. {cure}")


def _named_group(headings: Headings, options: ReadOptions) -> int | None:
    if isinstance(options.group, bool):
        return None
    if options.training and not headings.has(options.group):
        return None
    return headings.position(options.group, "data.group")


def _spelling(headings: Headings, options: ReadOptions) -> Spelling:
    if options.training:
        return options.training.spelling
    if isinstance(options.verbatim, bool):
        return Spelling(options.verbatim)
    positions = {column: headings.position(column, "data.verbatim") for column in options.verbatim}
    # A feature goes by the name that data.features gives it, which may be in another case.
    aliases = [str(name) for name in options.listed_features]
    names = [headings.unique[i] for i in positions.values()]
    return Spelling((*names, *(a for a in aliases if a.lower() in map(str.lower, names))))


def _client_warnings(sheet: Sheet, clients: Any, options: ReadOptions) -> list[str]:
    if clients is None or options.na_values is not None or "NA" not in clients:
        return []
    return [
        f"In {sheet.origin}, NA is a client's name. If it means missing, list it in data.na_values."
    ]


def _describe(sheet: Sheet, rows: Rows, row_names: list[str]) -> str:
    target = repr(rows.target_name) if sheet.header else rows.target_name
    unused = {name: "row names" for name in row_names if name not in (*rows.names, *rows.text)}
    left_out = listed(f"{name!r} ({why})" for name, why in (unused | rows.left_out).items())
    return (
        f"{'a' if sheet.header else 'no'} header{sheet.remark}. The target is the column {target}. "
        f"Numeric features: {len(rows.names):,}. "
        f"Text columns: {listed(map(repr, rows.text)) or 'none'}."
        + f" Left out: {left_out}."
        * bool(left_out)
    )
