"""A part of the results, for an export: some strategies, a slice of the sweep, or another metric."""

import math
from collections.abc import Callable
from dataclasses import replace

from clients.support.errors import suggestion
from clients.support.sections import canonical
from fedbatch.base.errors import InputError
from fedbatch.results.data import ResultData
from fedbatch.results.settings import point_name, setting_text
from fedbatch.results.summary import Row
from fedbatch.results.sweep import swept_keys


def of_strategies(results: ResultData, labels: list[str]) -> ResultData:
    known = list(dict.fromkeys(row.label for row in results.rows))
    for label in labels:
        if label not in known:
            raise InputError(
                f"--strategy {label}: no strategy has this label. {suggestion(label, known)}"
            )
    # A verdict is among all the strategies, so it does not hold for fewer.
    return _kept(results, lambda row: row.label in labels).with_summary(verdicts=[], gains=[])


def of_slice(results: ResultData, setting: str) -> ResultData:
    """Return the points at which a swept key has a value, given as KEY=VALUE."""
    rows, (name, _, wanted) = results.rows, map(str.strip, setting.partition("="))
    keys = swept_keys(rows)
    key = name if name in keys else next((key for key in keys if key.lower() == name.lower()), None)
    if key is None:
        known = suggestion(name, keys) if keys else "These results have no sweep."
        raise InputError(f"--slice {setting}: give KEY=VALUE for a swept key. {known}")
    values = {setting_text(row.point[key]): row.point[key] for row in rows if key in row.point}
    matching = [value for text, value in values.items() if _is_same(text, wanted)]
    if not matching:
        raise InputError(f"--slice {setting}: {key} has the values {'; '.join(values)}.")
    return _kept(results, lambda row: row.point.get(key) in matching)


def of_metric(results: ResultData, metric: str) -> ResultData:
    """Return the results as if they were ranked by the mean of this metric."""
    rows = results.rows
    racing = [row for row in rows if not row.is_baseline] or rows
    known = [name for name in racing[0].final if all(name in row.final for row in racing)]
    metric = metric if metric in known else canonical(metric.strip().replace(" ", "_"))
    metric = f"test_{metric}" if metric not in known and f"test_{metric}" in known else metric
    if metric not in known:
        raise InputError(f"the metric {metric} was not recorded. {suggestion(metric, known)}")
    if not all(metric in row.final for row in rows):  # as `alone` has no suboptimality
        rows = (results := _kept(results, lambda row: metric in row.final)).rows
    if all(row.metric == metric for row in rows):
        return results
    first = results.curves[(results.curves["metric"] == metric) & (results.curves["round"] == 0)]
    starts = first.groupby("cell")["median"].first().reindex(range(len(rows)), fill_value=0.0)
    changed = [
        row.replace(
            metric=metric,
            statistic="mean",
            score=row.final[metric].mean,
            start=start,
            to_target=None,
        )
        for row, start in zip(rows, starts, strict=True)
    ]
    return results.with_summary(results=changed, verdicts=[], gains=[], slopes=[])


def _is_same(text: str, wanted: str) -> bool:
    try:
        return math.isclose(float(text), float(wanted))
    except ValueError:
        return text.lower() == wanted.lower()


def _kept(results: ResultData, is_wanted: Callable[[Row], bool]) -> ResultData:
    rows = results.rows
    labels = enumerate(dict.fromkeys(row.own_label for row in rows))
    places = {label: place for place, label in labels}
    places |= {row.own_label: row.place for row in rows if row.place is not None}
    numbers = {cell: n for n, cell in enumerate(c for c, row in enumerate(rows) if is_wanted(row))}
    if not numbers:
        raise InputError("no result is left with all of these choices")
    kept = [rows[cell].replace(place=places[rows[cell].own_label]) for cell in numbers]
    names = {rows[cell].point_name for cell in numbers}
    verdicts = [each for each in results.summary.verdicts if point_name(each.point) in names]
    gains = [each for each in results.summary.gains if point_name(each.point) in names]
    curves = results.curves[results.curves["cell"].isin(list(numbers))]
    return replace(
        results.with_summary(results=kept, verdicts=verdicts, gains=gains, comparisons=[]),
        curves=curves.assign(cell=curves["cell"].map(numbers)),
        finals=[results.finals[cell] for cell in numbers],
        models=[results.models[cell] for cell in numbers],
        trial_curves=[results.trial_curves[cell] for cell in numbers],
    )
