"""The two ways that fedbatch fails, each with one message for the user."""

RESUME = "The same command resumes from the last finished round."


class InputError(ValueError):
    """The scenario, its data or an option is wrong. Nothing ran. The command exits with 2.

    >>> import fedbatch
    >>> try:
    ...     fedbatch.run({"M": 0})
    ... except fedbatch.InputError as error:
    ...     print("M:" in str(error))
    True
    """


class RunError(RuntimeError):
    """A run began and could not finish. The command exits with 1."""


def printable(text: str) -> str:
    """Return the text without control characters, which could redraw the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
