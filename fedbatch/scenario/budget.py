"""The checks of a scenario's budget, and of the keys that model time."""

from typing import TYPE_CHECKING

from clients.support.sections import KeyFault
from clients.support.streams import MAX_SAMPLE_INDEX
from fedbatch.scenario.methods import Method

if TYPE_CHECKING:
    from fedbatch.scenario.schema import Scenario

_NEEDS_COST = (
    "needs `cost`, which says how long a turn takes, as in {round_seconds: 1, sample_seconds: 0.01}"
)


def check_budget(scenario: "Scenario") -> None:
    if scenario.epochs and (scenario.H or not scenario.has_rows):
        raise KeyFault("epochs", "stands in for H, and needs data. Give H or epochs.")
    if scenario.work.listed and (scenario.H or scenario.epochs):
        raise KeyFault("work", "a list of sample counts stands in for H. Remove one of them.")
    _check_clock(scenario)
    _check_counts(scenario)


def _check_clock(scenario: "Scenario") -> None:
    cost = scenario.cost
    if scenario.seconds and not cost:
        raise KeyFault("seconds", _NEEDS_COST)
    if scenario.seconds and (key := "K" if scenario.K else "T" if scenario.T else None):
        raise KeyFault("seconds", f"is a budget in place of K or T. Remove {key}, or else seconds.")
    if scenario.availability.online_share < 1 and not cost:
        raise KeyFault("availability", _NEEDS_COST)
    if cost and not cost.sample_seconds:
        scenario.refuse(["speed"], "without cost.sample_seconds")


def _check_counts(scenario: "Scenario") -> None:
    given = ["H"] * scenario.gives_H + [key for key in "KT" if getattr(scenario, key)]
    if scenario.K == "theory" and given != ["K", "T"]:
        raise KeyFault("K", "theory splits a budget into H and K: give T, and no H")
    needs_H = not all(method.may_set_samples for method in scenario.strategies)
    if scenario.seconds:
        if needs_H and not given:
            raise KeyFault(
                "H", "is required beside seconds, unless each strategy has its own H or a deadline"
            )
    elif len(given) < 2 and (needs_H or given in ([], ["H"])):
        raise KeyFault(
            given[0] if given else "H",
            "give two of H (samples a round), K (rounds) and T (samples a client, K·H)",
        )
    H, K = scenario.budget
    if len(given) == 3 and scenario.T != H * K:
        if scenario.epochs:
            raise KeyFault("epochs", "stands in for H, so give K or T, and not both")
        raise KeyFault(
            "T", f"is {scenario.T}, but H·K is {H}·{K} = {H * K}. Give two of the three."
        )
    if not H * K:
        raise KeyFault(given[0], f"cannot exceed T ({scenario.T})")
    if H * K > MAX_SAMPLE_INDEX:
        raise KeyFault(given[0], f"the limit is {MAX_SAMPLE_INDEX:,} samples in one stream")


def check_speed(scenario: "Scenario") -> None:
    """Like `check_method`, this loads users' code, and so waits until a run is planned."""
    if not (scenario.cost or any(each.scheduler.traits.added_by for each in scenario.strategies)):
        scenario.refuse(["speed"], "without `cost`, which says how long a sample takes")


def check_method(scenario: "Scenario", method: Method) -> None:
    """Raise `KeyFault` if a strategy's keys do not fit the scenario's budget."""
    scheduler = method.scheduler
    has_deadline = bool(scheduler.fixed_seconds)
    if method.H and "h" in method.assembly.algorithm.scenario_keys:
        raise KeyFault(
            "H", "is the strategy's samples in a round, and its class has a key h too. Rename that."
        )
    if not (method.sets_samples or scenario.gives_H or (scenario.K and scenario.T)):
        raise KeyFault((), "needs an H, of its own or the scenario's")
    if scenario.T and scheduler.is_asynchronous and scenario.availability.online_share < 1:
        raise KeyFault(
            "buffer",
            "cannot share a budget of T equally when clients go offline. Give `seconds` in its place.",
        )
    if scenario.T and has_deadline and scenario.instances > 1 and scenario.speed.is_random:
        raise KeyFault(
            "deadline",
            "gives each instance other samples, so T cannot be kept. Give `seconds` in its place.",
        )
    if has_deadline and not scenario.cost:
        raise KeyFault("deadline", _NEEDS_COST)
    if has_deadline and scenario.cost and not scenario.cost.sample_seconds:
        raise KeyFault("deadline", "needs cost.sample_seconds, or any number of samples would fit")
    setters = ["H"] * bool(method.H) + ["deadline"] * has_deadline
    setters += ["sync_every"] * bool(method.option("sync_every"))
    if len(setters) > 1:
        raise KeyFault(
            setters[0], f"cannot go with {setters[1]}, since each sets the samples in a round"
        )
    if method.H and scenario.work.listed:
        raise KeyFault("H", "cannot go with a list in `work`, which gives each client's samples")
    if key := method.tuned_turn_key:
        if not (scenario.seconds or scenario.T):
            raise KeyFault(
                key,
                "can be tuned only under a budget of T or seconds. With K rounds, more samples cost nothing.",
            )
        if scenario.seconds and scenario.cost and not scenario.cost.sample_seconds:
            raise KeyFault(
                key, "can be tuned only with cost.sample_seconds, or more samples cost nothing"
            )
    if method.theorem and (scenario.seconds or method.sets_samples or scheduler.traits.added_by):
        raise KeyFault(
            "step", "this theorem is for the scenario's H and K, in rounds that wait for all"
        )
