"""The survey of each file, and the preparation that all of them agree on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clients.data import agreement, labels
from clients.data.preparation import Preparation
from clients.data.rows import Rows
from clients.data.survey import (
    FEWEST_ROWS,
    MAX_CATEGORIES,
    Gaps,
    Survey,
    survey_features,
    value_counts,
)
from clients.support.errors import DataError, QuotingError, listed
from fedbatch.experiment.problems.overlap import require_held_out
from fedbatch.experiment.problems.partitions import Partition, partition
from fedbatch.scenario.problem import Problem

_CLIENTS_NAMED = 12


def site_survey(problem: Problem, file: int) -> Survey:
    """Return what a site that keeps its data tells the server of its file."""
    parted = partition(problem, file)
    rows = len(parted.training.indices[0])
    if rows < FEWEST_ROWS:
        raise DataError(
            f"{parted.training.rows.origin} has fewer than {FEWEST_ROWS} rows to train on, which "
            "its means and gradients would give away. Leave this site out, or add rows."
        )
    require_held_out(problem, [parted], range(file, file + 1))
    return survey_of(problem, parted, at_site=True)


def survey_of(problem: Problem, parted: Partition, at_site: bool = False) -> Survey:
    """Return the survey of a partition. Its moments and categories are the training rows' alone."""
    data, rows = problem.rows, parted.training.rows
    places = np.concatenate(parted.training.indices)
    training = rows if len(places) == len(rows) else rows.take(np.sort(places))
    # A local run withholds what sites would, so that both give the same numbers. A toy file, in
    # which no two values could pass, would lose every column.
    as_site = data.split.per_file and data.withhold and len(training) >= 2 * FEWEST_ROWS
    fewest = FEWEST_ROWS if at_site or as_site else 1
    needs_scales = problem.standardize or (
        not rows.shape and (problem.standardize is None or not at_site)
    )
    needs_means = problem.missing != "drop" and (not rows.shape or training.incomplete().any())
    found = survey_features(training, fewest, bool(needs_means), bool(needs_scales))
    rare = [n for n, told in found.categories.items() if len(told) < len(set(training.text[n]))]
    withheld = f" Values of fewer than {fewest} rows are withheld in {listed(map(repr, rare))}."
    note = _note(parted) + withheld * bool(rare)
    found = replace(
        found,
        client=rows.client_name,
        clients=parted.names,
        gaps=parted.gaps,
        warnings=rows.warnings,
        note=note,
    )
    if not problem.objective.traits.classifies:
        if rows.targets.dtype.kind != "f":
            raise QuotingError(
                f"the target of {rows.origin} holds text, such as ",
                repr(rows.targets[0]),
                ". Use logistic or softmax.",
            )
        return found

    def told(own: Rows) -> list[tuple[Any, int]]:
        most = problem.objective.traits.most_labels or MAX_CATEGORIES
        return [
            (label, count * (count >= fewest))
            for label, count in value_counts(own.targets, f"the target of {own.origin}", most)
            if count >= FEWEST_ROWS or not at_site or labels.is_yes_or_no(label)
        ]

    own = told(rows)  # all of them, since a rare class may have fallen to the test rows entirely
    return replace(
        found,
        labels=own,
        held_out_labels={role: told(parted.held_out[role].rows) for role in data.held_out_paths},
        withholds_labels=len(own) < len(set(rows.targets.tolist())),
    )


def _note(parted: Partition) -> str:
    rows = parted.training.rows
    layout = rows.layout or f"{rows.numbers.shape[1] - sparse.issparse(rows.numbers):,} features."
    together = ""
    if parted.training.groups is not None:
        by_id = rows.ids is not None and len(set(rows.ids)) < len(rows)
        together = f" Rows of one {rows.id_name!r}" if by_id else " Copies of a row"
        together += " are held out together."
    limited = f" Under data.limit, {len(rows):,} are used." * bool(parted.unused)
    return (
        f"Read {Path(rows.origin).name}: {len(rows) + parted.dropped + parted.unused:,} rows with {layout} "
        f"Rows dropped: {parted.dropped:,}.{limited}{together}"
    )


def agree(problem: Problem, surveys: list[Survey], summed: Survey | None = None) -> Preparation:
    """Return the one preparation of all files, with its classes and warnings.

    `summed` has the statistics of sites that give them only in masked sums.
    """
    data, objective, counted = problem.rows, problem.objective, [summed] if summed else surveys
    if data.split.per_file and problem.M not in (None, len(surveys)):
        raise DataError(f"is {problem.M}, but there are {len(surveys)} files", "M")
    agreed = agreement.fit_preparation(
        surveys,
        counted,
        standardize=problem.standardize,
        missing=problem.missing,
        intercept=objective.traits.has_intercept,
        fitting=objective.traits.standardizing,
    )
    gaps = {name: counts for each in surveys for name, counts in each.gaps.items()}
    warnings = [warning for each in surveys for warning in each.warnings]
    warnings += [*_gap_warnings(gaps, problem.missing), *agreed.warnings]
    agreed = replace(agreed, warnings=warnings, reading=data.reading)
    if not objective.traits.classifies:
        if data.positive not in (None, labels.LAST):
            raise DataError(
                f"has no effect, since {objective.kind} has no classes", "data.positive"
            )
        return agreed
    agreed = objective.with_own_labels(agreed)
    _require_classes(problem, agreed.classes or [], any(s.withholds_labels for s in surveys))
    counts = agreement.label_counts(counted, agreed.spelling)
    positive = labels.positive_class(agreed.classes or [], counts, data.positive)
    return _with_unseen_labels(replace(agreed, positive=positive), surveys)


def _require_classes(problem: Problem, classes: list[Any], some_withheld: bool) -> None:
    objective = problem.objective
    if 2 <= len(classes) <= (objective.traits.most_classes or len(classes)):
        return
    if len(classes) < 2 and some_withheld:
        raise DataError(
            f"a site names a label only if {FEWEST_ROWS} of its rows have it, and that leaves "
            f"{len(classes)}. Check that the target is the right column.",
            "data.target",
        )
    cure = " Set data.threshold, or use softmax." * (len(classes) > 2)
    raise DataError(
        f"{objective.kind} needs two label values; the data has {len(classes)}: "
        f"{listed(map(labels.shown, classes), 5)}.{cure}"
    )


def require_named_labels(rows: Rows, prepared: Preparation) -> None:
    """Refuse a site's training rows if no site has named one of their labels."""
    if prepared.classes and prepared.targets(rows).max() >= len(prepared.classes):
        raise DataError(
            f"{Path(rows.origin).name} has a label that no site has in {FEWEST_ROWS} rows, so none may name it. "
            "Merge it with another or remove its rows, or use fewer sites."
        )


def _with_unseen_labels(prepared: Preparation, surveys: list[Survey]) -> Preparation:
    """Return the preparation with the held-out labels that training lacks, and a warning of them."""
    classes, unseen, warnings = prepared.classes or [], set[Any](), []
    for role in surveys[0].held_out_labels:
        found = [label for each in surveys for label, _ in each.held_out_labels[role]]
        usual = prepared.spelling.usual(prepared.target, [*classes, *sorted(unseen), *found])
        own = sorted({usual[label] for label in found} - set(classes))
        names = listed((repr(labels.shown(label)) for label in own), 5)
        if own and not set(map(usual.get, found)) & set(classes):
            raise DataError(f"has only labels that no training row has: {names}", f"data.{role}")
        if own:
            warnings.append(
                f"The {role} rows have labels that no training row has: {names}. "
                "They count as wrong in every metric."
            )
        unseen |= set(own)
    return replace(prepared, unseen=sorted(unseen), warnings=prepared.warnings + warnings)


def _gap_warnings(gaps: dict[str, Gaps], missing: str) -> Iterator[str]:
    which = "with missing values" if missing == "drop" else "without a target or a client"
    if dropped := [
        f"{n.dropped:,} of {n.rows:,} in {name}" for name, n in gaps.items() if n.dropped
    ]:
        yield f"Rows {which} were dropped: {listed(dropped, _CLIENTS_NAMED)}."
    if filled := [f"{n.filled:,} of {n.rows:,} in {name}" for name, n in gaps.items() if n.filled]:
        yield f"Rows with missing values were filled in: {listed(filled, _CLIENTS_NAMED)}."


def notes_of(surveys: list[Survey], prepared: Preparation) -> list[str]:
    """Return notes on what the files decided together, beyond each file's own note."""
    said = {name for each in surveys for name in each.left_out}
    more = listed(f"{n!r} ({why})" for n, why in prepared.left_out.items() if n not in said)
    kept = listed(map(repr, sorted(said - prepared.left_out.keys())))
    notes = [f"Left out: {more}."] * bool(more)
    notes += [f"Kept after all, since most rows have few values there: {kept}."] * bool(kept)
    if len(classes := prepared.classes or []) == 2 and not prepared.unseen:
        notes.append(f"The positive class is {labels.shown(classes[prepared.positive])!r}.")
    return notes
