"""The checked scenario and the files that `fedbatch deploy` copies. Sites' own files may be absent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clients.support.errors import DataError
from clients.support.files import digest
from clients.support.plugins import split_reference
from clients.support.user_code import digests_with_dependencies
from fedbatch.experiment.plan import Plan, make_plan
from fedbatch.experiment.problems.partitions import partition
from fedbatch.experiment.problems.surveys import agree, require_named_labels, site_survey
from fedbatch.experiment.secure import has_masks
from fedbatch.runtimes.flower.checks import check_message_size, require_deployable
from fedbatch.scenario.problem import files_of
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import sweep_points


@dataclass(frozen=True)
class Shipment:
    source: Source
    resolved: dict[str, Any]
    scenarios: list[Scenario]
    shared_files: list[str]
    """The files that the server and every node need."""
    unseen_files: list[str]
    """The sites' own files that are not here."""
    most_clients: int
    masked: bool
    plan: Plan | None
    """The plan, if all the files are here."""


def prepare_shipment(source: Source, for_other_hosts: bool) -> Shipment:
    """Return the shipment, after every check that needs no site. The server makes the rest."""
    points, resolved = sweep_points(source)
    scenarios = [point.scenario for point in points]
    own = dict.fromkeys(
        path for each in scenarios for site in each.site_files for path in site.values()
    )
    unseen = [path for path in own if for_other_hosts and not Path(path).exists()]
    plan = None
    if unseen:
        files = _named_files(source, scenarios, own)
        M = max(each.M or len(each.site_files) or 1 for each in scenarios)
    else:
        plan = make_plan(source).on("deployment")
        check_message_size(plan)
        files, M = list(plan.digests), plan.most_clients
    require_deployable(source, scenarios)
    if for_other_hosts:
        _require_no_shared_rows(source, scenarios)
    _require_sites_can_join(source, scenarios, unseen)
    shared = [path for path in files if path not in own]
    return Shipment(
        source,
        resolved,
        scenarios,
        shared,
        unseen,
        M,
        has_masks(source, scenarios, "deployment"),
        plan,
    )


def _require_no_shared_rows(source: Source, scenarios: list[Scenario]) -> None:
    """Refuse files of rows that would go to every host, since they cannot be dealt out."""
    for scenario in scenarios:
        if any(files_of(path)[1:] for own in scenario.site_files for path in own.values()):
            raise source.error(
                "data.path", "a site's images and labels must be in one file. Save them as .npz."
            )
        if key := scenario.objective.traits.brings_clients:
            code = split_reference(getattr(scenario.objective, key))
            inputs = digests_with_dependencies(code[:1] if code else [])
            if shipped := [path for path in inputs if not path.endswith(".py")]:
                raise source.error(
                    f"objective.{key}",
                    f"makes every client's rows from {Path(shipped[0]).name}, which the server and each "
                    "site would get whole. Give the rows in data.path, or deploy on one host.",
                )


def _require_sites_can_join(source: Source, scenarios: list[Scenario], unseen: list[str]) -> None:
    """Refuse now what the sites whose files are here would refuse when the run begins."""
    for problem in dict.fromkeys(scenario.problem for scenario in scenarios):
        here = [i for i, own in enumerate(problem.site_files) if not {*own.values()} & {*unseen}]
        try:
            surveys = [site_survey(problem, site) for site in here]
            if surveys and not unseen:
                prepared = agree(problem, surveys)
                for site in here:
                    require_named_labels(partition(problem, site).training.held(), prepared)
        except DataError as error:
            raise source.error(error.key or "data.path", str(error)) from None


def _named_files(source: Source, scenarios: list[Scenario], own: dict[str, None]) -> list[str]:
    named: dict[str, str] = {}
    for scenario in scenarios:
        if scenario.site_files and scenario.M not in (None, len(scenario.site_files)):
            raise source.error(
                "M", f"is {scenario.M}, but there are {len(scenario.site_files)} files"
            )
        named |= scenario.files | dict.fromkeys(scenario.metric_files, "metrics")
        named |= {path: "strategies" for method in scenario.strategies for path in method.files}
    try:
        digests = {path: digest(path, key) for path, key in named.items() if path not in own}
        return list(digests | digests_with_dependencies(digests))
    except DataError as error:
        raise source.error(error.key or "", str(error)) from None
