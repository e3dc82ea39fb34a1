"""A round's H batches, from a user's own loader."""

from collections.abc import Iterator
from itertools import islice
from operator import length_hint
from typing import Any, NoReturn

from flwr.app import ConfigRecord, RecordDict
from torch import nn

from strategies.flower.exported.instruction import ROWS_KEY, CannotFollow
from strategies.flower.exported.node import NodeTurn
from strategies.flower.exported.torch_loaders import next_batches, rows_in
from strategies.flower.exported.torch_steps import Steps

_LAST_WEIGHT = "fedbatch last weight"


class Batches:
    """The loader's stand-in for one round."""

    def __init__(self, turn: NodeTurn, model: nn.Module, loader: Any, epochs: int) -> None:
        if not isinstance(model, nn.Module):
            raise CannotFollow("fedbatch.batches takes the model first, and then the loader.")
        self._turn, self._model, self._loader = turn, model, loader
        self._H, self._epochs = turn.instruction.samples, epochs
        if epochs < 1 or self._H % epochs:
            raise CannotFollow(
                f"its {epochs} epochs cannot share H = {self._H} batches equally. "
                "Run one epoch, or choose a multiple of them as H."
            )
        assert turn.context
        self._batches = next_batches(loader, self._H, turn.context)
        self._rows: list[int] = []  # in each batch so far
        self._steps: Steps | None = None
        self._in_pass = self._gave_dataset = False

    def __len__(self) -> int:
        return self._H // self._epochs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._loader, name)
        if name in ("dataset", "sampler") and self._rows_of_pass and not self._in_pass:
            self._gave_dataset |= name == "dataset"
            return _RowsOfPass(found, self._rows_of_pass)
        return found

    def __iter__(self) -> Iterator[Any]:
        if len(self._rows) == self._H:
            raise CannotFollow(
                f"its loop wants more than the H = {self._H} batches of a round. If it runs N epochs, pass "
                "fedbatch.batches epochs=N. To score the model, use the loader itself."
            )
        self._steps = self._steps or Steps(self._turn, self._model)
        self._in_pass = True
        for batch, rows in islice(self._batches, len(self)):
            if self._steps.is_done:  # a solver may stop early
                break
            self._rows.append(rows)
            yield batch
        self._in_pass = False

    def close(self) -> None:
        self._batches.close()
        if self._steps:
            self._steps.close()

    def finish(self, reply: RecordDict) -> None:
        """Check the loop's work and its reply."""
        if not (self._steps and self._steps.is_done):
            raise CannotFollow(self._shortfall())
        for arrays in reply.array_records.values():
            self._steps.require_result(arrays)
        key = self._turn.instruction.size_key
        for metrics in reply.metric_records.values():
            if self._counts_the_round(size := metrics.get(key)):
                rows = self._turn.followed[ROWS_KEY] = rows_in(self._loader, self._gave_dataset)
                # What it took for the dataset's length was the stand-in's, unless it counted batches.
                if (
                    self._gave_dataset
                    and rows
                    and size == self._rows_of_pass != length_hint(self._loader)
                ):
                    metrics[key] = rows
            elif size is not None:
                self._require_steady(key, size)

    def _require_steady(self, key: str, size: Any) -> None:
        """Refuse a weight that changes while the loader does not, as a count of the round's tokens would."""
        assert self._turn.context
        state, now = (
            self._turn.context.state,
            {"rows": rows_in(self._loader, whole_dataset=True), "size": size},
        )
        last = state.config_records.get(_LAST_WEIGHT, now)
        if now["rows"] and last["rows"] == now["rows"] and last["size"] != size:
            raise CannotFollow(
                f'its "{key}" went from {last["size"]!r} to {size} on the same rows, so it counts one round\'s '
                "work. Give the node's number of examples there, which is its weight."
            )
        state[_LAST_WEIGHT] = ConfigRecord(now)

    @property
    def _rows_of_pass(self) -> int:
        return sum(self._rows[-len(self) :])

    def _counts_the_round(self, size: Any) -> bool:
        batch_size = getattr(self._loader, "batch_size", None) or max(self._rows)
        of_pass = len(self), self._rows_of_pass, len(self) * batch_size
        return size in (*of_pass, *(self._epochs * count for count in of_pass), sum(self._rows))

    def _shortfall(self) -> str:
        given, taken = len(self._rows), self._steps.taken if self._steps else 0
        if given < self._H:
            return f"its loop took {given} of the H = {self._H} batches. It must take all that fedbatch.batches gives."
        if not taken:
            return "its loop never called optimizer.step() on gradients of the model that fedbatch.batches was given."
        return (
            f"its loop stepped after only {taken} of the H = {self._H} batches, and each needs a step of its own. Use "
            "larger batches in place of accumulation, drop_last in place of skipping, and the loader itself to peek."
        )


class _RowsOfPass:
    """A loader's dataset or sampler after a pass, whose length is what a loop divides its sums by."""

    def __init__(self, whole: Any, rows: int) -> None:
        self._whole, self._rows = whole, rows

    def __len__(self) -> int:
        return self._rows

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._whole, name)

    def __getitem__(self, row: Any) -> NoReturn:
        raise CannotFollow(
            "after the loop, it reads rows through fedbatch.batches. Use the loader itself for that."
        )
