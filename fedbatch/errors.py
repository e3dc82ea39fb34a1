"""The two ways that fedbatch fails, each with one message for the user."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The scenario, its data or an option is wrong. Nothing ran. The command exits with 2."""


class RunError(RuntimeError):
    """A run began and could not finish. The command exits with 1."""


def printable(text: str) -> str:
    """Return the text without control characters, which could redraw the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest choice as a question, or else all of them."""
    known = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {known[close[0]]}?"
    return f"Choose from: {', '.join(known.values())}."
