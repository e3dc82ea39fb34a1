"""From the ServerApp to its launcher, through the run's log: Flower's one channel that way."""

import base64
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fedbatch.base.progress import Status
from fedbatch.engine import codec

_MORE, _LAST = "@fedbatch+ ", "@fedbatch. "
_LINE_LENGTH = 1_000_000
_SECONDS_A_LINE = 0.05
"""Flower uploads all the lines that are waiting in one request, so they must not pile up."""


@dataclass(frozen=True)
class Finished:
    result: Any = None
    """What the order asked for, or None if that is in the outbox."""


@dataclass(frozen=True)
class Failed:
    cause: str


Event = Status | Finished | Failed


def emit(event: Event) -> None:
    text = base64.b64encode(codec.encode(event)).decode()
    for start in range(0, len(text), _LINE_LENGTH):
        time.sleep(_SECONDS_A_LINE * bool(start))
        mark = _MORE if start + _LINE_LENGTH < len(text) else _LAST
        # One write, on a line of its own, whatever other threads are logging.
        print(f"\n{mark}{text[start : start + _LINE_LENGTH]}\n", end="", flush=True)


def parse(lines: Iterable[str]) -> Iterator[Event | str]:
    """Yield the events, and the other lines of the log. A piece of a long event yields ""."""
    pieces = []
    for line in lines:
        if line.startswith(_MORE):
            pieces.append(line.removeprefix(_MORE).strip())
            yield ""
        elif line.startswith(_LAST):
            yield codec.decode(base64.b64decode("".join(pieces) + line.removeprefix(_LAST).strip()))
            pieces.clear()
        elif line.strip():
            yield line.rstrip()
