"""From the keys under `data` to the rows of each client."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from clients.data import holding_out, splits
from clients.data.formats import read_bundled, read_rows
from clients.data.in_memory import rows_from
from clients.data.repeats import copies_within
from clients.data.rows import ReadOptions, Rows, TrainingColumns
from clients.objectives._keys import MAX_DIM
from clients.support import plugins
from clients.support.arrays import Ints
from clients.support.errors import DataError, listed
from clients.support.files import digest
from fedbatch.base.numbers import counted
from fedbatch.scenario.data import DirichletSplit
from fedbatch.scenario.problem import Problem, files_of


@dataclass(frozen=True)
class Dealt:
    """Some of a file's rows, and which client holds which.

    Attributes:
        indices: Each client's rows among them.
        groups: A number for each row, shared by the rows that belong together, if any do.
    """

    rows: Rows
    indices: list[Ints]
    groups: Ints | None = None

    def held(self, clients: slice = slice(None)) -> Rows:
        return self.rows.take(np.concatenate(self.indices[clients]))


@dataclass(frozen=True)
class Partition:
    """The rows of one file, and of the held-out files that go with it.

    Attributes:
        held_out: The `test` and `validation` rows.
        names: The clients' names, where they have any.
        gaps: By client or file, the rows that were dropped, those filled in, and all.
        dropped: How many of the file's own rows were dropped.
    """

    training: Dealt
    held_out: dict[str, Dealt]
    names: list[str]
    gaps: dict[str, list[int]]
    dropped: int


def partition(problem: Problem, file: int = 0) -> Partition:
    """Read the bundled set or one of the files, and deal its rows to its clients."""
    data = problem.rows
    path = data.paths[file] if data.paths else ""
    name = data.name or _name(path)
    if [_name(other) for other in data.paths].count(name) > 1:
        name = f"{name} ({file + 1})"
    read = read_file(path, data.read_options) if path else read_bundled(name, data.read_options)
    rows, gaps = _usable(read, problem, name)
    names = _client_names(problem, rows, name)
    held_out = _with_shares(problem, rows, names, file)
    training = held_out.pop("training")
    for role, paths in data.held_out_paths.items():
        path = paths[file % len(paths)]
        try:
            holder = name if len(paths) > 1 else _name(path)
            own, more = _usable(read_file(path, like(rows, data.read_options)), problem, holder)
            indices = _held_out_indices(problem, own, training, names)
        except DataError as error:
            error.key = error.key or f"data.{role}"
            raise
        if len(paths) < len(data.paths):  # the clients share one file
            indices = [indices[0][file :: len(data.paths)]]
        held_out[role] = Dealt(own, indices, _by_id(own))
        gaps |= {f"{holder} ({role})": counts for holder, counts in more.items()}
    return Partition(training, held_out, names, gaps, len(read) - len(rows))


def like(rows: Rows, options: ReadOptions) -> ReadOptions:
    """Return how to read another file, so that it has the columns of these rows."""
    if not rows.target_name:
        return options
    text = {rows.target_name: rows.targets} | rows.text
    with_na = (name for name, values in text.items() if values.dtype == object and "NA" in values)
    return replace(
        options,
        target=rows.target_name,
        features=(*rows.names, *rows.text, *rows.spare),
        group=rows.id_name or False,
        exclude=(),
        categorical=(rows.target_name,) * (rows.targets.dtype.kind != "f"),
        training=TrainingColumns(
            rows.spelling,
            frozenset(rows.text | rows.spare),
            frozenset(with_na),
            optional=frozenset(rows.spare),
        ),
    )


def read_file(path: str, options: ReadOptions) -> Rows:
    files = [] if plugins.is_object(path) else files_of(path)
    return _read_once(path, " ".join(map(digest, files)), options)


@lru_cache(maxsize=4)
def _read_once(path: str, content: str, options: ReadOptions) -> Rows:
    """Return a file's rows. `content` keys the cache, so that an edited file is read again."""
    in_memory = plugins.is_object(path)
    rows = rows_from(plugins.load(path), options) if in_memory else read_rows(Path(path), options)
    if rows.numbers.shape[1] > MAX_DIM:
        raise DataError(
            f"{rows.origin} has {rows.numbers.shape[1]:,} features; the limit is {MAX_DIM:,}"
        )
    return rows


def _name(path: str) -> str:
    return Path(plugins.shown(path)).name


def _usable(rows: Rows, problem: Problem, name: str) -> tuple[Rows, dict[str, list[int]]]:
    """Return the rows that are not dropped, with the threshold applied, and `Partition.gaps`."""
    if not len(rows):
        raise DataError(f"{rows.origin} holds no rows")
    _require_clients_and_targets(rows, may_drop=problem.rows.missing in ("drop", "mean"))
    incomplete = rows.incomplete()
    dropped = rows.without_target() | rows.without_client()
    dropped |= incomplete & (problem.missing == "drop")
    names, owners = np.array([name]), np.zeros(len(rows), int)
    if rows.clients is not None:
        names, owners = np.unique(rows.clients, return_inverse=True)
    counts = np.array(
        [np.bincount(owners, flags) for flags in (dropped, incomplete & ~dropped, None)], dtype=int
    ).T
    for place, (lost, _, total) in enumerate(counts):
        if lost == total and names[place]:
            raise _all_dropped(rows.take(owners == place), names[place])
    rows = rows.take(~dropped) if dropped.any() else rows
    if (threshold := problem.rows.threshold) is not None:
        if rows.targets.dtype.kind != "f":
            raise DataError(
                f"needs a target of numbers, and {rows.origin}'s holds text", "data.threshold"
            )
        rows = replace(rows, targets=1.0 * (rows.targets > threshold))
    holders = (name or "no client" for name in names.tolist())
    return rows, dict(zip(holders, counts.tolist(), strict=True))


def _require_clients_and_targets(rows: Rows, may_drop: bool) -> None:
    no_client, no_target = rows.without_client(), rows.without_target()
    if (no_client | no_target).all() or (not may_drop and (no_client & ~no_target).any()):
        faults = {
            f"no {rows.client_name!r}, the column that names the client": no_client.sum(),
            f"no target{f', {rows.target_name!r}' * bool(rows.target_name)}": no_target.sum(),
        }
        found = ", and ".join(f"{counted(int(n), 'row')} with {f}" for f, n in faults.items() if n)
        cure = "Fill them in." if (no_client | no_target).all() else "Fill them in, or remove them."
        raise DataError(f"{rows.origin} has {found}. {cure}", "data")


def _all_dropped(rows: Rows, holder: str) -> DataError:
    """Return the error for a file or a client that has no row left, naming its empty features."""
    if rows.without_target().all():
        return DataError(f"none of the {len(rows):,} rows of {holder} has a target", "data")
    fault, cure = (
        f"all {len(rows):,} rows of {holder} have missing values",
        "list fewer data.features",
    )
    if empty := rows.empty_columns():
        named = listed(map(repr, empty), 5)
        fault += (
            f": the columns {named} are empty" if empty[1:] else f": the column {named} is empty"
        )
        cure = f"list {'them' if empty[1:] else 'it'} in data.exclude"
    return DataError(f"{fault}. Set data.missing: fill, or {cure}.", "data")


def _client_names(problem: Problem, rows: Rows, name: str) -> list[str]:
    if rows.clients is None:
        return [name] * _is_one_pool(problem)
    names = np.unique(rows.clients).tolist()
    if problem.M not in (None, len(names)):
        raise DataError(f"is {problem.M}, but the column names {len(names)} clients", "M")
    return names


def _is_one_pool(problem: Problem) -> bool:
    """Return whether a file's rows stay together."""
    return problem.rows.split.kind in ("files", "shared") or bool(problem.population)


def _deal(problem: Problem, rows: Rows, names: list[str]) -> list[Ints]:
    split, M, stream = problem.rows.split, problem.M or 1, problem.stream
    if _is_one_pool(problem):
        return [np.arange(len(rows))]
    if rows.clients is not None:
        return splits.indices_by_client(np.searchsorted(names, rows.clients), len(names))
    if len(rows) < M:
        raise DataError(f"{M} clients are more than the data's {len(rows)} rows", "M")
    if isinstance(split, DirichletSplit):
        return splits.dirichlet_partition(rows.targets, M, split.alpha, stream)
    return splits.mixed_partition(rows.targets, M, problem.heterogeneity, stream)


def _by_id(rows: Rows) -> Ints | None:
    """Return the rows' groups by their ids, if any id repeats."""
    groups = None if rows.ids is None else holding_out.numbered(rows.ids)
    return None if groups is None or len(np.unique(groups)) == len(rows) else groups


def _with_shares(problem: Problem, rows: Rows, names: list[str], file: int) -> dict[str, Dealt]:
    """Return the `training` rows, and those that the shares set aside."""
    data, stream, purpose = problem.rows, problem.stream, f"test {file}"
    if not data.shares:
        return {"training": Dealt(rows, _deal(problem, rows, names))}
    groups, copies = _by_id(rows), copies_within(rows) if data.group else None
    by_id = rows.ids is not None and (groups is not None or data.group is not True)
    if copies is not None:
        groups = copies if groups is None else holding_out.joined(groups, copies)
    if data.split.kind == "files" and by_id:
        ids = np.asarray(rows.ids)
        roles = holding_out.by_id(ids, data.shares, stream)[
            slice(None) if groups is None else groups
        ]
    elif groups is not None:
        owners = 0 * groups if rows.clients is None else np.searchsorted(names, rows.clients)
        roles = holding_out.by_group(groups, owners, data.shares, stream, purpose)
    else:
        parts = holding_out.by_row(_deal(problem, rows, names), data.shares, stream, purpose)
        _require_room_for_validation(parts, data.validation_share, names)
        return {role: Dealt(rows, indices) for role, indices in parts.items()}

    def dealt(role: str, deal: Callable[[Rows], list[Ints]]) -> Dealt:
        own = np.flatnonzero(roles == role)
        return Dealt(rows, [own[indices] for indices in deal(rows.take(own))], groups)

    training = dealt("training", lambda own: _deal(problem, own, names))
    whole = f"rows of one {rows.id_name!r}" if by_id else "copies of a row"
    cause = f"since {whole} are held out together (data.group)"
    if emptied := [client for client, own in enumerate(training.indices) if not len(own)]:
        fault = f"leaves {names[emptied[0]]} no row to train on, {cause}. Use a smaller share."
        raise DataError(fault, f"data.{list(data.shares)[-1]}")
    if data.split.kind != "files" and (unmet := [r for r in data.shares if r not in roles]):
        raise DataError(f"sets no row aside, {cause}. Use a larger share.", f"data.{unmet[0]}")
    return {"training": training} | {
        role: dealt(role, lambda own: _held_out_indices(problem, own, training, names))
        for role in data.shares
    }


def _require_room_for_validation(
    parts: dict[str, list[Ints]], share: float, names: list[str]
) -> None:
    for client, own in enumerate(zip(*parts.values(), strict=True)):
        rows = sum(map(len, own))
        if share and len(parts["validation"][client]) < round(share * rows):
            raise DataError(
                f"leaves client {names[client] if names else client}, which has {rows:,} rows, "
                "none to train on. Use a smaller share.",
                "data.validation",
            )


def _held_out_indices(
    problem: Problem, rows: Rows, training: Dealt, names: list[str]
) -> list[Ints]:
    """Return each client's share of held-out rows: its own, or else ones like its training rows."""
    origin, targets = training.rows.origin, training.rows.targets
    if rows.targets.dtype.kind != targets.dtype.kind:
        raise DataError(f"one of {rows.origin} and {origin} has text as its target")
    if problem.rows.split.kind == "files":
        return [np.arange(len(rows))]
    if rows.clients is None:
        usual = rows.spelling.usual(
            rows.target_name, [*np.unique(targets), *np.unique(rows.targets)]
        )
        alike = np.array([usual[label] for label in rows.targets], targets.dtype)
        return splits.partition_like(alike, targets, training.indices, problem.stream)
    owners = rows.spelling.codes(rows.client_name, rows.clients, names)
    if (owners < 0).any():
        stranger = rows.clients[owners.argmin()]
        raise DataError(f"{rows.origin} has rows of {stranger!r}, which has no training rows")
    return splits.indices_by_client(owners, len(names))
