"""What `fedbatch.run` and `fedbatch.load` return."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fedbatch.results.data import ResultData, StoredModel
from fedbatch.results.folder import load_with_absolute_paths
from fedbatch.results.table import flat_row

if TYPE_CHECKING:
    import altair


class Results:
    """The summary, curves, trials and models of a run, with its charts.

    A cell is a strategy at one sweep point. Cells are numbered as `summary["results"]` lists them.

    >>> import fedbatch
    >>> results = fedbatch.run("compose")
    >>> list(results.table["label"])
    ['batched_fl', 'fedavg', 'minibatch']
    """

    def __init__(self, data: ResultData) -> None:
        self._data = data

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return self._data.summary.to_json()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cell, with the statistics of the metric that it is ranked by."""
        return pd.DataFrame(map(flat_row, self._data.rows))

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each cell, metric and recorded round."""
        return self._data.curves

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each cell and trial, with every final metric."""
        frames = []
        for cell, row in enumerate(self._data.rows):
            instance, trial = np.divmod(np.arange(row.all_trials), row.trials)
            names = {"trial": trial, "cell": cell, "label": row.label}
            names |= {"instance": instance} if row.instances > 1 else {}
            frames.append(pd.DataFrame(names | self._data.finals[cell]))
        return pd.concat(frames, ignore_index=True)

    @property
    def models(self) -> list[StoredModel]:
        """Each cell's model from trial 0, as `x`, with its `objective` and `preprocessing` in JSON."""
        return self._data.models

    def plot(
        self, kind: str = "rounds", point: int = 0, metric: str | None = None
    ) -> "altair.TopLevelMixin":
        """Return one of the report's charts.

        Args:
            kind: The chart, such as `rounds`, `tail` or `sweep`.
            point: The sweep point at which the chart's menu of points starts.
            metric: Any recorded metric, for the curves, the tail and the sweep. By default it is
                the one that strategies are ranked by.

        Returns:
            An Altair chart.

        Raises:
            InputError: If these results have no such chart. The message lists those that they have.

        >>> import fedbatch
        >>> keys = {"M": 2, "H": 3, "K": 4, "strategies": {"kind": "fedavg", "step": 0.1}}
        >>> fedbatch.run(keys).plot("bytes").to_dict()["encoding"]["x"]["title"]
        'bytes, all clients'
        """
        from fedbatch.report.notebook import chart
        from fedbatch.report.selection import of_metric

        return chart(of_metric(self._data, metric) if metric else self._data, kind, point)

    def __repr__(self) -> str:
        return "\n".join([f"Results of {self._data.summary.name}", *self._data.summary.verdict])

    def _repr_html_(self) -> str:
        from fedbatch.report.page import render_for_notebook

        return render_for_notebook(self._data)


def load(folder: str | os.PathLike[str]) -> Results:
    """Read the results that a run stored.

    Args:
        folder: The run's results folder.

    Returns:
        The results, with absolute paths to the run's input files.

    Raises:
        InputError: If the folder holds no results, or is damaged.

    >>> import fedbatch
    >>> _ = fedbatch.run({"M": 2, "H": 3, "K": 4, "strategies": "fedavg"}, out="results/tiny")
    >>> fedbatch.load("results/tiny").summary["results"][0]["rounds"]
    4
    """
    return Results(load_with_absolute_paths(Path(folder)))
