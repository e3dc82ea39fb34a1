"""The ServerApp. It takes an order from fedbatch's launcher, or a scenario from `flwr run`."""

import json
import logging
import shutil
import time
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from clients.support.errors import DataError
from clients.support.plugins import blaming
from fedbatch.base.build import build_id
from fedbatch.base.errors import RunError
from fedbatch.base.files import write_atomically
from fedbatch.base.progress import Watcher
from fedbatch.engine import codec
from fedbatch.engine.cache import Cache
from fedbatch.runtimes.flower.events import Failed, Finished, emit
from fedbatch.runtimes.flower.orders import (
    ORDERS,
    DescribeSites,
    Order,
    Release,
    RunCells,
    Terms,
    checkpoints_on_server,
)
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.tuning.stages import CellOutcome

app = ServerApp()

_RELEASE_SECONDS = 3600


@app.main()
def main(grid: Grid, context: Context) -> None:
    logging.getLogger("flwr").setLevel(logging.WARNING)
    config = {key: str(value) for key, value in context.run_config.items()}
    if "order" not in config:
        _run_scenario(grid, config["scenario"], config["out"])
        return
    try:
        if config["build"] != build_id():
            raise RunError(f"the server runs fedbatch {build_id()}, and this is {config['build']}")
        _serve(grid, ORDERS.validate_python(json.loads(config["order"])), config["outbox"])
    except Exception as error:
        is_worded = isinstance(error, RunError | DataError)
        emit(Failed(str(error) if is_worded else f"the server failed: {error!r}"))
        raise


def _serve(grid: Grid, order: Order, outbox: str) -> None:
    match order:
        case Release():
            shutil.rmtree(checkpoints_on_server(order.server_cache), ignore_errors=True)
        case DescribeSites():
            runtime = FlowerRuntime(grid, order.terms, Cache(None, "deployment"), emit)
            _finish(runtime.survey(order.problem, order.digests), outbox)
        case RunCells():
            own = checkpoints_on_server(order.server_cache) if order.server_cache else None
            cache = Cache(own or order.cache, order.runtime)
            runtime = FlowerRuntime(grid, order.terms, cache, emit)
            with blaming({path for cell in order.cells for path in cell.spec.digests}):
                outcomes = runtime.run(order.cells)
            _finish(outcomes, outbox)
            # Flower cuts the log off soon after the ServerApp returns, so wait for the `Release`.
            deadline = time.monotonic() + _RELEASE_SECONDS
            while own and own.exists() and time.monotonic() < deadline:
                time.sleep(0.5)


def _finish(result: object, outbox: str) -> None:
    """Pass the result in a file that the launcher can read, or else through the log."""
    if outbox:
        write_atomically(Path(outbox), codec.encode(result))
    emit(Finished(None if outbox else result))


def _run_scenario(grid: Grid, scenario: str, out: str) -> None:
    from fedbatch.api.pipeline import Options, run_plan
    from fedbatch.cli import display
    from fedbatch.cli.progress import log_watcher
    from fedbatch.experiment.plan import make_plan
    from fedbatch.runtimes.flower.checks import check_terms
    from fedbatch.scenario.source import read_source

    def execute(watcher: Watcher, cache: Path | None) -> list[CellOutcome]:
        terms = Terms(masked=plan.masked)
        return FlowerRuntime(grid, terms, Cache(cache, "simulation"), watcher).run(plan.cells)

    plan = make_plan(read_source(scenario)).on("simulation")
    check_terms(plan, None, None)
    named = Path(out).absolute() if out else None
    options = Options("simulation", out=named, parent=Path.cwd() / "results", watcher=log_watcher())
    results, folder = run_plan(plan, options, execute)
    display.warn(results.summary.warnings)
    display.show_results(results.summary)
    display.show_folder(folder, to_stderr=False)
