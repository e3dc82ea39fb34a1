"""Refusing held-out files that are not held out."""

from itertools import combinations

import numpy as np

from clients.data.repeats import fingerprints, repeats_beyond_chance
from clients.data.rows import Rows
from clients.data.spellings import plain
from clients.support import plugins
from clients.support.errors import DataError
from clients.support.files import digest
from fedbatch.base.numbers import counted
from fedbatch.experiment.problems.partitions import Partition
from fedbatch.scenario.problem import Problem

_IF_MEANT = "If that is meant, set data.group: false."


def require_held_out(problem: Problem, parts: list[Partition], files: range) -> None:
    """Refuse test or validation files that are, or repeat, the rows of another role.

    `parts` are those of the `files` in `data.path` that this process can read.
    """
    data = problem.rows
    if data.group is False or not data.held_out_paths:
        return
    paths = {"training": data.paths} | data.held_out_paths
    contents = {
        role: {p if plugins.is_object(p) else digest(p) for p in (own[f % len(own)] for f in files)}
        for role, own in paths.items()
        if own
    }
    dealt = {"training": [part.training for part in parts]}
    dealt |= {role: [part.held_out[role] for part in parts] for role in parts[0].held_out}
    rows = {role: [each.held() for each in own] for role, own in dealt.items()}
    for known, role in combinations(rows, 2):
        if role not in data.held_out_paths and known not in data.held_out_paths:
            continue
        if role not in data.held_out_paths:
            known, role = role, known
        if contents.get(known, set()) & contents[role]:
            raise DataError(
                f"names a file that also holds the {known} rows, so its rows are not held out. "
                f"Give a share such as 0.2 instead. {_IF_MEANT}",
                f"data.{role}",
            )
        fault = _repeated_rows(rows[role], rows[known])
        if problem.left_out is None or "test" not in (role, known):  # another site may number alike
            fault = fault or _shared_ids(rows[role], rows[known])
        if fault:
            raise DataError(
                f"{fault} among the {known} rows too, so they are not held out. "
                f"Remove them from one side. {_IF_MEANT}",
                f"data.{role}",
            )


def _repeated_rows(held_out: list[Rows], others: list[Rows]) -> str | None:
    known = np.concatenate([fingerprints(rows) for rows in others])
    for rows in held_out:
        if repeats := repeats_beyond_chance(fingerprints(rows), known):
            return f"{repeats:,} of {len(rows):,} rows of {rows.origin} are"
    return None


def _shared_ids(held_out: list[Rows], others: list[Rows]) -> str | None:
    """Return how many ids a file shares with its own site's, in words. Sites may number alike."""
    for rows, other in zip(held_out, others, strict=True):
        if rows.ids is not None and other.ids is not None:
            ours, theirs = ({*map(plain, set(each.ids))} for each in (rows, other))  # type: ignore[arg-type]
            if shared := (ours & theirs) - {""}:
                return (
                    f"{rows.origin} has {counted(len(shared), 'value')} of {rows.id_name!r} found"
                )
    return None
