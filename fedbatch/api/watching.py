"""A run's curves as they grow, for the terminal, a callback and TensorBoard."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedbatch.analysis.measured import with_excesses
from fedbatch.base.errors import InputError
from fedbatch.base.progress import Reading, Status, Watcher
from fedbatch.experiment.plan import Plan
from fedbatch.results.settings import cell_name

Callback = Callable[[Reading], object]


def labelling(plan: Plan, watcher: Watcher, callbacks: Sequence[Callback] = ()) -> Watcher:
    """Return a watcher that names readings as the results will, and passes them on."""

    def labelled(reading: Reading) -> Reading:
        planned = plan.planned_cells[reading.cell]
        metrics = {name: float(v) for name, v in with_excesses(reading.metrics, planned).items()}
        return replace(reading, label=planned.label, point=planned.point, metrics=metrics)

    def watch(status: Status) -> None:
        readings = list(map(labelled, status.readings))
        watcher(replace(status, readings=readings))
        for reading in (
            each for each in readings if each.metrics and not plan.planned_cells[each.cell].baseline
        ):
            for callback in callbacks:
                callback(reading)

    return watch


@contextmanager
def tensorboard(folder: Path) -> Iterator[Callback]:
    """Yield a callback that writes each cell's curves to a folder of its own."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise InputError(
            "--tensorboard needs tensorboardX. Install fedbatch's extra [tensorboard]."
        ) from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--tensorboard: cannot create {folder}: {error.strerror}") from None
    writers: dict[int, Any] = {}

    def write(reading: Reading) -> None:
        if reading.cell not in writers:
            name = re.sub(r"[^\w=.-]+", "_", cell_name(reading.label, dict(reading.point)))[:100]
            # A rerun writes its curves from round 0, and TensorBoard then drops the older ones.
            writers[reading.cell] = SummaryWriter(
                str(folder / f"{reading.cell}-{name}"), purge_step=0, flush_secs=2
            )
        for metric, value in reading.metrics.items():
            writers[reading.cell].add_scalar(metric, value, reading.round)
        if reading.round == reading.K:
            writers.pop(reading.cell).close()

    try:
        yield write
    finally:
        for writer in writers.values():
            writer.close()
