"""Keeping a run apart from its process: random generators, threads, and CUDA's algorithms."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from clients.support import plugins, process_settings, streams

_generators = threading.RLock()
"""The lock on the global random generators, which all threads share."""


@contextmanager
def seeded(stream: str, purpose: str) -> Iterator[None]:
    """Make torch's, NumPy's and Python's generators follow the stream, and restore them after."""
    high, low = streams.stream_key(stream, purpose)
    # CUDA's generators are listed once it is in use.
    seed, own = high << 31 ^ low, [torch.default_generator, *torch.cuda.default_generators]
    with _generators:
        found = [each.get_state() for each in own], np.random.get_state(), random.getstate()
        try:
            for generator in own:
                generator.manual_seed(seed)
            np.random.seed(low)
            random.seed(seed)
            yield
        finally:
            for generator, state in zip(own, found[0], strict=True):
                generator.set_state(state)
            np.random.set_state(found[1])
            random.setstate(found[2])


def generator_states() -> Any:
    """Return a value that changes whenever a generator is drawn from."""
    numpy: Any = np.random.get_state()
    own = (torch.default_generator, *torch.cuda.default_generators)
    states = [each.get_state().numpy().tobytes() for each in own]
    return states, numpy[1].tobytes(), numpy[2:], random.getstate()


def load(reference: str) -> Any:
    """Return a user's object. A file that seeds a generator as it loads then affects no one."""
    with seeded("plugin", "loading"):
        return plugins.load(reference)


def use_one_thread() -> None:
    """Have this thread compute alone, so that sums keep one order whatever the number of cores."""
    if (found := torch.get_num_threads()) != 1:
        process_settings.restore.callback(torch.set_num_threads, found)
        torch.set_num_threads(1)


def ask_for_determinism() -> None:
    """Choose CUDA's repeatable algorithms. torch warns of an operation that has none."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    cudnn = torch.backends.cudnn
    for name, value in (("benchmark", False), ("deterministic", True)):
        process_settings.restore.callback(setattr, cudnn, name, getattr(cudnn, name))
        setattr(cudnn, name, value)
    if not torch.are_deterministic_algorithms_enabled():
        process_settings.restore.callback(torch.use_deterministic_algorithms, False)
        torch.use_deterministic_algorithms(True, warn_only=True)
