"""What it means for a plan that some clients miss rounds, by a scenario's `absent` or under a quorum."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from clients.support.errors import DataError, listed
from fedbatch.base.numbers import counted
from fedbatch.experiment.planned import PlannedCell
from fedbatch.scenario.absence import Absence, absent_from


def needs_everyone(planned: PlannedCell) -> str | None:
    """Return what keeps a cell from going on without a client, if anything does."""
    spec = planned.cell.spec
    causes = {
        "a modelled clock decides who takes part in its rounds": spec.timing.is_watched,
        "`output: best` would compare rounds that are measured on different rows": spec.stopping,
        "its ε counts on every client": spec.algorithm().is_private,
        "rare_events redraws rounds that have every client": planned.scenario.rare_events,
    }
    return next((f"{planned.label}: {cause}" for cause, holds in causes.items() if holds), None)


def with_absences(planned: PlannedCell, absences: Sequence[Absence]) -> PlannedCell:
    """Return the cell with these clients absent. Its loss is then not always the global objective's."""
    if not absences:
        return planned
    if cause := needs_everyone(planned):
        raise DataError(f"cannot go with {cause}.", "absent")
    M, honest = planned.info.M, int((planned.info.weights > 0).sum())
    for each in absences:
        if max(each.clients) >= M:
            raise DataError(
                f"names client {max(each.clients)}, and they are 0 to {M - 1}", "absent"
            )
        if set(range(honest)) <= set(absent_from(absences, each.stage, each.first)):
            raise DataError(f"leaves no honest client in round {each.first}", "absent")
    changed = planned.with_specs(lambda spec: spec.model_copy(update={"absent": tuple(absences)}))
    return replace(changed, has_own_loss=True)


def absence_warnings(planned: PlannedCell) -> list[str]:
    """Return who missed how many of the reported rounds, and what that does to the metrics."""
    spec, names = planned.cell.spec, planned.info.names_or_numbers
    if not spec.absent or planned.baseline:
        return []
    missed = Counter(
        c for round in range(1, spec.K + 1) for c in absent_from(spec.absent, 0, round)
    )
    spells = [f"{names[client]} missed {count:,}" for client, count in sorted(missed.items())]
    found = [f"Of {counted(spec.K, 'round')}, client {listed(spells)}."] * bool(spells)
    found += ["Some clients missed rounds of tuning."] * any(each.stage for each in spec.absent)
    found += ["Each point of a curve is measured on the clients that were there."]
    if at_the_end := absent_from(spec.absent, 0, spec.K + 1):
        lacking = listed(names[client] for client in at_the_end)
        found += [f"The final metrics lack the rows of client {lacking}."]
        if spec.algorithm().has_own_models:
            found += [
                f"In a deployment, {planned.label} then gives that client no model of its own."
            ]
    return [" ".join(found)]
