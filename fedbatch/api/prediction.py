"""`fedbatch predict`: a saved model on new rows."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from clients.data.formats import bundled_columns, read_rows
from clients.data.labels import shown
from clients.support.arrays import Floats
from clients.support.errors import DataError, suggestion
from clients.support.plugins import blaming
from fedbatch.api.models import restored
from fedbatch.api.stored_code import require_unchanged_code
from fedbatch.base.errors import InputError, printable
from fedbatch.base.numbers import counted
from fedbatch.results.folder import load_with_absolute_paths
from fedbatch.results.summary import Keys, Row
from fedbatch.results.table import spreadsheet_text


def predictions(folder: Path, file: Path, choice: str | None) -> pd.DataFrame:
    """Return a prediction for each row of the file. If training dropped rows with gaps, theirs stay blank."""
    results = load_with_absolute_paths(folder)
    cell = _chosen(results.rows, choice)
    model, row = results.models[cell], results.rows[cell]
    require_unchanged_code(results.summary, model)
    objective, saved = restored(model)
    if not (prepared := saved.preparation):
        raise InputError(
            f"{folder} was not trained on rows under `data`, so there is nothing to apply it to. "
            "Its models are in the folder, a torch model's under state_dicts."
        )
    if not np.isfinite(model["x"]).all():
        raise InputError(f"{row.label} diverged in trial 0. Choose another --model.")
    try:
        rows = read_rows(file, prepared.read_options)
        if name := _bundled_set(results.summary.scenario | row.point):
            prepared = replace(prepared, names=bundled_columns(name, rows))
        with blaming(results.summary.files):
            scores = objective.outputs(saved._replace(preparation=prepared), rows)
    except DataError as error:
        raise InputError(str(error)) from None

    frame = pd.DataFrame({"prediction": scores[:, 0]})
    if prepared.classes:
        frame = _class_predictions(scores, prepared.classes)
    blank = rows.incomplete() & (prepared.fill is None)
    notes = [f"Predicting with {row.name}."]
    if rows.names and not (prepared.names or prepared.categories):
        notes.append("The columns are taken in their order, since the model knows no such names.")
    if blank.any():
        notes.append(
            f"warning: no prediction for {counted(int(blank.sum()), 'row')} with missing values."
        )
    for name in prepared.categories:
        if unseen := set(rows.text[name][prepared.category_codes(rows, name) < 0]) - {""}:
            notes.append(
                f"warning: training never saw {min(unseen)!r} in {name}, so it counts as no category."
            )
    print(*map(printable, notes), sep="\n", file=sys.stderr)
    return frame.mask(pd.Series(blank), axis=0)


def _bundled_set(keys: Keys) -> str | None:
    return keys.get("data.name") or (keys.get("data") or {}).get("name")


def _class_predictions(logits: Floats, classes: list[Any]) -> pd.DataFrame:
    """Return each row's likeliest label, and the probability of each class."""
    names = [printable(shown(label)) for label in classes]
    both = np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits[:, : len(names)]
    chances = special.softmax(both, axis=1)
    cells = names if isinstance(classes[0], float) else list(map(spreadsheet_text, names))
    frame = pd.DataFrame(chances, columns=[f"probability_{name}" for name in names])
    frame.insert(0, "prediction", np.array(cells)[chances.argmax(axis=1)])
    return frame


def _chosen(rows: list[Row], choice: str | None) -> int:
    """Return the best cell of those with this label or number, or of all."""
    cells = [cell for cell, row in enumerate(rows) if choice in (None, row.label)]
    cells = cells or [cell for cell in range(len(rows)) if str(cell) == choice]
    if not cells:
        raise InputError(
            f"--model {choice}: no such label. {suggestion(choice or '', [r.label for r in rows])}"
        )
    return min(cells, key=lambda cell: rows[cell].rank)
