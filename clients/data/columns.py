"""Reading one column of a table as numbers or as categories."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clients.data.rows import GROUPED, MISSING, NUMBER, Wanted
from clients.data.sheets import Sheet
from clients.errors import DataError

_NO_NUMBER = r"[-–—.]{1,3}|[-+]?(?:inf|infinity|∞)|#(?:div/0!|value!|num!|ref!)"
"""Matches what stands for a missing value among numbers, and could be a label elsewhere."""
_AMOUNT = (
    r"[-+(−]?[^\w\s]{0,2} ?(?:\d{1,3}(?:[,.'’ \xa0\u202f]\d{3})+|\d+)(?:[.,]\d+)? ?[^\w\s]{0,2}"
)
"""Matches numbers in dress, such as 5%, $3 and 1,234.5."""
_LARGEST = 1e100
_FEWEST_IDS = 10


class Column(NamedTuple):
    values: Any
    """Holds numbers with NaN where missing, or text with "" where missing."""
    warnings: list[str]


def plain_numbers(sheet: Sheet, position: int, wanted: Wanted) -> Column | None:
    """Return the column if the reader found it numeric, and its text need not be looked at."""
    if (cells := sheet.cells[position]).dtype.kind not in "iuf":
        return None
    values = _without_missing(cells.to_numpy(float, na_value=np.nan), wanted)
    return None if (np.abs(values) >= _LARGEST).any() else Column(values, [])


def from_text(
    sheet: Sheet, position: int, name: str, cells: pd.Series, wanted: Wanted, as_text: bool | None
) -> Column:
    """Return numbers if most of the cells are, and categories if not, unless `as_text` says."""
    codes, distinct = pd.factorize(cells)
    words = pd.Series([*distinct, ""], dtype=object).str.strip()  # an empty cell has the code -1
    words = words.str.replace(r"^−(?=[0-9])", "-", regex=True)  # a typographer's minus
    counts = np.bincount(codes % len(words), minlength=len(words))
    lower = words.str.lower()
    absent = lower.isin(["", *(word.lower() for word in wanted.na_values or ())])
    usual = lower.isin(MISSING)
    stands_in = lower.str.fullmatch(_NO_NUMBER)
    numeric = words.str.fullmatch(NUMBER) & ~absent
    given = ~(absent | usual | stands_in)
    warnings = []
    if as_text is None:
        figures = counts[numeric | (words.str.fullmatch(_AMOUNT) & given)].sum()
        as_text = figures < counts[given].sum() / 2 or (not given.any() and stands_in.any())
        if as_text and numeric.sum() > given.sum() / 2:
            warnings.append(
                f"Column {name!r} of {sheet.origin} counts as text, since it holds "
                f"{words[given & ~numeric].iloc[0][:40]!r}, though most of its values are numbers. "
                "List that word in data.na_values, or the column in data.categorical."
            )
    if as_text:
        words = words.mask(absent | (usual & (wanted.na_values != ())), "")
        return Column(words.to_numpy(object)[codes], warnings)

    values = pd.to_numeric(words.where(numeric).str.replace(",", "."), errors="coerce").astype(
        float
    )
    with_comma = numeric & words.str.contains(",")
    cures = "or list it in data.na_values, or the column in data.categorical or data.exclude"
    faults = {
        f"is not a plain number. Correct it, {cures}": given & ~numeric,
        "may have a decimal comma or a thousands separator. Save the column without commas": (
            with_comma & words[with_comma].str.fullmatch(GROUPED).all()
        ),
        "may have a thousands separator, since another column has decimal commas. "
        "If that one holds no numbers, list it in data.categorical": (
            numeric & words.str.fullmatch(GROUPED.replace("[,]", "[.]")) & sheet.decimal_commas
        ),
        "is beyond 1e100": values.abs() >= _LARGEST,
    }
    for fault, culprits in faults.items():
        if culprits.any():
            word = words[culprits].iloc[0]
            place = f"{sheet.origin}, {sheet.locate(position, word)}, column {name!r}"
            raise DataError(f"{place}: {word[:40]!r} {fault}.")
    return Column(_without_missing(values.to_numpy()[codes], wanted), [])


def id_warnings(origin: str, name: str, values: Any) -> list[str]:
    """Warn of a feature that only names its rows: distinct words, or whole numbers that count up."""
    if len(values) < _FEWEST_IDS:
        return []
    if values.dtype.kind == "f":
        named = name.lower() in ("id", "index") or name.lower().endswith(("_id", " id"))
        like_id = (named and len(np.unique(values)) == len(values)) or (
            values[0] in (0, 1)
            and values[-1] - values[0] == len(values) - 1 > 50
            and (np.diff(values) == 1).all()
        )
    else:
        given = values[values != ""]
        like_id = len(pd.unique(given)) > 0.9 * len(given) >= 0.9 * _FEWEST_IDS
    advice = "which a model can only memorize. If it is an id, list it in data.exclude."
    return [f"Column {name!r} of {origin} has another value in nearly every row, {advice}"] * bool(
        like_id
    )


def _without_missing(values: Any, wanted: Wanted) -> Any:
    codes = (
        pd.to_numeric(pd.Series(wanted.na_values, dtype=object), errors="coerce")
        if wanted.na_values
        else []
    )
    gone = np.isinf(values) | np.isin(values, codes)
    return np.where(gone, np.nan, values) if gone.any() else values
