"""From the keys under `data` to the rows of each client."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clients import plugins
from clients.arrays import Ints
from clients.data import splits
from clients.data.client_data import ClientData
from clients.data.files import digest
from clients.data.folds import ROWS_A_SITES_FOLD, dealt_folds
from clients.data.formats import read_bundled, read_rows
from clients.data.in_memory import rows_from
from clients.data.preparation import DataSurvey, Preparation, near_match, survey
from clients.data.rows import Rows, Wanted
from clients.data.tallies import HeldOut
from clients.errors import DataError
from clients.objectives._keys import MAX_DIM
from fedbatch.scenario.data import ColumnSplit, Data, DirichletSplit
from fedbatch.scenario.problem import Problem

_CLIENTS_NAMED = 12


@dataclass(frozen=True)
class Partition:
    """The rows of one file, and which of its clients holds which."""

    training: Rows
    row_indices: list[Ints]
    held_out: dict[str, tuple[Rows, list[Ints]]]
    """Has the `test` and `validation` rows, with each client's among them."""
    names: list[str]
    gaps: dict[str, list[int]]
    """Counts the rows that were dropped, those filled in, and all, by client or file."""


def _data(problem: Problem) -> Data:
    assert problem.data
    return problem.data


def _read(path: str, wanted: Wanted) -> Rows:
    return _read_once(path, "" if plugins.is_object(path) else digest(path), wanted)


@lru_cache(maxsize=4)
def _read_once(path: str, content: str, wanted: Wanted) -> Rows:
    """Return a file's rows. `content` keys the cache, so that an edited file is read again."""
    in_memory = plugins.is_object(path)
    rows = rows_from(plugins.load(path), wanted) if in_memory else read_rows(Path(path), wanted)
    if rows.numbers.shape[1] > MAX_DIM:
        raise DataError(
            f"{rows.origin} has {rows.numbers.shape[1]:,} features; the limit is {MAX_DIM:,}"
        )
    return rows


def _name(path: str) -> str:
    return Path(plugins.shown(path)).name


def _usable(rows: Rows, data: Data, name: str) -> tuple[Rows, dict[str, list[int]]]:
    """Return the rows that are not dropped, with the threshold applied, and `Partition.gaps`."""
    incomplete = rows.incomplete()
    dropped = rows.unlabelled() | (incomplete & (data.missing == "drop"))
    names, owners = np.array([name]), np.zeros(len(rows), int)
    if rows.groups is not None:
        names, owners = np.unique(rows.groups, return_inverse=True)
    if not len(rows):
        raise DataError(f"{rows.origin} holds no rows")
    counts = np.array(
        [np.bincount(owners, flags) for flags in (dropped, incomplete & ~dropped, None)], dtype=int
    ).T
    gaps = {
        name or "no client": found
        for name, found in zip(names.tolist(), counts.tolist(), strict=True)
    }
    if emptied := [
        name for name, (lost, _, total) in gaps.items() if lost == total and name != "no client"
    ]:
        own = rows if rows.groups is None else rows.take(rows.groups == emptied[0])
        raise _all_dropped(own, emptied[0], data)
    rows = rows.take(~dropped) if dropped.any() else rows
    if data.threshold is not None:
        if rows.targets.dtype.kind != "f":
            raise DataError(
                f"needs a target of numbers, and {rows.origin}'s holds text", "data.threshold"
            )
        rows = replace(rows, targets=1.0 * (rows.targets > data.threshold))
    return rows, gaps


def _all_dropped(rows: Rows, holder: str, data: Data) -> DataError:
    """Return the error for a file or a client that has no row left, naming its empty features."""
    fault = f"all {len(rows):,} rows of {holder} have missing values"
    cure = "list fewer data.features"
    if data.missing == "drop" and (empty := rows.empty_columns()):
        named = ", ".join(map(repr, empty[:5])) + f" and {len(empty) - 5:,} more" * (len(empty) > 5)
        fault += (
            f": the columns {named} are empty" if empty[1:] else f": the column {named} is empty"
        )
        cure = f"list {'them' if empty[1:] else 'it'} in data.exclude"
    return DataError(f"{fault}. Set data.missing: mean, or {cure}.", "data")


def _partition_rows(problem: Problem, rows: Rows, name: str) -> tuple[list[Ints], list[str]]:
    split, M, stream = _data(problem).split, problem.M or 1, problem.stream
    if split.kind in ("files", "shared") or problem.population:
        return [np.arange(len(rows))], [name]
    if rows.groups is not None:
        names, owners = np.unique(rows.groups, return_inverse=True)
        if problem.M not in (None, len(names)):
            raise DataError(f"is {problem.M}, but the column names {len(names)} clients", "M")
        return splits.indices_by_client(owners, len(names)), names.tolist()
    if len(rows) < M:
        raise DataError(f"{M} clients are more than the data's {len(rows)} rows", "M")
    if isinstance(split, DirichletSplit):
        return splits.dirichlet_partition(rows.targets, M, split.alpha, stream), []
    return splits.mixed_partition(rows.targets, M, problem.heterogeneity, stream), []


def partition(problem: Problem, file: int = 0) -> Partition:
    """Read the bundled set or one of the files, and deal its rows to its clients."""
    data, stream = _data(problem), problem.stream
    group = data.split.name if isinstance(data.split, ColumnSplit) else None
    wanted = Wanted(
        data.target, data.features, group, data.exclude, data.categorical, **data.reading
    )
    path = data.paths[file] if data.paths else ""
    name = data.name or _name(path)
    if [_name(other) for other in data.paths].count(name) > 1:
        name = f"{name} ({file + 1})"
    rows, gaps = _usable(_read(path, wanted) if path else read_bundled(name, wanted), data, name)
    row_indices, names = _partition_rows(problem, rows, name)
    held_out = _set_aside(data, row_indices, len(rows), f"test {file}", stream, names)
    row_indices = held_out.pop("training")
    found = {role: (rows, indices) for role, indices in held_out.items()}
    if rows.target_name:  # a table, whose columns are now settled
        wanted = replace(
            wanted,
            target=rows.target_name,
            features=(*rows.names, *rows.text),
            exclude=(),
            categorical=(rows.target_name,) * (rows.targets.dtype.kind != "f"),
            text=frozenset(rows.text),
        )
    for role, paths in data.held_out_paths.items():
        path = paths[file % len(paths)]
        try:
            own, more = _usable(_read(path, wanted), data, name if len(paths) > 1 else _name(path))
            found[role] = (
                own,
                _partition_held_out(problem, len(paths), file, own, rows, row_indices, names),
            )
        except DataError as error:
            raise DataError(str(error), f"data.{role}") from None
        gaps |= {f"{holder} ({role})": counts for holder, counts in more.items()}
    return Partition(rows, row_indices, found, names, gaps)


def _set_aside(
    data: Data, row_indices: list[Ints], count: int, purpose: str, stream: str, names: list[str]
) -> dict[str, list[Ints]]:
    """Return each client's rows by their roles, once it has set aside its shares."""
    shares = {
        role: s for role in ("test", "validation") if isinstance(s := getattr(data, role), float)
    }
    if not shares:
        return {"training": row_indices}
    rank = np.argsort(splits.shuffled(count, stream, purpose))
    parts: dict[str, list[Ints]] = {role: [] for role in ("training", *shares)}
    for client, own in enumerate(row_indices):
        left = own[np.argsort(rank[own])]
        for role, share in shares.items():
            cut = round(share * len(own))
            if role == "validation" and cut >= len(left):
                raise DataError(
                    f"leaves client {names[client] if names else client}, which has {len(own):,} rows, "
                    "none to train on. Use a smaller share.",
                    "data.validation",
                )
            aside, left = np.split(left, [min(cut, len(left) - 1)])
            parts[role].append(aside)
        parts["training"].append(left)
    return parts


def _partition_held_out(
    problem: Problem,
    files: int,
    file: int,
    test: Rows,
    training: Rows,
    row_indices: list[Ints],
    names: list[str],
) -> list[Ints]:
    data = _data(problem)
    if test.targets.dtype.kind != training.targets.dtype.kind:
        raise DataError(f"one of {test.origin} and {training.origin} has text as its target")
    if data.split.kind == "files":
        return [
            np.arange(len(test))[file :: len(data.paths)] if files == 1 else np.arange(len(test))
        ]
    if test.groups is None:
        return splits.partition_like(test.targets, training.targets, row_indices, problem.stream)
    if strangers := set(test.groups.tolist()) - set(names):
        raise DataError(f"{test.origin} has rows of {min(strangers)!r}, which has no training rows")
    return splits.indices_by_client(np.searchsorted(names, test.groups), len(names))


def survey_of(problem: Problem, parted: Partition) -> DataSurvey:
    """Return the survey of a partition. Its moments and categories are the training rows' alone."""
    data, rows = _data(problem), parted.training
    classifying = problem.objective.classifies
    with_moments = data.standardize or data.missing == "mean" or not rows.shape
    aside = any(own is rows for own, _ in parted.held_out.values())
    kept = rows.take(np.sort(np.concatenate(parted.row_indices))) if aside else rows
    found = survey(kept, classifying, with_moments, problem.objective.most_labels)
    if classifying and kept is not rows:  # a rare class may have fallen to the test rows entirely
        found["classes"] = np.unique(rows.targets).tolist()
    filed = {role: parted.held_out[role][0] for role in data.held_out_paths if classifying}
    return found | {
        "clients": parted.names,
        "gaps": parted.gaps,
        "warnings": rows.warnings,
        "note": _note(rows, parted.gaps),
        "held_out_labels": [
            [role, own.origin, list(Counter(own.targets.tolist()).items())]
            for role, own in filed.items()
        ],
    }


def _note(rows: Rows, gaps: dict[str, list[int]]) -> str:
    """Return what was read, in a line."""
    dropped = sum(
        counts[0]
        for name, counts in gaps.items()
        if not name.endswith((" (test)", " (validation)"))
    )
    layout = rows.layout or f"{rows.numbers.shape[1] - sparse.issparse(rows.numbers):,} features."
    return f"Read {Path(rows.origin).name}: {len(rows) + dropped:,} rows with {layout} Rows dropped: {dropped:,}."


def agree(problem: Problem, surveys: list[DataSurvey]) -> Preparation:
    data, objective = _data(problem), problem.objective
    if data.split.kind == "files" and problem.M not in (None, len(surveys)):
        raise DataError(f"is {problem.M}, but there are {len(surveys)} files", "M")
    intercept = objective.has_intercept
    agreed = Preparation.agree(
        surveys, standardize=data.standardize, impute=data.missing == "mean", intercept=intercept
    )
    agreed = objective.with_own_labels(agreed)
    classes = agreed.classes or []
    if agreed.classes and not 2 <= len(classes) <= (objective.most_classes or len(classes)):
        shown = ", ".join(
            f"{label:g}" if isinstance(label, float) else label for label in classes[:5]
        )
        shown += ", and more" * (len(classes) > 5)
        cure = " Set data.threshold, or use softmax." * (len(classes) > 2)
        raise DataError(
            f"{objective.kind} needs two label values; the data has {len(classes)}: {shown}.{cure}"
        )
    gaps = {name: counts for each in surveys for name, counts in each["gaps"].items()}
    warnings = [warning for each in surveys for warning in each["warnings"]] + _gap_warnings(gaps)
    for each in surveys:
        warnings += [
            warning
            for found in each["held_out_labels"]
            for warning in _unseen_labels(classes, *found)
        ]
    held_out = {
        label for each in surveys for *_, found in each["held_out_labels"] for label, _ in found
    }
    return replace(
        agreed,
        warnings=warnings + agreed.warnings,
        reading=data.reading,
        unseen=sorted(held_out - set(classes)),
    )


def _unseen_labels(
    classes: list[Any], role: str, origin: str, counts: list[tuple[Any, int]]
) -> list[str]:
    """Warn of test labels that no training row has, and refuse those that look misspelt."""
    unseen = {label: count for label, count in counts if label not in classes}
    pairs = [
        f"{label!r} for {other!r}" for label in unseen if (other := near_match(label, classes))
    ]
    if pairs:
        raise DataError(
            f"{origin} spells labels differently from the training rows: {', '.join(pairs[:5])}. "
            "Spell them alike in both files.",
            f"data.{role}",
        )
    names = ", ".join(map(repr, list(unseen)[:5]))
    if unseen and len(unseen) == len(counts):
        raise DataError(
            f"{origin} has only labels that no training row has: {names}", f"data.{role}"
        )
    warning = (
        f"{origin} has labels that no training row has: {names}. Their {sum(unseen.values()):,} "
        "rows count as wrong in every metric."
    )
    return [warning] * bool(unseen)


def _gap_warnings(gaps: dict[str, list[int]]) -> list[str]:
    warnings = []
    for column, what in enumerate(("were dropped", "were filled in with the training mean")):
        counts = [
            f"{found[column]:,} of {found[2]:,} in {name}"
            for name, found in gaps.items()
            if found[column]
        ]
        if counts:
            more = f", and more in {len(counts) - _CLIENTS_NAMED:,} others" * (
                len(counts) > _CLIENTS_NAMED
            )
            warnings.append(
                f"Rows with missing values {what}: {', '.join(counts[:_CLIENTS_NAMED])}{more}."
            )
    return warnings


def client_data_of(
    problem: Problem, parts: list[Partition], prepared: Preparation, ids: range, M: int
) -> ClientData:
    """Return the rows of the clients `ids`. With a file a client, `parts` has theirs alone."""
    kind, dense = _data(problem).split.kind, problem.objective.dense_rows
    ours = slice(ids.start, ids.stop) if kind not in ("files", "shared") else slice(None)

    def shards(pieces: list[tuple[Rows, list[Ints]]]) -> splits.Shards:
        taken = [rows.take(np.concatenate(row_indices)) for rows, row_indices in pieces]
        features = [prepared.features(rows, dense) for rows in taken]
        stack: Any = np.vstack if dense else sparse.vstack
        targets = np.concatenate([prepared.targets(rows) for rows in taken])
        sizes = [len(own) for _, row_indices in pieces for own in row_indices]
        return splits.in_turn(stack(features) if len(features) > 1 else features[0], targets, sizes)

    training = shards([(part.training, part.row_indices[ours]) for part in parts])
    if kind == "shared":
        training = splits.shared(training.features, training.targets, ids)
    classes, held_out = len(prepared.classes or ()), {}
    for role in parts[0].held_out:
        pieces = [
            (rows, indices[ours]) for rows, indices in (part.held_out[role] for part in parts)
        ]
        if kind == "shared":
            pieces = [
                (rows, np.array_split(indices[0], M)[ids.start : ids.stop])
                for rows, indices in pieces
            ]
        own, fewest = shards(pieces), ROWS_A_SITES_FOLD if kind == "files" else 1
        folds = dealt_folds(own.sizes, ids, problem.stream, fewest)
        held_out[role] = HeldOut(own, folds)
        if classes:
            labels = [rows.targets[np.concatenate(indices)] for rows, indices in pieces]
            unseen = prepared.unseen_numbers(np.concatenate(labels))
            own = replace(own, targets=np.maximum(own.targets, 0))
            held_out[role] = HeldOut(own, folds, unseen, len(prepared.unseen) + 1)
    return ClientData(training, held_out, classes)
