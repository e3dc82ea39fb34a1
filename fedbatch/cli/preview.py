"""What `fedbatch check` says about a valid scenario."""

from clients.support.errors import DataError
from fedbatch.base.errors import InputError, printable
from fedbatch.base.numbers import counted, duration, short
from fedbatch.base.yaml_text import to_yaml
from fedbatch.experiment.plan import Plan
from fedbatch.experiment.probe import probe
from fedbatch.results.settings import cell_name
from fedbatch.runtimes.estimate import local_seconds
from fedbatch.runtimes.flower.checks import check_message_size
from fedbatch.tuning.stages import stage_lengths, tuner_of

_CELLS_SHOWN = 12
_SECONDS = {"local": (3, 0), "simulation": (12, 0.02), "deployment": (12, 0.7)}
"""Each runtime's seconds to start and for a round, on two cores with four deployed nodes."""


def preview(plan: Plan) -> str:
    """Return the resolved scenario, then comments, so that the whole is a scenario file."""
    first = plan.planned_cells[0]
    for index, planned in enumerate(plan.planned_cells[: len(first.scenario.strategies)]):
        if planned.method.plugins and (
            fault := probe(planned.cell.spec, planned.info.description, errors=True)
        ):
            raise plan.source.error(("strategies", index), fault)
    info, reference = first.info, first.info.reference
    lines = [
        f"The scenario is valid: {counted(info.M, 'client')}, dimension {info.dim:,}, "
        f"L {short(reference.L, 6)}, mu {short(reference.mu, 6)}, optimum {short(reference.optimum, 12)}."
    ]
    lines += plan.notes
    for planned in plan.planned_cells[:_CELLS_SHOWN]:
        spec, search = planned.cell.spec, planned.cell.search
        how = f"step {short(planned.cell.step)}"
        if search and (tuner := tuner_of(planned.cell)):
            runs = sum(tuner.sizes)
            how = f"{', '.join(axis.name for axis in search.axes)} tuned in up to {counted(runs, 'run')}"
        label = " ".join(cell_name(planned.label, planned.point).split())
        about = "about " * (spec.timing.is_open_ended or bool(planned.method.tuned_turn_key))
        lines.append(
            f"{label}: {about}{counted(spec.K, 'round')} of {counted(spec.H, 'sample')}, {how}"
        )
    if len(plan.planned_cells) > _CELLS_SHOWN:
        lines.append(f"... and so on, for {len(plan.planned_cells):,} cells.")
    lines += _times(plan)
    return to_yaml(plan.resolved) + "\n".join(f"# {printable(line)}" for line in lines)


def _times(plan: Plan) -> list[str]:
    try:
        work = local_seconds(plan)
    except DataError as error:
        raise InputError(str(error)) from None
    stages = stage_lengths(plan.cells)
    rounds = 1 + sum(stages)
    times = [
        f"{runtime} {duration(round(start + work + rounds * a_round))}"
        for runtime, (start, a_round) in _SECONDS.items()
    ]
    lines = [
        f"Flower would carry {rounds:,} rounds of messages, {sum(stages[:-1]):,} of them for tuning.",
        f"Rough time: {', '.join(times)}.",
    ]
    try:
        check_message_size(plan)
    except InputError as error:
        lines.append(f"Too large for Flower: {error}")
    return lines
