"""What `fedbatch.run` and `fedbatch.load` return."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from clients.support.arrays import Ints
from clients.support.errors import listed
from fedbatch.api.coefficients import linear_model
from fedbatch.api.models import chosen_cell, chosen_client
from fedbatch.base.errors import InputError
from fedbatch.results.data import ResultData, StoredModel
from fedbatch.results.folder import load_with_absolute_paths
from fedbatch.results.spreads import flat_rows
from fedbatch.results.table import gains_text

if TYPE_CHECKING:
    import altair
    import sklearn.pipeline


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
        return pd.DataFrame(flat_rows(self._data))

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each cell, metric and recorded round."""
        return self._data.curves

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each cell and trial, with every final metric."""
        frames = [
            pd.DataFrame(self._trial_names(cell, np.arange(row.all_trials), row.trials) | final)
            for cell, (row, final) in enumerate(
                zip(self._data.rows, self._data.finals, strict=True)
            )
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @property
    def trial_curves(self) -> pd.DataFrame:
        """A row for each cell, trial on the curves and recorded round, with every metric.

        >>> import fedbatch
        >>> keys = {"M": 2, "H": 3, "K": 4, "trials": 10, "strategies": "fedavg"}
        >>> fedbatch.run(keys).trial_curves.query("trial == 7")["round"].tolist()
        [0, 1, 2, 3, 4]
        """
        self._data.require_trial_curves()
        frames = []
        for cell, costs in self._data.recorded_costs.items():
            curves = self._data.trial_curves[cell]
            points, trials = curves["loss"].shape
            each = trials // self._data.rows[cell].instances
            columns = self._trial_names(cell, np.repeat(np.arange(trials), points), each)
            columns |= {name: np.tile(values, trials) for name, values in costs.items()}
            frames.append(pd.DataFrame(columns | {n: v.T.ravel() for n, v in curves.items()}))
        return pd.concat(frames, ignore_index=True)

    def _trial_names(self, cell: int, places: Ints, trials: int) -> dict[str, Any]:
        """Return the columns that name these places, where each instance has so many trials."""
        row, (instance, trial) = self._data.rows[cell], np.divmod(places, trials)
        names = {"trial": trial, "cell": cell, "label": row.label}
        return names | ({"instance": instance} if row.instances > 1 else {})

    @property
    def models(self) -> list[StoredModel]:
        """Each cell's model from trial 0, as `x`, with its `objective` and `preprocessing` in JSON."""
        return self._data.models

    @property
    def baselines(self) -> "Results":
        """The same of `alone` and `pooled`, whose cells are numbered from 0 too."""
        return Results(self._data.baselines_alone())

    @property
    def clients(self) -> pd.DataFrame:
        """A row for each client and sweep point: alone, federated and pooled, and its gain and verdict."""
        return pd.DataFrame(
            gains.point
            | {"label": gains.label, "metric": gains.metric, **dict(each)}
            | {"gain": each.gain.value, "low": each.gain.low, "high": each.gain.high}
            for gains in self._data.summary.gains
            for each in gains.clients
        )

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

        data = self._data.with_baselines()
        return chart(of_metric(data, metric) if metric else data, kind, point)

    def to_sklearn(
        self, model: str | int | None = None, client: str | int | None = None
    ) -> "sklearn.pipeline.Pipeline":
        """Return a linear model as a fitted pipeline, which predicts from the raw table without fedbatch.

        Args:
            model: A label or a cell's number. By default it is the best strategy.
            client: The client whose own model to use. By default each row gets that of its client.

        Returns:
            A pipeline of scikit-learn's own classes. It takes a DataFrame, or an array if it was trained on one.

        Raises:
            InputError: If the model is not linear, or there is no such model or client.

        >>> import fedbatch
        >>> from sklearn.datasets import load_iris
        >>> keys = {"M": 3, "H": 5, "K": 20, "objective": "softmax", "data": {"name": "iris"}}
        >>> pipeline = fedbatch.run(keys | {"strategies": {"kind": "fedavg", "step": 0.1}}).to_sklearn()
        >>> pipeline.predict(load_iris().data[::50]).tolist()
        [0, 1, 2]
        """
        from fedbatch.api.sklearn_export import picks_by_row, pipeline_of

        data = self._data.with_baselines()
        cell = chosen_cell(data, model, "model")
        if not (linear := linear_model(data, cell)):
            raise InputError(
                "only a linear model of rows under `data` becomes a pipeline. "
                "A torch model is in the results folder, under state_dicts."
            )
        if client is not None:
            return pipeline_of(linear, chosen_client(data.models[cell], client, "client"))
        if linear.clients and not picks_by_row(linear):
            raise InputError(
                f"{data.rows[cell].label} has a model for each client. "
                f"Give one as `client`: {listed(linear.clients.names)}."
            )
        return pipeline_of(linear, None)

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"Results of {self._data.summary.name}",
                *self._data.summary.verdict,
                *gains_text(self._data.summary),
            ]
        )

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
