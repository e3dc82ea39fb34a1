"""The globs under `data`, and which of their files go together."""

import glob
import re
from collections.abc import Sequence
from os.path import commonprefix
from pathlib import Path
from typing import Any

from clients.support.sections import KeyFault

_HELD_OUT = ("test", "validation")


def with_globs_expanded(given: dict[str, Any]) -> dict[str, Any]:
    """Return the keys with lists in place of globs. Held-out files follow their clients' order."""
    globs = [key for key in ("path", *_HELD_OUT) if any(map(_is_glob, _listed(given.get(key))))]
    keys = given | {key: _expanded(key, given[key]) for key in globs}
    if "path" in globs:  # it does not mean the held-out files
        held_out = {path for key in _HELD_OUT for path in _files(keys.get(key))}
        held_out -= set(_files(given["path"]))
        keys["path"] = [path for path in keys["path"] if str(path) not in held_out] or keys["path"]
    training = _files(keys.get("path"))
    for key in _HELD_OUT:
        if not len(own := _files(keys.get(key))) == len(training) > 1:
            continue
        if paired := _paired(training, own):
            keys[key] = paired
        elif {"path", key} & set(globs):  # two lists are in the order that their writer meant
            raise KeyFault(
                key,
                "the files' names do not tell whose each is. "
                f"List the files under data.path and data.{key}, in the same order.",
            )
    return keys


def _is_glob(path: Any) -> bool:
    return isinstance(path, str) and bool({"*", "?"} & set(path)) and not Path(path).exists()


def _expanded(key: str, given: Any) -> list[Any]:
    """Return the entries with each glob's files in its place, except those that are listed already."""
    paths: list[Any] = []
    for entry in _listed(given):
        if _is_glob(entry):
            taken = {*_files(given), *_files(paths)}
            paths += [path for path in _matches(key, entry) if path not in taken]
        else:
            paths.append(entry)
    return paths


def _matches(key: str, pattern: str) -> list[str]:
    if not (found := sorted(glob.glob(pattern.replace("[", "[[]")))):  # noqa: PTH207
        raise KeyFault(key, f"no such file: {pattern}")
    return found


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _files(given: Any) -> list[str]:
    return [path for path in _listed(given) if isinstance(path, str)]


def _paired(training: list[str], held_out: list[str]) -> list[str] | None:
    """Return the held-out file of each training file. Sorting would put site10_test before site1_test."""
    for marks in (_parts, _words, _middles):
        by_mark, wanted = dict(zip(marks(held_out), held_out, strict=True)), marks(training)
        if len(by_mark) == len(held_out) and set(by_mark) == set(wanted):
            return [by_mark[mark] for mark in wanted]
    return None


def _parts(paths: Sequence[str]) -> list[Any]:
    """Return the runs of letters and digits in each path, in any order, that not all of them have."""
    parts = [frozenset(re.findall(r"[^\W_]+", path.casefold())) for path in paths]
    common = frozenset.intersection(*parts)
    return [own - common for own in parts]


def _words(paths: Sequence[str]) -> list[Any]:
    """Return the words and numbers of each path, without those that all of them have."""
    words = [re.findall(r"[^\W\d_]+|[1-9]\d*|0(?!\d)", path.casefold()) for path in paths]
    common = set.intersection(*map(set, words))
    return [tuple(dict.fromkeys(word for word in own if word not in common)) for own in words]


def _middles(paths: Sequence[str]) -> list[Any]:
    """Return each path without the beginning and the end that all of them have."""
    start = len(commonprefix(paths))  # noqa: RUF071
    backwards = [path[start:][::-1].casefold() for path in paths]
    end = len(commonprefix(backwards))  # noqa: RUF071
    return [path[end:] for path in backwards]
