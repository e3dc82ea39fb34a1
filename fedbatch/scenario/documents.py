"""YAML text to plain data with canonical keys, remembering the line of each."""

import os
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from clients.data.in_memory import are_rows
from clients.support.keys import Keyed
from clients.support.plugins import register
from clients.support.sections import KeyPath, canonical
from fedbatch.base.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 100_000
"""The most values in a document, counted with aliases expanded."""

_TEXT_KEYS = ("description", "label", "path", "file", "na_values", "separator", "positive")
"""The keys whose values are taken as written, even where they look like numbers."""
_OBJECT_KEYS = ("datasets", "initial")
"""The keys that may hold a list of Datasets or a state_dict, which must stay as they are."""


def dotted(path: KeyPath) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return text.removeprefix(".")


def canonical_key(key: Any) -> str:
    """Return a key in its canonical spelling.

    Dotted keys are left alone, since a label may be among their parts.
    """
    return str(key) if "." in str(key) else canonical(str(key))


def from_python(value: Any, key: str = "") -> Any:
    """Return plain data for the value of a key. Users' objects become references to them."""
    key = key.rpartition(".")[2]
    if key in _OBJECT_KEYS and not isinstance(value, str | os.PathLike | None):
        return register(value)
    if isinstance(value, Mapping):
        plain = {canonical_key(k): from_python(item, canonical_key(k)) for k, item in value.items()}
        if isinstance(value.get("kind"), Keyed):
            return plain.pop("kind") | plain
        return plain
    if are_rows(value):
        return {"path": register(value, "rows")} if key == "data" else register(value, "rows")
    if isinstance(value, list | tuple | range):
        items = [from_python(item) for item in value]
        return {"path": items} if key == "data" and value and all(map(are_rows, value)) else items
    if hasattr(value, "__fspath__"):
        return str(value)
    if isinstance(value, Keyed):
        return {"kind": register(value), **from_python(value.changed_keys)}
    if callable(value):
        return register(value)
    return value.tolist() if hasattr(value, "tolist") else value


class Document:
    def __init__(self, text: str | bytes, origin: str, path: KeyPath = ()) -> None:
        """`path` is where in a scenario the text belongs."""
        self.origin = origin
        self.lines: dict[KeyPath, int] = {}
        self._yaml = YAML(typ="safe", pure=True)
        self._values = 0
        try:
            root = self._yaml.compose(text)
            self.data = None if root is None else self._convert(root, path)
        except RecursionError:
            raise InputError(f"{origin}: nested deeper than the limit of {MAX_DEPTH}") from None
        except YAMLError as error:
            raise InputError(self._explain(error)) from None

    def _explain(self, error: Any) -> str:
        if not getattr(error, "problem_mark", None):
            return f"{self.origin}: not a text file in UTF-8 ({str(error).splitlines()[0]})"
        message = f"{self.origin}:{error.problem_mark.line + 1}: not valid YAML: {error.problem}"
        if "'\\t'" in error.problem:
            return f"{message}. Indent with spaces, not tabs."
        if "mapping values" in error.problem:
            return (
                f"{message}. Check the indentation, and that a plain space follows each colon. "
                "Put text that holds `: ` in quotes."
            )
        if error.context and error.context_mark:
            return f"{message} ({error.context} from line {error.context_mark.line + 1})"
        return message

    def _fault(self, node: Node, path: KeyPath, message: str) -> InputError:
        key = f" {dotted(path[:4])}:" if path else ""
        return InputError(f"{self.origin}:{node.start_mark.line + 1}:{key} {message}")

    def _convert(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._fault(node, path, f"more values than the limit of {MAX_VALUES:,}")
        if depth > MAX_DEPTH:
            raise self._fault(node, path, f"nested deeper than the limit of {MAX_DEPTH}")
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*path, i), depth + 1) for i, item in enumerate(node.value)]
        kind = str(node.tag).rpartition(":")[2]
        if kind in ("str", "timestamp", "value") or (kind != "null" and _holds_text(path)):
            return node.value
        try:
            return self._yaml.constructor.construct_object(node)
        except (ValueError, KeyError):
            raise self._fault(node, path, f"cannot read {node.value[:40]!r}") from None

    def _mapping(self, node: MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node.value, str):
                raise self._fault(key_node, path, "a key must be a word")
            if key_node.value == "<<":
                sources = self._convert(value_node, (*path, "<<"), depth)
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise self._fault(key_node, path, "`<<` merges mappings only")
                    merged = source | merged
                continue
            key = canonical_key(key_node.value)
            if key in own:
                first = self.lines[(*path, key)]
                raise self._fault(key_node, (*path, key), f"duplicate key, first on line {first}")
            self.lines[(*path, key)] = key_node.start_mark.line + 1
            own[key] = self._convert(value_node, (*path, key), depth)
        return merged | own


def _holds_text(path: KeyPath) -> bool:
    keys = [part for part in path if isinstance(part, str)]
    return bool(keys) and keys[-1].rpartition(".")[2] in _TEXT_KEYS
