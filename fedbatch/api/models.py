"""Saved models: their objectives, the choice of one, and their export in their own library's format."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from clients.data.preparation import Preparation
from clients.data.spellings import plain
from clients.data.synthetic import SYNTHETIC
from clients.objectives._keys import ObjectiveKeys, SavedModel
from clients.support.errors import suggestion
from fedbatch.base.errors import InputError
from fedbatch.base.files import replacing
from fedbatch.experiment.plan import Plan
from fedbatch.results.data import ResultData, SavedClients, StoredModel
from fedbatch.results.folder import STATE_DICTS
from fedbatch.scenario.problem import Objective


def restored(model: StoredModel) -> tuple[ObjectiveKeys, SavedModel]:
    """Return a stored model's objective, and the model as that objective takes it."""
    keys = json.loads(model["objective"])
    seed = keys.pop("problem_seed")
    prepared = Preparation.from_text(model["preprocessing"]) if "preprocessing" in model else None
    saved = SavedModel(model["x"], model.get("buffers"), seed, prepared, frozen=model.get("frozen"))
    return TypeAdapter(Objective).validate_python(keys), saved


def of_client(saved: SavedModel, model: StoredModel, client: int | None) -> SavedModel:
    """Return a client's own model, or the server's for None."""
    if client is None:
        return saved
    buffers = model["own_buffers"][client] if "own_buffers" in model else None
    return saved._replace(x=model["own"][client], buffers=buffers)


def chosen_cell(results: ResultData, choice: str | int | None, flag: str) -> int:
    """Return the best strategy's cell, or the best with this label or number. `flag` is for a message."""
    rows = results.rows
    cells = [
        c
        for c, row in enumerate(rows)
        if (choice == row.label if choice is not None else not row.is_baseline)
    ]
    cells = cells or [
        cell for cell in range(len(rows)) if choice is None or str(cell) == str(choice)
    ]
    if not cells:
        known = suggestion(str(choice), dict.fromkeys(row.label for row in rows))
        raise InputError(f"{flag} {choice}: no such label. {known}")
    cell = min(cells, key=lambda cell: rows[cell].rank)
    model = results.models[cell]
    if not np.isfinite(model.get("own", model["x"])).all():
        fault = "left its models at the sites" if "own_at_sites" in model else "diverged in trial 0"
        raise InputError(f"{rows[cell].label} {fault}. Choose another {flag}.")
    return cell


def chosen_client(model: StoredModel, name: Any, flag: str) -> int:
    """Return the number of the client with this name."""
    if not (clients := SavedClients.of(model)):
        cause = (
            "the clients' own models are at their sites"
            if "own_at_sites" in model
            else "all the clients have one model"
        )
        raise InputError(f"{flag} has no effect, since {cause}. Remove it.")
    found = [i for i, own in enumerate(clients.names) if own == str(name)]
    found = found or [
        i
        for i, own in enumerate(clients.names)
        if plain(str(name))
        in (plain(own), plain(Path(own).stem), plain(Path(own).parts[0] if own else ""))
    ]
    if len(found) != 1:
        raise InputError(f"{flag} {name}: no such client. {suggestion(str(name), clients.names)}")
    return found[0]


def bundled_set(results: ResultData, cell: int) -> str | None:
    """Return the name of the set of scikit-learn's that a cell was trained on, if it was."""
    keys = results.summary.scenario | results.rows[cell].point
    name = keys.get("data.name") or (keys.get("data") or {}).get("name")
    return None if not name or name.lower() == SYNTHETIC else name


def export_names(plan: Plan) -> dict[tuple[int, int | None], str]:
    """Return the file of each strategy's model that is exported, by its cell and any client."""
    names: dict[tuple[int, int | None], str] = {}
    for cell, planned in enumerate(plan.planned_cells):
        if planned.scenario.objective.traits.exports and not planned.baseline:
            algorithm = planned.cell.spec.algorithm()
            if algorithm.trains_whole_model:
                names[cell, None] = f"{STATE_DICTS}/{cell}.pt"
            for client in range(planned.info.M * planned.saves_own_models):
                names[cell, client] = f"{STATE_DICTS}/{cell}-{client}.pt"
    return names


def export_models(plan: Plan, results: ResultData, folder: Path) -> None:
    for (cell, client), name in export_names(plan).items():
        objective, saved = restored(results.models[cell])
        saved = of_client(saved, results.models[cell], client)
        with replacing(folder / name) as file:
            objective.export(saved._replace(M=plan.planned_cells[cell].info.M), file)
