"""Keeping a site's personal models in its own folder, where `fedbatch predict` can apply them."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from clients.data.preparation import Preparation
from clients.objectives._keys import SavedModel
from clients.protocol.replies import OwnModels
from fedbatch.base.files import replacing
from fedbatch.scenario.problem import Problem

MODELS = "models"


def keep_models(
    models: OwnModels,
    folder: Path,
    name: str,
    problem: Problem,
    digests: dict[str, str],
    ids: range,
) -> None:
    """Write each client's model as a results folder stores one, and in its own library's format."""
    from fedbatch.experiment.problems.partitions import partition  # slow to import
    from fedbatch.experiment.problems.surveys import agree, survey_of

    objective = problem.objective.model_dump(mode="json") | {"problem_seed": problem.problem_seed}
    stored: dict[str, Any] = {"objective": json.dumps(objective), "files": json.dumps(digests)}
    prepared = Preparation.from_text(problem.agreed) if problem.agreed else None
    if problem.reads_rows and not prepared:  # every node has all the rows
        prepared = agree(problem, [survey_of(problem, partition(problem))])
    stored |= {"preprocessing": prepared.text} if prepared else {}
    for place, client in enumerate(ids):
        file = folder / MODELS / (re.sub(r"[^\w-]+", "_", name) + f"-client-{client}")
        x, buffers = models.x[place], None if models.buffers is None else models.buffers[place]
        with replacing(file.with_suffix(".npz")) as out:
            np.savez(out, x=x, **stored, **({} if buffers is None else {"buffers": buffers}))
        if problem.objective.traits.exports:
            with replacing(file.with_suffix(".pt")) as out:
                saved = SavedModel(
                    x, buffers, problem.problem_seed or 0, prepared, M=problem.M or 1
                )
                problem.objective.export(saved, out)
