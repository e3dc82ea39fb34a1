"""`fedbatch predict`: a saved model on new rows."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import special

from clients.data.formats import bundled_columns, read_rows
from clients.data.labels import shown
from clients.data.preparation import Preparation
from clients.data.rows import Rows
from clients.support.arrays import Floats, Ints
from clients.support.errors import DataError, listed
from clients.support.plugins import blaming
from fedbatch.api.models import bundled_set, chosen_cell, chosen_client, of_client, restored
from fedbatch.api.stored_code import require_unchanged_code
from fedbatch.base.errors import InputError, printable
from fedbatch.base.numbers import counted
from fedbatch.results.data import SavedClients, StoredModel
from fedbatch.results.folder import load_with_absolute_paths
from fedbatch.results.table import spreadsheet_text


class _Chosen(NamedTuple):
    model: StoredModel
    label: str
    files: dict[str, str]
    """The digests of the files that it was trained with."""
    bundled: str | None
    """The name of the bundled set that it was trained on, if it was."""
    notes: list[str]


def predictions(
    folder: Path, file: Path, choice: str | None, client: str | None = None
) -> pd.DataFrame:
    """Return a prediction for each row of the file. If training dropped rows with gaps, theirs stay blank."""
    model, name, files, bundled, notes = (_of_site if folder.is_file() else _of_results)(
        folder, choice
    )
    objective, saved = restored(model)
    if not (prepared := saved.preparation):
        raise InputError(
            f"{folder} was not trained on rows under `data`, so there is nothing to apply it to. "
            "Its models are in the folder, a torch model's under state_dicts."
        )
    by_column = "own" in model and client is None and prepared.client
    try:
        rows = _read(file, prepared, name) if by_column else read_rows(file, prepared.read_options)
        if bundled:
            prepared = replace(prepared, names=bundled_columns(bundled, rows))
        owners = _owners(model, prepared, rows, client or None, notes)
        saved, parts = saved._replace(preparation=prepared), []
        with blaming(files):
            for owner in np.unique(owners).tolist() or [-1]:
                own = of_client(saved, model, None if owner < 0 else owner)
                parts.append(objective.outputs(own, rows.take(owners == owner)))
        scores = np.vstack(parts)[np.argsort(np.argsort(owners, kind="stable"))]
    except DataError as error:
        raise InputError(str(error)) from None

    frame = pd.DataFrame({"prediction": scores[:, 0]})
    if prepared.classes:
        frame = _class_predictions(scores, prepared.classes)
    blank = rows.incomplete() & (prepared.fill is None)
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


def _of_results(folder: Path, choice: str | None) -> _Chosen:
    results = load_with_absolute_paths(folder).with_baselines()
    cell = chosen_cell(results, choice, "--model")
    model, row, summary = results.models[cell], results.rows[cell], results.summary
    require_unchanged_code(model, summary.files, summary.scenario)
    notes = [f"Predicting with {row.name}."]
    if row.leaves_out:
        notes.append("It was trained without the first client, which its instance was tested on.")
    if "own_at_sites" in model:
        notes.append(
            "This is the server's model. The results score the sites' own, which they keep."
        )
    return _Chosen(model, row.label, summary.files, bundled_set(results, cell), notes)


def _of_site(file: Path, choice: str | None) -> _Chosen:
    """Return a personal model that a site has kept."""
    if choice is not None:
        raise InputError(f"--model has no effect, since {file} is one model. Remove it.")
    try:
        with np.load(file, allow_pickle=False) as archive:
            model: Any = {
                name: v.item() if v.dtype.kind == "U" else v for name, v in archive.items()
            }
        files = json.loads(model.pop("files"))
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise InputError(
            f"{file} is neither a results folder nor a model that a site has kept"
        ) from None
    require_unchanged_code(model, files, {})
    if not np.isfinite(model["x"]).all():
        raise InputError(f"the model in {file} diverged")
    return _Chosen(model, file.stem, files, None, [f"Predicting with {file.stem}."])


def _read(file: Path, prepared: Preparation, label: str) -> Rows:
    """Return the rows with their clients."""
    try:
        return read_rows(file, replace(prepared.read_options, client=prepared.client))
    except DataError as error:
        read_rows(file, prepared.read_options)  # any other fault gets its own message
        raise DataError(
            f"{label} has a model for each client, and {error} Or name one with --client."
        ) from None


def _owners(
    model: StoredModel, prepared: Preparation, rows: Rows, client: str | None, notes: list[str]
) -> Ints:
    """Return the client whose model each row gets, or -1 for the server's. It adds to the notes."""
    clients, path = SavedClients.of(model), Path(rows.origin).absolute().as_posix()
    file = next((own for own in clients.names if path.endswith(f"/{own}")), "") if clients else ""
    if client or (file and rows.clients is None):
        owner = chosen_client(model, client or file, "--client")
        assert clients
        notes.append(f"Every row gets the model of {clients.names[owner]}.")
        return np.full(len(rows), owner)
    if not clients:
        return np.full(len(rows), -1)
    if rows.clients is None:
        raise DataError(
            f"each client has a model of its own. Name one with --client: {listed(clients.names)}."
        )
    owners = prepared.spelling.codes(prepared.client, rows.clients, clients.names)
    if strangers := listed(map(repr, sorted(set(rows.clients[owners < 0]))), 5):
        if not clients.serves_others:
            raise DataError(
                f"{prepared.client} {strangers} took no part, and so has no model. Choose another --model."
            )
        notes.append(
            f"warning: {prepared.client} {strangers} took no part, and gets the server's model."
        )
    return owners


def _class_predictions(logits: Floats, classes: list[Any]) -> pd.DataFrame:
    """Return each row's likeliest label, and the probability of each class."""
    names = [printable(shown(label)) for label in classes]
    both = np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits[:, : len(names)]
    chances = special.softmax(both, axis=1)
    cells = names if isinstance(classes[0], float) else list(map(spreadsheet_text, names))
    frame = pd.DataFrame(chances, columns=[f"probability_{name}" for name in names])
    frame.insert(0, "prediction", np.array(cells)[chances.argmax(axis=1)])
    return frame
