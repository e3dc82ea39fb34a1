"""What one turn of a strategy computes and sends, which a clock must know before the turn is taken."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from clients.protocol.replies import Description
from clients.protocol.requests import Recipe
from clients.support.errors import DataError
from clients.support.noise import Noise
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.probe import Bowls
from strategies.federation.server import Server
from strategies.samplers.sampling import Uniform
from strategies.schedulers import Roster, WaitForAll

_MOST_SAMPLES = 8


@np.errstate(all="ignore")
def with_turn_size(spec: RunSpec, described: Description) -> RunSpec:
    """Return the run with that in its timing. A user's algorithm shows it in one turn on a toy client."""
    algorithm = spec.algorithm().for_model(described).with_fields(round_scheduler=WaitForAll())
    first = spec.first_round(described, "", np.zeros(1, np.int64), np.full(1, 1e-6))
    first = replace(first, H=min(spec.H, _MOST_SAMPLES), participants=1, work=None)
    server = Server(algorithm, Recipe("", {}, {}), first, Roster(Uniform()))
    buffers = None if described.buffers is None else described.buffers[None]
    request = server.ask(server.begin(spec.start(described)[None], buffers), 0).request
    messages = dict.fromkeys(algorithm.solver.sends, request.x)
    passes = 1.0 + algorithm.personal.further_passes
    if spec.has_plugins and not algorithm.runs_lane_by_lane:
        toy = Bowls(range(len(described.rows)), len(described.start), Noise("gaussian", 1.0))
        with suppress(
            DataError
        ):  # the run itself will report it, where it is no fault of the toy's
            reply: Any = toy.answer(request)
            messages = reply.sums or reply.messages
            passes = np.max(np.maximum(reply.gradients, 1) / np.maximum(reply.samples, 1))
    return spec.with_timing(passes=float(passes), turn=server.numbers_sent(request, messages))
