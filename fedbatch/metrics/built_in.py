"""The measures that a scenario can name by a word."""

from clients.support.sections import members_of
from fedbatch.metrics.held_out import basic
from fedbatch.metrics.measure import Measure


def _by_name(*measures: Measure) -> dict[str, Measure]:
    return {measure.name: measure for measure in measures}


OF_TRAINING = _by_name(
    Measure("loss", can_be_negative=True),
    Measure("suboptimality"),
    Measure("gradient_norm2"),
    Measure("mean_gradient_norm2"),
    Measure("excess_risk"),
    Measure("generalization_gap", can_be_negative=True),
    Measure("stability_l1"),
    Measure("stability_l2"),
)
ALWAYS_HELD_OUT = _by_name(basic.LOSS, basic.ERROR, basic.ACCURACY)
"""The measures that all held-out rows get, where they apply."""
HELD_OUT = ALWAYS_HELD_OUT | _by_name(
    *(found for _, found in members_of("fedbatch.metrics.held_out") if isinstance(found, Measure))
)
