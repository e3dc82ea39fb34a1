"""The commands and their flags. Each imports what it needs, so that `--help` is quick."""

import gc
import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from fedbatch.base.build import __version__
from fedbatch.base.errors import InputError, RunError, printable
from fedbatch.cli.exits import exit_cleanly
from fedbatch.cli.report import report

if TYPE_CHECKING:
    from fedbatch.scenario.source import Source

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Return the help without the escapes that Typer adds for Rich, even where Rich is off."""
        return super().get_help(ctx).replace("\\[", "[")


command = partial(app.command, cls=_Command)

ScenarioArgument = Annotated[str, typer.Argument(metavar="SCENARIO")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in noise.sigma=1."),
]


Runtime = Annotated[str, typer.Option(metavar="NAME", help="local, simulation or deployment.")]
Nodes = Annotated[
    int | None, typer.Option(metavar="N", help="SuperNodes of a deployment.  [default: up to 4]")
]
Quorum = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="The fewest nodes with which a deployed round goes on.  [default: all]"
    ),
]


@contextmanager
def _importing() -> Iterator[None]:
    """Keep what is imported here from the garbage collector, which would search it time and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _source(scenario: str, settings: list[str] | None) -> "Source":
    from fedbatch.scenario.source import parse_settings, read_source

    return read_source(scenario, parse_settings(settings or []))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fedbatch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Compare federated optimizers on a scenario. Start with: fedbatch run drift"""


@command()
def run(
    scenario: ScenarioArgument,
    runtime: Runtime = "local",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The results folder.  [default: results/NAME]"),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Compute anew, and replace other results.")
    ] = False,
    settings: Settings = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Cores.  [default: all]")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Ray cluster's cores instead.")
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Skip report.html.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print summary.json alone.")] = False,
    superlink: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Deploy on this Flower connection.  [default: start one]"
        ),
    ] = None,
    nodes: Nodes = None,
    deadline: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="For a deployed round's replies.  [default: 300]"),
    ] = None,
    quorum: Quorum = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the curves there as they grow.")
    ] = None,
) -> None:
    """Tune and run each strategy, and report the comparison.

    SCENARIO is a YAML file, or a name from `fedbatch list`.
    """
    with _importing():
        from fedbatch.cli import display
        from fedbatch.cli.progress import progress

    with progress() as watcher:
        with _importing():
            from fedbatch.api.pipeline import Options, run_plan
            from fedbatch.experiment.plan import make_plan
            from fedbatch.results.folder import summary_text

        options = Options(
            runtime,
            jobs,
            out,
            parent=Path("results"),
            overwrite=overwrite,
            report=not no_report,
            watcher=watcher,
            superlink=superlink,
            nodes=nodes,
            deadline=deadline,
            quorum=quorum,
            ray=ray,
            tensorboard=tensorboard,
        )
        plan = make_plan(_source(scenario, settings))
        display.tell(plan.notes)
        display.warn(plan.warnings)
        results, folder = run_plan(plan, options)
    display.tell([note for note in results.summary.notes if note not in plan.notes])
    display.warn(results.summary.warnings[len(plan.warnings) :])
    if as_json:
        sys.stdout.write(summary_text(results))
    else:
        display.show_results(results.summary)
    display.show_folder(folder, as_json)


@command("list")
def list_scenarios() -> None:
    """List the bundled scenarios."""
    from ruamel.yaml import YAML

    from fedbatch.cli import display
    from fedbatch.scenario.bundled import bundled_scenarios

    files = bundled_scenarios().items()
    display.show_list({name: YAML(typ="safe").load(path)["description"] for name, path in files})


@command()
def init(
    name: str,
) -> None:
    """Write a scenario file to edit.

    It is NAME.yaml. A name from `fedbatch list` gives a copy of that scenario.
    """
    from fedbatch.scenario.bundled import bundled_scenarios

    path = Path(name if name.lower().endswith((".yaml", ".yml")) else f"{name}.yaml")
    template = bundled_scenarios().get(path.stem, Path(__file__).with_name("starter.yaml"))
    text = template.read_bytes()
    for table in template.parent.glob("*.csv"):  # it stays where it is
        text = text.replace(
            f"path: {table.name}".encode(), f"path: {json.dumps(str(table))}".encode()
        )
    try:
        with path.open("xb") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}") from None
    print(f"Wrote {path}. Edit it, then: fedbatch run {shlex.quote(str(path))}")


@command()
def check(scenario: ScenarioArgument, settings: Settings = None) -> None:
    """Validate a scenario and its data, and estimate its time.

    SCENARIO is a YAML file, or a name from `fedbatch list`.
    """
    from fedbatch.cli import display
    from fedbatch.cli.preview import preview
    from fedbatch.experiment.plan import make_plan

    plan = make_plan(_source(scenario, settings))
    display.warn(plan.warnings)
    print(preview(plan))


command()(report)


@command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    file: Path,
    model: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="A label, or a cell's number.  [default: the best]"),
    ] = None,
    client: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The client whose own model to use.  [default: each row's]"
        ),
    ] = None,
) -> None:
    """Print a saved model's predictions for new rows, as CSV.

    DIR is a results folder, or a site's own model. FILE has the training data's format.
    """
    from fedbatch.api.prediction import predictions

    predictions(folder, file, model, client).to_csv(sys.stdout, index=False, lineterminator="\n")


@command()
def claims(
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Check this claim alone.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, metavar="N", help="Of the trials.")] = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the report.")] = Path(
        "results/claims"
    ),
    as_json: Annotated[bool, typer.Option("--json", help="Print claims.json alone.")] = False,
) -> None:
    """Hold the papers' theorems against measurements.

    Each check has a control, which breaks a condition of the theorem and must fail.
    """
    from fedbatch.cli import display
    from fedbatch.cli.progress import progress

    with progress() as watcher:
        from fedbatch.claims.checking import check_claims, check_destination, save_claims

        check_destination(out)
        findings = check_claims(only or [], seed, watcher)
        text = save_claims(findings, out)
    if as_json:
        sys.stdout.write(text)
    else:
        display.show_claims(findings)
    display.show_folder(out, as_json)
    if not findings.passed:
        raise RunError("not every claim held with its control failing")


@command()
def plan(
    scenario: ScenarioArgument,
    delta: Annotated[
        float, typer.Option(metavar="D", help="The chance of missing that you accept.")
    ],
    target: Annotated[
        float | None, typer.Option(metavar="EPS", help="The error to stay below.")
    ] = None,
    max_rounds: Annotated[
        int | None, typer.Option(metavar="K", help="The most rounds to use.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the choice as a scenario.")
    ] = None,
    settings: Settings = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the advice as JSON.")] = False,
) -> None:
    """Find the cheapest setting that meets a target.

    It searches the strategies, H, K and the step, for an error below EPS with probability 1 - D.
    SCENARIO is a YAML file, or a name from `fedbatch list`.
    """
    from fedbatch.cli import display
    from fedbatch.cli.progress import progress

    with progress() as watcher:
        from fedbatch.planner.advice import advise, write_choice
        from fedbatch.planner.search import Goal

        if out and out.exists():
            raise InputError(f"{out} already exists. Choose another --out.")
        source = _source(scenario, settings)
        advice = advise(source, Goal(delta, target, max_rounds), watcher)
    display.warn(advice.warnings)
    if as_json:
        print(json.dumps(advice.to_json(), indent=1))
    else:
        print(*map(printable, advice.lines()), sep="\n")
    if out:
        write_choice(advice, out)
        print(f"Wrote {out}", file=sys.stderr)


@command()
def deploy(
    scenario: ScenarioArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder.  [default: deploy-NAME]")
    ] = None,
    nodes: Nodes = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="HOST[:PORT]", help="Write a folder for this host, and one a site."),
    ] = None,
    settings: Settings = None,
    tuned_from: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Use the values that this run's tuning chose."),
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Train this strategy alone, once.")
    ] = None,
    quorum: Quorum = None,
    own_keys: Annotated[
        bool, typer.Option("--own-keys", help="With --server, have each site make its own key.")
    ] = False,
) -> None:
    """Write a Docker Compose project that runs a scenario.

    SCENARIO is a YAML file, or a name from `fedbatch list`.
    """
    from fedbatch.deploy.one_model import with_one_model
    from fedbatch.deploy.project import Hosting, write_project
    from fedbatch.deploy.tuned import with_tuned_values

    source = _source(scenario, settings)
    if strategy is not None:
        source = with_one_model(source, strategy, tuned_from)
    elif tuned_from:
        source = with_tuned_values(source, tuned_from)
    hosting = Hosting(nodes, server, quorum, own_keys)
    print(write_project(source, out or Path(f"deploy-{source.name}"), hosting))


@command()
def schema() -> None:
    """Print the scenario's JSON Schema, for editors."""
    from fedbatch.scenario.schema import Scenario

    print(json.dumps(Scenario.model_json_schema(), indent=1))


def main() -> None:
    # Each of OpenBLAS's threads would spin for a tenth of a second whenever it runs out of work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    with exit_cleanly():
        app(prog_name="fedbatch")
