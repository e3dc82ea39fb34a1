"""What else the clients could do alone, which federating must beat too."""

import numpy as np

from clients.support.streams import MAX_SAMPLE_INDEX
from fedbatch.experiment.cells import Probe
from fedbatch.experiment.planned import PlannedCell
from strategies.baselines import RIDGES

_OTHER_STEPS, _STEPS_FOR_LONGER = (1 / 16, 1 / 4, 4, 16), (1 / 16, 1 / 4, 1)
_STEPS_FOR_A_CONSTANT = (0.003, 0.03, 0.3)
_OWN_FIT = Probe("by a converged ridge fit", (1.0,) * len(RIDGES), 1, 1, RIDGES, "own_fit")
_PASSES = 20
"""The passes over its rows after which more samples would hardly help a client."""
_MOST_NUMBERS, _MOST_PRODUCTS = 2e7, 1e10
"""The most rows times parameters for a converged fit, and the most work to find the rows' axes."""


def probes_of(alone: PlannedCell) -> list[Probe]:
    """Return the ways to try, or none for a linear model that is too large to fit."""
    scenario, spec = alone.scenario, alone.cell.spec
    trials = min(max(scenario.tuning_trials // scenario.instances, 1), scenario.trials)
    probes = [Probe("at another step", _OTHER_STEPS, trials)]
    if spec.privacy:  # more training would spend more than its ε
        return probes
    if not scenario.objective.traits.is_linear:
        probes.append(Probe("by a constant model", _STEPS_FOR_A_CONSTANT, trials, kind="constant"))
    elif not scenario.noise.sigma:
        return [*probes, _OWN_FIT] if _can_fit(alone) else []
    return probes + _longer(alone, trials)


def _can_fit(alone: PlannedCell) -> bool:
    rows, dim = alone.info.description.rows, alone.info.dim
    numbers, products = rows.sum() * dim, rows @ np.minimum(rows, dim) * dim
    return bool(numbers <= _MOST_NUMBERS and products <= _MOST_PRODUCTS)


def _longer(alone: PlannedCell, trials: int) -> list[Probe]:
    """Return a run with the samples of all the clients together, if that is many more."""
    spec, described, batch = alone.cell.spec, alone.info.description, alone.scenario.batch_size
    counts = spec.counts(described)
    counts = np.full(alone.info.M, spec.H) if counts is None else counts
    batches = 1 if batch == "full" else described.rows.max() / batch
    H = min(int(counts.sum()), round(_PASSES * batches / spec.K), MAX_SAMPLE_INDEX // spec.K)
    if 2 * counts.min() > H:
        return []
    trials = min(max(trials * spec.H // H, 2), trials)
    return [Probe("with more samples", _STEPS_FOR_LONGER, trials, H)]
