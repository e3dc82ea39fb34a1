"""The names of metrics in a scenario. It takes each name that the results show."""

from collections.abc import Iterable
from typing import Annotated, Any

from clients.support.key_types import one_of
from clients.support.sections import canonical, choose, choose_or_plugin, is_plugin
from fedbatch.metrics.built_in import HELD_OUT, OF_TRAINING
from fedbatch.metrics.metric import Metric
from fedbatch.metrics.users import name_of

_RANKING = {name: Metric(name) for name in OF_TRAINING}
_RANKING |= {f"test_{name}": Metric(name, "test") for name in HELD_OUT}


def metric_named(name: str) -> Metric:
    """Return the metric of a checked `tune.metric`. One of held-out rows is on the test rows."""
    return _RANKING.get(name) or Metric(name, "test")


def _spellings(name: str) -> list[str]:
    return [canonical(f"{rows}{name}") for rows in ("", "test_", "validation_")]


def _as_key(value: Any) -> str:
    return canonical("_".join(str(value).split()))


def own_function(value: Any, listed: Iterable[str]) -> Any:
    """Return the listed function that goes by this name in the results, or else the value."""
    named = (own for own in listed if is_plugin(own) and _as_key(value) in _spellings(name_of(own)))
    return value if _as_key(value) in OF_TRAINING else next(named, value)


def _held_out_kind(value: Any) -> str | None:
    return next((kind for kind in HELD_OUT if _as_key(value) in _spellings(kind)), None)


def _ranking_metric(value: Any) -> str:
    if is_plugin(value):
        return value
    if _as_key(value) not in OF_TRAINING and (kind := _held_out_kind(value)):
        return f"test_{kind}"
    return choose(_as_key(value), _RANKING, "value")


def _extra_metric(value: Any) -> str:
    return _held_out_kind(value) or choose_or_plugin(value, HELD_OUT)


ExtraMetric = Annotated[str, one_of(*HELD_OUT, or_plugin=True, known=_extra_metric)]
RankingMetric = Annotated[str, one_of(*_RANKING, or_plugin=True, known=_ranking_metric)]
