"""Recognizing columns that a model could only memorize: ids, row numbers, dates and free text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from clients.data.columns import are_figures, distinct_words

ID, ROW_NUMBERS, DATES, FREE_TEXT = "an id", "row numbers", "dates", "free text"
NAMES, MOSTLY_NEW = "names", "new in most rows"

_SURELY_PERSON = r"pa[tcz]ient\w{0,2}|participant|proband|donor"
_PERSON = (
    f"{_SURELY_PERSON}|pat|pt|subject|subj|usubj|person|individual|customer|user|student|member"
    "|employee|animal|household|nhs"
)
_NUMBER = "id|no|nr|nbr|num|number"
_PERSON_ID = re.compile(
    rf"(?:{_PERSON}) ?(?:{_NUMBER}|code|key)|(?:{_SURELY_PERSON})|mrn|ssn|seqn|[puer]?id|e ?mail"
)
_PERHAPS_PERSON = re.compile(f"{_PERSON}|case|record|name")
_FULL_NAME = re.compile(rf"(?:{_PERSON}|full) ?name")
_PART_NAME = re.compile(r"(?:first|last|given|family|sur|fore) ?name")
_OTHER_ID = re.compile(
    rf"(?:.* )?(?:id|uuid|guid|identifier)|id .*|ear ?tag|barcode"
    rf"|(?:record|case|sample|account|order|study|serial|tag|chip|card) ?(?:{_NUMBER})"
)
_POSTCODE = re.compile(r"(?:.* )?(?:(?:zip|post|postal) ?code|zip|plz|postleitzahl)")
_KIND = re.compile(
    r"\b(?:diagnos\w+|icd\w*|dx|code|type|class|category|group|status|source|disposition|region"
    r"|state|zip|drug|procedure|ward|site|hospital)\b"
)
_COUNTER = re.compile(r"index|idx|no|nr|s ?no|serial|row ?(?:no|number|names?)?|unnamed 0")
_DATE_NAME = re.compile(r"(?!.*\bto date)(?:.* )?(?:date|datetime|timestamp|dob)(?: .*)?")
_MEASURES_THAT_COUNT = ("age", "year")

_DAY, _MONTH, _YEAR = "(?:[0-2]?[0-9]|3[01])", "(?:0?[1-9]|1[0-2])", "(?:1[89]|2[01])[0-9]{2}"
_MONTH_NAME = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:{_YEAR}[-/.年]{_MONTH}[-/.月]{_DAY}日?|{_YEAR}[-/]{_MONTH}|{_MONTH}/{_YEAR}"
    rf"|{_DAY}[-/.] ?{_DAY}[-/.] ?(?:{_YEAR}|[0-9]{{2}})"
    rf"|{_DAY}\.?[-/ ]?{_MONTH_NAME}[-/ ,]*(?:{_YEAR}|[0-9]{{2}})"
    rf"|{_MONTH_NAME}[- ](?:{_DAY}[a-z]{{0,2}},? )?{_YEAR})"
    r"(?:[t ,]+[0-9]{1,2}:[0-9]{2}.*)?"
)
_COMPACT_DATE = re.compile(rf"{_YEAR}(?:0[1-9]|1[0-2])(?:[0-2][0-9]|3[01])")

_MOST_CODES = 20
"""The most values of a column that is taken for categories, unless it is named as a person's id."""
_FEWEST_NAMES, _FEWEST_IDS, _FEWEST_COUNTED = 5, 10, 50
_LOOKED_AT = 1000


def _words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def names_people(heading: str) -> bool:
    return any(name.fullmatch(_words(heading)) for name in (_PERSON_ID, _PERHAPS_PERSON))


def holds_codes(heading: str, cells: pd.Series) -> bool:
    """Return whether a column that is kept, such as ward_id, numbers some categories."""
    name = _words(heading)
    return bool(
        _POSTCODE.fullmatch(name)
        or (_OTHER_ID.fullmatch(name) and (_KIND.search(name) or cells.nunique() <= _MOST_CODES))
    )


def why_left_out(heading: str, cells: pd.Series, targets: Any) -> str | None:
    """Return why a column is no feature, such as DATES, or None. `targets` are those of its rows."""
    name = _words(heading)
    if _POSTCODE.fullmatch(name):
        return MOSTLY_NEW if 2 * cells.nunique() > cells.count() > _FEWEST_IDS else None
    if cells.dtype.kind in "iuf":
        return _of_numbers(name, cells, targets)
    distinct, codes = distinct_words(cells)
    if not (words := distinct[:_LOOKED_AT]):
        return None
    if _most(words, _DATE, lower=True):
        return DATES
    if _PART_NAME.fullmatch(name) or _FULL_NAME.fullmatch(name):
        return NAMES
    if names_people(heading) and _most(words, r"[A-Z][^\W\d]+,?(?: [A-Z][^\s\d]*)+"):
        return NAMES
    if _is_id_by_name(name, codes, targets, are_codes=_most(words, r"[A-Za-z_-]+\d+")):
        return None if _most(words, r"[-+]?[0-9]*[.,]0*[1-9][0-9]*") else ID
    count, given = len(distinct), int((codes >= 0).sum())
    if count < _FEWEST_NAMES or are_figures(words):
        return None
    if _DATE_NAME.fullmatch(name) and _most(words, r".*\d.*"):
        return DATES
    mostly_new = count == given or (count >= _FEWEST_IDS and 2 * count > given)
    length = np.mean([len(word.split()) for word in words])
    if length > 3 and (mostly_new or (count > _MOST_CODES and length >= 6)):
        return FREE_TEXT
    if _most(words, r"\S+@\S+\.\w+|[0-9a-fA-F-]{16,}"):
        return ID
    if _KIND.search(name) or not _most(words, r".*[^\W\d].*"):  # codes, or readings such as 120/80
        return MOSTLY_NEW if mostly_new else None
    if count > _MOST_CODES and (
        _are_serial(words) or _are_long_codes(words) or _determines_targets(codes, targets)
    ):
        return ID
    return ID if mostly_new else None


def row_names_are_ids(cells: pd.Series, targets: Any) -> bool:
    """Return whether row names repeat because several rows belong to one patient or the like.

    They also repeat where tables were stacked, each of which numbered its own rows.
    """
    codes, distinct = pd.factorize(cells)
    if len(distinct) == (codes >= 0).sum():
        return False
    in_runs = 2 * np.sum(codes[1:] == codes[:-1]) >= len(codes) - len(distinct)
    may_count = cells.dtype.kind in "iuf" and cells.min() < len(distinct) and not in_runs
    return (len(distinct) > _MOST_CODES and not may_count) or _determines_targets(codes, targets)


def _most(words: list[str], pattern: str | re.Pattern[str], lower: bool = False) -> bool:
    """Return whether nine in ten of the words match."""
    found = sum(bool(re.fullmatch(pattern, word.lower() if lower else word)) for word in words)
    return found >= 0.9 * len(words)


def _of_numbers(name: str, cells: pd.Series, targets: Any) -> str | None:
    first = cells.iloc[:_LOOKED_AT].to_numpy(float, na_value=np.nan)
    if not len(first := first[np.isfinite(first)]):
        return None
    if _DATE_NAME.fullmatch(name) and first.min() > 20_000:  # a spreadsheet's days, or seconds
        return DATES
    if (first % 1).any():
        return None
    if first.min() > 1e7 and _most([f"{number:.0f}" for number in first], _COMPACT_DATE):
        return DATES
    is_named = any(each.fullmatch(name) for each in (_PERSON_ID, _PERHAPS_PERSON, _OTHER_ID))
    if is_named and _is_id_by_name(name, pd.factorize(cells)[0], targets, name.startswith("subj")):
        return ID
    if name in _MEASURES_THAT_COUNT or len(np.unique(first)) < len(first) or not cells.is_unique:
        return None
    # Measurements that lie this close together would meet now and then.
    count, span = len(cells), float(cells.max()) - float(cells.min()) + 1
    is_dense = count > _FEWEST_COUNTED and count**2 > 40 * span
    counts = _COUNTER.fullmatch(name) and (count >= _FEWEST_IDS or span == count > 2)
    return ROW_NUMBERS if is_dense or counts else None


def _is_id_by_name(name: str, codes: Any, targets: Any, are_codes: bool) -> bool:
    """Return whether the name says id, and the values are not some categories under that name."""
    count, given = codes.max() + 1, (codes >= 0).sum()
    if _PERSON_ID.fullmatch(name):
        return count > 2 or name.endswith(("id", "no", "nr", "number"))  # or it may say yes or no
    if _PERHAPS_PERSON.fullmatch(name):
        is_id = count > _MOST_CODES or (are_codes and count > 2)
    elif _OTHER_ID.fullmatch(name):
        if _KIND.search(name):
            return 2 * count > given > _FEWEST_IDS
        is_id = count > _MOST_CODES
    else:
        return False
    return is_id or count == given > 2 or _determines_targets(codes, targets)


def _are_serial(words: list[str]) -> bool:
    """Return whether they are one stem with a running number, such as P001, P002 and so on."""
    if not _most(words, r"\D*[0-9]{1,18}"):
        return False
    found = [match for word in words if (match := re.fullmatch(r"(\D*)([0-9]{1,18})", word))]
    numbers = [int(match[2]) for match in found]
    is_running = min(numbers) < 10 or max(numbers) > 999
    return is_running and len({match[1] for match in found}) == 1


def _are_long_codes(words: list[str]) -> bool:
    """Return whether they have digits and one length, of six or more, as issued numbers do."""
    length = int(np.median([len(word) for word in words]))
    return length >= 6 and _most(words, rf"(?=.*[0-9])[\w ./-]{{{length}}}")


def _determines_targets(codes: Any, targets: Any) -> bool:
    """Return whether the values repeat, and rows of one value all have one target."""
    pairs = pd.DataFrame({"value": codes, "target": targets})[codes >= 0].dropna()
    repeated = pairs[pairs["value"].duplicated(keep=False)].drop_duplicates()
    by_target = repeated["target"].value_counts().to_numpy()
    return bool(repeated["value"].is_unique and np.sum(by_target[1:]) >= 3)


def is_part_of_a_name(heading: str) -> bool:
    return bool(_PART_NAME.fullmatch(_words(heading)))


def is_bare_id(heading: str) -> bool:
    return _words(heading) == "id"
