"""The lines that put a strategy, with its tuned values, into a ServerApp of one's own."""

from collections.abc import Iterator
from typing import Any

import fedbatch
from clients.support.sections import is_plugin
from fedbatch.experiment.planned import PlannedCell
from fedbatch.results.summary import Row, ServerAppLines
from strategies.flower import Flower
from strategies.flower.exported.limits import why_not_exported


def server_app_lines(row: Row, planned: PlannedCell) -> ServerAppLines:
    spec, algorithm = planned.cell.spec, planned.cell.spec.algorithm()
    if reason := why_not_exported(algorithm):
        return ServerAppLines(
            label=row.label, code="", notes=[f"It cannot run in a ServerApp: {reason}."]
        )
    notes = list(_conditions(row, planned))
    if isinstance(algorithm, Flower):
        return _of_flower(row, planned, algorithm, notes)
    keys: dict[str, Any] = {"step": row.step, "H": row.H}
    if spec.schedule.kind != "constant":
        offset = {"kind": spec.schedule.kind, "offset": spec.schedule.offset}
        keys["schedule"] = spec.schedule.kind if spec.schedule.offset == 1 else offset
    keys |= spec.options | ({"weights": "uniform"} if spec.weights == "uniform" else {})
    if is_plugin(spec.kind) or algorithm.name not in fedbatch.__all__:
        made = _call("fedbatch.FlowerStrategy", keys | _nodes(row), spec.kind)
    else:
        made = _call(f"fedbatch.{algorithm.name}", keys | _nodes(row))
    code = f"import fedbatch\n\n{made}\nresult = strategy.start(grid, arrays, num_rounds={row.K})"
    follows = "The ClientApp needs @fedbatch.follow and fedbatch.batches, or else fedbatch.reply."
    return ServerAppLines(label=row.label, code=code, notes=[follows, *notes])


def _of_flower(
    row: Row, planned: PlannedCell, algorithm: Flower, notes: list[str]
) -> ServerAppLines:
    arguments, name = algorithm.arguments(row.step), algorithm.strategy.rpartition(":")[2]
    nodes = {
        key: value
        for key, value in _nodes(row).items()
        if f"options.{key}" in algorithm.option_keys
    }
    if (
        "fraction_train" in nodes and "fraction_train" in arguments
    ):  # the two draws came on top of each other
        arguments["fraction_train"] *= nodes["fraction_train"]
    imported = [] if is_plugin(algorithm.strategy) else [name]
    if isinstance(wrapped := arguments.get("strategy"), str):
        arguments["strategy"] = _Code(f"{wrapped.rpartition(':')[2]}()")
        imported += [] if is_plugin(wrapped) else [wrapped]
    imports = f"from flwr.serverapp.strategy import {', '.join(imported)}\n" * bool(imported)
    code = (
        f"from flwr.app import ConfigRecord\n{imports}\n{_call(name, nodes | arguments)}\n"
        f'config = ConfigRecord({{"lr": {row.step!r}}})\n'
        f"result = strategy.start(grid, arrays, num_rounds={row.K}, train_config=config)"
    )
    keys = {
        key: v
        for key, v in planned.cell.spec.options.items()
        if v and key not in ("strategy", "options")
    }
    keys |= (
        {}
        if planned.cell.spec.schedule.kind == "constant"
        else {"schedule": planned.cell.spec.schedule.kind}
    )
    local = (
        f"local steps with {', '.join(f'{key}={_literal(v)}' for key, v in keys.items())}"
        if keys
        else "steps of plain SGD"
    )
    own = f"The ClientApp must itself take {row.H:,} {local} in a round, "
    own += 'at the config\'s "lr" and with any "proximal-mu".'
    return ServerAppLines(label=row.label, code=code, notes=[own, *notes])


def _nodes(row: Row) -> dict[str, Any]:
    """Return the arguments under which Flower waits for all M nodes, and trains as many as the scenario did."""
    keys: dict[str, Any] = {"min_available_nodes": row.M}
    if row.participants < row.M:
        share = row.participants / row.M
        is_exact = int(row.M * share) == row.participants  # Flower rounds down
        keys["fraction_train"] = share if is_exact else (row.participants + 0.5) / row.M
    keys |= {"min_train_nodes": 1} if row.participants == 1 else {}
    return keys | ({"min_evaluate_nodes": 1} if row.M == 1 else {})


def _conditions(row: Row, planned: PlannedCell) -> Iterator[str]:
    """Yield what the values depend on, and the lines cannot set."""
    scenario, preparation = planned.scenario, planned.info.preparation
    batches = (
        "all of a node's rows"
        if scenario.batch_size == "full"
        else f"a batch of {scenario.batch_size}"
    )
    if scenario.has_rows:
        yield f"Each of the H samples was {batches}, so the app's must be too."
    if preparation and preparation.standardized:
        yield "The features were standardized, and the step suits no others."
    if ridge := scenario.objective.traits.ridge:
        yield f"The loss included {ridge:g}/2 times the squared norm of the weights."
    if row.output != "last":
        yield "The score is that of an averaged model, and Flower returns the last one."
    if planned.cell.spec.counts(planned.info.description) is not None:
        yield "The clients' work was unequal, and here every node draws H samples."


class _Code(str):
    """Text that stands in the lines as it is."""


def _call(function: str, keys: dict[str, Any], *first: Any) -> str:
    given = [*map(_literal, first), *(f"{name}={_literal(value)}" for name, value in keys.items())]
    return f"strategy = {function}(\n{''.join(f'    {each},{chr(10)}' for each in given)})"


def _literal(value: Any) -> str:
    """Return a value as Python. A user's class goes by its name, for the user to import."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name!r}: {_literal(each)}' for name, each in value.items())}}}"
    if isinstance(value, _Code) or is_plugin(value):
        return value.rpartition(":")[2]
    return 'float("inf")' if value == float("inf") else repr(value)
