"""From rows as read to the features and targets that a model sees.

It is fitted on surveys, which hold counts, moments and category names but no rows, so that sites
can agree on it and keep their data.
"""

import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from clients.arrays import Floats
from clients.data.rows import Rows, Wanted
from clients.errors import DataError

MAX_CATEGORIES = 1000
_WILD_RATIO = 100

DataSurvey = dict[str, Any]


def survey(
    rows: Rows, classifying: bool, with_moments: bool = True, most_labels: int | None = None
) -> DataSurvey:
    numbers, width = rows.numbers, rows.numbers.shape[1]
    seen = filled = np.full(width, len(rows))
    mean, scatter = np.zeros(width), np.zeros(width)
    if with_moments and sparse.issparse(numbers):
        filled, mean = numbers.count_nonzero(axis=0), numbers.mean(axis=0)
        scatter = np.bincount(numbers.indices, (numbers.data - mean[numbers.indices]) ** 2, width)
        scatter += (len(rows) - filled) * mean**2
    elif with_moments:
        seen = np.isfinite(numbers).sum(axis=0)
        mean = np.nansum(numbers, axis=0, dtype=float) / np.maximum(seen, 1)
        scatter = np.nansum((numbers - mean.astype(numbers.dtype)) ** 2, axis=0, dtype=float)
    categories = {
        name: _distinct(
            values, f"column {name!r} of {rows.origin}", " If it is an id, list it in data.exclude."
        )
        for name, values in rows.text.items()
    }
    if not classifying and rows.targets.dtype.kind != "f":
        raise DataError(
            f"the target of {rows.origin} holds text, such as {str(rows.targets[0])!r}. Use logistic or softmax."
        )
    return {
        "origin": rows.origin,
        "rows": len(rows),
        "names": rows.names,
        "target": rows.target_name,
        "indexed": sparse.issparse(numbers),
        "shape": list(rows.shape),
        "moments": np.array([seen, filled, mean, scatter], dtype=float),
        "categories": categories,
        "classes": _distinct(rows.targets, f"the target of {rows.origin}", most=most_labels)
        if classifying
        else None,
    }


def _distinct(values: Any, what: str, cure: str = "", most: int | None = None) -> list[Any]:
    found = sorted(set(values.tolist()) - {""})
    if len(found) > (most := most or MAX_CATEGORIES):
        raise DataError(
            f"{what} has {len(found):,} different values, and the limit for categories is {most:,}.{cure}"
        )
    return found


@dataclass(frozen=True)
class Preparation:
    """Features are the numeric columns as (value − center)/scale, a column of 0 and 1 for each
    category, and a constant 1 if `intercept`. Missing numbers become `fill`.
    """

    names: list[str]
    first_index: int
    """Is the first feature index of LIBSVM rows: 1, unless training used index 0."""
    fill: list[float] | None
    center: list[float]
    scale: list[float]
    categories: dict[str, list[str]]
    intercept: bool
    classes: list[Any] | None
    """The labels, in the order of their numbers."""
    shape: list[int]
    warnings: list[str]
    reading: dict[str, Any] = field(default_factory=dict)
    """Has the scenario's `na_values`, `header`, `separator` and `format`, for new rows too."""
    unseen: list[Any] = field(default_factory=list)
    """The labels of held-out rows that no training row has."""

    @classmethod
    def agree(
        cls, surveys: list[DataSurvey], *, standardize: bool, impute: bool, intercept: bool
    ) -> "Preparation":
        surveys = _with_shared_categories(surveys)
        first, total = surveys[0], sum(each["rows"] for each in surveys)
        width = max(each["moments"].shape[1] for each in surveys)
        seen, filled, means, scatter = np.stack(
            [_aligned(each, first, width) for each in surveys], axis=1
        )
        first_index = int(first["indexed"] and not filled[:, 0].any())
        seen, filled, means, scatter = (
            part[:, first_index:] for part in (seen, filled, means, scatter)
        )
        width -= first_index
        mean = (seen * means).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        variance = (scatter + seen * (means - mean) ** 2).sum(axis=0) / total
        center, scale, warnings = np.zeros(width), np.ones(width), []
        if standardize:
            center = np.where(filled.sum(axis=0) > total / 2, mean, 0)  # centring fills in zeros
            scale = np.sqrt(np.where(variance > 1e-24 * mean**2, variance, 1))
        elif not first["shape"]:
            sizes = np.sqrt((variance + mean**2) * total / np.maximum(filled.sum(axis=0), 1))
            warnings = _scale_warnings(sizes, first["names"])
        categories = {
            name: sorted({v for each in surveys for v in each["categories"][name]})
            for name in first["categories"]
        }
        classes = first["classes"] and {label for each in surveys for label in each["classes"]}
        if classes and len(set(map(type, classes))) > 1:
            raise DataError("some files have numbers as labels, and others text", "data.target")
        for name, values in (*categories.items(), ("the target", classes or [])):
            warnings += _spelling_warnings(name, values)
        return cls(
            first["names"],
            first_index,
            mean.tolist() if impute else None,
            center.tolist(),
            scale.tolist(),
            categories,
            intercept,
            sorted(classes) if classes else None,
            first["shape"],
            warnings,
        )

    @classmethod
    def from_text(cls, text: str) -> "Preparation":
        return cls(**json.loads(text))

    @property
    def text(self) -> str:
        return json.dumps(vars(self))

    @property
    def width(self) -> int:
        return len(self.center) + sum(map(len, self.categories.values())) + self.intercept

    @property
    def wanted(self) -> Wanted:
        """The columns to read from new rows."""
        reading: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in self.reading.items()}
        return Wanted(
            features=(*self.names, *self.categories) or None,
            labelled=False,
            text=frozenset(self.categories),
            **reading,
        )

    def features(self, rows: Rows, dense: bool = False) -> Any:
        numbers = self._numbers(rows)
        extra = [
            _one_hot(rows.text.get(name), values, len(rows))
            for name, values in self.categories.items()
        ]
        extra += [sparse.csr_array(np.ones((len(rows), 1)))] * self.intercept
        if dense:
            parts = [
                part.toarray() if sparse.issparse(part) else part for part in (numbers, *extra)
            ]
            return np.ascontiguousarray(
                np.hstack(parts, dtype=numbers.dtype) if extra else parts[0]
            )
        joined = sparse.hstack([_as_sparse(numbers), *extra], format="csr")
        joined.sort_indices()
        return joined

    def _numbers(self, rows: Rows) -> Any:
        numbers, width = rows.numbers, len(self.center)
        center, scale = np.array(self.center), np.array(self.scale)
        if sparse.issparse(numbers):  # LIBSVM files end at their last non-zero column
            numbers = numbers[:, self.first_index :]
            numbers.resize(len(rows), width)
            everywhere = sparse.csr_array(np.ones((len(rows), 1))) @ sparse.csr_array(center[None])
            return (numbers - everywhere) @ sparse.diags_array(1 / scale)
        if (
            rows.names != self.names
            and (self.names or self.categories)
            and set(self.names) <= set(rows.names)
        ):
            numbers = numbers[:, [rows.names.index(name) for name in self.names]]
        if numbers.shape[1] != width:
            raise DataError(
                f"{rows.origin} has {numbers.shape[1]} numeric features, and the model has {width}"
            )
        if self.fill:
            numbers = np.where(np.isnan(numbers), np.array(self.fill, numbers.dtype), numbers)
        unchanged = not center.any() and (scale == 1).all()
        return (
            numbers
            if unchanged
            else (numbers - center.astype(numbers.dtype)) / scale.astype(numbers.dtype)
        )

    def targets(self, rows: Rows) -> Floats:
        """Return the targets, or their classes' numbers from 0, with -1 for an unknown label."""
        return 1.0 * _codes(rows.targets, self.classes) if self.classes else rows.targets

    def unseen_numbers(self, labels: Any) -> Any:
        """Return 0 for each label that is a class, and for another its place from 1 in `unseen`."""
        places = _codes(labels, self.unseen) % (len(self.unseen) + 1) + 1
        return np.where(_codes(labels, self.classes or []) < 0, places, 0)


def _codes(values: Any, known: list[Any]) -> Any:
    numbers = {value: number for number, value in enumerate(known)}
    return np.fromiter((numbers.get(value, -1) for value in values.tolist()), int, len(values))


def _one_hot(values: Any, known: list[str], count: int) -> sparse.csr_array:
    """Return a column of 0 and 1 for each known category.

    A site whose column is empty has no `values`, and so no category in any row.
    """
    codes = np.full(count, -1) if values is None else _codes(values, known)
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (count, len(known)))


def _as_sparse(numbers: Any) -> sparse.csr_array:
    """Return the numbers as a sparse array.

    SciPy's own conversion holds five times the array at once, so this goes in blocks.
    """
    if sparse.issparse(numbers) or numbers.size < 2**20:
        return sparse.csr_array(numbers, dtype=np.float64)
    blocks = np.array_split(numbers, min(numbers.size >> 19, len(numbers)))
    return sparse.vstack([sparse.csr_array(b, dtype=np.float64) for b in blocks], format="csr")


def _with_shared_categories(surveys: list[DataSurvey]) -> list[DataSurvey]:
    """Return the surveys with one opinion on which columns hold text.

    A column that is empty at one site looks numeric there. It is text if another site has text.
    """
    text = dict.fromkeys(name for each in surveys for name in each["categories"])
    settled = []
    for each in surveys:
        empty = [
            i for i, name in enumerate(each["names"]) if name in text and not each["moments"][0, i]
        ]
        categories = {each["names"][i]: [] for i in empty} | each["categories"]
        settled.append(
            each
            | {
                "names": [name for name in each["names"] if name not in categories],
                "moments": np.delete(each["moments"], empty, axis=1),
                "categories": {name: categories[name] for name in text if name in categories}
                if empty
                else categories,
            }
        )
    return settled


def _aligned(each: DataSurvey, first: DataSurvey, width: int) -> Floats:
    """Return a survey's moments, in the order of the first survey's columns."""
    if each["target"].lower() != first["target"].lower():
        raise DataError(
            f"the target is {first['target']!r} in {first['origin']}, but {each['target']!r} in {each['origin']}"
        )
    for kind in ("names", "categories"):
        if odd := set(each[kind]) ^ set(first[kind]):
            raise DataError(
                f"{each['origin']} and {first['origin']} differ in the column {min(odd)!r}, or in its type. "
                "If it holds text, list it in data.categorical."
            )
    moments = each["moments"][
        :, [each["names"].index(name) for name in first["names"]] or slice(None)
    ]
    absent = np.zeros((4, width - moments.shape[1]))
    absent[0] = each["rows"]
    return np.hstack([moments, absent])


def _scale_warnings(sizes: Floats, names: list[str]) -> list[str]:
    used = np.flatnonzero(sizes)
    if not len(used) or sizes.max() < _WILD_RATIO * sizes[used].min():
        return []
    large, small = (
        names[i] if names else i + 1 for i in (sizes.argmax(), used[sizes[used].argmin()])
    )
    return [
        f"Feature {large} is about {sizes.max() / sizes[used].min():,.0f} times the size of feature "
        f"{small}, which slows every strategy. Set data.standardize: true."
    ]


def near_match(value: Any, others: Iterable[Any]) -> Any:
    """Return one of the others that differs only by case, spaces, Unicode form or a final dot."""
    return next(
        (other for other in others if other != value and _plain(other) == _plain(value)), None
    )


def _plain(value: Any) -> str:
    return "".join(unicodedata.normalize("NFKC", str(value)).casefold().split()).rstrip(".")


def _spelling_warnings(name: str, values: Any) -> list[str]:
    spellings: dict[str, Any] = {}
    for value in sorted(values):
        if (other := spellings.setdefault(_plain(value), value)) != value:
            look_alike = len({unicodedata.normalize("NFC", str(v)) for v in (other, value)}) == 1
            show = ascii if look_alike else repr
            return [
                f"In {name}, {show(other)} and {show(value)} count as different values. "
                "If they are one, spell them alike."
            ]
    return []
