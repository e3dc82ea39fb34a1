"""What is checked before a plan starts on Flower."""

import os
import tomllib
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from clients.support.errors import suggestion
from clients.support.plugins import is_object, references, shown
from fedbatch.base.errors import InputError
from fedbatch.base.numbers import byte_size
from fedbatch.experiment.absences import needs_everyone
from fedbatch.experiment.plan import Plan
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.secure import mask_refusal
from fedbatch.metrics.built_in import HELD_OUT
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source
from fedbatch.tuning.stages import final_job, tuner_of

DEFAULT_NODES = 4
DEFAULT_DEADLINE = 300
MAX_MESSAGE_BYTES = 256_000_000


def check_message_size(plan: Plan) -> None:
    """Refuse a plan that Flower's messages cannot carry.

    All cells share each round's message. A lane carries its model twice, to train and to test.
    """
    for planned in plan.planned_cells:
        require_shippable(plan, planned)
    sizes = {"trials": 0, "tune.budget": 0}
    for planned in plan.planned_cells:
        cell = planned.cell
        lane = 8 * 2 * (final_job(cell, planned.info.description, {}).lane_width + 1)
        sizes["trials"] += lane * cell.trials * (1 + cell.twins) * len(cell.specs)
        if tuner := tuner_of(cell):
            sizes["tune.budget"] += lane * max(tuner.sizes)
    for key, size in sizes.items():
        if size > MAX_MESSAGE_BYTES:
            raise plan.source.error(
                key,
                f"a round's Flower message would hold {byte_size(size)}, and the limit is "
                f"{byte_size(MAX_MESSAGE_BYTES)}. Use fewer, or the local runtime.",
            )


def require_shippable(plan: Plan, planned: PlannedCell) -> None:
    """Refuse Python objects, which no other process has."""
    for reference in filter(is_object, references(planned.cell.spec.model_dump(mode="json"))):
        raise plan.source.error(
            "",
            f"{shown(reference)} is a Python object, which only the local runtime can use. "
            "Put it in a file, and name that in the scenario.",
        )


def require_ray(what: str) -> None:
    if not find_spec("ray"):
        raise InputError(
            f"{what} needs Ray, which Flower does not install on Python 3.15 or newer, nor on Windows "
            "from Python 3.13. Use an older Python, or the local or the deployment runtime."
        )


def require_deployable(source: Source, scenarios: Iterable[Scenario]) -> None:
    """Refuse what would betray real sites: seeded privacy, and metrics that need their rows."""
    for scenario in scenarios:
        if any(
            method.assembly.algorithm.is_private
            for method in (*scenario.strategies, *scenario.chosen_baselines)
        ):
            raise source.error(
                "strategies",
                "privacy measures what privacy would cost, and cannot be deployed: its noise and its samples "
                "are drawn from the scenario's seed, so they protect no one. Run it locally or in the simulation.",
            )
        if scenario.leaves_out and scenario.site_files:
            raise source.error(
                "data.leave_out",
                "has the other sites hold the rows of the one that is left out, and these sites keep their data.",
            )
        if scenario.rare_events and scenario.site_files:
            raise source.error(
                "rare_events",
                "runs in one process that holds every client, and these sites keep their data.",
            )
        for metric in scenario.extra_metrics if scenario.site_files else ():
            if metric == "auc" or (metric in HELD_OUT and HELD_OUT[metric].needs != "outputs"):
                continue
            raise source.error(
                "metrics",
                f"{metric.rpartition(':')[2]} needs each held-out row's label and output, which sites that keep "
                "their data do not send. auc, f1, balanced_accuracy and perplexity need only counts.",
            )


def check_terms(plan: Plan, nodes: int | None, quorum: int | None) -> None:
    """Refuse what cannot run under masks, or with a quorum, on so many nodes if that is known."""
    nodes = nodes or plan.most_clients
    if quorum:
        check_quorum(quorum, nodes)
        scenario, *others = plan.scenarios
        if others or scenario.absent or scenario.population:
            raise InputError("--quorum cannot go with a sweep, a population or `absent`")
        for cause in filter(None, map(needs_everyone, plan.planned_cells)):
            raise InputError(f"--quorum cannot go with {cause}.")
    if plan.masked and (refusal := mask_refusal(plan.planned_cells, nodes, quorum)):
        raise plan.source.error("secure_aggregation", refusal)


def check_quorum(quorum: int, nodes: int) -> None:
    if not 1 <= quorum <= nodes:
        raise InputError(f"--quorum must be from 1 to the number of nodes, {nodes}, not {quorum}")


def node_count(M: int, asked: int | None) -> int:
    if asked is not None and not 1 <= asked <= M:
        raise InputError(f"--nodes must be from 1 to the number of clients, {M}, not {asked}")
    return asked or min(DEFAULT_NODES, M)


def flower_home() -> Path:
    return Path(os.environ.get("FLWR_HOME") or Path.home() / ".flwr").absolute()


def check_connection(name: str) -> None:
    config = flower_home() / "config.toml"
    try:
        connections = tomllib.loads(config.read_text(encoding="utf-8")).get("superlink", {})
    except (OSError, ValueError) as error:
        raise InputError(f"--superlink {name}: cannot read {config}: {error}") from None
    names = [key for key, value in connections.items() if isinstance(value, dict)]
    if name not in names:
        raise InputError(
            f"--superlink {name}: {config} has no such connection. {suggestion(name, names)}"
        )
