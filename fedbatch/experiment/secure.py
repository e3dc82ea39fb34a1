"""When a run has masked sums, and what cannot have them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from clients.data.folds import ROWS_A_SITES_FOLD
from clients.support.errors import listed
from fedbatch.experiment.planned import PlannedCell
from fedbatch.metrics.built_in import HELD_OUT
from fedbatch.metrics.metric import TEST_LOSS
from fedbatch.scenario.absence import absent_from
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.source import Source

_OPT_OUT = "To let the server see each site's message, set `secure_aggregation: false`."
LONE_SITE = f"a masked sum needs at least two nodes, or it is one site's own message. {_OPT_OUT}"
_EXACT = "it would sum exact gradients at one model over different sets of sites"
_OF_WHO_COUNTS = {
    "weights",
    "participants",
    "participation",
    "client_sampling",
    "dropout",
    "work",
    "absent",
}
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


def early_mask_refusal(scenario: Scenario, nodes: int, quorum: int | None) -> str | None:
    """Return why a scenario cannot run under masks, as far as that is known without its data."""
    if nodes < 2:
        return LONE_SITE
    if quorum == 1:
        return "a masked sum of one node is its own message, so --quorum must be at least 2."
    by_row = [
        m for m in scenario.extra_metrics if m not in HELD_OUT or m == "worst_client_accuracy"
    ]
    for label, method in zip(scenario.labels, scenario.strategies, strict=True):
        algorithm = method.assembly.algorithm
        causes = {
            "it is a Flower strategy, which takes each node's reply": algorithm.runs_lane_by_lane,
            "a buffer weighs each message by its age": algorithm.round_scheduler.is_asynchronous,
            "a modelled clock decides which sites count, and how much each works": (
                algorithm.round_scheduler.traits.added_by or scenario.availability.online_share < 1
            ),
            "`faulty` forges single messages": scenario.faulty and scenario.faulty.count,
            "its aggregator needs each single message": not algorithm.aggregator.sums_suffice(True),
            f"the metric {''.join(by_row[:1]).rpartition(':')[2]} is no sum over the sites": by_row,
        }
        if refusal := _first(label, causes):
            return refusal
    return None


def mask_refusal(cells: list[PlannedCell], nodes: int, quorum: int | None) -> str | None:
    """Return why a plan's cells cannot run under masks on so many nodes, if they cannot."""
    for planned in cells:
        if refusal := (
            early_mask_refusal(planned.scenario, min(nodes, planned.info.M), quorum)
            or _too_few_rows(planned, quorum)
            or _with_some_absent(planned, nodes, quorum)
        ):
            return refusal
    return _between_cells([each for each in cells if not each.baseline])


def _too_few_rows(planned: PlannedCell, quorum: int | None) -> str | None:
    """Return why a sum over the held-out rows of the sites in a round would tell of too few, if it would."""
    spec = planned.cell.spec
    for role, groups in planned.info.description.held_out_groups.items():
        spells = (absent_from(spec.absent, each.stage, each.first) for each in spec.absent)
        smallest = np.sort(groups)[: quorum and max(quorum, (groups == 0).sum() + 1)]
        cures = [(groups, "Hold out more."), (smallest, "Raise --quorum, or hold out more.")]
        cures += [
            (np.delete(groups, absent), "Change `absent`, or hold out more.") for absent in spells
        ]
        for own, cure in cures:
            cure = f"One round's sites may have {listed(f'{n:,.0f}' for n in own)}. {cure}"
            if 0 < own.sum() < ROWS_A_SITES_FOLD:
                return (
                    f"the sites of a round may have fewer than {ROWS_A_SITES_FOLD} {role} rows or "
                    f"patients together, so even their sum would give them away. {cure}"
                )
            ranks = planned.metric.kind == "auc" and planned.metric.rows == role
            needed = ROWS_A_SITES_FOLD * (1 + ranks)
            if "auc" in spec.metrics and (own >= needed).sum() < 2:
                return (
                    f"the AUC needs two sites in each round with {needed} {role} rows or patients "
                    f"each, or its histograms would be one site's. {cure}"
                )
    return None


def _with_some_absent(planned: PlannedCell, nodes: int, quorum: int | None) -> str | None:
    """Return why sums over only some of the sites would give a single one away, if they would."""
    spec, search = planned.cell.spec, planned.cell.search
    is_drawn, may_lack = not spec.everyone, quorum or not spec.all_count
    is_sure = not (spec.dropout or quorum or spec.absent) and spec.sampler.draws_fixed_number
    outnumbers_a_node = is_sure and spec.participants > -(-planned.info.M // nodes)
    has_several = outnumbers_a_node or spec.participants * (1 - spec.dropout) >= _SURELY_SEVERAL
    is_exact = spec.problem.deterministic and not planned.baseline
    retunes = may_lack and search and (is_exact or planned.cell.tuned_for.is_gradient_norm)
    needs_last = may_lack and not spec.algorithm().aggregation.sums_suffice(False)
    causes = {
        "it needs the last message of each absent client, as ef21 does": needs_last,
        "a round could hear from one node alone": is_drawn and not has_several,
        _EXACT: retunes or (is_drawn and is_exact),
    }
    return _first(planned.label, causes)


def _between_cells(cells: list[PlannedCell]) -> str | None:
    """Return why two cells' sums could be subtracted, as all begin at one model with the same samples."""

    def who_counts(planned: PlannedCell) -> tuple[object, ...]:
        spec, drawn = planned.cell.spec, planned.cell.spec.model_dump(include=_OF_WHO_COUNTS)
        return drawn, planned.scenario.site_files, spec.algorithm().sampler

    for planned in cells[1:]:
        first = next(c for c in cells if c.scenario.site_files or c.info.M == planned.info.M)
        counts = planned.cell.spec.counts(planned.info.description)
        kinds = () if counts is None else sorted(np.unique(counts, return_counts=True)[1])
        causes = {
            f"it weighs or draws the sites otherwise than {first.label} does at another point or beside "
            "it, and their sums could be subtracted": who_counts(planned) != who_counts(first),
            "one site's `work` differs from the others', so several strategies' sums would single it out": (
                len(kinds) == 2 and kinds[0] == 1
            ),
        }
        if refusal := _first(planned.label, causes):
            return refusal
    return None


def _first(label: str, causes: Mapping[str, object]) -> str | None:
    cause = next((cause for cause, holds in causes.items() if holds), None)
    return cause and f"{label} cannot run on masked sums, since {cause}. {_OPT_OUT}"
