"""Saved models: what is stored for each cell, and the torch module that it stands for."""

import json
from pathlib import Path
from typing import Any

from clients.data.preparation import Preparation
from fedbatch.files import replacing
from fedbatch.results.folder import STATE_DICTS
from fedbatch.results.results import Results
from fedbatch.study.outcomes import Outcome
from fedbatch.study.plan import Entry


def stored_model(entry: Entry, outcome: Outcome) -> dict[str, Any]:
    problem, prepared = entry.facts.problem, entry.facts.preparation
    objective = problem.objective.model_dump(mode="json") | {"problem_seed": problem.problem_seed}
    return (
        outcome["model"]
        | {"objective": json.dumps(objective)}
        | ({"preprocessing": prepared.text} if prepared else {})
        | ({"path": outcome["path"]} if len(outcome["path"]) else {})
    )


def restored_module(model: dict[str, Any]) -> tuple[Any, list[int]]:
    """The module in evaluation mode, and the shape of one input. This runs a user's factory."""
    from clients.neural.building import build_module, input_shape
    from clients.neural.networks import Flat

    objective, shape, outputs = json.loads(model["objective"]), [], 1
    if "preprocessing" in model:
        prepared = Preparation.from_text(model["preprocessing"])
        shape, outputs = input_shape(prepared.shape, prepared.width), len(prepared.classes or [0])
    # Frozen parameters are as the seed made them.
    stream = f"{objective['problem_seed']}/problem"
    net = Flat(build_module(objective["model"], objective["hidden"], shape, outputs, stream))
    net.vector.copy_(net.tensor(model["x"]))
    net.buffers = model["buffers"]
    return net.module.eval(), shape


def state_dict_names(entries: list[Entry]) -> list[str]:
    """Return the files that `save_state_dicts` will write for these cells."""
    neural = (i for i, entry in enumerate(entries) if "buffers" in entry.facts.description)
    return [f"{STATE_DICTS}/{cell}.pt" for cell in neural]


def save_state_dicts(results: Results, folder: Path) -> None:
    for cell, model in enumerate(results.models):
        if "buffers" in model:
            import torch

            with replacing(folder / STATE_DICTS / f"{cell}.pt") as file:
                state = restored_module(model)[0].state_dict()
                torch.save({name: value.clone() for name, value in state.items()}, file)
