"""Working out each client's own model."""

import numpy as np

from clients.cohorts.training import chunks
from clients.protocol.calls import Gradients
from clients.protocol.replies import OwnModels
from clients.protocol.requests import Train
from clients.support.arrays import Floats


def own_models(cohort: Gradients, request: Train, values_a_chunk: int) -> tuple[OwnModels, Floats]:
    """Return the models of clients that have a turn in every lane, and the samples that each drew in a lane."""
    shape = len(request.turns), len(request.x), -1
    drawn = np.zeros(shape[0] * shape[1])
    x = np.empty((shape[0] * shape[1], request.x.shape[1]))
    buffers = None if request.buffers is None else np.empty((len(x), request.buffers.shape[1]))
    for rows, algorithm, state, client in chunks(cohort, request, values_a_chunk):
        x[rows] = algorithm.own_models(state, client)
        if buffers is not None:
            buffers[rows] = client.last_buffers
        drawn[rows] = client.spent()[0]
    kept = None if buffers is None else buffers.reshape(*shape[:2], buffers.shape[1])
    return OwnModels(x.reshape(shape), kept), drawn.reshape(shape[:2]).mean(axis=1)
