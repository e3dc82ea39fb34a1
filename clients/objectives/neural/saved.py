"""A saved torch model: its predictions, and its state_dict."""

from typing import BinaryIO

import numpy as np
import torch

from clients.data.rows import Rows
from clients.objectives._keys import SavedModel
from clients.objectives.neural import Torch
from clients.objectives.neural.building import as_inputs, input_type, target_type
from clients.objectives.neural.flat import Flat, as_numbers
from clients.objectives.neural.items import Batch
from clients.objectives.neural.networks import build_module
from clients.objectives.neural.task import Task, infer_task
from clients.support.arrays import Floats
from clients.support.errors import DataError
from clients.support.global_generators import seeded
from clients.support.streams import problem_stream

_ROWS_A_BATCH = 256


def _restored(keys: Torch, model: SavedModel) -> Flat:
    """Return the module with the saved numbers in it.

    Frozen parameters are as the factory and the seed made them.
    """
    module = build_module(keys, model.preparation, problem_stream(model.seed), model.M).module
    net = Flat(module)
    if model.buffers is not None and len(model.buffers) != len(net.buffers):
        net = Flat(module, every_buffer=True)
    if len(model.x) != len(net.vector):
        raise DataError(
            f"the model now has {len(net.vector):,} trained numbers, and {len(model.x):,} were saved"
        )
    net.load(net.tensor(model.x), model.buffers, training=False)
    return net


def _agree(summary: Floats, stored: Floats) -> bool:
    return summary.shape == stored.shape and bool(
        (abs(summary - stored) <= 1e-3 * stored[:, :1]).all()
    )


def save_state_dict(keys: Torch, model: SavedModel, file: BinaryIO) -> None:
    """Write a state_dict, without what the factory gives again, such as frozen pretrained weights."""
    net = _restored(keys, model)
    state = net.module.state_dict(keep_vars=True)
    if not all(p.requires_grad for p in net.module.parameters()):
        again = build_module(keys, model.preparation, "another seed", model.M).module.state_dict()
        for name, values in net.frozen().items():
            if torch.equal(values.cpu(), again[name].cpu()):
                del state[name]
    plain = {
        n: v.detach().to("cpu", copy=True) if torch.is_tensor(v) else v for n, v in state.items()
    }
    torch.save(plain, file)


@torch.no_grad()
def outputs(keys: Torch, model: SavedModel, rows: Rows) -> Floats:
    """Return logits, or the predicted values."""
    prepared, net = model.preparation, _restored(keys, model)
    assert prepared
    if model.frozen is not None and not _agree(net.frozen_summary(), model.frozen):
        raise DataError(
            "the model's frozen weights have changed since it was trained. Put back the file that "
            "they come from, or train again."
        )
    dtype, zero_outputs = input_type(net, prepared)
    features = np.nan_to_num(prepared.features(rows, dense=True))  # such rows get no prediction
    inputs, classes = as_inputs(features, prepared, dtype, net.vector), len(prepared.classes or ())
    targets = torch.zeros(len(rows), dtype=target_type(net, zero_outputs, classes))
    task = Task(torch.dist)
    if classes:
        tried = torch.arange(_ROWS_A_BATCH // 4) % len(rows)
        with seeded("prediction", "trial run"):
            task = infer_task(keys.loss, net, Batch((inputs[tried],), {}, targets[tried]))
        if not task.layout:
            raise DataError("no one output of the model can be read as scores of its classes")
    pieces = zip(inputs.split(_ROWS_A_BATCH), targets.split(_ROWS_A_BATCH), strict=True)
    return as_numbers(
        torch.cat([task.predictions(net.module(chunk), own) for chunk, own in pieces])
    )
