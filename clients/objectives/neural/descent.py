"""`LocalSGD`'s kernel on torch's tensors, for a loop that computes the gradients."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from clients.protocol.calls import DescentCall
from clients.support.arrays import Floats


def step_sizes(call: DescentCall, lane: int, vector: Tensor) -> Floats:
    steps = call.step[lane] * call.factors
    steps[steps > torch.finfo(vector.dtype).max] = np.inf  # torch would raise, not diverge
    return steps


def descent(call: DescentCall, lane: int, vector: Tensor) -> Iterator[tuple[Tensor, float]]:
    """Move `vector` by the call's steps.

    For each, it yields a tensor and a factor. Add that multiple of the gradient at `vector` to the tensor.
    """
    steps = step_sizes(call, lane, vector).tolist()
    if call.is_plain:
        yield from ((vector, -step) for step in steps)
        return
    momentum, prox = (
        0.0 if key is None else float(key[lane]) for key in (call.momentum, call.prox)
    )
    velocity = torch.zeros_like(vector, dtype=torch.promote_types(vector.dtype, torch.float32))
    pull = velocity.sub(vector, alpha=prox)
    if call.correction is not None:
        pull += torch.tensor(call.correction[lane]).to(pull)
    for step in steps:
        yield velocity.mul_(momentum).add_(pull).add_(vector, alpha=prox), 1.0
        vector.sub_(velocity, alpha=step)
