"""Checking that the code behind a saved model is the code that it was trained with."""

import json
from pathlib import Path

from clients.support.errors import DataError
from clients.support.file_access import FileAccess
from clients.support.files import digest
from clients.support.plugins import is_object, references, split_reference
from clients.support.user_code import access_of_files, imports_of
from fedbatch.base.errors import InputError
from fedbatch.results.data import StoredModel


def require_unchanged_code(model: StoredModel, recorded: dict[str, str], scenario: object) -> None:
    """Refuse if any code that the model would run has changed, or its `initial` file. None is run.

    `recorded` has the digests of the files that its `scenario` was run with.
    """
    keys = json.loads(model["objective"])
    named, initial = _files([keys.get("model"), keys.get("loss")]), keys.get("initial")
    for path in [*named, *([initial] if initial and not is_object(initial) else [])]:
        _require(path, recorded)
    for path in named:
        try:
            imports = imports_of(path)
        except DataError as error:
            raise InputError(str(error)) from None
        used = set(imports.values())
        if access_of_files(path, imports) is FileAccess.UNKNOWN:  # it may work out names as it runs
            code = {file for file in recorded if file.endswith(".py")}
            used |= code.difference(_files(scenario))
        for file in sorted(used):
            _require(file, recorded)


def _files(keys: object) -> list[str]:
    return [parts[0] for reference in references(keys) if (parts := split_reference(reference))]


def _require(path: str, recorded: dict[str, str]) -> None:
    # A module from elsewhere on Python's path may have moved.
    alike = [known for file, known in recorded.items() if Path(file).name == Path(path).name]
    known = [recorded[path]] if path in recorded else alike
    if not known:
        fault = "would run, and was no part of the model's training"
    elif not Path(path).is_file():
        fault = "is gone, and the model was trained with it"
    elif digest(path) not in known:
        fault = "has changed since the model was trained"
    else:
        return
    raise InputError(f"{path} {fault}. Put the files back as they were, or train again.")
