"""Fitting one preparation to the surveys of all files."""

from collections import Counter
from dataclasses import astuple
from typing import Any

import numpy as np

from clients.data.preparation import Preparation, Standardizing
from clients.data.spellings import Spelling
from clients.data.survey import FEWEST_ROWS, Moments, Survey
from clients.support.arrays import Floats
from clients.support.errors import DataError, listed

_WILD_RATIO = 100
_NO_VALUES = f"no values, or fewer than {FEWEST_ROWS} alike at any site"


def fit_preparation(
    surveys: list[Survey],
    counted: list[Survey],
    *,
    standardize: Standardizing | None,
    missing: str,
    intercept: bool,
    fitting: Standardizing,
) -> Preparation:
    """Return the preparation. If `standardize` is None, tables and odd scales get the `fitting` way.

    The moments and the labels' counts are those in `counted`: the same surveys, or their masked sum.
    """
    first, total = surveys[0], sum(each.rows for each in surveys)
    spelling, left_out = Spelling(first.verbatim), _left_out(surveys)
    names, text = _columns(surveys, left_out)
    categories = {name: _categories(surveys, name, spelling, missing) for name in text}
    pooled = _pooled(counted, names)
    if missing == "fill":
        empty = [name for name, rows in zip(names, pooled.rows, strict=False) if not rows]
        empty += [name for name, values in categories.items() if not any(values)]
        left_out |= dict.fromkeys(empty, _NO_VALUES if surveys[1:] else "no values")
        names = [name for name in names if name not in left_out]
        categories = {name: v for name, v in categories.items() if name not in left_out}
        pooled = _pooled(counted, names)
    if first.target and not (names or categories):
        raise DataError(
            f"{first.origin} has no features, since these columns are left out: "
            f"{listed(f'{name!r} ({why})' for name, why in left_out.items())}. "
            "To use one all the same, list it in data.features."
        )

    first_index = int(first.is_sparse and not pooled.nonzero[0])
    _, nonzero, mean, scatter, has_gaps = (part[first_index:] for part in astuple(pooled))
    variance = scatter / total
    sizes = np.sqrt((variance + mean**2) * total / np.maximum(nonzero, 1))
    warnings = [] if first.shape or not scatter.any() else _scale_warnings(sizes, names, fitting)
    if standardize is None and (first.target or warnings):
        standardize = fitting
    center, scale = np.zeros(len(mean)), np.ones(len(mean))
    if standardize == "scale":
        root_mean_square = np.sqrt(variance + mean**2)
        scale, warnings = np.where(root_mean_square > 0, root_mean_square, 1), []
    elif standardize:  # centring a sparse feature would fill in its zeros
        center = np.where(nonzero > total / 2, mean, 0) if first.is_sparse else mean
        if not intercept:  # a column of ones stands in for it
            center = np.where((mean == 1) & (variance == 0), 0, center)
        # What centring leaves of a huge constant is rounding error, which must stay small.
        varies, warnings = variance > 1e-24 * mean**2, []
        scale = np.where(varies, np.sqrt(variance), np.maximum(1e-6 * np.abs(mean), 1))
    marks_gaps = missing == "fill" and not first.shape
    return Preparation(
        names,
        first_index,
        None if missing == "drop" else mean.tolist(),
        center.tolist(),
        scale.tolist(),
        categories,
        intercept,
        sorted(label_counts(surveys, spelling)) or None,
        first.shape,
        warnings,
        verbatim=first.verbatim,
        target=first.target,
        indicators=np.flatnonzero(has_gaps).tolist() if marks_gaps else [],
        standardized=standardize or False,
        left_out=left_out,
        client=first.client,
    )


def label_counts(surveys: list[Survey], spelling: Spelling) -> Counter[Any]:
    """Return the count of each class, under its first spelling."""
    labels = [pair for each in surveys for pair in each.labels]
    if len({type(label) for label, _ in labels}) > 1:
        raise DataError("some files have numbers as labels, and others text", "data.target")
    usual = spelling.usual(surveys[0].target, (label for label, _ in labels))
    counts = Counter[Any]()
    for label, count in labels:
        counts[usual[label]] += count
    return counts


def _left_out(surveys: list[Survey]) -> dict[str, str]:
    """Return the columns that any file leaves out, but for those that are categories in most rows.

    In a small file, categories may look like ids.
    """
    total = sum(each.rows for each in surveys)
    return {
        name: why
        for each in surveys
        for name, why in each.left_out.items()
        if 2 * sum(other.rows for other in surveys if name in other.categories) <= total
    }


def _columns(surveys: list[Survey], left_out: dict[str, str]) -> tuple[list[str], list[str]]:
    """Return the numeric and the text features, which all files must have alike."""
    first = surveys[0]
    text = dict.fromkeys(n for each in surveys for n in each.categories if n not in left_out)
    options = {*first.names, *first.categories, *first.left_out} - left_out.keys()
    for each in surveys:
        if each.target.lower() != first.target.lower():
            raise DataError(
                f"the target is {first.target!r} in {first.origin}, "
                f"but {each.target!r} in {each.origin}"
            )
        if odd := options ^ ({*each.names, *each.categories, *each.left_out} - left_out.keys()):
            raise DataError(
                f"only one of {first.origin} and {each.origin} has a column {min(odd)!r}"
            )
        # A column that is empty in a file looks numeric there.
        for name, rows in zip(each.names, each.moments.rows, strict=False):
            if rows and name in text:
                raise DataError(
                    f"the column {name!r} holds numbers in {each.origin}, and text in another file. "
                    "If its numbers stand for categories, list it in data.categorical."
                )
    return [name for name in first.names if name not in text | left_out], list(text)


def _categories(surveys: list[Survey], name: str, spelling: Spelling, missing: str) -> list[str]:
    own = (each.categories.get(name, [""] * (name in each.names)) for each in surveys)
    usual = spelling.usual(name, (value for values in own for value in values))
    return sorted({value for value in usual.values() if value or missing == "fill"})


def _pooled(surveys: list[Survey], names: list[str]) -> Moments:
    """Return the moments of all files' rows together."""
    width = max(len(each.moments.rows) for each in surveys)
    rows, nonzero, means, scatter, has_gaps = np.stack(
        [aligned(each, names, width) for each in surveys], axis=1
    )
    mean = (rows * means).sum(axis=0) / np.maximum(rows.sum(axis=0), 1)
    scatter = (scatter + rows * (means - mean) ** 2).sum(axis=0)
    return Moments(rows.sum(axis=0), nonzero.sum(axis=0), mean, scatter, has_gaps.max(axis=0))


def aligned(survey: Survey, names: list[str], width: int) -> Floats:
    """Return a survey's moments as an array: of these columns of a table, or else of `width`."""
    moments = np.array(astuple(survey.moments))
    if survey.target:
        places = {name: place for place, name in enumerate(survey.names)}
        lacking = np.pad(moments, ((0, 0), (0, 1)))  # zeros, for a column that is text here
        return lacking[:, [places.get(name, -1) for name in names]]
    absent = np.zeros((len(moments), width - moments.shape[1]))  # LIBSVM rows end where zeros begin
    absent[0] = survey.rows
    return np.hstack([moments, absent])


def _scale_warnings(sizes: Floats, names: list[str], cure: Standardizing) -> list[str]:
    used = np.flatnonzero(sizes)
    if not len(used) or sizes.max() < _WILD_RATIO * sizes[used].min():
        return []
    large, small = (
        names[i] if names else i + 1 for i in (sizes.argmax(), used[sizes[used].argmin()])
    )
    return [
        f"Feature {large} is about {sizes.max() / sizes[used].min():,.0f} times the size of feature "
        f"{small}, which slows every strategy. Set data.standardize: {str(cure).lower()}."
    ]
