"""Working out each client's own model."""

import numpy as np

from clients.cohorts.training import chunks
from clients.protocol.calls import Gradients
from clients.protocol.replies import OwnModels
from clients.protocol.requests import Train


def own_models(cohort: Gradients, request: Train, values_a_chunk: int) -> tuple[OwnModels, float]:
    """Return the models of clients that have a turn in every lane, and the samples that one lane's drew."""
    shape, drawn = (len(request.turns), len(request.x), -1), 0
    x = np.empty((shape[0] * shape[1], request.x.shape[1]))
    buffers = None if request.buffers is None else np.empty((len(x), request.buffers.shape[1]))
    for rows, algorithm, state, client in chunks(cohort, request, values_a_chunk):
        x[rows] = algorithm.own_models(state, client)
        if buffers is not None:
            buffers[rows] = client.last_buffers
        drawn += client.spent()[0].sum()
    kept = None if buffers is None else buffers.reshape(*shape[:2], buffers.shape[1])
    return OwnModels(x.reshape(shape), kept), drawn / shape[1]
