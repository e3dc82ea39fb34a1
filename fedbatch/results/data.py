"""All that a results folder holds, in memory."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

import pandas as pd

from fedbatch.base.errors import InputError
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
    """Their `SavedClients`."""
    own_at_sites: NotRequired[str]
    """Present if the clients have models of their own, which stayed at their sites."""


class SavedClients(NamedTuple):
    """The clients that have models of their own."""

    names: list[str]
    serves_others: bool
    """Whether the server's model is one that any other client could use."""

    @classmethod
    def of(cls, model: StoredModel) -> "SavedClients | None":
        return cls(**json.loads(model["clients"])) if "clients" in model else None


class Cells(NamedTuple):
    """What `ResultData` has of its cells besides their rows."""

    curves: pd.DataFrame
    finals: list[dict[str, Values]]
    models: list[StoredModel]
    trial_curves: list[dict[str, Values]]


@dataclass(frozen=True, eq=False, repr=False)
class ResultData:
    """A cell is a strategy at one sweep point. Cells are numbered in the order of `rows`."""

    summary: Summary
    curves: pd.DataFrame
    """A row for each cell, metric and recorded round."""
    finals: list[dict[str, Values]]
    """Each cell's final metrics, with a value for each trial."""
    models: list[StoredModel]
    trial_curves: list[dict[str, Values]]
    """Each cell's metrics as [recorded rounds, trials]. Earlier releases did not store them."""
    baselines: Cells | None = None
    """The same of the summary's `baselines`, which are numbered from 0 too."""

    def baselines_alone(self) -> "ResultData":
        """Return the baselines in the place of the strategies."""
        rows = [row.replace(is_baseline=True) for row in self.summary.baselines]
        cells = self.baselines or Cells(self.curves[:0], [], [], [])
        summary = self.summary.replace(
            results=rows, baselines=[], comparisons=[], slopes=[], verdicts=[]
        )
        return ResultData(summary, *cells)

    def with_baselines(self) -> "ResultData":
        """Return the results with the baselines as further cells, for charts and tables."""
        if not self.baselines:
            return self
        more = self.baselines_alone()
        curves = [self.curves, more.curves.assign(cell=more.curves["cell"] + len(self.rows))]
        return ResultData(
            self.summary.replace(results=self.rows + more.rows, baselines=[]),
            pd.concat(curves, ignore_index=True),
            self.finals + more.finals,
            self.models + more.models,
            self.trial_curves + more.trial_curves,
        )

    @property
    def rows(self) -> list[Row]:
        return self.summary.results

    @property
    def recorded_costs(self) -> dict[int, pd.DataFrame]:
        """What each cell's mean trial has spent at each recorded round."""
        once = self.curves.loc[self.curves["metric"] == "loss"]
        return dict(list(once[["round", "samples", "bytes", "seconds"]].groupby(once["cell"])))

    def require_trial_curves(self) -> None:
        if self.curves.empty:
            raise InputError("these results have no curves, since `curve_points` is 0")
        if not all(self.trial_curves[cell] for cell in self.curves["cell"].unique()):
            raise InputError(
                "an earlier release stored these results, without each trial's curve. "
                "Run their scenario.yaml again."
            )

    def with_summary(self, **fields: Any) -> Self:
        return replace(self, summary=self.summary.replace(**fields))
