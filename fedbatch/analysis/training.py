"""Who trains faster, of strategies that the held-out rows do not rank."""

from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.numbers import short
from fedbatch.metrics.metric import LOSS, SUBOPTIMALITY
from fedbatch.results.summary import Row

_WITH_ONE_KEY, _WITH_SEVERAL = 0.15, 0.3
"""The share by which the least training losses that two searches saw must differ.

They aimed at held-out rows, and for one method 95% of them lay closer than this.
"""
_CONVERGED = 1e-3
"""The share of the first error within which two errors have both all but vanished."""


def trains_faster(
    cells: list[MeasuredCell], start: float, miss: float, tied: dict[int, Row]
) -> tuple[str | None, str]:
    """Return the label of the one with clearly the lowest training loss, if any, and the sentence.

    `start` is the first model's training error. Tuned values were not chosen to train fast, so
    their lead must also show in the least that each search saw.
    """
    if len({cells[cell].planned.cell.spec.algorithm().has_own_models for cell in tied}) > 1:
        return None, ""  # the clients' own models fit their rows better, however fast they train
    has_optimum = all(SUBOPTIMALITY.name in row.final for row in tied.values())
    name = (SUBOPTIMALITY if has_optimum else LOSS).name
    losses = {
        cell: row.final[name].median if row.statistic == "median" else row.final[name].mean
        for cell, row in tied.items()
    }
    least = losses | {cell: r.tuning.least_training_loss for cell, r in tied.items() if r.tuning}
    first, *others = sorted(tied, key=losses.__getitem__)
    keys = max(len(row.tuned) for row in tied.values())
    apart = _WITH_SEVERAL if keys > 1 else _WITH_ONE_KEY * keys

    def beats(other: int) -> bool:
        gap = max(apart * abs(least[other]), _CONVERGED * abs(start))
        ours, theirs = cells[first].trial_errors(LOSS), cells[other].trial_errors(LOSS)
        return least[first] < least[other] - gap and compare(ours, theirs, miss).is_clear

    label, second = tied[first].label, tied[others[0]].label
    own, theirs = short(losses[first]), short(losses[others[0]])
    figures = f"the training {name} ends at {own} for {label} and {theirs} for {second}"
    if all(map(beats, others)):
        return label, f"{label} trains faster: {figures}."
    return None, f"None of those that tie clearly trains faster: {figures}."
