"""From the ServerApp to its launcher, through the run's log: Flower's one channel that way."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from fedbatch.study import codec

_MORE, _LAST = "@fedbatch+ ", "@fedbatch. "
_LINE_LENGTH = 1_000_000


def emit(kind: str, value: Any) -> None:
    text = base64.b64encode(codec.encode([kind, value])).decode()
    for start in range(0, len(text), _LINE_LENGTH):
        mark = _MORE if start + _LINE_LENGTH < len(text) else _LAST
        # One write, on a line of its own, whatever other threads are logging.
        print(f"\n{mark}{text[start : start + _LINE_LENGTH]}\n", end="", flush=True)


def parse(lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """The events among the lines. Any other line is an event of the kind `log`."""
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
