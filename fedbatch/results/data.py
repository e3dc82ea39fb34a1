"""All that a results folder holds, in memory."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from fedbatch.base.statistics import Values
from fedbatch.results.ranking import all_trials
from fedbatch.results.summary import Row, Summary
from fedbatch.results.table import flat_rows

FORMAT = 1


class StoredModel(TypedDict):
    x: Values
    objective: str
    preprocessing: NotRequired[str]
    buffers: NotRequired[Values]
    frozen: NotRequired[Values]
    path: NotRequired[Values]


@dataclass(frozen=True, eq=False, repr=False)
class ResultData:
    """A cell is a strategy at one sweep point. Cells are numbered as `summary["results"]` lists them."""

    summary: Summary
    """The content of summary.json."""
    curves: pd.DataFrame
    """A row for each cell, metric and recorded round."""
    _finals: list[dict[str, Values]]
    models: list[StoredModel]
    """Each cell's model from trial 0, as `x`, with its `objective` and `preprocessing` in JSON."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cell, with the statistics of the metric that it is ranked by."""
        return pd.DataFrame(flat_rows(self.summary["results"]))

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each cell and trial, with every final metric."""
        frames = [
            pd.DataFrame({"cell": cell, "label": row["label"], **_numbering(row), **final})
            for cell, (row, final) in enumerate(
                zip(self.summary["results"], self._finals, strict=True)
            )
        ]
        frame = pd.concat(frames, ignore_index=True)
        return frame[["trial", *frame.columns.drop("trial")]]


def _numbering(row: Row) -> dict[str, Any]:
    instance, trial = np.divmod(np.arange(all_trials(row)), row["trials"])
    return {"trial": trial} | ({"instance": instance} if instance.any() else {})
