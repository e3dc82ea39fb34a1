"""Seeding the global random generators, which users' code draws from."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from clients.support import streams

_lock = threading.RLock()


@contextmanager
def held() -> Iterator[None]:
    """Keep other threads from the generators, and restore their states after."""
    own = _of_torch()
    with _lock:
        found = [each.get_state() for each in own], np.random.get_state(), random.getstate()
        try:
            yield
        finally:
            for generator, state in zip(own, found[0], strict=True):
                generator.set_state(state)
            np.random.set_state(found[1])
            random.setstate(found[2])


def seed(stream: str, purpose: str) -> None:
    """Make torch's, NumPy's and Python's generators follow the stream. They must be `held`."""
    high, low = streams.stream_key(stream, purpose)
    for generator in _of_torch():
        generator.manual_seed(high << 31 ^ low)
    np.random.seed(low)
    random.seed(high << 31 ^ low)


@contextmanager
def seeded(stream: str, purpose: str) -> Iterator[None]:
    with held():
        seed(stream, purpose)
        yield


def generator_states() -> Any:
    """Return a value that changes whenever a generator is drawn from."""
    numpy: Any = np.random.get_state()
    states = [each.get_state().numpy().tobytes() for each in _of_torch()]
    return states, numpy[1].tobytes(), numpy[2:], random.getstate()


def _of_torch() -> list[Any]:
    """Return torch's generators, if it is loaded. CUDA's are listed once it is in use."""
    torch = sys.modules.get("torch")
    return [torch.default_generator, *torch.cuda.default_generators] if torch else []
