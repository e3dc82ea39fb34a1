"""What a point's strategies are ranked by and tuned for, given the rows that its clients hold out."""

from collections.abc import Callable

from clients.protocol.replies import Description
from clients.support import plugins
from clients.support.errors import DataError
from clients.support.sections import is_plugin
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.metrics.built_in import ALWAYS_HELD_OUT
from fedbatch.metrics.metric import EXCESS_OF, LOSS, TEST_LOSS, Metric, held_out_metric
from fedbatch.metrics.users import name_of, prefers_higher
from fedbatch.scenario.schema import MAX_INSTANCES, Scenario
from fedbatch.scenario.sweep import Point

_VALIDATION_SHARE = 0.2
"""The share of the training rows that tuning sets aside, where the scenario has no validation rows."""


def with_instance_for_each_client(point: Point, learn: Callable[[Point], ProblemInfo]) -> Point:
    """Return the point with as many instances as there are clients, if each is left out in turn."""
    if not point.scenario.leaves_out:
        return point
    M = learn(point).M + 1
    if point.scenario.instances not in (1, M):
        raise point.source.error(
            "instances",
            f"is set by data.leave_out, to one for each of the {M:,} clients. Remove it.",
        )
    if M > MAX_INSTANCES:
        raise point.source.error(
            "data.leave_out", f"takes a run for each client, and the limit is {MAX_INSTANCES:,}"
        )
    return point.with_key("instances", M)


def with_held_out_defaults(
    points: list[Point], learn: Callable[[Point], ProblemInfo]
) -> list[Point]:
    """Return the points with their default metric, and with validation rows if tuning or stopping needs them.

    If one point needs those, all set them aside, so that all train on the same rows.
    """
    points = [_with_metric(point, learn) for point in points]
    if not any(point.scenario.selects_on_rows for point in points):
        return points
    return [_with_validation(point, learn) for point in points]


def _with_metric(point: Point, learn: Callable[[Point], ProblemInfo]) -> Point:
    if point.scenario.metric_name:
        return point
    return point.with_key(
        "tune.metric", "test_loss" if learn(point).description.held_out else "loss"
    )


def _with_validation(point: Point, learn: Callable[[Point], ProblemInfo]) -> Point:
    scenario, data = point.scenario, point.scenario.data
    if not scenario.has_rows or (data is not None and data.validation):
        return point
    if not (data.has_test_rows if data else learn(point).description.held_out):
        return point
    aside = with_rows_aside(point)
    return aside if learn(aside).has_validation_rows else point


def with_rows_aside(point: Point) -> Point:
    data = point.scenario.data
    tested = data.test if data and isinstance(data.test, float) else 0
    return point.with_key("data.validation", float(f"{_VALIDATION_SHARE * (1 - tested):.2g}"))


def ranked_by(scenario: Scenario, described: Description) -> Metric:
    """Return the metric as runs record it. Without test rows, the validation rows stand in."""
    metric = scenario.metric
    if not (metric.is_held_out and described.held_out):
        return next((plain for plain, excess in EXCESS_OF.items() if excess == metric), metric)
    rows = "test" if "test" in described.held_out else "validation"
    return held_out_metric(metric.kind, rows, described.classes)


def tuned_for(scenario: Scenario, described: Description) -> Metric:
    """Return that metric on the validation rows, or the training loss if no row could be spared."""
    metric = ranked_by(scenario, described)
    if metric.rows not in described.held_out:
        return metric
    return metric.on("validation") if "validation" in described.held_out else LOSS


def check_metrics(scenario: Scenario, described: Description) -> None:
    ranking, wanted = scenario.metric, dict.fromkeys(scenario.metrics, "metrics")
    if ranking.is_held_out and not (scenario.population and ranking == TEST_LOSS):
        wanted[ranking.kind] = "tune.metric"
    names = {*ALWAYS_HELD_OUT, *wanted}
    for kind, key in wanted.items():
        name = name_of(kind)
        needs_classes = not is_plugin(kind) and Metric(kind, "test").measure.needs_classes
        if not described.held_out or (needs_classes and not described.classes):
            needs = "data.test" + ", and classes" * needs_classes
            raise DataError(f"{name} is not measured here. It needs {needs}.", key)
        if kind == "worst_client_accuracy" and (
            scenario.shares_held_out_file or scenario.leaves_out
        ):
            raise DataError(
                f"{name} needs held-out rows of each client's own, and these have none", key
            )
        if not is_plugin(kind):
            continue
        if not callable(plugins.load(kind)):
            raise DataError(f"{plugins.shown(kind)} must be a function", key)
        if name in names:
            raise DataError(f"another metric is named {name}. Give yours a name of its own.", key)
        names.add(name)
        if key == "tune.metric" and prefers_higher(kind, described.classes) is None:
            cure = f"with `{name}.higher_is_better = True` or False"
            raise DataError(f"say which way is better, {cure}", key)
    if scenario.target is not None:
        _check_target(scenario.target, ranked_by(scenario, described))


def _check_target(target: float, metric: Metric) -> None:
    measure = metric.measure
    if measure.is_share and not 0 <= target <= 1:
        raise DataError(f"{metric.name} lies from 0 to 1, so write 90% as 0.9", "target")
    if target < 0 and not measure.can_be_negative:
        raise DataError(f"cannot be negative, since {metric.name} never is", "target")
