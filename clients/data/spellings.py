"""Which spellings stand for one value."""

import re
import unicodedata
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from clients.support.arrays import Ints
from clients.support.errors import QuotingError

_DECIMAL = re.compile(r"\+?(-?)0*([0-9]+?)(?:\.([0-9]*?)0*)?")
_ALLELES = re.compile(r"(?:([a-z])\1\W?)+")
_SHORT_WORDS = {"no", "ok", "na", "si", "sí", "ja", "on"}
_INITIALS = ({"y", "n"}, {"m", "f"}, {"t", "f"})


def plain(value: str) -> str:
    """Return the normal form of a value, which all its spellings share."""
    return _tidy(value).casefold()


def _tidy(value: str) -> str:
    """Return the value in one Unicode form, without spare spaces, zeros or a final dot."""
    text = " ".join(unicodedata.normalize("NFKC", value).split())
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip(".")
    return text.removesuffix(".").rstrip() or text


@dataclass(frozen=True)
class Spelling:
    """The key `data.verbatim`, with its columns given by name.

    Attributes:
        verbatim: The columns whose values count as written, or True for all. With False, spellings
            are merged even where their case could carry meaning.
    """

    verbatim: bool | Sequence[str] = ()

    def keeps(self, column: str) -> bool:
        return self.verbatim if isinstance(self.verbatim, bool) else column in self.verbatim

    def usual(self, column: str, values: Iterable[Any]) -> dict[Any, Any]:
        """Return, for each value, the first of them that spells the same."""
        values = dict.fromkeys(values)
        if self.keeps(column) or not all(isinstance(value, str) for value in values):
            return {value: value for value in values}
        first: dict[str, str] = {}
        usual = {value: first.setdefault(plain(value), value) for value in values}
        for value, other in usual.items() if self.verbatim is not False else ():
            if value != other and _may_differ(value, other, first.keys()):
                raise QuotingError(
                    f"{f'column {column!r}' if column else 'the target'} has ",
                    f"{other!r} and {value!r}",
                    ", which differ only in case or in a final zero. If they are different values, "
                    "list the column in data.verbatim. If they are one, spell them alike, or train "
                    "with `verbatim: false`.",
                    "data.verbatim",
                )
        return usual

    def codes(self, column: str, values: Any, known: list[Any]) -> Ints:
        """Return each value's place among the known ones, or -1."""
        listed, places = values.tolist(), {value: place for place, value in enumerate(known)}
        usual = self.usual(column, [*known, *sorted(set(listed))])
        codes = {value: places.get(other, -1) for value, other in usual.items()}
        return np.fromiter(map(codes.__getitem__, listed), np.int64, len(listed))


def _may_differ(first: str, second: str, column: Set[str]) -> bool:
    """Return whether two spellings could be codes or units: Aa and aa, mPa and MPa, 1.1 and 1.10."""
    if numbers := [n for text in (first, second) if (n := _DECIMAL.fullmatch(text.strip()))]:
        decimals = {number[0].partition(".")[2] for number in numbers}
        return bool(numbers[0][3]) and len(decimals) > 1
    first, second = _tidy(first), _tidy(second)
    word = first.casefold()
    if first == second or word in _SHORT_WORDS:
        return False
    if any(word in pair and pair <= column <= pair | {"", "u"} for pair in _INITIALS):
        return False
    is_short = word.isascii() and sum(map(str.isalpha, word)) <= 2
    is_irregular = (
        text not in (text.lower(), text.upper(), text.title(), text.capitalize())
        for text in (first, second)
    )
    return is_short or bool(_ALLELES.fullmatch(word)) or all(is_irregular)
