"""The ServerApp. It takes its cells from fedbatch's launcher, or a scenario from `flwr run`."""

import json
import logging
import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from clients.support.errors import DataError
from clients.support.plugins import blaming
from fedbatch.base.build import build_id
from fedbatch.base.errors import RunError
from fedbatch.base.files import write_atomically
from fedbatch.engine import codec
from fedbatch.engine.cache import Cache
from fedbatch.experiment.cells import Cell
from fedbatch.runtimes.flower import events
from fedbatch.runtimes.flower.fleet import Terms
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.runtimes.flower.submission import checkpoints_on_server
from fedbatch.scenario.problem import Problem
from fedbatch.tuning.stages import tune_and_run

app = ServerApp()

_ACKNOWLEDGEMENT_SECONDS = 3600


@app.main()
def main(grid: Grid, context: Context) -> None:
    logging.getLogger("flwr").setLevel(logging.WARNING)  # it logs several lines a round
    if "order" in context.run_config:
        _serve_launcher(grid, json.loads(str(context.run_config["order"])))
    else:
        _run_scenario(grid, str(context.run_config["scenario"]), str(context.run_config["out"]))


def _serve_launcher(grid: Grid, order: dict) -> None:
    # A server that the launcher shares no disk with keeps checkpoints in a folder of its own.
    own = order["server_cache"] and checkpoints_on_server(order["server_cache"])
    if order["acknowledges"]:
        shutil.rmtree(own, ignore_errors=True)
        return
    try:
        if order["build"] != build_id():
            raise RunError(f"the server runs fedbatch {build_id()}, and this is {order['build']}")
        cells = [Cell.model_validate(cell) for cell in order["cells"]]
        cache = Cache(own or (order["cache"] and Path(order["cache"])), order["runtime"])
        runtime = FlowerRuntime(
            grid, cells, Terms(*order["terms"]), cache, partial(events.emit, "status")
        )
        if order["sites"]:
            outcomes: Any = runtime.survey(
                Problem.model_validate(order["sites"][0]), order["sites"][1]
            )
        else:
            with blaming({path for cell in cells for path in cell.spec.digests}):
                outcomes = tune_and_run(cells, runtime)
        _hand_over(outcomes, order["outbox"], own)
    except Exception as error:
        cause = (
            str(error)
            if isinstance(error, RunError | DataError)
            else f"the server failed: {error!r}"
        )
        events.emit("failure", cause)
        raise


def _hand_over(outcomes: Any, outbox: str | None, checkpoints: Path) -> None:
    """Pass the outcomes in a file that the launcher can read, or else through the log.

    Flower cuts the log off soon after the ServerApp returns. So this one waits until the launcher
    has stored the results, which it acknowledges by having the checkpoints deleted.
    """
    if outbox:
        write_atomically(Path(outbox), codec.encode(outcomes))
        events.emit("outbox", None)
        return
    events.emit("outcomes", outcomes)
    deadline = time.monotonic() + _ACKNOWLEDGEMENT_SECONDS
    while checkpoints.exists() and time.monotonic() < deadline:
        time.sleep(0.5)


def _run_scenario(grid: Grid, scenario: str, out: str) -> None:
    from fedbatch.api.pipeline import Options, run_plan
    from fedbatch.api.watching import labelling
    from fedbatch.cli import display
    from fedbatch.cli.progress import log_watcher
    from fedbatch.experiment.plan import make_plan
    from fedbatch.scenario.source import read_source

    plan = make_plan(read_source(scenario))
    watcher = labelling(plan, log_watcher())
    options = Options(
        "simulation",
        out=Path(out).absolute() if out else None,
        parent=Path.cwd() / "results",
        watcher=watcher,
    )
    results, folder = run_plan(
        plan,
        options,
        lambda cache: tune_and_run(
            plan.cells,
            FlowerRuntime(grid, plan.cells, Terms(), Cache(cache, options.runtime), watcher),
        ),
    )
    display.warn(results.summary["warnings"])
    display.show_results(results.summary)
    display.show_folder(folder, to_stderr=False)
