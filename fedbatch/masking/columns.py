"""A site's survey of its columns. Their names leave it, and their statistics only in masked sums."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clients.data.agreement import aligned
from clients.data.survey import Moments, Survey
from clients.protocol.replies import ColumnSums
from clients.protocol.requests import SumColumns
from clients.support.arrays import Arrays


def without_statistics(survey: Survey) -> Survey:
    """Return the names in a survey, and which columns have values. Their order tells nothing either."""

    def named(labels: list[tuple[Any, int]]) -> list[tuple[Any, int]]:
        return sorted((label, 0) for label, _ in labels)

    has_values = np.sign(survey.moments.rows)
    return Survey(
        *(survey.origin, survey.rows, survey.names, survey.target, survey.is_sparse, survey.shape),
        verbatim=survey.verbatim,
        moments=Moments(has_values, *np.zeros((4, len(has_values)))),
        categories={name: sorted(values) for name, values in survey.categories.items()},
        left_out=survey.left_out,
        labels=named(survey.labels),
        held_out_labels={role: named(own) for role, own in survey.held_out_labels.items()},
        withholds_labels=survey.withholds_labels,
        clients=survey.clients,
        gaps=survey.gaps,
        warnings=survey.warnings,
        note=survey.note,
        client=survey.client,
    )


def column_terms(surveys: list[Survey], request: SumColumns) -> Arrays:
    """Return a node's terms: of the counts and the means, or else of the scatter about those means."""
    each = [aligned(survey, request.names, request.width) for survey in surveys]
    rows, nonzero, means, scatter, has_gaps = np.stack(each, axis=1)
    if request.means is not None:
        return {"scatter": (scatter + rows * (means - request.means) ** 2).sum(axis=0)}
    labels = sum((Counter(dict(survey.labels)) for survey in surveys), Counter[Any]())
    counts = {"rows": rows, "nonzero": nonzero, "has_gaps": has_gaps}
    return {name: values.sum(axis=0).astype(int) for name, values in counts.items()} | {
        "labels": np.array([labels[label] for label in request.labels], int),
        "values": (rows * means).sum(axis=0),
    }


def summed_survey(surveys: list[Survey], ask: Callable[[SumColumns], ColumnSums]) -> Survey:
    """Return the moments and the labels of all sites together, as if one had all their rows."""
    names = list(dict.fromkeys(name for each in surveys for name in each.names))
    labels = list(dict.fromkeys(label for each in surveys for label, _ in each.labels))
    request = SumColumns(names, max(len(each.moments.rows) for each in surveys), labels)
    sums = ask(request).sums
    means = sums["values"] / np.maximum(sums["rows"], 1)
    scatter = ask(replace(request, means=means)).sums["scatter"]
    return replace(
        surveys[0],
        rows=sum(each.rows for each in surveys),
        names=names,
        moments=Moments(sums["rows"], sums["nonzero"], means, scatter, sums["has_gaps"]),
        labels=list(zip(labels, map(int, sums["labels"]), strict=True)),
    )
