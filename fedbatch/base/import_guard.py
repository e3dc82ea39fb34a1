"""Keeping a user's `clients.py` or `strategies.py` from hiding our packages of those names."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAMES = ("clients", "strategies")
LAUNCH_VARIABLE = "FEDBATCH_LAUNCH"
"""The variable that marks the processes that fedbatch started."""


class _OursFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in NAMES else None


def install() -> None:
    """In our own processes, make ours win. In a user's, where theirs must, name the conflict."""
    command = Path(sys.argv[0]).stem == "fedbatch" or (
        sys.argv[0] == "-m" and "fedbatch" in sys.orig_argv
    )
    if command or LAUNCH_VARIABLE in os.environ:
        sys.meta_path.insert(0, _OursFirst)
        return
    for name in NAMES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != ROOT / name:
            raise ImportError(
                f"{spec.origin} hides fedbatch's own `{name}` package. "
                "Rename it, or use the `fedbatch` command, which is not affected."
            )
