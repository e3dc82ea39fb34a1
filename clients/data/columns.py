"""Reading one column of a table as numbers or as categories."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from clients.data.rows import GROUPED, MISSING, NO_NUMBER, NO_VALUE, NUMBER, ReadOptions
from clients.data.sheets import Sheet
from clients.data.spellings import Spelling
from clients.support.arrays import Floats, Ints
from clients.support.errors import QuotingError

_AMOUNT = (
    r"[-+(−]?[^\w\s]{0,2} ?(?:\d{1,3}(?:[,.'’ \xa0\u202f]\d{3})+|\d+)(?:[.,]\d+)? ?[^\w\s]{0,2}"
)
"""A number with a sign of its unit or with grouping, such as 5%, $3 or 1,234.5."""
_BOUND = rf"(?:[<>]=?|[≤≥]) ?{_AMOUNT}|{NUMBER} ?\+"
_MOST_BANDS = 12
_LARGEST = 1e100
_STAND_INS = {sign * (10**digits - 1) for sign in (1, -1) for digits in range(3, 10)} | {-99}
"""Numbers that loggers and surveys write for a gap, such as -9999."""


def plain_numbers(sheet: Sheet, position: int, options: ReadOptions) -> Floats | None:
    """Return the column if the reader found it numeric, and its text need not be looked at."""
    if (cells := sheet.cells[position]).dtype.kind not in "iuf":
        return None
    values = _without_missing(cells.to_numpy(float, na_value=np.nan), options)
    return None if (np.abs(values) >= _LARGEST).any() else values


def distinct_words(cells: pd.Series) -> tuple[list[str], Ints]:
    """Return a column's different values, and each cell's place among them, or -1 for a gap."""
    codes, found = pd.factorize(cells)
    seen: dict[str, int] = {}
    words = (str(word).strip() for word in (*found.tolist(), ""))  # an empty cell has the code -1
    places = [-1 if word.lower() in MISSING else seen.setdefault(word, len(seen)) for word in words]
    return list(seen), np.array(places)[codes]


def are_figures(distinct: list[str]) -> bool:
    """Return whether nearly all these different words are numbers, with or without a unit."""
    words = pd.Series(distinct, dtype=object)
    lower = words.str.lower()
    figures = lower.str.fullmatch(f"{NUMBER}|{_AMOUNT}|{NO_NUMBER}") | lower.isin(NO_VALUE)
    return bool((figures | _with_one_unit(words)).mean() >= 0.9)


def _with_one_unit(words: pd.Series) -> pd.Series:
    """Return which words are a number and a unit, if many have the same unit."""
    if len(words) <= _MOST_BANDS:
        return pd.Series(False, words.index)
    units = words.str.extract(rf"^{NUMBER} ?([^\W\d][\w/]{{0,5}})$")[0]
    counts = units.value_counts()
    return units.isin(counts.index[counts > _MOST_BANDS])


def text_values(
    cells: pd.Series, name: str, gaps: set[str], spelling: Spelling
) -> np.typing.NDArray[Any]:
    """Return each cell in its commonest spelling, or "" if in lower case it is among `gaps`."""
    codes, found = pd.factorize(cells)
    stripped = [
        str(word).strip() for word in (*found.tolist(), "")
    ]  # an empty cell has the code -1
    words = ["" if word.lower() in gaps else word for word in stripped]
    counts = Counter[str]()
    for word, count in zip(words, np.bincount(codes % len(words)).tolist(), strict=False):
        counts[word] += count
    usual = spelling.usual(name, sorted(set(words), key=lambda word: (-counts[word], word)))
    return np.array([usual[word] for word in words], object)[codes]


def gap_words(options: ReadOptions, na_is_a_value: bool) -> set[str]:
    """Return the words that mean a gap in a column of text, in lower case."""
    usual = set() if options.na_values == () else MISSING - ({"na"} if na_is_a_value else set())
    return {*usual, *(word.lower() for word in options.na_values or ())}


def has_na_among_codes(cells: pd.Series) -> bool:
    """Return whether NA stands among codes such as EU and APAC, where it is one of them."""
    if not cells.isin(["NA"]).any():
        return False
    words = distinct_words(cells)[0]
    are_codes = all(re.fullmatch("[A-Z]{2,5}", word) for word in words)
    return are_codes and "NO" not in words and any(len(word) == 2 for word in words)


def from_text(
    sheet: Sheet,
    position: int,
    name: str,
    cells: pd.Series,
    options: ReadOptions,
    *,
    must_be_numbers: bool,
    verbatim: bool,
    is_target: bool,
) -> Floats | None:
    """Return a column's numbers, or None if it holds categories.

    Where it is `verbatim`, a word such as None is a value like any other.
    """
    codes, distinct = pd.factorize(cells)
    words = pd.Series([*distinct, ""], dtype=object).str.strip()  # an empty cell has the code -1
    words = words.str.replace(r"^−(?=[0-9])", "-", regex=True)  # a typographer's minus
    counts = np.bincount(codes % len(words), minlength=len(words))
    lower = words.str.lower()
    absent = lower.isin(["", *(word.lower() for word in options.na_values or ())])
    stands_in = lower.str.fullmatch(NO_NUMBER) | (lower.isin(NO_VALUE) & (not verbatim))
    numeric = words.str.fullmatch(NUMBER) & ~absent
    given = ~(absent | lower.isin(MISSING) | stands_in)
    if not must_be_numbers:
        figures = given & (numeric | words.str.fullmatch(_AMOUNT))
        is_text = counts[figures].sum() < counts[given].sum() / 2
        if not verbatim:  # many different numbers beside a frequent word are still numbers
            varied = (figures | _with_one_unit(words)).sum()
            is_text = is_text and not varied > max(given.sum() / 2, _MOST_BANDS)
            is_text = is_text or _are_bands(words[given], counts[given].sum())
        # A feature of nothing but dashes is empty, and may hold numbers at another site.
        if is_text or (not given.any() and stands_in.any() and (verbatim or is_target)):
            return None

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
            place = f"{sheet.origin}, {sheet.locate(position, word)}, column {name!r}: "
            raise QuotingError(place, repr(word[:40]), f" {fault}.")
    return _without_missing(values.to_numpy()[codes], options)


def require_no_stand_in(origin: str, name: str, values: Floats) -> None:
    """Refuse a number such as -9999 that lies ten times as far from the rest as they are wide."""
    for end in {np.fmin.reduce(values), np.fmax.reduce(values)} & _STAND_INS:
        rest = values[~np.isnan(values) & ~np.isin(values, list(_STAND_INS))]
        if len(rest) >= 5 and 0 < 10 * np.ptp(rest) < np.abs(rest - end).min():
            raise QuotingError(
                f"{origin}, column {name!r}: ",
                f"{end:.0f}",
                " lies far from the other values. If it stands for a gap, list it in "
                "data.na_values. If it is a reading, list the column in data.verbatim.",
            )


def _are_bands(words: pd.Series, rows: int) -> bool:
    """Return whether they are labels such as <50 and 3+, and not readings beyond a limit."""
    bounds = words.str.fullmatch(_BOUND)
    if not bounds.any() or len(words) > _MOST_BANDS:
        return False
    return not words.str.fullmatch(NUMBER).any() or 4 * len(words) <= rows


def _without_missing(values: Any, options: ReadOptions) -> Any:
    codes = (
        pd.to_numeric(pd.Series(options.na_values, dtype=object), errors="coerce")
        if options.na_values
        else []
    )
    gone = np.isinf(values) | np.isin(values, codes)
    return np.where(gone, np.nan, values) if gone.any() else values
