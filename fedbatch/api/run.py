"""`fedbatch.run`."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clients import borrowed, plugins
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.api.results import Results
from fedbatch.scenario.source import ScenarioLike, read_source
from fedbatch.study.plan import make_plan


def run(
    scenario: ScenarioLike,
    set: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    runtime: str = "local",
    jobs: int | None = None,
    overwrite: bool = False,
) -> Results:
    """Run a scenario: a path, a bundled name, a mapping or a `Scenario`.

    `set` overrides dotted keys, as in `{"noise.sigma": 1}`. Nothing is written unless `out` names
    a results folder. Raises `InputError` before anything runs, or `RunError` after.
    """
    options = Options(runtime, jobs, out=None if out is None else Path(out), overwrite=overwrite)
    source = read_source(scenario, set)
    try:
        with borrowed.settings:
            results, _ = run_plan(make_plan(source), options)
    finally:
        plugins.forget(source.data)
    if out is not None and (
        held := list(filter(plugins.is_object, plugins.references(source.data)))
    ):
        names = ", ".join(dict.fromkeys(map(plugins.shown, held)))
        warnings.warn(
            f"The saved scenario cannot be run again without these Python objects: {names}.",
            stacklevel=2,
        )
    for warning in results.summary["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return results
