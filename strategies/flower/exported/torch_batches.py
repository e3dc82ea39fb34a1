"""A round's H batches, from a user's own loader."""

import copy
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import suppress
from itertools import islice
from typing import Any, cast

from flwr.app import ConfigRecord, RecordDict
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, Subset

from strategies.flower.exported.instruction import CannotFollow
from strategies.flower.exported.node import NodeTurn
from strategies.flower.exported.torch_steps import Steps

_PLACE = "fedbatch place in the loader"


class Batches:
    """It stands in for the loader. Each round goes on from the batch at which the last one stopped.

    Starting over would train on the first H batches alone, if the order is the same in each round.
    """

    def __init__(self, turn: NodeTurn, model: nn.Module, loader: Any, epochs: int) -> None:
        if not isinstance(model, nn.Module):
            raise CannotFollow("fedbatch.batches takes the model first, and then the loader.")
        self._turn, self._model, self._loader, self._epochs = turn, model, loader, epochs
        self._H, self._given, self._in_pass = turn.instruction.samples, 0, False
        if epochs < 1 or self._H % epochs:
            raise CannotFollow(
                f"its {epochs} epochs cannot share H = {self._H} batches equally. "
                "Run one epoch, or choose a multiple of them as H."
            )
        self._rows: list[list[int]] = []  # of each batch, where the loader tells them
        self._steps: Steps | None = None
        self._batches = self._drawn()

    def __len__(self) -> int:
        return self._H // self._epochs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "dataset" and self._last_pass and not self._in_pass:
            return Subset(self._loader.dataset, self._last_pass)  # a loop divides its sums by this
        return getattr(self._loader, name)

    def __iter__(self) -> Iterator[Any]:
        if self._given == self._H:
            raise CannotFollow(
                f"its loop wants more than the H = {self._H} batches of a round. If it runs N epochs, pass "
                "fedbatch.batches epochs=N. To score the model, use the loader itself."
            )
        self._steps = self._steps or Steps(self._turn, self._model)
        self._in_pass = True
        for batch in islice(self._batches, len(self)):
            if self._steps.is_done:  # a solver may stop early
                break
            self._given += 1
            yield batch
        self._in_pass = False

    def close(self) -> None:
        self._batches.close()
        if self._steps:
            self._steps.close()

    def finish(self, reply: RecordDict) -> None:
        """Check the loop's work and its reply, and give the node the weight of all its rows."""
        taken = self._steps.taken if self._steps else 0
        if not (self._steps and self._steps.is_done):
            raise CannotFollow(
                f"its loop took {self._given} of the H = {self._H} batches, and called optimizer.step() on the "
                f"model's gradients {taken} times. It must take them all, with a step after each. For larger "
                "batches, enlarge the loader's, and do not accumulate gradients."
            )
        for arrays in reply.array_records.values():
            self._steps.require_result(arrays)
        for metrics in reply.metric_records.values():
            if isinstance(size := metrics.get(key := self._turn.instruction.size_key), int | float):
                metrics[key] = self._in_whole_epochs(size)

    def _in_whole_epochs(self, size: float) -> float:
        """Return the weight that the app gave when it ran whole epochs. A count of H is alike at all nodes."""
        loader = self._loader
        if size == 1 or not self._rows:
            return size
        batches, rows = len(loader), len(loader.sampler)
        if size in (batches, rows, len(loader.dataset)):
            return size
        return {
            self._H: batches * self._epochs,
            len(self): batches,
            sum(map(len, self._rows)): rows * self._epochs,
            len(self._last_pass): rows,
        }.get(cast(int, size), size)

    @property
    def _last_pass(self) -> list[int]:
        batches = self._rows[max(self._given - len(self), 0) : self._given]
        return [row for batch in batches for row in batch]

    def _drawn(self) -> Generator[Any, None, None]:
        loader = self._loader
        by_rows = isinstance(loader, DataLoader) and not isinstance(loader.dataset, IterableDataset)
        if not (by_rows and loader.batch_sampler is not None):
            yield from self._next_of(loader)
            return
        own = copy.copy(loader)  # with other row numbers, so that skipped batches are never loaded
        vars(own).update(batch_sampler=self._noted(loader.batch_sampler), _iterator=None)
        yield from own

    def _noted(self, sampler: Iterable[Any]) -> Iterator[Any]:
        for rows in self._next_of(sampler):
            self._rows.append(list(rows))
            yield rows

    def _next_of(self, items: Iterable[Any]) -> Iterator[Any]:
        """Yield the next H items, through as many passes as that takes."""
        assert self._turn.context
        place = self._turn.context.state.config_records.setdefault(
            _PLACE, ConfigRecord({"next": 0})
        )
        skipped, left = cast(int, place["next"]), self._H
        with suppress(TypeError, ZeroDivisionError):  # it may have no length
            skipped %= len(cast(Sized, items))
        while left:
            before = left
            for number, item in enumerate(islice(items, skipped, skipped + left), skipped):
                place["next"], left = number + 1, left - 1
                yield item
            if left == before and not skipped:
                raise CannotFollow(
                    f"its loader ran out after {self._H - left} of the H = {self._H} batches."
                )
            skipped = 0
