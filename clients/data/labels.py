"""Labels as text, and which of two is the positive one."""

from collections.abc import Mapping
from typing import Any

from clients.data.spellings import plain
from clients.support.errors import DataError, listed

LAST = "last"
"""The value of `data.positive` that means the label which sorts last."""
_YES = {"1", "true", "yes", "y", "positive", "pos", "+"}
_NO = {"0", "-1", "false", "no", "n", "negative", "neg", "-"}


def shown(label: Any) -> str:
    return f"{label:.15g}" if isinstance(label, float) else label


def is_yes_or_no(label: Any) -> bool:
    return plain(shown(label)) in _YES | _NO


def positive_class(classes: list[Any], counts: Mapping[Any, int], asked: str | None) -> int:
    """Return the number of the positive class: the one asked for, the evident one, or the rarer."""
    names = list(map(shown, classes))
    words = list(map(plain, names))
    if asked is not None and (asked != LAST or LAST in words):
        if len(classes) != 2:
            raise DataError(f"is for two classes, and there are {len(classes):,}", "data.positive")
        if plain(asked) not in words:
            raise DataError(
                f"{asked} is not a label. Choose from: {listed(names)}.", "data.positive"
            )
        return names.index(asked) if asked in names else words.index(plain(asked))
    if asked == LAST or len(classes) != 2:
        return 1
    ranks = [
        (word not in _YES, word in _NO, counts.get(label, 0))
        for word, label in zip(words, classes, strict=True)
    ]
    return int(ranks[1] <= ranks[0])
