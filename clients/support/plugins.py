"""Users' own code, named in a scenario as `file.py:Name`."""

import re
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clients.support.errors import DataError
from clients.support.user_code import is_users_file, run_file

_objects: dict[str, Any] = {}


def split_reference(text: Any) -> tuple[str, str] | None:
    """Return the file and the name, if `text` refers to a plugin in a file."""
    match = isinstance(text, str) and re.fullmatch(r"(.+\.py):(\w+)", text)
    return (match[1], match[2]) if match else None


def register(value: Any, name: str = "") -> str:
    """Return a reference to a Python object. It is new each time, so that no cache can know it."""
    name = name or re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__))
    reference = f"<python {uuid.uuid4().hex[:12]}>:{name}"
    _objects[reference] = value
    return reference


def held(reference: str | None) -> Any:
    """Return the Python object behind a reference, or None."""
    return _objects.get(reference or "")


def is_object(text: Any) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"<python \w+>:\w+", text))


def references(value: Any) -> list[str]:
    """Return the references to plugins and objects in plain data."""
    if isinstance(value, dict | list | tuple):
        items = (v for k, v in value.items() if k != "label") if isinstance(value, dict) else value
        return [found for item in items for found in references(item)]
    return [value] if is_object(value) or split_reference(value) else []


def forget(value: Any) -> None:
    """Let go of the objects that plain data refers to."""
    for reference in references(value):
        _objects.pop(reference, None)


def shown(reference: str) -> str:
    return reference.rpartition(":")[2] if is_object(reference) else reference


def load(reference: str) -> Any:
    """Return what `file.py:Name` names. This runs the file, unless it has already run."""
    if is_object(reference):
        if reference not in _objects:
            raise DataError(
                f"{shown(reference)} was a Python object of an earlier run, and could not be saved. "
                "Save a table as a file and give its path. Put code in a .py file, and name it as file.py:Name."
            )
        return _objects[reference]
    path, name = split_reference(reference) or ("", "")
    try:
        with blaming([path]):
            module = run_file(path).module
    except (DataError, SyntaxError) as error:
        raise DataError(f"cannot load {path}: {error}") from None
    if not hasattr(module, name):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        raise DataError(f"{path} defines no {name}. It defines: {', '.join(own) or 'nothing'}.")
    return getattr(module, name)


@contextmanager
def blaming(files: Iterable[str]) -> Iterator[None]:
    """Turn an error that passes through one of the user's files into a message with its line."""
    try:
        yield
    except DataError:
        raise
    except (Exception, SystemExit) as error:
        names = {Path(file).name for file in files if file.endswith(".py")}
        place = _last_line(error, lambda file: Path(file).name in names)
        if not (place := place or (users_line(error) if _objects else None)):
            raise
        raise DataError(
            f"{place}, raised {type(error).__name__}: {error}. Correct it and run again."
        ) from error


def users_line(error: BaseException) -> str | None:
    """Return the last place on an error's way that is in no library, as in "nets.py, line 7"."""
    return _last_line(error, is_users_file)


def _last_line(error: BaseException, counts: Callable[[str], bool]) -> str | None:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if counts(f.filename)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None
