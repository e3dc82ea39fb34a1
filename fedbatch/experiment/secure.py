"""When a run has masked sums, and what cannot have them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from clients.data.folds import ROWS_A_SITES_FOLD
from fedbatch.experiment.planned import PlannedCell
from fedbatch.metrics.built_in import HELD_OUT
from fedbatch.metrics.metric import TEST_LOSS
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source

_OPT_OUT = "To let the server see each site's message, set `secure_aggregation: false`."
LONE_SITE = f"a masked sum needs at least two nodes, or it is one site's own message. {_OPT_OUT}"
_SURELY_SEVERAL = 40
"""With so many turns in a round on average, all are on one node in fewer than 1 in 10⁸ rounds."""


def has_masks(source: Source, scenarios: Iterable[Scenario], runtime: str) -> bool:
    """Return whether a run has masked sums: if it asks for them, or by default if sites keep their data."""
    each = {
        bool(scenario.site_files and runtime == "deployment")
        if scenario.secure_aggregation is None
        else scenario.secure_aggregation
        for scenario in scenarios
    }
    if len(each) > 1 and runtime != "local":
        raise source.error(
            "secure_aggregation", "must be the same at every point of a sweep. Set it once."
        )
    return runtime != "local" and each.pop()


def among_sites(planned: PlannedCell, masked: bool) -> PlannedCell:
    """Return the cell as it runs where the server gets no row's outputs."""
    keys = {"masked": masked, "keeps_rows": True}
    cell = planned.with_specs(lambda spec: spec.model_copy(update=keys)).cell
    judged_by = cell.judged_by
    if judged_by and judged_by.measure.needs == "outputs":  # no site sends a histogram of its own
        judged_by = TEST_LOSS
    return replace(planned, cell=cell.model_copy(update={"judged_by": judged_by}))


def early_mask_refusal(scenario: Scenario, fewest_nodes: int) -> str | None:
    """Return why a scenario cannot run under masks, as far as that is known without its data."""
    if fewest_nodes < 2:
        return LONE_SITE
    by_row = [
        m for m in scenario.extra_metrics if m not in HELD_OUT or m == "worst_client_accuracy"
    ]
    for label, method in zip(scenario.labels, scenario.strategies, strict=True):
        algorithm = method.assembly.algorithm
        causes = {
            "it is a Flower strategy, which takes each node's reply": algorithm.runs_lane_by_lane,
            "a buffer weighs each message by its age": algorithm.round_scheduler.is_asynchronous,
            "`faulty` forges single messages": scenario.faulty and scenario.faulty.count,
            "its aggregator needs each single message": not algorithm.aggregator.sums_suffice(True),
            f"the metric {''.join(by_row[:1]).rpartition(':')[2]} is no sum over the sites": by_row,
        }
        if refusal := _first(label, causes):
            return refusal
    return None


def mask_refusal(planned: PlannedCell, nodes: int, quorum: int | None) -> str | None:
    """Return why a cell cannot run under masks on so many nodes, if it cannot."""
    if refusal := early_mask_refusal(planned.scenario, min(quorum or nodes, planned.info.M)):
        return refusal
    for role, groups in planned.info.description.held_out_groups.items():
        fewest = quorum and max(quorum - (groups == 0).sum(), 1)
        if np.sort(groups[groups > 0])[:fewest].sum() < ROWS_A_SITES_FOLD:
            return (
                f"the sites of a round may have fewer than {ROWS_A_SITES_FOLD} {role} rows or patients "
                "together, so even their sum would give them away. Hold out more."
            )
    return _with_some_absent(planned, nodes, quorum)


def _with_some_absent(planned: PlannedCell, nodes: int, quorum: int | None) -> str | None:
    """Return why sums over only some of the sites would give a single one away, if they would."""
    spec, algorithm = planned.cell.spec, planned.cell.spec.algorithm()
    is_drawn, may_lack = not (spec.everyone and spec.timing.hears_all), quorum or not spec.all_count
    heard = algorithm.round_scheduler.messages_a_round(spec.participants)
    comes = (1 - spec.dropout) * spec.timing.availability.online_share
    is_sure = comes == 1 and spec.sampler.draws_fixed_number and not quorum
    has_several = (
        is_sure and heard > -(-planned.info.M // nodes)
    ) or heard * comes >= _SURELY_SEVERAL
    repeats_models = is_drawn or (may_lack and planned.cell.search and not planned.baseline)
    causes = {
        "it needs the last message of each absent client, as ef21 does": may_lack
        and not algorithm.aggregation.sums_suffice(False),
        "a round could hear from one node alone": is_drawn and not has_several,
        "it would sum exact gradients at one model over different sets of sites": spec.problem.deterministic
        and repeats_models,
    }
    return _first(planned.label, causes)


def _first(label: str, causes: Mapping[str, object]) -> str | None:
    cause = next((cause for cause, holds in causes.items() if holds), None)
    return cause and f"{label} cannot run on masked sums, since {cause}. {_OPT_OUT}"
