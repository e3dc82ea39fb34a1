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


def plain_numbers(cells: pd.Series, options: ReadOptions) -> Floats | None:
    """Return the column if the reader found it numeric, and its text need not be looked at."""
    if cells.dtype.kind not in "iuf":
        return None
    values = _without_missing(cells.to_numpy(float, na_value=np.nan), options)
    return None if (np.abs(values) >= _LARGEST).any() else values


def _factorized(cells: pd.Series) -> tuple[list[str], Ints]:
    """Return the different cells as stripped text, with "" last, and each cell's place among them."""
    codes, found = pd.factorize(cells)
    words = [str(word).strip() for word in (*found.tolist(), "")]
    return words, codes % len(words)  # an empty cell has the code -1


def distinct_words(cells: pd.Series) -> tuple[list[str], Ints]:
    """Return a column's different values, and each cell's place among them, or -1 for a gap."""
    words, codes = _factorized(cells)
    seen: dict[str, int] = {}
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
    cells: pd.Series, name: str, options: ReadOptions, spelling: Spelling, keeps_na: bool = False
) -> np.typing.NDArray[Any]:
    """Return each cell in its commonest spelling, or "" for a gap. With `keeps_na`, NA is none."""
    gaps = {word.lower() for word in options.na_values or ()}
    if gaps or options.na_values is None:
        gaps |= MISSING - {"na"} if keeps_na else MISSING
    words, codes = _factorized(cells)
    words = ["" if word.lower() in gaps else word for word in words]
    if options.training and spelling.verbatim is not False:  # training's values settle it later
        return np.array(words, object)[codes]
    counts = Counter[str]()
    for word, count in zip(words, np.bincount(codes).tolist(), strict=False):
        counts[word] += count
    usual = spelling.usual(name, sorted(set(words), key=lambda word: (-counts[word], word)))
    return np.array([usual[word] for word in words], object)[codes]


def has_na_among_codes(cells: pd.Series) -> bool:
    """Return whether NA stands among codes such as EU and APAC, where it is one of them."""
    if not cells.isin(["NA"]).any():
        return False
    words = distinct_words(cells)[0]
    are_codes = all(re.fullmatch("[A-Z]{2,5}", word) for word in words)
    return are_codes and "NO" not in words and any(len(word) == 2 for word in words)


class WrittenColumn:
    """A column as its file spells it, which may hold numbers or categories.

    Where it is `verbatim`, a word such as None is a value like any other.
    """

    def __init__(self, cells: pd.Series, options: ReadOptions, verbatim: bool) -> None:
        self.options, self.verbatim = options, verbatim
        distinct, self.codes = _factorized(cells)
        words = pd.Series(distinct, dtype=object)
        self.words = words.str.replace(r"^−(?=[0-9])", "-", regex=True)  # a typographer's minus
        lower = self.words.str.lower()
        absent = lower.isin(["", *(word.lower() for word in options.na_values or ())])
        self.gap_signs = lower.str.fullmatch(NO_NUMBER) | (lower.isin(NO_VALUE) & (not verbatim))
        self.numeric = self.words.str.fullmatch(NUMBER) & ~absent
        self.given = ~(absent | lower.isin(MISSING) | self.gap_signs)

    def holds_categories(self, is_target: bool) -> bool:
        words, given = self.words, self.given
        counts = np.bincount(self.codes, minlength=len(words))
        figures = given & (self.numeric | words.str.fullmatch(_AMOUNT))
        is_text = counts[figures].sum() < counts[given].sum() / 2
        if not self.verbatim:  # many different numbers beside a frequent word are still numbers
            varied = (figures | _with_one_unit(words)).sum()
            is_text = is_text and not varied > max(given.sum() / 2, _MOST_BANDS)
            is_text = is_text or _are_bands(words[given], counts[given].sum())
        # A feature of nothing but dashes is empty, and may hold numbers at another site.
        only_signs = not given.any() and self.gap_signs.any()
        return is_text or (only_signs and (self.verbatim or is_target))

    def numbers(self, sheet: Sheet, position: int, name: str) -> Floats:
        """Return its numbers. A cell that is none, or is ambiguous, is refused with its place."""
        words, numeric = self.words, self.numeric
        with_points = words.where(numeric).str.replace(",", ".")
        values = pd.to_numeric(with_points, errors="coerce").astype(float)
        with_comma = numeric & words.str.contains(",")
        cures = "or list it in data.na_values, or the column in data.categorical or data.exclude"
        faults = {
            f"is not a plain number. Correct it, {cures}": self.given & ~numeric,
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
        return _without_missing(values.to_numpy()[self.codes], self.options)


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
    listed = options.na_values
    codes = pd.to_numeric(pd.Series(listed, dtype=object), errors="coerce") if listed else []
    gone = np.isinf(values) | np.isin(values, codes)
    return np.where(gone, np.nan, values) if gone.any() else values
