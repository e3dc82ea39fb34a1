"""Recognizing columns that a model could only memorize: ids, row numbers, dates and free text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from clients.data.columns import are_figures, distinct_words

ID, ROW_NUMBERS, DATES, FREE_TEXT = "an id", "row numbers", "dates", "free text"

_PERSON = (
    "patient|pat|pt|subject|subj|usubj|participant|person|individual|customer|user|student|member"
    "|employee"
)
_NUMBERED = "id|no|nr|nbr|num|number|code|key|name"
_PERSON_NAME = re.compile(
    rf"(?:{_PERSON}) ?(?:{_NUMBERED})|patient|subject|participant|person|customer|user"
    r"|mrn|ssn|[pue]id|(?:first |last |full |sur)?name"
)
_ID_NAME = re.compile(
    r"(?:.* )?(?:id|uuid|guid|identifier)|id .*|(?:record|case|sample|account|order) ?"
    r"(?:id|no|nr|nbr|number)"
)
_COUNTER_NAME = re.compile(r"|index|idx|no|nr|s ?no|serial|row ?(?:no|number|names?)?|unnamed 0")
_DATE_NAME = re.compile(r"(?:.* )?(?:date|datetime|timestamp|dob)(?: .*)?")
_MEASURES_THAT_COUNT = ("age", "year")

_DAY, _MONTH, _YEAR = "(?:[0-2]?[0-9]|3[01])", "(?:0?[1-9]|1[0-2])", "(?:1[89]|2[01])[0-9]{2}"
_MONTH_NAME = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = (
    rf"(?:{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}|{_YEAR}[-/]{_MONTH}|{_MONTH}/{_YEAR}"
    rf"|{_DAY}[-/.] ?{_DAY}[-/.] ?(?:{_YEAR}|[0-9]{{2}})"
    rf"|{_DAY}\.?[-/ ]?{_MONTH_NAME}[-/ ,]*(?:{_YEAR}|[0-9]{{2}})"
    rf"|(?:[a-z]+,? )?{_MONTH_NAME}[- ](?:{_DAY}[a-z]{{0,2}},? )?{_YEAR})"
    r"(?:[t ,]+[0-9]{1,2}:[0-9]{2}.*)?"
)
_COMPACT_DATE = rf"{_YEAR}(?:0[1-9]|1[0-2])(?:[0-2][0-9]|3[01])"

_MOST_CODES = 20
"""The most values of a column that is taken for categories, whatever its name or pattern."""
_FEWEST_NAMES, _FEWEST_IDS, _FEWEST_COUNTED = 5, 10, 50


def _words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def names_people(heading: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(_words(heading)))


def holds_codes(heading: str, cells: pd.Series) -> bool:
    """Return whether a column that is kept, such as ward_id, numbers a few categories."""
    return bool(_ID_NAME.fullmatch(_words(heading))) and cells.nunique() <= _MOST_CODES


def why_left_out(heading: str, cells: pd.Series, targets: Any) -> str | None:
    """Return what a column holds, if that is no feature. `targets` are those of its rows."""
    name = _words(heading)
    if cells.dtype.kind in "iuf":
        return _of_numbers(name, cells, targets)
    words, codes = distinct_words(cells)
    if not len(words):
        return None
    if words.str.lower().str.fullmatch(_DATE).mean() >= 0.9:
        return DATES
    if _is_id_by_name(name, codes, targets, bool(words.str.contains("[0-9]").any())):
        return None if words.str.fullmatch(r"[-+]?[0-9]*[.,]0*[1-9][0-9]*").all() else ID
    if are_figures(words):
        return None
    count, given = len(words), int((codes >= 0).sum())
    mostly_new = count == given >= _FEWEST_NAMES or (count >= _FEWEST_IDS and 2 * count > given)
    length = words.str.count(r"\s+").mean() + 1
    if length > 3 and (mostly_new or (count > _MOST_CODES and length >= 6)):
        return FREE_TEXT
    if count > _MOST_CODES and (_are_serial(words) or _settles_targets(codes, targets)):
        return ID
    return ID if mostly_new else None


def _of_numbers(name: str, cells: pd.Series, targets: Any) -> str | None:
    first = cells.dropna().iloc[:1000]
    if not len(first) or (first % 1 != 0).any():
        return DATES if _DATE_NAME.fullmatch(name) and first.min() > 20_000 else None
    if first.min() > 1e7 and first.map("{:.0f}".format).str.fullmatch(_COMPACT_DATE).all():
        return DATES
    if _DATE_NAME.fullmatch(name) and first.min() > 20_000:  # a spreadsheet's days, or seconds
        return DATES
    is_named = _PERSON_NAME.fullmatch(name) or _ID_NAME.fullmatch(name)
    if is_named and _is_id_by_name(name, pd.factorize(cells)[0], targets, has_digits=True):
        return ID
    if not (first.is_unique and cells.is_unique) or name in _MEASURES_THAT_COUNT:
        return None
    # Measurements that are this close together would meet now and then.
    count, span = len(cells), float(cells.max()) - float(cells.min()) + 1
    is_dense = count > _FEWEST_COUNTED and count**2 > 40 * span
    return ROW_NUMBERS if is_dense or (count > 2 and _COUNTER_NAME.fullmatch(name)) else None


def _is_id_by_name(name: str, codes: Any, targets: Any, has_digits: bool) -> bool:
    """Return whether the name says id, and the values are not a few categories under that name."""
    count, given = codes.max() + 1, (codes >= 0).sum()
    is_person = bool(_PERSON_NAME.fullmatch(name)) or name == "id"
    if not (is_person or _ID_NAME.fullmatch(name)):
        return False
    if count > _MOST_CODES or count == given > 1 or _settles_targets(codes, targets):
        return True
    return is_person and (name.endswith("id") or (has_digits and count > 2))


def _are_serial(words: pd.Series) -> bool:
    """Return whether they are one stem with a number, such as P017, or else hashes."""
    stems = words.str.replace(r"[0-9]+$", "", regex=True)
    is_numbered = stems.nunique() == 1 and " " not in stems.iloc[0]
    return is_numbered or bool(words.str.fullmatch(r"[0-9a-fA-F-]{16,}").all())


def _settles_targets(codes: Any, targets: Any) -> bool:
    """Return whether the values repeat, and rows of one value all have one target."""
    pairs = pd.DataFrame({"value": codes, "target": targets})[codes >= 0].dropna()
    repeated = pairs[pairs["value"].duplicated(keep=False)].drop_duplicates()
    by_target = repeated["target"].value_counts().to_numpy()
    return bool(repeated["value"].is_unique and np.sum(by_target[1:]) >= 3)
