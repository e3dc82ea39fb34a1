"""What a search tried and chose, for the summary."""

import math
from typing import Any

import numpy as np

from clients.solvers import LocalSGD
from fedbatch.analysis.costs import whole
from fedbatch.analysis.measured import Measured
from fedbatch.study.search import Axis
from fedbatch.study.tuning import Tried
from strategies.optimizers import Momentum

_BINS = 24
_NEGLIGIBLE = 0.05


def tuning_record(cell: Measured) -> dict[str, Any] | None:
    search, tuning, chosen = cell.planned.cell.search, cell.done.tuning, cell.done.tuned
    if not (search and tuning):
        return None
    tried = [Tried(each.values, _as_reported(cell, each), each.trials) for each in tuning.tried]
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
        "metric": cell.metric if search.metric == cell.planned.metric else search.metric,
        "resolution": _resolution(tried, chosen, search.axes),
        "trials": max(each.trials for each in tried),
        "budget": search.budget,
        "runs": tuning.runs,
        "samples": whole(costs.samples),
        "bytes": whole(costs.bytes_up + costs.bytes_down),
        "rounds": tuning.stages * cell.planned.cell.spec.K,  # a stage's runs share their rounds
    }


def _as_reported(cell: Measured, tried: Tried) -> float:
    """Return a score as an excess, over the optima of the instances that it was measured on."""
    search = cell.planned.cell.search
    assert search
    if cell.metric == cell.planned.metric:
        return tried.score
    seen = cell.planned.infos[: max(tried.trials // search.fewest_trials, 1)]
    least = [
        info.reference.optimum if search.metric == "loss" else info.reference.risk for info in seen
    ]
    return max(tried.score - float(np.mean(np.array(least, float))), 0.0)


def _sensitivity(
    axis: Axis, tried: list[Tried], chosen: dict[str, Any], alone: bool
) -> dict[str, Any]:
    """Return the best score found near each value of a key, whatever the other keys were."""
    best: dict[Any, Tried] = {}
    for each in sorted(tried, key=lambda each: (each.values != chosen, each.score)):
        position = axis.position(each.values[axis.name])
        best.setdefault(position if alone or axis.grid else round(position * _BINS), each)
    kept = [best[place] for place in sorted(best)]
    return {
        "values": [each.values[axis.name] for each in kept],
        "scores": [each.score for each in kept],
        "trials": [each.trials for each in kept],
        "on_edge": axis.is_edge(chosen[axis.name]),
    }


def _resolution(tried: list[Tried], chosen: dict[str, Any], axes: list[Axis]) -> float:
    """Return the share of the score that the search's last notch is worth. A grid leaves none open.

    A neighbour that diverges says nothing of what lies between, so it is capped at a factor of two.
    """
    if all(axis.grid for axis in axes):
        return 0.0
    most = max(each.trials for each in tried)
    finalists = [each for each in tried if each.trials == most]
    finalists.sort(key=lambda each: each.score if len(axes) > 1 else each.values[axes[0].name])
    place = next(i for i, each in enumerate(finalists) if each.values == chosen)
    worst = max(each.score for each in finalists[max(place - 1, 0) : place + 2])
    return (
        min((worst - finalists[place].score) / abs(worst), 0.5)
        if 0 < abs(worst) < math.inf
        else 0.5
    )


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
