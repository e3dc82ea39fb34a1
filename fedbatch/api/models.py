"""Saved models: their objectives, and their export in their own library's format."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from clients.data.preparation import Preparation
from clients.objectives._keys import ObjectiveKeys, SavedModel
from fedbatch.base.files import replacing
from fedbatch.experiment.plan import Plan
from fedbatch.results.data import ResultData, StoredModel
from fedbatch.results.folder import STATE_DICTS
from fedbatch.scenario.problem import Objective


def restored(model: StoredModel) -> tuple[ObjectiveKeys, SavedModel]:
    """Return a stored model's objective, and the model as that objective takes it."""
    keys = json.loads(model["objective"])
    seed = keys.pop("problem_seed")
    prepared = Preparation.from_text(model["preprocessing"]) if "preprocessing" in model else None
    saved = SavedModel(model["x"], model.get("buffers"), seed, prepared, frozen=model.get("frozen"))
    return TypeAdapter(Objective).validate_python(keys), saved


def export_names(plan: Plan) -> dict[int, str]:
    """Return the file of each cell whose model is exported."""
    cells = (i for i, cell in enumerate(plan.cells) if cell.spec.problem.objective.traits.exports)
    return {cell: f"{STATE_DICTS}/{cell}.pt" for cell in cells}


def export_models(plan: Plan, results: ResultData, folder: Path) -> None:
    for cell, name in export_names(plan).items():
        objective, model = restored(results.models[cell])
        with replacing(folder / name) as file:
            objective.export(model._replace(M=plan.planned_cells[cell].info.M), file)
