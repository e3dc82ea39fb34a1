"""`fedbatch.run`, which is the `run` command for Python."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clients.support import plugins, process_settings
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.api.results import Results
from fedbatch.api.watching import Callback
from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.source import ScenarioLike, read_source


def run(
    scenario: ScenarioLike,
    set: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    runtime: str = "local",
    jobs: int | None = None,
    overwrite: bool = False,
    callback: Callback | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
) -> Results:
    """Tune and run a scenario's strategies.

    Args:
        scenario: A path, a bundled name, a mapping or a `Scenario`. A mapping may hold arrays,
            DataFrames, Datasets, modules, functions and classes.
        set: New values for dotted keys, as in `{"noise.sigma": 1}`.
        out: The results folder. Without it, nothing is written.
        runtime: `local`, `simulation` or `deployment`.
        jobs: The number of cores, by default all.
        overwrite: Whether to compute anew, and replace other results in `out`.
        callback: A function that gets each point of each strategy's first trial as it is
            measured, with the attributes `label`, `point`, `round` and `metrics`.
        tensorboard: A folder to which the same points go, for TensorBoard.

    Returns:
        The summary, curves, trials and models, which `fedbatch.load(out)` returns too.

    Raises:
        InputError: If the scenario, its data or an argument is wrong. Nothing has run then.
        RunError: If the run began and could not finish.

    >>> import fedbatch
    >>> rounds = []
    >>> keys = {"M": 2, "H": 3, "K": 4, "strategies": {"kind": "fedavg", "step": 0.1}}
    >>> results = fedbatch.run(keys, callback=lambda reading: rounds.append(reading.round))
    >>> rounds
    [0, 1, 2, 3, 4]
    >>> list(results.table["label"])
    ['fedavg']
    """
    folder, board = (None if path is None else Path(path) for path in (out, tensorboard))
    options = Options(
        runtime, jobs, folder, overwrite=overwrite, callback=callback, tensorboard=board
    )
    source = read_source(scenario, set)
    try:
        with process_settings.restore:
            results, _ = run_plan(make_plan(source), options)
    finally:
        plugins.forget(source.data)
    held = list(filter(plugins.is_object, plugins.references(source.data)))
    if held and out is not None:
        names = ", ".join(dict.fromkeys(map(plugins.shown, held)))
        warnings.warn(
            f"The saved scenario cannot be run again without these Python objects: {names}.",
            stacklevel=2,
        )
    for warning in results.summary.warnings:
        warnings.warn(warning, stacklevel=2)
    return Results(results)
