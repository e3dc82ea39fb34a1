"""The planner's answer: a choice, the theorem's prescription beside it, and a scenario to run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fedbatch.base.errors import RunError
from fedbatch.base.files import write_atomically
from fedbatch.base.numbers import byte_size, counted, duration, percent, short, strict
from fedbatch.base.progress import Watcher
from fedbatch.base.yaml_text import to_yaml
from fedbatch.planner.search import BudgetSearch, Goal
from fedbatch.planner.trials import Bench, Candidate
from fedbatch.results.table import tuned_text
from fedbatch.scenario.source import Source
from fedbatch.study.plan import Plan, make_plan
from fedbatch.study.planned import PlannedCell
from strategies.aggregators import Private


def advise(source: Source, goal: Goal, watcher: Watcher) -> dict[str, Any]:
    if source.data.get("sweep"):
        raise source.error(
            "sweep", "the planner searches H and K itself. Remove it, with --set sweep=null."
        )
    plan = make_plan(source)
    scenario = plan.planned_cells[0].scenario
    if isinstance(scenario.work, tuple):
        raise source.error(
            "work", "the planner searches H itself, so it takes no list. Use by_size or lognormal."
        )
    if any(isinstance(cell.spec.algorithm().aggregator, Private) for cell in plan.cells):
        raise source.error(
            "strategies", "the planner searches K, on which ε depends. Sweep K in a run instead."
        )
    T = scenario.T or scenario.budget[0] * scenario.budget[1]
    bench = Bench(plan.planned_cells[0], goal.delta, watcher)
    search = BudgetSearch(_candidates(plan, T), T, goal, bench)
    meeting = search.cheapest(goal.target) if goal.target else None
    choice = meeting or search.most_accurate()
    return strict(
        {
            **vars(goal),
            "T": T,
            "metric": bench.metric,
            "trials": choice.trials,
            "reached": choice.high <= goal.target if goal.target else None,
            "choice": _described(choice, bench),
            "theory": _prescribed(plan, T, bench),
            "scenario": _scenario(plan, choice, goal, 2 * bench.trials),
        }
    )


def _variant(plan: Plan, T: int, K: Any, strategies: list[Any]) -> Plan:
    keys = plan.resolved | {
        "H": None,
        "epochs": None,
        "K": K,
        "T": T,
        "strategies": strategies,
        "tune": {
            key: value
            for key, value in (plan.resolved.get("tune") or {}).items()
            if key in ("keys", "budget")
        }
        if K != "theory"
        else None,
    }
    return make_plan(replace(plan.source, data=keys))


def _candidates(plan: Plan, T: int) -> list[PlannedCell]:
    """The scenario's distinct algorithms. Their steps and how often they sync are the search's."""
    methods: dict[str, Any] = {}
    for planned in plan.planned_cells:
        keys = planned.method.model_dump(
            exclude={"label", "step", "sync_every"}, exclude_defaults=True
        )
        keys["kind"] = planned.method.strategy
        if keys["kind"] == "minibatch" and not keys.get("pooled"):
            keys["kind"] = "batched_fl"
        methods.setdefault(repr(keys), keys)
    return _variant(plan, T, 1, list(methods.values())).planned_cells


def _prescribed(plan: Plan, T: int, bench: Bench) -> dict[str, Any] | None:
    if not plan.planned_cells[0].info.reference.L:
        return None
    (planned,) = _variant(
        plan, T, "theory", [{"kind": "batched_fl", "step": "theory"}]
    ).planned_cells
    assert isinstance(planned.cell.step, float)
    return _described(bench.confirm(planned, {"step": planned.cell.step}), bench)


def _described(setting: Candidate, bench: Bench) -> dict[str, Any]:
    spec = setting.planned.cell.spec
    named = {"strategy": spec.kind, "label": setting.planned.label, "H": spec.H, "K": spec.K}
    tail = {"value": setting.value, "low": setting.low, "high": setting.high}
    return named | {
        "step": setting.values["step"],
        "tuned": setting.values,
        **bench.costs(setting.planned),
        "quantile": tail,
        "trials": setting.trials,
    }


def _scenario(plan: Plan, choice: Candidate, goal: Goal, trials: int) -> dict[str, Any]:
    spec = choice.planned.cell.spec
    method = (
        choice.planned.method.model_dump(exclude_defaults=True)
        | spec.with_values(choice.values).options
    )
    method |= {key: choice.values[key] for key in ("step", "schedule") if key in choice.values}
    keys = {
        key: value for key, value in plan.resolved.items() if key not in ("T", "epochs", "tune")
    }
    keys |= {
        "H": spec.H,
        "K": spec.K,
        "strategies": [method],
        "trials": trials,
        "delta": [goal.delta],
    }
    return keys | {"description": f"The planner's choice for {plan.source.name}."}


def describe(advice: dict[str, Any]) -> str:
    chance = f"with probability {percent(1 - advice['delta'])}"
    budget = f"T = {advice['T']:,}" + (
        f" and {counted(advice['max_rounds'], 'round')}" if advice["max_rounds"] else ""
    )
    if advice["reached"]:
        opening = f"The cheapest setting found with {advice['metric']} below {short(advice['target'])} {chance}:"
    elif advice["target"]:
        opening = (
            f"No setting within {budget} reaches {advice['metric']} {short(advice['target'])} {chance}. "
            "The best found:"
        )
    else:
        opening = f"The setting found with the least {advice['metric']} {chance}, within {budget}:"
    lines = [opening, *_lines(advice["choice"], advice)]
    if advice["theory"]:
        lines += ["The theorem prescribes:", *_lines(advice["theory"], advice)]
    return "\n".join(lines)


def _lines(setting: dict[str, Any], advice: dict[str, Any]) -> list[str]:
    tail = setting["quantile"]
    costs = [
        counted(setting["rounds"], "round"),
        counted(round(setting["samples"]), "sample"),
        byte_size(setting["bytes"]),
    ]
    if setting["seconds"] is not None:
        costs.append(duration(setting["seconds"]))
    return [
        f"  {setting['label']} with H = {setting['H']:,}, K = {setting['K']:,} and {tuned_text(setting['tuned'])}",
        f"  {percent(1 - advice['delta'])} quantile {short(tail['value'])} "
        f"[{short(tail['low'])}, {short(tail['high'])}], on {setting['trials']:,} fresh trials",
        f"  cost: {', '.join(costs)}",
    ]


def write_choice(advice: dict[str, Any], path: Path) -> None:
    try:
        write_atomically(path, to_yaml(advice["scenario"]))
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from None
