"""Choosing a table's target, features, clients and ids among its columns."""

from dataclasses import replace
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
_AS_WRITTEN, _MERGED = Spelling(verbatim=True), Spelling(verbatim=False)


def rows_of(sheet: Sheet, options: ReadOptions) -> Rows:
    """Return a table's rows, with the columns that the options ask for or leave to be found."""
    table = _Table(sheet, options)
    rows = table.rows()
    if not options.labelled:
        return rows
    rows = rows if table.has_cells.all() else rows.take(table.has_cells)
    count = len(rows)
    while rows.spelling.verbatim is not True and (totals := total_rows(sheet.cells, rows)).any():
        rows = rows.take(~totals)  # a total may have counted the one above it
    remark = f" Rows of totals, passed over: {count - len(rows):,}."
    return replace(rows, layout=rows.layout + remark * (len(rows) < count))


class _Table:
    """A sheet, with the positions of the columns that the options name.

    Attributes:
        has_cells: Whether each row has any cell that is not blank.
        features: The position of each column that may be a feature, by its name.
        is_text: Whether a column holds text or numbers, where its cells are not to decide that.
    """

    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        filled = _filled_cells(sheet.cells)
        self.sheet, self.options, self.has_cells = sheet, options, filled.any(axis=1)
        self.headings = headings = Headings(sheet, filled.any(axis=0))
        _require_columns(sheet, headings, options)
        find = headings.position
        self.target = find(options.target or -1, "data.target") if options.labelled else None
        self.client = None if options.client is None else find(options.client, "data.split.name")
        self.group = _named_group(headings, options)
        self.features = headings.features(options, self.target, {self.client, self.group})
        self.spelling = _spelling(headings, options)
        self.is_text = {find(column, "data.categorical"): True for column in options.categorical}

    def rows(self) -> Rows:
        options, target_name = self.options, self._name(self.target)
        targets = np.zeros(len(self.has_cells))
        if self.target is not None:
            targets = self._read({target_name: self.target})[target_name]
        # NA is a client's name, such as Namibia's or North America's.
        clients = self._text(self.client, self.spelling, keeps_na=True)
        unfit = self._unfit_columns(targets)
        group = self._evident_group(unfit, clients) if options.group is True else self.group
        left_out = self._left_out(unfit)
        self.is_text |= self._implied_kinds()

        spare = {name for name, why in left_out.items() if why in _SPARE}
        spare |= options.training.optional if options.training else set()
        unused = {*left_out, *spare}
        read = self._read({name: i for name, i in self.features.items() if name not in unused})
        numeric = [name for name, values in read.items() if values.dtype.kind == "f"]
        rows = Rows(
            self.sheet.origin,
            np.array([read[name] for name in numeric]).reshape(len(numeric), len(targets)).T,
            targets,
            names=numeric,
            text={name: values for name, values in read.items() if values.dtype.kind != "f"},
            left_out=left_out,
            spare=self._as_written({n: i for n, i in self.features.items() if n in spare}),
            clients=clients,
            client_name=self._name(self.client),
            ids=self._text(group, _MERGED),
            id_name=self._name(group),
            target_name=target_name,
            spelling=self.spelling,
            warnings=_client_warnings(self.sheet, clients, options),
        )
        return replace(rows, layout=self._describe(rows))

    def _name(self, position: int | None) -> str:
        return "" if position is None else self.headings.unique[position]

    def _read(self, positions: dict[str, int]) -> dict[str, Any]:
        """Return each column as numbers or as text."""
        sheet, options = self.sheet, self.options
        found: dict[str, Any] = {
            name: None if self.is_text.get(i) else columns.plain_numbers(sheet.cells[i], options)
            for name, i in positions.items()
        }
        unread = {name: i for name, i in positions.items() if found[name] is None}
        written = sheet.written(sorted(set(unread.values())))  # in one pass over the file
        found |= {name: self._parse(name, i, written[i]) for name, i in unread.items()}
        for name, values in found.items():
            if options.labelled and values.dtype.kind == "f" and not self.spelling.keeps(name):
                columns.require_no_stand_in(sheet.origin, name, values)
        return found

    def _parse(self, name: str, position: int, cells: pd.Series) -> Any:
        options, verbatim = self.options, self.spelling.keeps(name)
        if not self.is_text.get(position):
            column = columns.WrittenColumn(cells, options, verbatim)
            if position in self.is_text or not column.holds_categories(position == self.target):
                return column.numbers(self.sheet, position, name)
        if options.training:
            keeps_na = name in options.training.with_na
        else:
            keeps_na = not verbatim and columns.has_na_among_codes(cells)
        return columns.text_values(cells, name, options, self.spelling, keeps_na)

    def _as_written(self, positions: dict[str, int]) -> dict[str, Any]:
        written = self.sheet.written(list(positions.values()))
        return {
            name: columns.text_values(written[i], name, self.options, _AS_WRITTEN)
            for name, i in positions.items()
        }

    def _text(self, position: int | None, spelling: Spelling, keeps_na: bool = False) -> Any:
        if position is None:
            return None
        cells = self.sheet.written([position])[position]
        return columns.text_values(cells, self._name(position), self.options, spelling, keeps_na)

    def _unfit_columns(self, targets: Any) -> dict[int, str]:
        """Return why each column is no feature, such as dates, unless the options leave no doubt."""
        options, headings = self.options, self.headings
        if options.training or not (options.features is None or options.group is True):
            return {}
        cells = self.sheet.cells if self.has_cells.all() else self.sheet.cells[self.has_cells]
        targets = targets[self.has_cells]
        found = {
            i: identifiers.why_left_out(headings.written[i], cells[i], targets)
            for i in headings.used
            if i not in (self.target, self.client)
        }
        for i in found.keys() & headings.row_names:
            if not found[i] and identifiers.row_names_are_ids(cells[i], targets):
                found[i] = identifiers.ID
        return {i: why for i, why in found.items() if why}

    def _evident_group(self, unfit: dict[int, str], clients: Any) -> int | None:
        """Return the position of the id column whose rows belong together, if there is one."""
        # A column that the user calls a feature is a group only if it names people.
        meant = {*self.is_text, *(self.features.values() if self.options.listed_features else ())}
        names = self.headings.unique
        candidates = [
            groups.IdColumn(i, names[i], why, self._text(i, _MERGED))
            for i, why in unfit.items()
            if why == identifiers.NAMES
            or (why == identifiers.ID and (i not in meant or identifiers.names_people(names[i])))
        ]
        return groups.evident_group(self.sheet.origin, candidates, clients)

    def _left_out(self, unfit: dict[int, str]) -> dict[str, str]:
        """Return the features that are left out by default, each with its reason."""
        if self.options.features is not None:
            return {}
        unasked = unfit.keys() - self.is_text.keys()
        found = {name: unfit[i] for name, i in self.features.items() if i in unasked}
        is_meant = len(self.features) == 1 and identifiers.ROW_NUMBERS in found.values()
        return {} if is_meant else found

    def _implied_kinds(self) -> dict[int, bool]:
        """Return whether features hold text, as far as the training rows or their names say."""
        features = self.features.items()
        if training := self.options.training:
            return {i: name in training.text for name, i in features}
        if self.options.features is not None:
            return {}
        return {
            i: True for name, i in features if identifiers.holds_codes(name, self.sheet.cells[i])
        }

    def _describe(self, rows: Rows) -> str:
        sheet, headings = self.sheet, self.headings
        index = [] if self.options.listed_features else [*headings.row_names, *headings.index]
        row_names = [headings.unique[i] for i in index if i not in (self.target, self.client)]
        unused = {name: "row names" for name in row_names if name not in (*rows.names, *rows.text)}
        left_out = listed(f"{name!r} ({why})" for name, why in (unused | rows.left_out).items())
        target = repr(rows.target_name) if sheet.header else rows.target_name
        return (
            f"{'a' if sheet.header else 'no'} header{sheet.remark}. The target is the column {target}. "
            f"Numeric features: {len(rows.names):,}. "
            f"Text columns: {listed(map(repr, rows.text)) or 'none'}."
        ) + f" Left out: {left_out}." * bool(left_out)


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
