"""A run's progress on stderr: a bar on a terminal, and lines in a log."""

import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from fedbatch.base.errors import printable
from fedbatch.base.progress import Reading, Status, Watcher
from fedbatch.cli.display import WIDTH
from fedbatch.results.settings import cell_name

_LOG_SECONDS = 5
_LEFT_OUT = ("test_error", "validation_error", "gradient_norm2", "mean_gradient_norm2")
_STRATEGIES_SHOWN, _METRICS_SHOWN = 8, 3


class _Latest:
    """Each strategy's latest round in the current stage, and its latest one that was measured."""

    def __init__(self) -> None:
        self.stage, self.readings, self.measured = "", dict[int, Reading](), dict[int, Reading]()

    def lines(self, status: Status) -> list[str]:
        if status.stage != self.stage:
            self.stage, self.readings, self.measured = status.stage, {}, {}
        self.readings |= {each.cell: each for each in status.readings}
        self.measured |= {each.cell: each for each in status.readings if each.metrics}
        shown = sorted(self.readings.values(), key=lambda each: (each.round == each.K, each.cell))
        shown = sorted(shown[:_STRATEGIES_SHOWN], key=lambda each: each.cell)
        return [printable(_line(each, self.measured.get(each.cell, each))) for each in shown]


def _line(reading: Reading, measured: Reading) -> str:
    metrics = [(n, v) for n, v in measured.metrics.items() if n not in _LEFT_OUT]
    values = [f"{name.replace('_', ' ')} {value:.4g}" for name, value in metrics[:_METRICS_SHOWN]]
    name = cell_name(reading.label, dict(reading.point))
    line = ", ".join([f"  {name}: round {measured.round:,} of {reading.K:,}", *values])
    return line + f" (now at {reading.round:,})" * (measured.round != reading.round)


def log_watcher() -> Watcher:
    """Return a watcher that prints a line for each stage, and each strategy's progress every few seconds."""
    last, printed_at, listed_at, latest = Status(""), 0.0, time.monotonic(), _Latest()

    def watch(status: Status) -> None:
        nonlocal last, printed_at, listed_at
        lines, now = latest.lines(status), time.monotonic()
        due = now - printed_at > _LOG_SECONDS and (status.done, status.detail) != (
            last.done,
            last.detail,
        )
        slow_step = now - printed_at > 1 and status.done != last.done and status.detail
        if due or slow_step or status.stage != last.stage or (status.detail and not last.detail):
            parts = [status.stage, f"{status.done:.0%}" if status.done else "", status.detail]
            print(printable(" · ".join(filter(None, parts))), file=sys.stderr, flush=True)
            last, printed_at = status, now
            if lines and now - listed_at > _LOG_SECONDS:
                wrapped = (textwrap.fill(line, WIDTH, subsequent_indent="    ") for line in lines)
                print(*wrapped, sep="\n", file=sys.stderr, flush=True)
                listed_at = now

    return watch


@contextmanager
def progress() -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield log_watcher()
        return
    stage, detail = (
        TextColumn(t, markup=False) for t in ("{task.description}", "{task.fields[detail]}")
    )
    bar = Progress(stage, BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), detail)
    task, latest = bar.add_task("Preparing", total=1.0001, detail=""), _Latest()

    def watch(status: Status) -> None:
        bar.update(
            task, description=status.stage, completed=status.done, detail=printable(status.detail)
        )
        live.update(Group(bar, *(Text(line, no_wrap=True) for line in latest.lines(status))))

    with Live(bar, console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
        yield watch
