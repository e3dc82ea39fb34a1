"""Finding a Flower strategy by its name, and seeing its arguments as scenario keys."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from flwr.serverapp import strategy as stock
from pydantic.fields import FieldInfo

from clients.support import plugins
from clients.support.errors import DataError, suggestion
from clients.support.keys import REQUIRED, Key, is_search, key
from clients.support.sections import KeyFault, is_plugin
from strategies.fedprox import FedProx
from strategies.flower.counterparts import OUR_KEYS
from strategies.flower.hosted.algorithm import OPTIONS, STEP_ARGUMENT
from strategies.optimizers import Adam, Momentum

Maker = Callable[..., stock.Strategy]
"""A Strategy's class, or a function that returns one."""

_STOCK = {name.lower(): name for name in stock.__all__ if name not in ("Result", "Strategy")}
_TYPES = {"float": float, "int": int, "bool": bool, "str": str}
_OURS = FedProx.model_fields | Adam.model_fields
_RULES = {name: _OURS[ours].metadata for name, ours in OUR_KEYS.items() if ours in _OURS} | {
    "server_learning_rate": Momentum.model_fields["server_step"].metadata,
    "server_momentum": Momentum.model_fields["server_momentum"].metadata,
    "beta": key(ge=0, lt=0.5, tune=(0, 0.49), on_request=True).metadata,
    "q": key(ge=0, tune=(0.01, 10), on_request=True).metadata,
    "fraction_train": key(gt=0, le=1, tune=(0.1, 1), on_request=True, minor=True).metadata,
    "eta_l": key(
        fixed="Flower never uses it, and the clients' step is `step`", minor=True
    ).metadata,
}
"""Flower's own arguments are bounded and tuned like the keys of ours that mean the same."""


def find(name: Any) -> tuple[str, Maker]:
    """Return a strategy's name in its right spelling, and what makes it."""
    if is_plugin(name):
        found = plugins.load(name)
        if not (
            inspect.isfunction(found)
            or (isinstance(found, type) and issubclass(found, stock.Strategy))
        ):
            raise DataError(
                f"{plugins.shown(name)} must be a subclass of flwr.serverapp.strategy.Strategy, "
                "or a function that returns an instance of one"
            )
        return name, found
    if not isinstance(name, str):
        raise KeyFault(
            "strategy", "should name a class of flwr.serverapp.strategy, or yours as file.py:Name"
        )
    if not (spelt := _STOCK.get(name.lower().replace("_", ""))):
        raise KeyFault(
            "strategy",
            f"Flower has no {name!r}. {suggestion(name, [*_STOCK.values(), 'file.py:Name'])}",
        )
    return spelt, getattr(stock, spelt)


def is_stock(code: Any) -> bool:
    return str(code.__module__).startswith("flwr.")


def may_read_loss(maker: Maker) -> bool:
    """Return whether a strategy may read the clients' losses, which cost a pass over their rows."""
    return not is_stock(maker) or not {"train_loss_key", "strategy"}.isdisjoint(
        inspect.signature(maker).parameters
    )


def keys_of(maker: Maker, given: Mapping[str, Any]) -> dict[str, Key]:
    """Return a key for each argument, by its name in a scenario. Its attribute has the argument's own case."""
    classes = getattr(maker, "__mro__", ())
    flowers = {each.name for cls in classes if is_stock(cls) for each in _parameters(cls)}
    own = inspect.signature(maker).parameters  # its `__init__` may set the others itself
    keys: dict[str, Key] = {}
    for parameter in _parameters(maker):
        name, default = parameter.name, parameter.default
        if default is parameter.empty:
            default = REQUIRED if name in own and name != STEP_ARGUMENT else None
        annotation = _type_of(parameter, given.get(name.lower()))
        # A number without a type may count something, and must then stay whole.
        metadata = key(minor=name in flowers, by_lane=annotation is float).metadata
        if name in flowers and name in own:
            metadata = _RULES.get(name, metadata)
        field = FieldInfo(annotation=annotation, default=default)
        field.metadata += metadata
        keys.setdefault(OPTIONS + name.lower(), Key(OPTIONS + name, field))
    for name in (name for name in given if OPTIONS + name not in keys):
        known = [each.removeprefix(OPTIONS) for each in keys]
        hint = suggestion(name, known) if known else "It takes none."
        raise KeyFault(("options", name), f"is no argument of {maker.__name__}. {hint}")
    return keys


def make(maker: Maker, given: Mapping[str, Any]) -> stock.Strategy:
    """Return a new strategy, given its arguments as a scenario has them."""
    arguments = {}
    for name, value in given.items():
        if name == "strategy" and isinstance(value, str):  # the one that a wrapper wraps
            arguments[name] = _with_defaults(find(value)[1])
        else:
            arguments[name] = plugins.load(value) if is_plugin(value) else copy.deepcopy(value)
    if not isinstance(made := maker(**arguments), stock.Strategy):
        raise DataError(f"{maker.__name__} returned {type(made).__name__}, and no Flower Strategy")
    return made


def _with_defaults(maker: Maker) -> stock.Strategy:
    if any(parameter.default is parameter.empty for parameter in _parameters(maker)):
        raise DataError(
            f"{maker.__name__} needs arguments, and gets none inside a wrapper. "
            "Name a function that returns the whole, as `strategy: file.py:function`."
        )
    return maker()


def _parameters(maker: Maker) -> Iterator[inspect.Parameter]:
    """Yield its named arguments, and those of its base classes where it passes `**kwargs` on."""
    is_class, seen = isinstance(maker, type), set[str]()
    classes = inspect.getmro(cast(type, maker))[:-1] if is_class else ()
    functions = (
        [vars(cls)["__init__"] for cls in classes if "__init__" in vars(cls)]
        if is_class
        else [maker]
    )
    for function in functions:
        parameters = list(inspect.signature(function).parameters.values())[is_class:]
        for parameter in parameters:
            named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if named and parameter.name not in seen:
                seen.add(parameter.name)
                yield parameter
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            return


def _type_of(parameter: inspect.Parameter, given: Any) -> Any:
    """Return an argument's type: by its annotation, or else by its default or the value given."""
    written = inspect.formatannotation(parameter.annotation).strip("'")
    written = written.removesuffix(" | None").removeprefix("Optional[").removesuffix("]")
    if written in _TYPES:
        return _TYPES[written]
    return int | float if type(parameter.default) in (int, float) or is_search(given) else Any
