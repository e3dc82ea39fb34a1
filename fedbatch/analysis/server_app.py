"""The lines that put a strategy, with its tuned values, into a ServerApp of one's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clients.support.plugins import references
from clients.support.sections import is_plugin
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.planned import PlannedCell
from fedbatch.results.summary import Row, ServerAppLines
from strategies.flower import Flower
from strategies.flower.counterparts import (
    NAMED_STRATEGIES,
    ONLY_AVERAGING,
    OUR_KEYS,
    SERVER_OPTIMIZERS,
)
from strategies.flower.exported.limits import why_not_exported
from strategies.flower.hosted.algorithm import OPTIONS

_FOLLOWS = "The ClientApp needs @fedbatch.follow and fedbatch.batches, or else fedbatch.reply."
_SAME_METHOD = (
    "This is the same method as fedbatch has it. Flower's own class would step the model's buffers too, "
    "which the scenario did not, and can make BatchNorm's variances negative."
)
_SPOILS_BUFFERS = (
    "In an app it would not be the method that was measured: it would change the model's buffers too, "
    "which the scenario averaged. Use a model without them, as with GroupNorm."
)
_BUFFERS_APART = (
    "In the scenario, the model's buffers were averaged apart from the strategy. In an app it gets them too, "
    "so make sure that it only averages them."
)


def server_app_lines(row: Row, planned: PlannedCell) -> ServerAppLines:
    spec, algorithm = planned.cell.spec, planned.cell.spec.algorithm()
    if isinstance(algorithm, Flower):
        lines = _of_hosted(algorithm, row, planned)
    elif reason := why_not_exported(algorithm):
        return ServerAppLines(
            label=row.label, code="", notes=[f"It cannot run in a ServerApp: {reason}."]
        )
    else:
        is_named = not is_plugin(spec.kind) and algorithm.name in NAMED_STRATEGIES
        code = _of_ours(algorithm.name if is_named else None, spec.options, row, spec)
        lines = ServerAppLines(label=row.label, code=code, notes=[_FOLLOWS])
    imports = "".join(map(_import_of, dict.fromkeys(references([spec.kind, spec.given]))))
    return lines.replace(
        code=imports + lines.code,
        in_our_class=lines.in_our_class and imports + lines.in_our_class,
        notes=[*lines.notes, *_conditions(row, planned)],
    )


def _of_hosted(algorithm: Flower, row: Row, planned: PlannedCell) -> ServerAppLines:
    """Return Flower's own lines, and those of our class where we have the same method."""
    spec, ours = planned.cell.spec, ""
    steps_buffers = (
        planned.info.description.has_buffers and algorithm.strategy not in ONLY_AVERAGING
    )
    if algorithm.strategy in SERVER_OPTIMIZERS:
        name = "FedProx" if algorithm.strategy == "FedProx" else "FedAvg"
        ours = _of_ours(name, _in_our_keys(algorithm, row, spec), row, spec)
        if steps_buffers:
            return ServerAppLines(label=row.label, code=ours, notes=[_SAME_METHOD, _FOLLOWS])
    if steps_buffers and not is_plugin(algorithm.strategy):
        return ServerAppLines(label=row.label, code="", notes=[_SPOILS_BUFFERS])
    notes = [
        _own_training(row, spec),
        *_flowers_weights(planned),
        *[_BUFFERS_APART] * steps_buffers,
    ]
    return ServerAppLines(
        label=row.label, code=_of_flower(algorithm, row), notes=notes, in_our_class=ours
    )


def _of_ours(name: str | None, options: dict[str, Any], row: Row, spec: RunSpec) -> str:
    keys: dict[str, Any] = {"step": row.step, "H": row.H}
    if (schedule := spec.schedule).kind != "constant":
        whole = {"kind": schedule.kind, "offset": schedule.offset}
        keys["schedule"] = schedule.kind if schedule.offset == 1 else whole
    if spec.weights == "uniform":
        keys["weights"] = "uniform"
    keys = _with_nodes(keys | options, row)
    made = (
        _call(f"fedbatch.{name}", keys)
        if name
        else _call("fedbatch.FlowerStrategy", keys, spec.kind)
    )
    return f"import fedbatch\n\n{made}\nresult = strategy.start(grid, arrays, num_rounds={row.K})"


def _in_our_keys(algorithm: Flower, row: Row, spec: RunSpec) -> dict[str, Any]:
    """Return the keys under which our FedAvg or FedProx is this strategy."""
    keys = _of_clients(spec)
    if (optimizer := SERVER_OPTIMIZERS[algorithm.strategy]) != "sgd":
        keys["server_optimizer"] = optimizer
    for name, ours in OUR_KEYS.items():
        if OPTIONS + name in algorithm.option_keys and ours != "step":
            keys[ours] = algorithm.key_values[OPTIONS + name]
    return keys | {
        name: v for name, v in algorithm.arguments(row.step).items() if name not in OUR_KEYS
    }


def _of_flower(algorithm: Flower, row: Row) -> str:
    given = algorithm.arguments(row.step)
    keys = {
        n: v
        for n, v in _with_nodes(given, row).items()
        if n in given or OPTIONS + n in algorithm.option_keys
    }
    named = [algorithm.strategy]
    if isinstance(wrapped := keys.get("strategy"), str):
        keys["strategy"] = _Code(f"{wrapped.rpartition(':')[2]}()")
        named.append(wrapped)
    stock = ", ".join(name for name in named if not is_plugin(name))
    return (
        "from flwr.app import ConfigRecord\n"
        + f"from flwr.serverapp.strategy import {stock}\n" * bool(stock)
        + f"\n{_call(algorithm.strategy.rpartition(':')[2], keys)}\n"
        f'config = ConfigRecord({{"lr": {row.step!r}}})\n'
        f"result = strategy.start(grid, arrays, num_rounds={row.K}, train_config=config)"
    )


def _of_clients(spec: RunSpec) -> dict[str, Any]:
    """Return the keys of a Flower strategy's clients, but for a momentum of 0."""
    keys = {name: v for name, v in spec.options.items() if name not in ("strategy", "options")}
    return {name: v for name, v in keys.items() if v or name != "momentum"}


def _own_training(row: Row, spec: RunSpec) -> str:
    keys = _of_clients(spec)
    if spec.schedule.kind != "constant":
        keys["schedule"] = spec.schedule.kind
    how = " and ".join(f"{name} {_literal(value)}" for name, value in keys.items())
    steps = f"local steps with {how}" if keys else "steps of plain SGD"
    return (
        f"Under this strategy, fedbatch.follow changes nothing, so the ClientApp must itself take {row.H:,} {steps} "
        'in a round. It must act on the config\'s "lr", and on any "proximal-mu".'
    )


def _flowers_weights(planned: PlannedCell) -> Iterator[str]:
    """Yield how Flower would weigh unequal nodes otherwise than the scenario did."""
    spec, rows = planned.cell.spec, planned.info.description.rows
    if rows.min() == rows.max():
        return
    if spec.weights == "uniform":
        yield 'The clients counted alike, so every node must report the same "num-examples".'
    elif spec.participants < len(rows) and not spec.sampler.present_stand_for_all:
        yield "The scenario drew clients without a bias. Flower draws them evenly, which favours small ones."


def _import_of(reference: str) -> str:
    file, _, name = reference.rpartition(":")
    module = Path(file).stem
    return (
        f"from {module} import {name}\n"
        if module.isidentifier()
        else f"# Import your own {name} here.\n"
    )


def _with_nodes(given: dict[str, Any], row: Row) -> dict[str, Any]:
    """Add the arguments under which Flower waits for all M nodes, and trains as many as the scenario did."""
    keys: dict[str, Any] = {"min_available_nodes": row.M}
    if row.participants == 1:
        keys["min_train_nodes"] = 1
    if row.M == 1:
        keys["min_evaluate_nodes"] = 1
    keys = given | {name: value for name, value in keys.items() if name not in given}
    if row.participants < row.M:
        share = row.participants / row.M
        if int(row.M * share) < row.participants:  # Flower rounds down
            share = (row.participants + 0.5) / row.M
        keys["fraction_train"] = share * given.get("fraction_train", 1)
    return keys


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
        yield "The features were standardized, so standardize yours too, or the step will not suit them."
    if ridge := scenario.objective.traits.ridge:
        yield f"The loss included {ridge:g}/2 times the squared norm of the weights."
    if row.output != "last":
        model = "the best round's model" if row.output == "best" else "an averaged model"
        yield f"The score is that of {model}, and Flower returns the last one."
    if planned.cell.spec.counts(planned.info.description) is not None:
        yield "The clients' work was unequal, and here every node draws H samples."


class _Code(str):
    """Text that stands in the lines as it is."""


def _call(function: str, keys: dict[str, Any], *first: Any) -> str:
    given = [*map(_literal, first), *(f"{name}={_literal(value)}" for name, value in keys.items())]
    return f"strategy = {function}(\n{''.join(f'    {each},{chr(10)}' for each in given)})"


def _literal(value: Any) -> str:
    """Return a value as Python. A user's class goes by its name."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name!r}: {_literal(each)}' for name, each in value.items())}}}"
    if isinstance(value, _Code) or is_plugin(value):
        return value.rpartition(":")[2]
    return 'float("inf")' if value == float("inf") else repr(value)
