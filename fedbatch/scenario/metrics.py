"""The names of metrics in a scenario."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator

from clients.sections import PluginName, canonical, choose, is_plugin, word_or_plugin

EXTRA = ("auc", "f1", "balanced_accuracy", "perplexity", "worst_client_accuracy")
"""Are measured on held-out rows, on request."""
HELD_OUT = ("loss", "accuracy", *EXTRA)
TRAINING = ("loss", "suboptimality", "gradient_norm2", "mean_gradient_norm2", "excess_risk")
_TUNABLE = (*TRAINING, *(f"test_{name}" for name in HELD_OUT))


def _tuning_metric(value: Any) -> str:
    """Return the canonical name of a metric to tune for.

    A held-out metric goes by its test name. Tuning uses the validation rows if there are any.
    """
    if is_plugin(value):
        return value
    name = canonical(str(value)).replace("validation_", "test_")
    return f"test_{name}" if name in HELD_OUT[1:] else choose(name, _TUNABLE, "value")


if TYPE_CHECKING:
    ExtraMetric = str
    TuningMetric = str
else:
    ExtraMetric = word_or_plugin(*EXTRA)
    TuningMetric = Annotated[Literal[_TUNABLE] | PluginName, BeforeValidator(_tuning_metric)]
