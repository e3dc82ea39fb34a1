"""The points of a sweep, of which most charts show one at a time."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.errors import InputError
from fedbatch.report.axes import stable_cells
from fedbatch.results.data import ResultData
from fedbatch.results.settings import point_name
from fedbatch.results.summary import Row

MAX_POINTS = 100
"""The most points on a page. A larger sweep is thinned evenly, or the page would not open."""


@dataclass(frozen=True)
class Slices:
    """The parts of a chart's data, of which the chosen point picks one."""

    field: str
    """The column that has each row's part."""
    names: dict[int, str]
    of_point: dict[int, int]


class Points:
    """The results at the points that charts can show.

    Attributes:
        names: The name of each of these points, by its number in the whole sweep.
        of_cell: The point of each of their cells.
        rows: The row of each of their cells.
        stable: The cells that did not blow up, by which an axis is set.
    """

    def __init__(self, results: ResultData, chosen: int = 0, alone: bool = False) -> None:
        """Take the chosen point, and others too unless it is to be `alone`."""
        names = [row.point_name for row in results.rows]
        distinct = list(dict.fromkeys(names))
        self.results, self.chosen, self.total = results, chosen, len(distinct)
        if not 0 <= chosen < self.total:
            known = (
                f"They go from 0 to {self.total - 1:,}" if self.total > 1 else "There is no sweep"
            )
            raise InputError(f"there is no point {chosen}. {known}.")
        spread = np.linspace(0, self.total - 1, 0 if alone else MAX_POINTS).round().astype(int)
        self.names = {number: distinct[number] for number in sorted({chosen, *spread.tolist()})}
        numbers = self._numbers = {name: number for number, name in self.names.items()}
        self.of_cell = {cell: numbers[name] for cell, name in enumerate(names) if name in numbers}
        self.rows = {cell: results.rows[cell] for cell in self.of_cell}
        self._ranking = {row.metric for row in results.rows if not row.is_baseline}
        self.stable = stable_cells(self.rows)
        self.slices = Slices("point", self.names, {number: number for number in self.names})

    def of_each_run(self) -> Iterator["Points"]:
        """Yield the same points with only one run's cells."""
        for run in dict.fromkeys(row.run for row in self.rows.values()):
            own = copy(self)
            own.rows = {cell: row for cell, row in self.rows.items() if row.run == run}
            yield own

    @property
    def curves(self) -> pd.DataFrame:
        curves = self.results.curves[self.results.curves["cell"].isin(list(self.rows))]
        return curves.assign(point=curves["cell"].map(self.of_cell))

    def is_on_scale(self, row: Row) -> bool:
        """Return whether its score is in a metric that strategies are ranked by. A baseline's may not be."""
        return row.metric in self._ranking or not self._ranking

    def number_of(self, point: dict[str, Any]) -> int | None:
        """Return the number of the point with these swept values, if charts can show it."""
        return self._numbers.get(point_name(point))

    def frame(self, records: Callable[[int, Row], Iterable[dict[str, Any]]]) -> pd.DataFrame:
        """Return the records of every cell and its row, each with its `point`, `cell` and `label`."""
        return pd.DataFrame(
            {"point": self.of_cell[cell], "cell": cell, "label": row.label} | record
            for cell, row in self.rows.items()
            for record in records(cell, row)
        )

    def typical(self, frame: pd.DataFrame, column: str) -> pd.Series:
        """Return the column's values in the cells that did not blow up."""
        return frame.loc[frame["cell"].isin(self.stable), column]
