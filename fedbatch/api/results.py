"""What `fedbatch.run` and `fedbatch.load` return."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fedbatch.base.files import path_from
from fedbatch.results.data import ResultData
from fedbatch.results.folder import load_as_stored, with_paths

if TYPE_CHECKING:
    import altair


class Results(ResultData):
    """The summary, curves, trials and models of a run, with its charts.

    >>> import fedbatch
    >>> results = fedbatch.run("compose")
    >>> list(results.table["label"])
    ['batched_fl', 'fedavg', 'minibatch']
    """

    def plot(
        self, kind: str = "rounds", point: int = 0, metric: str | None = None
    ) -> "altair.TopLevelMixin":
        """Return one of the report's charts. An unknown `kind` raises an error that lists the kinds.

        Charts of one sweep point have a menu of points, which starts at `point`. `metric` puts
        any recorded one on the curves, the tail and the sweep.
        """
        from fedbatch.report.notebook import chart
        from fedbatch.report.selection import of_metric

        return chart(of_metric(self, metric) if metric else self, kind, point)

    def __repr__(self) -> str:
        return "\n".join([f"Results of {self.summary['name']}", *self.summary["verdict"]])

    def _repr_html_(self) -> str:
        from fedbatch.report.page import render_for_notebook

        return render_for_notebook(self)


def load(folder: str | os.PathLike[str]) -> Results:
    """Return the results that a run stored in `folder`, with absolute paths to its input files.

    Raises `InputError` if the folder holds none, or is damaged.
    """
    stored, base = load_as_stored(Path(folder)), Path(folder).absolute()
    places = {path: path_from(base, path) for path in stored.summary["files"]}
    return Results(**vars(with_paths(stored, places)))
