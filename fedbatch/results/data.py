"""All that a results folder holds, in memory."""

from dataclasses import dataclass, replace
from typing import Any, NotRequired, Self, TypedDict

import pandas as pd

from fedbatch.base.statistics import Values
from fedbatch.results.summary import Row, Summary

FORMAT = 1


class StoredModel(TypedDict):
    """A cell's model from trial 0, as models.npz has it. The strings are JSON."""

    x: Values
    objective: str
    preprocessing: NotRequired[str]
    buffers: NotRequired[Values]
    frozen: NotRequired[Values]
    path: NotRequired[Values]
    own: NotRequired[Values]
    """Each client's own model, as [M, dim]."""
    own_buffers: NotRequired[Values]
    clients: NotRequired[str]
    """Their `names`, the `column` that has them, and whether x `serves_others`."""


@dataclass(frozen=True, eq=False, repr=False)
class ResultData:
    """A cell is a strategy at one sweep point. Cells are numbered in the order of `rows`."""

    summary: Summary
    curves: pd.DataFrame
    """A row for each cell, metric and recorded round."""
    finals: list[dict[str, Values]]
    """Each cell's final metrics, with a value for each trial."""
    models: list[StoredModel]

    @property
    def rows(self) -> list[Row]:
        return self.summary.results

    def with_summary(self, **fields: Any) -> Self:
        return replace(self, summary=self.summary.replace(**fields))
