"""The next batches of a user's loader. Each round goes on from the place at which the last one stopped.

Starting over would train on the first H batches alone, where the order is the same in each round.
"""

import copy
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any, cast

from flwr.app import ConfigRecord, Context
from torch.utils.data import DataLoader, IterableDataset

from strategies.flower.exported.instruction import CannotFollow

_PLACE = "fedbatch place in the loader"


def next_batches(loader: Any, H: int, context: Context) -> Generator[tuple[Any, int], None, None]:
    """Yield H batches, each with its number of rows, through as many passes as that takes."""
    place = context.state.config_records.setdefault(_PLACE, ConfigRecord({"next": 0}))
    if not _picks_rows(loader):
        yield from ((batch, _rows_of(batch)) for batch in _by_skipping(loader, H, place))
        return
    # A copy with other row numbers, so that no skipped batch is loaded.
    own, sizes = copy.copy(loader), list[int]()
    vars(own).update(
        batch_sampler=_row_numbers(loader.batch_sampler, H, place, sizes), _iterator=None
    )
    for number, batch in enumerate(own):
        yield batch, sizes[number]


def rows_in(loader: Any, whole_dataset: bool) -> int:
    """Return the rows of one epoch, or of the loader's whole dataset, or 0 if that is unknown."""
    if isinstance(loader, list | tuple):
        return sum(map(_rows_of, loader))
    if _picks_rows(loader) and not whole_dataset:
        return len(loader.sampler)
    dataset = getattr(loader, "dataset", None)
    return len(dataset) if isinstance(dataset, Sized) else 0


def _picks_rows(loader: Any) -> bool:
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return False
    return isinstance(loader.batch_sampler, Sized) and isinstance(loader.sampler, Sized)


def _row_numbers(
    sampler: Iterable[Any], H: int, place: ConfigRecord, sizes: list[int]
) -> Iterator[Any]:
    if not (order := list(sampler)):
        raise CannotFollow("its loader has no batch. It may have fewer rows than drop_last needs.")
    start = cast(int, place["next"]) % len(order)
    batches = order[start:]
    for _ in range((H - len(batches)) // len(order)):
        batches += sampler
    # Under a fixed seed the next round has this order again, and takes up the rest of it.
    batches = (batches + order)[:H]
    place["next"] = (start + H) % len(order)
    sizes += map(len, batches)
    yield from batches


def _by_skipping(loader: Iterable[Any], H: int, place: ConfigRecord) -> Iterator[Any]:
    skipped, left = cast(int, place["next"]), H
    while left:
        before = left
        for number, batch in enumerate(islice(loader, skipped, skipped + left), skipped):
            place["next"], left = number + 1, left - 1
            yield batch
        if left == before and not skipped:
            raise CannotFollow(
                f"its loader ran out after {H - left} of the H = {H} batches. "
                "Give fedbatch.batches one that can start again, such as a DataLoader or a list."
            )
        skipped = 0


def _rows_of(batch: Any) -> int:
    """Return the length of the batch's first array, or 0 if it has none."""
    if isinstance(batch, Mapping | list | tuple):
        parts = batch.values() if isinstance(batch, Mapping) else batch
        return next(filter(None, map(_rows_of, parts)), 0)
    return next(iter(getattr(batch, "shape", ())), 0)
