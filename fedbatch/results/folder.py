"""The results folder. docs/results.md describes its format."""

import io
import json
import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from fedbatch.base.errors import InputError
from fedbatch.base.files import path_from, relocated, replacing, write_atomically
from fedbatch.base.yaml_text import to_yaml
from fedbatch.results.data import FORMAT, Cells, ResultData, StoredModel
from fedbatch.results.migration import migrated
from fedbatch.results.summary import Row, Summary
from fedbatch.results.table import spreadsheet_text

SUMMARY, SCENARIO, CURVES, REPORT = "summary.json", "scenario.yaml", "curves.csv", "report.html"
TRIALS, MODELS, TRIAL_CURVES = "trials.npz", "models.npz", "trial_curves.npz"
STATE_DICTS, BASELINES, COEFFICIENTS = "state_dicts", "baselines", "coefficients.csv"
FILES = (SUMMARY, SCENARIO, CURVES, TRIALS, MODELS, TRIAL_CURVES, REPORT)
BASELINE_FILES = tuple(f"{BASELINES}/{name}" for name in (CURVES, TRIALS, MODELS, TRIAL_CURVES))


def summary_text(results: ResultData) -> str:
    return json.dumps(results.summary.to_json(), indent=1, allow_nan=False) + "\n"


def save(results: ResultData, folder: Path) -> None:
    write_atomically(folder / SCENARIO, to_yaml(results.summary.scenario))
    _save_cells(Cells(results.curves, results.finals, results.models, results.trial_curves), folder)
    if results.baselines:
        _save_cells(results.baselines, folder / BASELINES)
    write_atomically(folder / SUMMARY, summary_text(results))


def _save_cells(cells: Cells, folder: Path) -> None:
    curves = cells.curves.assign(label=cells.curves["label"].map(spreadsheet_text))
    write_atomically(folder / CURVES, curves.to_csv(index=False, lineterminator="\n"))
    _save_arrays(folder / TRIALS, cells.finals)
    _save_arrays(folder / MODELS, cells.models)
    _save_arrays(folder / TRIAL_CURVES, cells.trial_curves)


def with_paths(results: ResultData, places: Mapping[str, str]) -> ResultData:
    """Return the same results with the input files' paths replaced."""
    if not places:
        return results
    summary = Summary.model_validate(relocated(results.summary.to_json(), places))

    def moved(models: list[StoredModel]) -> list[StoredModel]:
        return [
            model | {"objective": json.dumps(relocated(json.loads(model["objective"]), places))}
            for model in models
        ]

    baselines = results.baselines and results.baselines._replace(
        models=moved(results.baselines.models)
    )
    return replace(results, summary=summary, models=moved(results.models), baselines=baselines)


def load_with_absolute_paths(folder: Path) -> ResultData:
    stored = load_as_stored(folder)
    places = {path: path_from(folder.absolute(), path) for path in stored.summary.files}
    return with_paths(stored, places)


def load_as_stored(folder: Path) -> ResultData:
    """Return the results in `folder`, with paths as the folder has them."""
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} is not a results folder: it has no {SUMMARY}")
    try:
        stored = json.loads((folder / SUMMARY).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {stored['format']}, and this fedbatch reads up to {FORMAT}. "
                "Upgrade fedbatch."
            )
        summary = Summary.model_validate(stored)
        cells = _load_cells(folder, summary.results, summary)
        rows = summary.baselines
        baselines = _load_cells(folder / BASELINES, rows, summary) if rows else None
    except InputError:
        raise
    except ValidationError as errors:
        place = ".".join(map(str, errors.errors()[0]["loc"]))
        raise InputError(
            f"{folder} is damaged at {place} in {SUMMARY}. Run its {SCENARIO} again."
        ) from None
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder} is damaged ({error}). Run its {SCENARIO} again.") from None
    return migrated(ResultData(summary, *cells, baselines))


def _load_cells(folder: Path, rows: list[Row], summary: Summary) -> Cells:
    curves = _load_curves(folder / CURVES, rows, summary)
    curves["label"] = [rows[cell].label for cell in curves["cell"]]
    finals, models = (_load_arrays(folder / name, len(rows)) for name in (TRIALS, MODELS))
    if not (folder / TRIAL_CURVES).exists():
        return Cells(curves, finals, models, [{} for _ in rows])
    return Cells(curves, finals, models, _load_arrays(folder / TRIAL_CURVES, len(rows)))


def _load_curves(path: Path, rows: list[Row], summary: Summary) -> pd.DataFrame:
    """Return the curves of a results folder.

    A cut CSV file still parses, so this checks that each curve reaches its last round.
    """
    content = path.read_bytes()
    curves = pd.read_csv(io.BytesIO(content))
    last = curves.groupby(["cell", "metric"], sort=False).tail(1)
    ends = {
        (cell, metric)
        for cell, metric, round, seconds in last[["cell", "metric", "round", "seconds"]].values
        if cell < len(rows) and _is_the_end(rows[cell], round, seconds)
    }
    points = summary.scenario.get("curve_points", True)
    expected = {
        (cell, metric)
        for cell, row in enumerate(rows)
        if row.point.get("curve_points", points) != 0
        for metric in row.final
    }
    if not (content.endswith(b"\n") and expected <= ends):
        raise ValueError(f"{CURVES} is cut short")
    return curves


def _is_the_end(row: Row, round: float, seconds: float) -> bool:
    return round == row.K or bool(row.budget and math.isclose(seconds, row.budget.amount))


def _save_arrays(path: Path, cells: Sequence[Mapping[str, Any]]) -> None:
    named = {f"{i}/{name}": value for i, cell in enumerate(cells) for name, value in cell.items()}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **named)


def _load_arrays(path: Path, count: int) -> list[Any]:
    cells: list[dict[str, Any]] = [{} for _ in range(count)]
    with np.load(path, allow_pickle=False) as archive:
        for key, array in archive.items():
            cell, _, name = key.partition("/")
            cells[int(cell)][name] = array if array.ndim else array.item()
    return cells
