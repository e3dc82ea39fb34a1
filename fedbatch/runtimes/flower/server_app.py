"""The ServerApp. It takes its cells from fedbatch's launcher, or a scenario from `flwr run`."""

import json
import logging
import shutil
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedbatch.build import build_id
from fedbatch.errors import RunError
from fedbatch.files import user_cache
from fedbatch.progress import Watcher
from fedbatch.runtimes.flower import events
from fedbatch.runtimes.flower.fleet import Terms
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.study.cache import Cache
from fedbatch.study.cells import Cell
from fedbatch.study.conduct import conduct
from fedbatch.study.outcomes import Outcome

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    logging.getLogger("flwr").setLevel(logging.WARNING)  # it logs several lines a round
    if "order" in context.run_config:
        _serve_launcher(grid, json.loads(str(context.run_config["order"])))
    else:
        _run_scenario(grid, str(context.run_config["scenario"]), str(context.run_config["out"]))


def _conduct(
    grid: Grid, cells: list[Cell], terms: Terms, cache: Cache, watcher: Watcher
) -> list[Outcome]:
    return conduct(cells, FlowerRuntime(grid, cells, terms, cache, watcher))


def _serve_launcher(grid: Grid, order: dict) -> None:
    try:
        if order["build"] != build_id():
            raise RunError(f"the server runs fedbatch {build_id()}, and this is {order['build']}")
        cells = [Cell.model_validate(cell) for cell in order["cells"]]
        # A server that the launcher shares no disk with keeps checkpoints in a folder of its own.
        own = order["server_cache"] and user_cache() / "checkpoints" / order["server_cache"]
        cache = Cache(own or (order["cache"] and Path(order["cache"])), order["runtime"])
        outcomes = _conduct(
            grid, cells, Terms(*order["terms"]), cache, lambda status: events.emit("status", status)
        )
    except Exception as error:
        cause = str(error) if isinstance(error, RunError) else f"the server failed: {error!r}"
        events.emit("failure", cause)
        raise
    events.emit("outcomes", outcomes)
    if own:
        shutil.rmtree(own, ignore_errors=True)


def _run_scenario(grid: Grid, scenario: str, out: str) -> None:
    from fedbatch.cli import display
    from fedbatch.pipeline import Options, run_plan
    from fedbatch.scenario.source import read_source
    from fedbatch.study.plan import make_plan

    plan, watcher = make_plan(read_source(scenario)), display.log_watcher()
    options = Options(
        "simulation",
        out=Path(out).absolute() if out else None,
        parent=Path.cwd() / "results",
        watcher=watcher,
    )
    results, folder = run_plan(
        plan,
        options,
        lambda cache: _conduct(grid, plan.cells, Terms(), Cache(cache, options.runtime), watcher),
    )
    display.warn(results.summary["warnings"])
    display.show_results(results.summary)
    display.show_folder(folder, to_stderr=False)
