"""From a scenario and a goal to the planner's choice, and a scenario that runs it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from clients.support.errors import DataError
from fedbatch.base.errors import InputError, RunError
from fedbatch.base.files import write_atomically
from fedbatch.base.numbers import strict
from fedbatch.base.progress import Watcher
from fedbatch.base.yaml_text import to_yaml
from fedbatch.experiment import rare_runs
from fedbatch.experiment.plan import Plan, make_plan
from fedbatch.metrics.metric import TEST_LOSS
from fedbatch.planner.answer import Advice, Setting
from fedbatch.planner.evaluator import Evaluator
from fedbatch.planner.quantiles import LEAST_TRIALS_DELTA, Candidate
from fedbatch.planner.search import BudgetSearch, Goal, Search
from fedbatch.planner.time_search import TimeSearch
from fedbatch.scenario.resolved import in_order
from fedbatch.scenario.source import Source


def advise(source: Source, goal: Goal, watcher: Watcher) -> Advice:
    if source.data.get("sweep"):
        raise source.error(
            "sweep", "the planner searches H and K itself. Remove it, with --set sweep=null."
        )
    ranking = source.validate().metric
    if goal.target and ranking.is_held_out and ranking != TEST_LOSS:
        raise source.error(
            "tune.metric",
            "the planner's --target is an error of training, and not a value of this metric. "
            "If that is what you mean, add --set tune.metric=loss.",
        )
    # The planner's error is one of training, so it has no use for validation rows, or for a target.
    own: dict[str, Any] = {
        "tune": {"metric": "loss"} | _search_keys(source.data),
        "target": None,
        "baselines": [],
    }
    plan = make_plan(replace(source, data=source.data | own))
    scenario = plan.planned_cells[0].scenario
    if scenario.work.listed:
        raise source.error(
            "work", "the planner searches H itself, so it takes no list. Use by_size or lognormal."
        )
    if any(cell.spec.algorithm().is_private for cell in plan.cells):
        raise source.error(
            "strategies", "the planner searches K, on which ε depends. Sweep K in a run instead."
        )
    if any(cell.spec.algorithm().has_own_models for cell in plan.cells):
        raise source.error(
            "strategies",
            "the planner's error is that of one model, and not of each client's own. Sweep K in a run instead.",
        )
    if any(cell.spec.stopping for cell in plan.cells):
        raise source.error("strategies", "the planner chooses K itself. Remove `output: best`.")
    by_clock = any(cell.spec.timing.is_watched for cell in plan.cells)
    if goal.delta < LEAST_TRIALS_DELTA and not by_clock:
        try:
            rare_runs.require_estimable(plan.cells[0].spec.model_copy(update={"K": 0}), 0, "")
        except DataError as error:
            raise _too_rare(str(error)) from None
    T = scenario.T or scenario.budget[0] * scenario.budget[1]
    evaluator = Evaluator(plan.planned_cells[0], goal.delta, watcher)
    search: Search
    if by_clock:
        seconds = _most_seconds(plan, goal, evaluator)
        timed = _variant(plan, None, None, _methods(plan, tunes_H=True), seconds=seconds)
        search = TimeSearch(timed.planned_cells, seconds, evaluator)
    else:
        seconds, search = (
            None,
            BudgetSearch(_variant(plan, T, 1, _methods(plan)).planned_cells, T, goal, evaluator),
        )
    doubts = [
        rare_runs.doubt(planned.cell.spec, planned.info.description)
        for planned in search.candidates
    ]
    if goal.delta < LEAST_TRIALS_DELTA and all(doubts):
        raise _too_rare(f"further out the quantile is unknown, since {doubts[0]}")
    meeting = search.cheapest(goal.target) if goal.target else None
    choice = meeting or search.most_accurate()
    if choice.unknown:
        raise _too_rare(f"further out the quantile is unknown, since {choice.unknown}")
    chosen, warnings = _setting(choice, evaluator, goal.target), list(evaluator.quantiles.warnings)
    theory = None if by_clock else _prescribed(plan, T, evaluator)
    keys = _scenario(plan, choice, goal, evaluator)
    return Advice(
        goal,
        None if by_clock else T,
        seconds,
        evaluator.quantiles.metric.name,
        warnings,
        chosen,
        theory,
        keys,
    )


def _too_rare(reason: str) -> InputError:
    return InputError(
        f"no setting can be approved. --delta must be at least {LEAST_TRIALS_DELTA:g} here: {reason}"
    )


def _search_keys(keys: dict[str, Any]) -> dict[str, Any]:
    tune = keys.get("tune")
    return (
        {k: v for k, v in tune.items() if k in ("keys", "budget")} if isinstance(tune, dict) else {}
    )


def _variant(plan: Plan, T: int | None, K: Any, strategies: list[Any], **others: Any) -> Plan:
    keys = plan.resolved | {
        "H": None,
        "epochs": None,
        "K": K,
        "T": T,
        "strategies": strategies,
        "tune": {"metric": "loss"} | (_search_keys(plan.resolved) if K != "theory" else {}),
    }
    return make_plan(replace(plan.source, data=keys | others))


def _methods(plan: Plan, tunes_H: bool = False) -> list[dict[str, Any]]:
    """Return the scenario's distinct algorithms, without the keys that the search chooses."""
    methods: dict[str, Any] = {}
    for planned in plan.planned_cells:
        keys = planned.method.model_dump(exclude={"label", "step", "H"}, exclude_defaults=True)
        keys = planned.cell.spec.algorithm().without_budget(
            keys | {"kind": planned.method.strategy}
        )
        if planned.method.scheduler.fixed_seconds:
            keys["deadline"] = "tune"
        elif tunes_H:
            keys["H"] = "tune"
        methods.setdefault(repr(keys), keys)
    return list(methods.values())


def _most_seconds(plan: Plan, goal: Goal, evaluator: Evaluator) -> float:
    """Return the scenario's budget of time, or else the longest that one of its strategies takes."""
    scenario = plan.planned_cells[0].scenario
    if not (scenario.cost and scenario.cost.sample_seconds):
        raise plan.source.error(
            "cost",
            "needs sample_seconds, since the planner searches these strategies for the least time",
        )
    if goal.max_rounds:
        raise InputError(
            "--max-rounds: this scenario is searched for the least time. Limit that by `seconds`."
        )
    runs = (Candidate(planned, {"step": 1e-9}, 0.0) for planned in plan.planned_cells)
    return scenario.seconds or max(evaluator.costs_of(run).seconds for run in runs)


def _prescribed(plan: Plan, T: int, evaluator: Evaluator) -> Setting | None:
    if not plan.planned_cells[0].info.reference.L:
        return None
    prescribed = _variant(plan, T, "theory", [{"kind": "batched_fl", "step": "theory"}])
    (planned,) = prescribed.planned_cells
    return _setting(evaluator.confirm(planned, {"step": planned.cell.step}, rough=True), evaluator)


def _setting(found: Candidate, evaluator: Evaluator, target: float | None = None) -> Setting:
    return Setting(found, evaluator.costs_of(found), evaluator.quantiles.bound(found), target)


def _scenario(plan: Plan, choice: Candidate, goal: Goal, evaluator: Evaluator) -> dict[str, Any]:
    spec = choice.spec
    method = choice.planned.method.model_dump(exclude_defaults=True) | spec.options
    method |= {key: choice.values[key] for key in ("step", "schedule", "H") if key in choice.values}
    keys = {
        key: value for key, value in plan.resolved.items() if key not in ("H", "K", "T", "epochs")
    }
    keys |= {"seconds": spec.timing.seconds} if spec.timing.seconds else {"H": spec.H, "K": spec.K}
    keys |= {
        "strategies": [method],
        "tune": {"metric": evaluator.quantiles.metric.name},
        "trials": 2 * evaluator.trials or 1000,
        "delta": [goal.delta],
    } | ({"rare_events": True} if choice.means == "subset" else {})
    return in_order(keys) | {"description": f"The planner's choice for {plan.source.name}."}


def write_choice(advice: Advice, path: Path) -> None:
    try:
        write_atomically(path, to_yaml(strict(advice.scenario)))
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from None
