"""From the keys under `data` to the rows of each client."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from clients.data import holding_out
from clients.data.dealing import Dealt
from clients.data.folds import ROWS_A_SITES_FOLD
from clients.data.formats import read_bundled, read_rows, without_columns
from clients.data.in_memory import rows_from
from clients.data.limit import at_most
from clients.data.repeats import copies_within
from clients.data.rows import ReadOptions, Rows, TrainingColumns
from clients.data.splits.base import Clients, Split
from clients.data.survey import Gaps
from clients.data.synthetic import synthetic_rows
from clients.objectives._keys import MAX_DIM
from clients.support import plugins
from clients.support.arrays import Ints
from clients.support.errors import DataError, listed
from clients.support.files import digest
from fedbatch.base.numbers import counted
from fedbatch.scenario.data import Data
from fedbatch.scenario.problem import Problem, files_of


@dataclass(frozen=True)
class Partition:
    """The rows of one file, and of the held-out files that go with it.

    Attributes:
        held_out: The `test` and `validation` rows.
        names: The clients' names, where they have any.
        gaps: The rows with gaps, by client or file.
        dropped: How many of the file's own rows were dropped.
        unused: How many more were left out by `data.limit`.
    """

    training: Dealt
    held_out: dict[str, Dealt]
    names: list[str]
    gaps: dict[str, Gaps]
    dropped: int
    unused: int


def partition(problem: Problem, file: int = 0) -> Partition:
    """Read the bundled set or one of the files, and deal its rows to its clients."""
    data = problem.rows
    path = data.paths[file] if data.paths else ""
    name = data.name or file_names(data.paths)[file]
    read = read_file(path, data.read_options) if path else _named_set(problem)
    usable, gaps = _usable(read, problem, name)
    rows = at_most(data.limit_of(file) or len(usable), usable, problem.stream, f"limit {file}")
    names = data.dealer.client_names(rows, name)
    if rows.client_name and problem.M not in (None, len(names)):
        raise DataError(f"is {problem.M}, but the column names {len(names)} clients", "M")
    clients = Clients(problem.M or 1, names, problem.heterogeneity, problem.stream)
    held_out = _with_shares(data, rows, clients, file)
    training = held_out.pop("training")
    aside = held_out.get("validation")
    if data.split.per_file and aside and len(aside.indices[0]) < ROWS_A_SITES_FOLD:
        # A site's sums over a handful of rows would give those rows away.
        training = replace(training, indices=[np.concatenate([*aside.indices, *training.indices])])
        held_out["validation"] = replace(aside, indices=[aside.indices[0][:0]])
    for role, paths in data.held_out_paths.items():
        path = paths[file % len(paths)]
        try:
            holder = name if len(paths) > 1 else _name(path)
            own, more = _usable(read_file(path, like(rows, data.read_options)), problem, holder)
            indices = _deal_held_out(data.dealer, own, training, clients)
        except DataError as error:
            error.key = error.key or f"data.{role}"
            raise
        if len(paths) < len(data.paths):  # the clients share one file
            indices = [indices[0][file :: len(data.paths)]]
        held_out[role] = Dealt(own, indices, _by_id(own))
        gaps |= {f"{holder} ({role})": counts for holder, counts in more.items()}
    parted = Partition(
        training, held_out, names, gaps, len(read) - len(usable), len(usable) - len(rows)
    )
    return _without_client(parted, problem.left_out or 0, data) if data.leave_out else parted


def _named_set(problem: Problem) -> Rows:
    data = problem.rows
    if not data.is_generated:
        return read_bundled(str(data.name), data.read_options)
    rows = synthetic_rows(problem.M or 1, data.alpha, data.beta, problem.stream)
    return without_columns(rows, data.read_options)


def _without_client(parted: Partition, client: int, data: Data) -> Partition:
    """Return the partition in which this client's rows are the test rows, which the others hold in parts."""
    training, rows = parted.training, parted.training.rows
    if len(training.indices) < 2:
        raise DataError("needs several clients, each with rows of its own", "data.leave_out")
    groups = _by_id(rows)
    if not parted.names and (
        groups is not None or (data.group and copies_within(rows) is not None)
    ):
        raise DataError(
            "would test on rows whose patient or copy another client trains on, since this split deals rows "
            "one by one. Name the clients with a column, or if that is meant, set data.group: false.",
            "data.leave_out",
        )
    own = [
        dealt.indices[client]
        for dealt in (training, *parted.held_out.values())
        if dealt.rows is rows
    ]
    test = Dealt(
        rows, np.array_split(np.sort(np.concatenate(own)), len(training.indices) - 1), groups
    )

    def others(items: list[Any]) -> list[Any]:
        return items[:client] + items[client + 1 :]

    held_out = {role: replace(d, indices=others(d.indices)) for role, d in parted.held_out.items()}
    training = replace(training, indices=others(training.indices))
    return replace(
        parted, training=training, held_out={"test": test} | held_out, names=others(parted.names)
    )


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


@lru_cache(maxsize=4)
def file_names(paths: tuple[str, ...]) -> list[str]:
    """Return each file's name, with the folders that tell them all apart, or else with its number."""
    parts = [PureWindowsPath(path).parts for path in paths]  # it knows either kind of slash
    deepest = 0 if any(map(plugins.is_object, paths)) else min(map(len, parts), default=0)
    for depth in range(1, deepest):
        if len(set(names := ["/".join(own[-depth:]) for own in parts])) == len(paths):
            return names
    counts = Counter(map(_name, paths))
    return [name + f" ({n})" * (counts[name] > 1) for n, name in enumerate(map(_name, paths), 1)]


def _name(path: str) -> str:
    return Path(plugins.shown(path)).name


def _usable(rows: Rows, problem: Problem, name: str) -> tuple[Rows, dict[str, Gaps]]:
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
    counts = [np.bincount(owners, flags) for flags in (dropped, incomplete & ~dropped, None)]
    gaps = [Gaps(*map(int, own)) for own in zip(*counts, strict=True)]
    for place, own in enumerate(gaps):
        if own.dropped == own.rows and names[place]:
            raise _all_dropped(rows.take(owners == place), names[place])
    rows = rows.take(~dropped) if dropped.any() else rows
    if (threshold := problem.rows.threshold) is not None:
        if rows.targets.dtype.kind != "f":
            raise DataError(
                f"needs a target of numbers, and {rows.origin}'s holds text", "data.threshold"
            )
        rows = replace(rows, targets=1.0 * (rows.targets > threshold))
    holders = (name or "no client" for name in names.tolist())
    return rows, dict(zip(holders, gaps, strict=True))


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
    fault = f"all {len(rows):,} rows of {holder} have missing values"
    cure = "list fewer data.features"
    if empty := rows.empty_columns():
        named = listed(map(repr, empty), 5)
        fault += (
            f": the columns {named} are empty" if empty[1:] else f": the column {named} is empty"
        )
        cure = f"list {'them' if empty[1:] else 'it'} in data.exclude"
    return DataError(f"{fault}. Set data.missing: fill, or {cure}.", "data")


def _deal(split: Split, rows: Rows, clients: Clients) -> list[Ints]:
    if len(rows) < clients.M and not clients.names:
        raise DataError(f"{clients.M} clients are more than the data's {len(rows)} rows", "M")
    return split.deal(rows, clients)


def _deal_held_out(split: Split, rows: Rows, training: Dealt, clients: Clients) -> list[Ints]:
    if rows.targets.dtype.kind != training.rows.targets.dtype.kind:
        raise DataError(f"one of {rows.origin} and {training.rows.origin} has text as its target")
    return split.deal_held_out(rows, training, clients)


def _by_id(rows: Rows) -> Ints | None:
    """Return the rows' groups by their ids, if any id repeats."""
    groups = None if rows.ids is None else holding_out.numbered(rows.ids)
    return None if groups is None or len(np.unique(groups)) == len(rows) else groups


def _with_shares(data: Data, rows: Rows, clients: Clients, file: int) -> dict[str, Dealt]:
    """Return the `training` rows, and those that the shares set aside."""
    split, names, stream, purpose = data.dealer, clients.names, clients.stream, f"test {file}"
    if not data.shares:
        return {"training": Dealt(rows, _deal(split, rows, clients))}
    groups, copies = _by_id(rows), copies_within(rows) if data.group else None
    # An id that a site has only once may be at another site too.
    by_id = rows.ids is not None and (split.per_file or groups is not None)
    if copies is not None:
        groups = copies if groups is None else holding_out.joined(groups, copies)
    if split.per_file and by_id:
        roles = holding_out.by_id(rows.ids, data.shares, stream)
        roles = roles if groups is None else roles[groups]
    elif groups is not None:
        owners = (
            np.searchsorted(names, np.asarray(rows.clients)) if rows.client_name else 0 * groups
        )
        roles = holding_out.by_group(groups, owners, data.shares, stream, purpose)
    else:
        parts = holding_out.by_row(_deal(split, rows, clients), data.shares, stream, purpose)
        _require_room_for_validation(parts, data.validation_share, names)
        return {role: Dealt(rows, indices) for role, indices in parts.items()}

    def dealt(role: str, deal: Callable[[Rows], list[Ints]]) -> Dealt:
        own = np.flatnonzero(roles == role)
        return Dealt(rows, [own[indices] for indices in deal(rows.take(own))], groups)

    training = dealt("training", lambda own: _deal(split, own, clients))
    whole = f"rows of one {rows.id_name!r}" if by_id else "copies of a row"
    cause = f"since {whole} are held out together (data.group)"
    if emptied := [client for client, own in enumerate(training.indices) if not len(own)]:
        fault = f"leaves {names[emptied[0]]} no row to train on, {cause}. Use a smaller share."
        raise DataError(fault, f"data.{list(data.shares)[-1]}")
    if not split.per_file and (unmet := [r for r in data.shares if r not in roles]):
        raise DataError(f"sets no row aside, {cause}. Use a larger share.", f"data.{unmet[0]}")
    return {"training": training} | {
        role: dealt(role, lambda own: _deal_held_out(split, own, training, clients))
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
