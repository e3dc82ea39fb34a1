"""The scenarios that ship with fedbatch."""

from pathlib import Path

from fedbatch.siblings import ROOT


def bundled_scenarios() -> dict[str, Path]:
    """By name. A wheel has them inside the package, a checkout beside it."""
    installed = ROOT / "fedbatch" / "bundled"
    folder = installed if installed.is_dir() else ROOT / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
