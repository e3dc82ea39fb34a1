"""Cutting one data file into a file for each client, so that no site gets another's rows."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clients.data.formats import format_of, read_sheet
from clients.data.labels import shown
from clients.data.rows import ReadOptions, Rows
from clients.data.survey import FEWEST_ROWS
from fedbatch.experiment.plan import Plan, make_plan
from fedbatch.experiment.problems.partitions import Partition, like, partition, read_file
from fedbatch.scenario.problem import Problem
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import sweep_points

Writer = Callable[[Rows, Path], Path]
"""A function that writes some of a file's rows under a name without a suffix, and returns the file."""


def with_client_files(source: Source, folder: Path) -> Source:
    """Return the scenario with each client's rows in files of its own, which it writes to `folder`.

    Clients keep their rows in their order, so they draw the same samples.
    """
    scenarios = [point.scenario for point in sweep_points(source)[0]]
    for data in (each.rows for each in scenarios if each.site_files):
        if shared := [r for r, own in data.held_out_paths.items() if len(own) < len(data.paths)]:
            raise source.error(
                f"data.{shared[0]}",
                "is one file, which every site would get whole. Give one for each site, or a share.",
            )
    if not any(each.data and each.data.paths and not each.site_files for each in scenarios):
        return source
    plan = make_plan(source)
    problem = _only_problem(plan)
    parted, data = partition(problem), problem.rows
    names = parted.names or [f"client-{number}" for number in range(len(parted.training.indices))]
    keys = source.data["data"] | _reading_keys(problem, parted)
    prepared = plan.planned_cells[0].info.preparation
    if prepared and len(classes := prepared.classes or []) == 2:  # sites could find another rarer
        keys["positive"] = shown(classes[prepared.positive])
    for role, dealt in ({"training": parted.training} | parted.held_out).items():
        paths = data.held_out_paths.get(role)
        options = like(parted.training.rows, data.read_options) if paths else data.read_options
        write, files = _writer((paths or data.paths)[0], options), []
        for client, name in enumerate(names):
            if len(dealt.indices[client]) < (fewest := FEWEST_ROWS if role == "training" else 1):
                raise source.error(
                    "data.split" if role == "training" else f"data.{role}",
                    f"gives {name} {len(dealt.indices[client])} {role} rows, and a site needs {fewest}"
                    + ", or its means and gradients would give them away" * (role == "training"),
                )
            (place := folder / role / str(client)).mkdir(parents=True)
            stem = re.sub(r"[^\w-]+", "_", name)[:60]
            files.append(str(write(dealt.held(slice(client, client + 1)), place / stem)))
        keys["path" if role == "training" else role] = files
    for key, value in (("data", keys), ("heterogeneity", None)):
        source = source.with_value((key,), value, source.place((key,)), folder)
    return source


def _only_problem(plan: Plan) -> Problem:
    """Return the problem, if its rows have one owner each, and the same one throughout."""
    source, problem = plan.source, plan.planned_cells[0].info.problem
    problems = [info.problem for planned in plan.planned_cells for info in planned.infos]
    swept = {key.partition(".")[0] for planned in plan.planned_cells for key in planned.point}
    if (
        swept & {"data", "M", "heterogeneity"}
        or len({(p.data, p.problem_seed) for p in problems}) > 1
    ):
        raise source.error(
            "sweep" if swept else "instances",
            "deals the rows out in several ways, so each site would get other sites' rows. "
            "Deploy one at a time.",
        )
    if problem.population or problem.shares_rows:
        raise source.error(
            "data.population" if problem.population else "data.split",
            "lets every client draw from all rows, so each site would get the whole file. "
            "Deploy it on one host, without --server.",
        )
    return problem


def _reading_keys(problem: Problem, parted: Partition) -> dict[str, Any]:
    """Return the keys under which each client's file is read as the whole one was."""
    rows, data = parted.training.rows, problem.rows
    keys: dict[str, Any] = {"split": "files", "format": None, "limit": None}
    keys["group"] = rows.id_name or False
    if not rows.target_name:
        return keys
    path = Path(data.paths[0])
    return keys | {
        "target": rows.target_name,
        "features": [*rows.names, *rows.text],
        "exclude": None,
        "categorical": [*rows.text, *[rows.target_name] * (rows.targets.dtype.kind != "f")],
        "header": bool(
            read_sheet(path, format_of(path, data.read_options), data.read_options).header
        ),
    }


def _writer(path: str, options: ReadOptions) -> Writer:
    """Return a writer of the file's raw rows, before any threshold is applied."""
    whole = read_file(path, options)
    if not whole.target_name:
        write = _write_libsvm if sparse.issparse(whole.numbers) else _write_arrays
        return lambda rows, stem: write(whole.take(np.asarray(rows.places)), stem)
    sheet = read_sheet(Path(path), format_of(Path(path), options), options)
    cells = sheet.written(list(sheet.cells))

    def write_table(rows: Rows, stem: Path) -> Path:
        separator = sheet.separator or options.separator or ","
        file = stem.with_suffix(".csv")
        cells.iloc[rows.places].to_csv(
            file, sep=separator, header=sheet.header or False, index=False
        )
        return file

    return write_table


def _write_arrays(rows: Rows, stem: Path) -> Path:
    X = rows.numbers.reshape(len(rows), *rows.shape or [-1])
    y = rows.targets.astype(str) if rows.targets.dtype == object else rows.targets
    np.savez(file := stem.with_suffix(".npz"), X=X, y=y)
    return file


def _write_libsvm(rows: Rows, stem: Path) -> Path:
    """Write every digit, which scikit-learn's writer does not."""
    X, lines = rows.numbers, []
    for row, target in enumerate(rows.targets.tolist()):
        own = slice(*X.indptr[row : row + 2])
        cells = zip(X.indices[own].tolist(), X.data[own].tolist(), strict=True)
        lines.append(" ".join([repr(target), *(f"{index}:{value!r}" for index, value in cells)]))
    (file := stem.with_suffix(".libsvm")).write_text("\n".join(lines) + "\n")
    return file
