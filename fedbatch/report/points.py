"""Charts that show one sweep point at a time, with a menu to choose it."""

from typing import Any

import altair as alt
import numpy as np

from fedbatch.base.errors import InputError
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row
from fedbatch.results.table import point_name

MAX_POINTS = 100
"""A larger sweep is thinned evenly, or the page would not open."""


class Points:
    """Numbers the sweep's points. A chart's data carries that number in a field `point`."""

    def __init__(self, results: ResultData) -> None:
        rows = results.summary["results"]
        names = [point_name(row["point"]) for row in rows]
        distinct = list(dict.fromkeys(names))
        kept = np.unique(np.linspace(0, len(distinct) - 1, MAX_POINTS).round().astype(int)).tolist()
        self.names = {number: distinct[number] for number in kept}
        numbers = {name: number for number, name in self.names.items()}
        self.of_cell = {cell: numbers[name] for cell, name in enumerate(names) if name in numbers}
        self.rows: dict[int, Row] = {cell: rows[cell] for cell in self.of_cell}

    @property
    def problems(self) -> dict[int, int]:
        """Each point's place in the summary's `problems`."""
        return {self.of_cell[cell]: row["problem"] for cell, row in reversed(self.rows.items())}

    def choosing(self, chart: Any, point: int) -> Any:
        if point not in self.names:
            raise InputError(
                f"there is no point {point} to draw. Choose from: {str(list(self.names))[1:-1]}"
            )
        return with_menu(chart, "point", self.names, point)


def with_menu(chart: Any, field: str, names: dict[int, str], chosen: int = 0) -> Any:
    """Shows the data whose `field` has the chosen number, under its name as a title."""
    if len(names) < 2:
        return chart
    shown = [name or "as written" for name in names.values()]
    menu = alt.binding_select(options=list(names), labels=shown, name="At ")
    # The names are a parameter's value, so that users' text never becomes part of an expression.
    titles = alt.param(name="names", value={str(n): t for n, t in zip(names, shown, strict=True)})
    title = alt.Title(alt.ExprRef(f"names[{field}]"), fontSize=12, fontWeight="normal", limit=440)
    filtered = chart.transform_filter(f"datum.{field} == {field}").properties(title=title)
    return filtered.add_params(alt.param(name=field, value=chosen, bind=menu), titles)
