"""What a search tried and chose, for the summary."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from clients.solvers import LocalSGD
from fedbatch.analysis.costs import whole
from fedbatch.analysis.measured import Measured
from fedbatch.tuning.heat import Tried
from fedbatch.tuning.search import Axis, Configuration, Search
from strategies.optimizers import Momentum

_BINS = 24
_NEGLIGIBLE = 0.05
_MOST_NOTCH = 0.5
"""A neighbour that diverges says nothing of what lies between, so it counts as twice the error."""


def tuning_record(cell: Measured) -> dict[str, Any] | None:
    search, tuning, chosen = cell.planned.cell.search, cell.done.tuning, cell.done.tuned
    if not (search and tuning):
        return None
    tried = [replace(each, score=_as_reported(cell, search, each)) for each in tuning.tried]
    keys = {
        axis.name: _sensitivity(axis, tried, chosen, len(search.axes) == 1) for axis in search.axes
    }
    steps = keys.get("step", {"values": [], "scores": [], "on_edge": False})
    costs = tuning.costs
    return {
        "steps": steps["values"],
        "scores": steps["scores"],
        "on_edge": steps["on_edge"],
        "keys": keys,
        "metric": cell.metric
        if cell.planned.cell.metric == cell.planned.metric
        else cell.planned.cell.metric,
        "resolution": _resolution(tried, chosen, search.axes),
        "trials": max(each.trials for each in tried),
        "budget": search.budget,
        "runs": tuning.runs,
        "samples": whole(costs.samples),
        "bytes": whole(costs.bytes_up + costs.bytes_down),
        "rounds": tuning.stages * cell.planned.cell.spec.K,  # a stage's runs share their rounds
    }


def _as_reported(cell: Measured, search: Search, tried: Tried) -> float:
    """Return a score as an excess, over the optima of the instances that it was measured on."""
    if cell.metric == cell.planned.metric:
        return tried.score
    seen = cell.planned.infos[: search.instances_seen(tried.trials)]
    least = [
        info.reference.optimum if cell.planned.metric == "loss" else info.reference.risk
        for info in seen
    ]
    return max(tried.score - float(np.mean(np.array(least, float))), 0.0)


def _sensitivity(
    axis: Axis, tried: list[Tried], chosen: Configuration, alone: bool
) -> dict[str, Any]:
    """Return the best score found near each value of a key, whatever the other keys were."""
    best: dict[Any, Tried] = {}
    bin_width = 0 if alone or axis.grid else np.ptp(axis.ends) / _BINS
    for each in sorted(tried, key=lambda each: (each.values != chosen, each.score)):
        place = axis.place(each.values[axis.name])
        best.setdefault(round(place / bin_width) if bin_width else place, each)
    kept = [best[place] for place in sorted(best)]
    return {
        "values": [each.values[axis.name] for each in kept],
        "scores": [each.score for each in kept],
        "trials": [each.trials for each in kept],
        "on_edge": axis.is_edge(chosen[axis.name], [each.values[axis.name] for each in tried]),
    }


def _resolution(tried: list[Tried], chosen: Configuration, axes: list[Axis]) -> float:
    """Return the share of its error that a longer search might have taken off.

    That is what another finalist could gain within the noise of tuning's trials, or else what could
    lie between the chosen values and their neighbours.
    """
    most = max(each.trials for each in tried)
    best = next(each for each in tried if each.values == chosen and each.trials == most)
    others = [each for each in tried if each.trials == most and each.values != chosen]
    if not (others and 0 < abs(best.score) < math.inf):
        return 0.0
    by_chance = max(best.score - each.score + 2 * best.gap_error(each) for each in others)
    if all(axis.grid for axis in axes):
        return min(max(by_chance / abs(best.score), 0.0), 1.0)

    def distance(each: Tried) -> float:
        return math.hypot(*(a.place(each.values[a.name]) - a.place(chosen[a.name]) for a in axes))

    worst = max(each.score for each in sorted(others, key=distance)[: 2 * len(axes)])
    between = 1 - (1 + max(worst - best.score, 0) / abs(best.score)) ** -0.5
    return min(max(by_chance / abs(best.score), min(between, _MOST_NOTCH)), 1.0)


def untuned_keys(cell: Measured) -> list[str]:
    """Return the keys that define a method and were not searched: for a user's, any number of its own."""
    blueprint = cell.planned.method.blueprint
    own = [
        name
        for name, key in blueprint.keys.items()
        if key.number_type
        and not (key.rules.tune or key.rules.fixed)
        and cell.planned.method.plugins
    ]
    return [name for name in ("step", *blueprint.defining, *own) if name not in cell.done.tuned]


def became(cell: Measured) -> str | None:
    """Return the simpler method that tuning has turned this one into, if it has."""
    spec, tuned = cell.planned.cell.spec, cell.done.tuned
    algorithm, reach = spec.algorithm(), cell.done.step * spec.H
    server, L = algorithm.server, cell.planned.info.reference.L
    if (
        "server_momentum" in tuned
        and isinstance(server, Momentum)
        and server.server_momentum < _NEGLIGIBLE
    ):
        if algorithm.solver.sends_gradient:
            return "Batched FL, since it has next to no momentum"
        if isinstance(algorithm.solver, LocalSGD) and abs(server.server_step - 1) < 2 * _NEGLIGIBLE:
            return "FedAvg, since its server has next to no momentum"
    if tuned.get("prox", math.inf) * reach < _NEGLIGIBLE:
        return "FedAvg, since its pull is too weak to matter"
    local = {"step", "server_step"} <= tuned.keys() and isinstance(algorithm.solver, LocalSGD)
    if local and spec.H > 1 and L and reach * L < 2 * _NEGLIGIBLE:
        return f"Batched FL with {server.name} on the server, since its local steps hardly leave x"
    return None
