"""The results folder. docs/results.md describes its format."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.errors import InputError
from fedbatch.files import replacing, write_atomically
from fedbatch.results.results import FORMAT, Results
from fedbatch.results.table import spreadsheet_text
from fedbatch.yaml_text import to_yaml

SUMMARY, SCENARIO, CURVES, REPORT = "summary.json", "scenario.yaml", "curves.csv", "report.html"
TRIALS, MODELS = "trials.npz", "models.npz"
STATE_DICTS = "state_dicts"
FILES = (SUMMARY, SCENARIO, CURVES, TRIALS, MODELS, REPORT)


def summary_text(results: Results) -> str:
    return json.dumps(results.summary, indent=1, allow_nan=False) + "\n"


def save(results: Results, folder: Path) -> None:
    write_atomically(folder / SCENARIO, to_yaml(results.summary["scenario"]))
    curves = results.curves.assign(label=results.curves["label"].map(spreadsheet_text))
    write_atomically(folder / CURVES, curves.to_csv(index=False, lineterminator="\n"))
    _save_arrays(folder / TRIALS, results._finals)
    _save_arrays(folder / MODELS, results.models)
    write_atomically(folder / SUMMARY, summary_text(results))


def load(folder: str | os.PathLike[str]) -> Results:
    """The results that a run stored in `folder`."""
    folder = Path(folder)
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} is not a results folder: it has no {SUMMARY}")
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {summary['format']}, and this fedbatch reads up to {FORMAT}. "
                "Upgrade fedbatch."
            )
        labels = [row["label"] for row in summary["results"]]
        curves = pd.read_csv(folder / CURVES)
        curves["label"] = [labels[cell] for cell in curves["cell"]]
        finals, models = (_load_arrays(folder / name, len(labels)) for name in (TRIALS, MODELS))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder} is damaged ({error}). Run its {SCENARIO} again.") from None
    return Results(summary, curves, finals, models)


def _save_arrays(path: Path, cells: list[dict[str, Any]]) -> None:
    named = {f"{i}/{name}": value for i, cell in enumerate(cells) for name, value in cell.items()}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **named)


def _load_arrays(path: Path, count: int) -> list[dict[str, Any]]:
    cells: list[dict[str, Any]] = [{} for _ in range(count)]
    with np.load(path, allow_pickle=False) as archive:
        for key, array in archive.items():
            cell, _, name = key.partition("/")
            cells[int(cell)][name] = array if array.ndim else array.item()
    return cells
