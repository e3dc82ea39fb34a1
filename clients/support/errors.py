"""The error that a fault in a user's data or code raises, and help in wording it."""

import difflib
from collections.abc import Iterable


class DataError(ValueError):
    """A fault in the user's data, in words for the user. `key` is the scenario key at fault."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class QuotingError(DataError):
    """A fault whose message quotes the data. `unquoted` is what a site may pass on of it."""

    def __init__(self, before: str, quote: str, after: str = "", key: str | None = None) -> None:
        super().__init__(before + quote + after, key)
        self.parts, self.unquoted = (before, quote, after), f"{before}[withheld]{after}"

    def __reduce__(self) -> tuple[type, tuple[str | None, ...]]:
        return type(self), (*self.parts, self.key)


def listed(names: Iterable[str], most: int = 8) -> str:
    """Return the first few names, for a message."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return the nearest choice as a question, or else all of them."""
    known = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {known[close[0]]}?"
    return f"Choose from: {', '.join(known.values())}."
