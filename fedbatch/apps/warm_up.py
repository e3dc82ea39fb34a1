"""A script that the image's build runs, so that no container compiles a kernel."""

import tempfile
import warnings
from typing import Any

import fedbatch

_BASE: dict[str, Any] = {
    "M": 2,
    "H": 2,
    "K": 1,
    "trials": 2,
    "strategies": [
        {"kind": "fedavg", "step": 0.1},
        {"kind": "fedavg", "step": 0.1, "momentum": 0.5, "label": "dense steps"},
        {"kind": "minibatch", "step": 0.1, "pooled": True},
    ],
}
_PROBLEMS: list[dict[str, Any]] = [
    {"objective": "quadratic", "noise": "gaussian", "sampling": "fast"},
    {"objective": "bump"},
    {"availability": "markov", "cost": {"round_seconds": 1}, "strategies": ["fedavg", "fedbuff"]},
    {"objective": "softmax", "data": {"name": "iris"}},
    {"objective": "least_squares", "data": {"population": "sphere"}},
    {"objective": "least_squares", "data": {"name": "diabetes"}},
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for problem in _PROBLEMS:
        with tempfile.TemporaryDirectory() as folder:
            fedbatch.run(_BASE | problem, out=folder)
