"""The commands and their flags. Each imports what it needs, so that `--help` is quick."""

import errno
import json
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fedbatch.base.build import __version__
from fedbatch.base.errors import InputError, RunError, printable
from fedbatch.cli.report import report

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A YAML file, or a name from `fedbatch list`.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in noise.sigma=1."),
]


Runtime = Annotated[str, typer.Option(metavar="NAME", help="local, simulation or deployment.")]
Nodes = Annotated[
    int | None, typer.Option(metavar="N", help="SuperNodes of a deployment.  [default: up to 4]")
]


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


@app.command()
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
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the curves there as they grow.")
    ] = None,
) -> None:
    """Tune and run each strategy, and report the comparison."""
    from fedbatch.cli import display
    from fedbatch.cli.progress import progress

    with progress() as watcher:
        from fedbatch.api.pipeline import Options, run_plan
        from fedbatch.experiment.plan import make_plan
        from fedbatch.results.folder import summary_text
        from fedbatch.scenario.source import parse_settings, read_source

        options = Options(
            runtime,
            jobs,
            out,
            Path("results"),
            overwrite,
            not no_report,
            watcher,
            superlink,
            nodes,
            deadline,
            ray,
            tensorboard=tensorboard,
        )
        plan = make_plan(read_source(scenario, parse_settings(settings or [])))
        display.tell(plan.notes)
        display.warn(plan.warnings)
        results, folder = run_plan(plan, options)
    display.warn(results.summary.warnings[len(plan.warnings) :])
    if as_json:
        sys.stdout.write(summary_text(results))
    else:
        display.show_results(results.summary)
    display.show_folder(folder, as_json)


@app.command("list")
def list_scenarios() -> None:
    """List the bundled scenarios."""
    from ruamel.yaml import YAML

    from fedbatch.cli import display
    from fedbatch.scenario.bundled import bundled_scenarios

    files = bundled_scenarios().items()
    display.show_list({name: YAML(typ="safe").load(path)["description"] for name, path in files})


@app.command()
def init(
    name: Annotated[str, typer.Argument(help="Writes NAME.yaml. A bundled name gives its copy.")],
) -> None:
    """Write a scenario file to edit."""
    from fedbatch.scenario.bundled import bundled_scenarios

    path = Path(name if name.lower().endswith((".yaml", ".yml")) else f"{name}.yaml")
    template = bundled_scenarios().get(path.stem, Path(__file__).with_name("starter.yaml"))
    try:
        with path.open("xb") as file:
            file.write(template.read_bytes())
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}") from None
    print(f"Wrote {path}. Edit it, then: fedbatch run {shlex.quote(str(path))}")


@app.command()
def check(scenario: ScenarioArgument, settings: Settings = None) -> None:
    """Validate a scenario and its data, and show what would run and for how long."""
    from fedbatch.cli import display
    from fedbatch.cli.preview import preview
    from fedbatch.experiment.plan import make_plan
    from fedbatch.scenario.source import parse_settings, read_source

    plan = make_plan(read_source(scenario, parse_settings(settings or [])))
    display.warn(plan.warnings)
    print(preview(plan))


app.command()(report)


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    file: Annotated[Path, typer.Argument(help="New rows, in the training data's format.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="A label, or a cell's number.  [default: the best]"),
    ] = None,
) -> None:
    """Apply a saved model to new rows, and print the predictions as CSV."""
    from fedbatch.api.prediction import predictions

    predictions(folder, file, model).to_csv(sys.stdout, index=False, lineterminator="\n")


@app.command()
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
    """Hold both papers' theorems against measurements, each with a control that must fail."""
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
    if not findings["passed"]:
        raise RunError("not every claim held with its control failing")


@app.command()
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
    """Find the cheapest strategy, H, K and step that meet a target with probability 1 - D."""
    from fedbatch.cli import display
    from fedbatch.cli.progress import progress

    with progress() as watcher:
        from fedbatch.planner.advice import advise, write_choice
        from fedbatch.planner.search import Goal
        from fedbatch.scenario.source import parse_settings, read_source

        if out and out.exists():
            raise InputError(f"{out} already exists. Choose another --out.")
        source = read_source(scenario, parse_settings(settings or []))
        advice = advise(source, Goal(delta, target, max_rounds), watcher)
    display.warn(advice.warnings)
    if as_json:
        print(json.dumps(advice.to_json(), indent=1))
    else:
        print(*map(printable, advice.lines()), sep="\n")
    if out:
        write_choice(advice, out)
        print(f"Wrote {out}", file=sys.stderr)


@app.command()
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
) -> None:
    """Write a Docker Compose project that runs a scenario on containers."""
    from fedbatch.deploy.project import write_project
    from fedbatch.deploy.tuned import with_tuned_values
    from fedbatch.scenario.source import parse_settings, read_source

    source = read_source(scenario, parse_settings(settings or []))
    if tuned_from:
        source = with_tuned_values(source, tuned_from)
    print(write_project(source, out or Path(f"deploy-{source.name}"), nodes, server))


@app.command()
def schema() -> None:
    """Print the scenario's JSON Schema, for editors."""
    from fedbatch.scenario.schema import Scenario

    print(json.dumps(Scenario.model_json_schema(), indent=1))


@contextmanager
def exit_cleanly() -> Iterator[None]:
    """Turns each way that a command can end into one message and its exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        encoding = stream.encoding if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (InputError, RunError) as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # such as a full disk, under the output or the temporary folder
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(
            1
            if error.errno == errno.EPIPE
            else printable(f"error: {place}{error.strerror or error}")
        )
    except MemoryError:
        sys.exit("error: out of memory. Finished work is kept. Try fewer --jobs.")
    except (KeyboardInterrupt, SystemExit) as end:
        if getattr(end, "code", 130) != 130:
            raise
        print("Interrupted. The same command resumes.", file=sys.stderr, flush=True)
        os._exit(130)  # without waiting for threads that are inside a kernel


def main() -> None:
    with exit_cleanly():
        app(prog_name="fedbatch")
