"""From the ServerApp to its launcher, through the run's log: Flower's one channel that way."""

import base64
import time
from collections.abc import Iterable, Iterator
from typing import Any

from fedbatch.engine import codec

_MORE, _LAST = "@fedbatch+ ", "@fedbatch. "
_LINE_LENGTH = 1_000_000
_SECONDS_A_LINE = 0.05
"""Flower uploads all the lines that are waiting in one request, so they must not pile up."""


def emit(kind: str, value: Any) -> None:
    text = base64.b64encode(codec.encode([kind, value])).decode()
    for start in range(0, len(text), _LINE_LENGTH):
        time.sleep(_SECONDS_A_LINE * bool(start))
        mark = _MORE if start + _LINE_LENGTH < len(text) else _LAST
        # One write, on a line of its own, whatever other threads are logging.
        print(f"\n{mark}{text[start : start + _LINE_LENGTH]}\n", end="", flush=True)


def parse(lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Yield the events among the lines. A long one is announced by a `piece`, and any other line is a `log`."""
    pieces = []
    for line in lines:
        if line.startswith((_MORE, _LAST)):
            pieces.append(line[len(_MORE) :].strip())
        elif line.strip():
            yield "log", line.rstrip()
        if line.startswith(_LAST):
            kind, value = codec.decode(base64.b64decode("".join(pieces)))
            pieces.clear()
            yield kind, value
        elif line.startswith(_MORE):
            yield "piece", None
