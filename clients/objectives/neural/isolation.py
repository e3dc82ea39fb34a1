"""Keeping a run apart from its process: random generators, threads, and CUDA's algorithms."""

import os
from typing import Any

import torch

from clients.support import plugins, process_settings
from clients.support.global_generators import seeded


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
