"""The points of a sweep, of which most charts show one at a time."""

from dataclasses import dataclass

import numpy as np

from fedbatch.base.errors import InputError
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row
from fedbatch.results.table import point_name

MAX_POINTS = 100
"""A larger sweep is thinned evenly, or the page would not open."""


@dataclass(frozen=True)
class Slices:
    """The parts of a chart's data, of which the chosen point picks one."""

    field: str
    """Is the column that has each row's part."""
    names: dict[int, str]
    of_point: dict[int, int]


class Points:
    """Numbers the sweep's points. A chart's data carries that number in a field `point`."""

    def __init__(self, results: ResultData, chosen: int = 0, alone: bool = False) -> None:
        """The chosen point is always among them, and may be `alone`."""
        rows = results.summary["results"]
        names = [point_name(row["point"]) for row in rows]
        distinct = list(dict.fromkeys(names))
        self.chosen, self.total = chosen, len(distinct)
        if not 0 <= chosen < self.total:
            known = (
                f"They go from 0 to {self.total - 1:,}" if self.total > 1 else "There is no sweep"
            )
            raise InputError(f"there is no point {chosen}. {known}.")
        spread = np.linspace(0, self.total - 1, 0 if alone else MAX_POINTS).round().astype(int)
        self.names = {number: distinct[number] for number in sorted({chosen, *spread.tolist()})}
        numbers = {name: number for number, name in self.names.items()}
        self.of_cell = {cell: numbers[name] for cell, name in enumerate(names) if name in numbers}
        self.rows: dict[int, Row] = {cell: rows[cell] for cell in self.of_cell}
        self.slices = Slices("point", self.names, {number: number for number in self.names})

    @property
    def problems(self) -> dict[str, dict[int, int]]:
        """Has each point's place in the summary's `problems`, by the name of the run in a comparison."""
        found: dict[str, dict[int, int]] = {}
        for cell, row in self.rows.items():
            found.setdefault(row.get("run_name", ""), {}).setdefault(
                self.of_cell[cell], row["problem"]
            )
        return found
