"""What `fedbatch.run` and `fedbatch.load` return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedbatch.results.statistics import Values
from fedbatch.results.table import flat_rows

if TYPE_CHECKING:
    import altair

FORMAT = 1


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A cell is a strategy at one sweep point. Cells are numbered as `summary["results"]` lists them."""

    summary: dict[str, Any]
    """The content of summary.json."""
    curves: pd.DataFrame
    """A row for each cell, metric and recorded round."""
    _finals: list[dict[str, Values]]
    models: list[dict[str, Any]]
    """Each cell's model from trial 0, as `x`, with its `objective` and `preprocessing` in JSON."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cell, with the statistics of the metric that it is ranked by."""
        return pd.DataFrame(flat_rows(self.summary["results"]))

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each cell and trial, with every final metric."""
        frames = [
            pd.DataFrame({"cell": cell, "label": row["label"], **final}).rename_axis("trial")
            for cell, (row, final) in enumerate(
                zip(self.summary["results"], self._finals, strict=True)
            )
        ]
        return pd.concat(frames).reset_index()

    def plot(self, kind: str = "rounds", point: int = 0) -> "altair.TopLevelMixin":
        """One of the report's charts. An unknown `kind` raises an error that lists the kinds.

        Charts of one sweep point have a menu of points, which starts at `point`.
        """
        from fedbatch.report.figures import chart

        return chart(self, kind, point)

    def __repr__(self) -> str:
        return "\n".join([f"Results of {self.summary['name']}", *self.summary["verdict"]])

    def _repr_html_(self) -> str:
        from fedbatch.report.page import render_for_notebook

        return render_for_notebook(self)
