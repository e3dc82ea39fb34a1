"""The files that ship with fedbatch beside its code."""

from pathlib import Path

from fedbatch.base.import_guard import ROOT

_IN_A_WHEEL = ROOT / "fedbatch" / "bundled"
BUNDLED = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else ROOT


def bundled_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted((BUNDLED / "scenarios").glob("*.yaml"))}
