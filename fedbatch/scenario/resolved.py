"""A scenario with its defaults written out, so that it means the same under later defaults."""

from typing import Any

from fedbatch.scenario.clock import EqualSpeed
from fedbatch.scenario.migration import DEFAULTS
from fedbatch.scenario.schema import Scenario
from fedbatch.scenario.work import EvenWork
from strategies.schedulers.availability import Always

_ORDER = ("description", "M", "H", "K", "T", "seconds")
_UNWRITTEN = {
    "exclude": [],
    "categorical": [],
    "verbatim": [],
    "group": True,
    "withhold": True,
    "order": "replacement",
}


def resolved(scenario: Scenario) -> dict[str, Any]:
    """Return the scenario's keys with their defaults, but for those that have no effect on it."""
    keys = scenario.model_dump(mode="json", exclude_none=True)
    H, K = scenario.budget
    is_implied = scenario.K == "theory" or scenario.epochs or scenario.work.listed
    is_implied = is_implied or scenario.seconds or not (scenario.H or scenario.T)
    if scenario.T:  # from which a strategy may have rounds of its own
        is_implied = is_implied or any(
            each.plugins or each.spends_T for each in scenario.strategies
        )
    if not is_implied and scenario.T in (None, H * K):  # a T with samples left over stays as given
        keys |= {"H": H, "K": K}
        keys.pop("T", None)
    keys["problem_seed"] = scenario.problem.problem_seed
    tune: dict[str, Any] = {"metric": scenario.metric_name, "statistic": scenario.statistic}
    if scenario.is_tuned:
        tune |= keys["tune"] | {"trials": scenario.tuning_trials}
    else:  # for the baselines
        tune |= scenario.tune.model_dump(
            include={"trials", "keys", "budget"}, exclude_defaults=True
        )
    tune["resolution"] = list(scenario.tune.resolution)
    keys["tune"] = {key: value for key, value in tune.items() if value}
    keys["curve_trials"] = scenario.trials_on_curves
    keys["strategies"] = [
        method.model_dump(mode="json", exclude=set(method.options), exclude_none=True)
        | {"label": label}
        | method.written_out(scenario.tune)
        for method, label in zip(scenario.strategies, scenario.labels, strict=True)
    ]

    keys["baselines"] = [
        each.model_dump(mode="json", exclude_unset=True)
        if len(each.model_fields_set) > 1
        else each.kind
        for each in scenario.chosen_baselines
    ]
    if scenario.reads_rows:
        keys["data"]["missing"] = scenario.missing
        if scenario.standardize is not None:
            keys["data"]["standardize"] = scenario.standardize
    for key, default in _UNWRITTEN.items():
        if repr(keys.get("data", {}).get(key)) == repr(default):  # since 1 == True
            del keys["data"][key]
    if not scenario.data:  # these alone may stand beside a user's Datasets
        keys["data"] = {
            k: v for k, v in keys.get("data", {}).items() if k in ("order", "validation")
        }
    keys["defaults"] = DEFAULTS
    objective = scenario.objective
    keys["objective"] = {k: v for k, v in keys["objective"].items() if k not in objective.idle_keys}
    data = scenario.data
    differ = data.split.uses_heterogeneity if data else not objective.traits.brings_clients
    applies = {
        "description": scenario.description,
        "data": keys["data"],
        "heterogeneity": differ,
        "batch_size": scenario.has_rows,
        "weights": scenario.has_rows,
        "stability": scenario.population,
        "curve_trials": scenario.curve_points,
        "dropout": scenario.dropout,
        "work": scenario.work != EvenWork(),
        "speed": scenario.speed != EqualSpeed(),
        "availability": scenario.availability != Always(),
        "absent": scenario.absent,
        "rare_events": scenario.rare_events,
        "metrics": scenario.metrics,
        "baselines": keys["baselines"] or scenario.default_baselines,
        "instances": scenario.instances > 1,
    }
    return {key: value for key, value in in_order(keys).items() if applies.get(key, True)}


def in_order(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: keys[key] for key in _ORDER if key in keys} | keys
