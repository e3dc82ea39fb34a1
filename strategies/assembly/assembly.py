"""Sorting a strategy's flat keys into the parts that own them."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from pydantic import ValidationError

from clients.support import plugins
from clients.support.errors import DataError, suggestion
from clients.support.keys import REQUIRED, Tuned
from clients.support.parts import Part
from clients.support.sections import KeyFault, is_plugin
from strategies import ALIASES, built_in
from strategies.algorithm import Algorithm
from strategies.assembly.places import ADDITIONS, CHOICES, Place, addition
from strategies.baselines import BASELINES, PROBES


@dataclass(frozen=True)
class Assembly:
    """A strategy's algorithm, and what its scenario said of it.

    A key goes by its name in the results, such as `prox` or `compress.share`.
    """

    algorithm: Algorithm
    """The algorithm, in which a key that is to be tuned has some value of its search."""
    defaults: dict[str, Any]
    """The value that each key has if the scenario gives none. Those of the kind itself come first."""
    picked: dict[str, str]
    """The kind that each of the keys such as `aggregate` names."""
    given: dict[str, Any]
    """The other keys as their types, and those that are to be tuned as they were written."""
    searches: dict[str, Tuned[Any]]

    @property
    def usual(self) -> dict[str, Any]:
        """The defaults that are worth writing out."""
        keys = self.algorithm.scenario_keys
        return {
            name: value
            for name, value in self.defaults.items()
            if not keys[name].rules.minor and value is not None and value is not REQUIRED
        }

    def searched(self, defining: bool) -> dict[str, Tuned[Any]]:
        """Return the keys to be tuned: those asked for, and if `defining`, the unset that define it."""
        keys, found = self.algorithm.scenario_keys, dict[str, Any](self.searches)
        for name in set(self.algorithm.defining_keys) - self.given.keys() if defining else ():
            found[name] = keys[name].search("tune", self.defaults[name])
        # The search's path follows this order, so it must not be the one in which they were written.
        return {name: found[name] for name in self.defaults if name in found}

    def written(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return these values and the picked parts as a scenario has them."""
        options: dict[str, Any] = dict(self.picked)
        for name, value in values.items():
            head, dot, inner = name.partition(".")
            if dot:
                section = options.get(head, {})
                value = ({"kind": section} if isinstance(section, str) else section) | {
                    inner: value
                }
            options[head] = value
        return options


def assemble(kind: str, options: Mapping[str, Any]) -> Assembly:
    """Return the algorithm of a strategy's kind and keys. A `KeyFault` names the first that is wrong."""
    given = {name.lower(): value for name, value in options.items() if value is not None}
    algorithm, picked, brought = _with_parts(load(kind).for_keys(given), kind, given)
    keys, usual = algorithm.scenario_keys, algorithm.key_values
    defaults = {name: v for name, v in usual.items() if name not in brought}
    defaults |= {name: usual[name] for name in brought if name in usual}
    beside = {name.partition(".")[2]: name for name in keys if "." in name}  # as `k` may `compress`
    read, searches, values = {}, {}, {}
    for written, value in given.items():
        if (name := written if written in keys else beside.get(written)) is None:
            raise KeyFault(written, _unknown(written, algorithm, kind))
        with _under(name):
            if search := keys[name].search(value, defaults[name]):
                read[name], searches[name] = value, search
                values[name] = (search.grid or search.range or ())[-1]
            else:
                read[name] = values[name] = keys[name].check(value)
    for name, default in defaults.items():
        if default is REQUIRED and name not in read:
            raise KeyFault(name, "is required")
    return Assembly(algorithm.with_values(values), defaults, picked, read, searches)


def load(kind: str) -> Algorithm:
    """Return a built-in or a user's algorithm, with its defaults."""
    ours = built_in() | BASELINES | PROBES
    found = plugins.load(kind) if is_plugin(kind) else ours[ALIASES.get(kind, kind)]
    if isinstance(found, Algorithm):
        return found
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise DataError(f"{plugins.shown(kind)} must be a subclass of fedbatch.Algorithm")
    try:
        return _without_strays(found())
    except ValidationError as errors:
        first = errors.errors()[0]
        raise DataError(
            f"the {first['loc'][0]} of {plugins.shown(kind)} must be an instance of "
            f"fedbatch.{first.get('ctx', {}).get('class_name', 'parts')}, not {first['input']!r}"
        ) from None


def _without_strays(algorithm: Algorithm) -> Algorithm:
    """Refuse a part under a name that is no place, where no method of the class could use it."""
    classes = takewhile(
        lambda cls: cls not in (Algorithm, *built_in().values()), type(algorithm).__mro__
    )
    own = {name: value for cls in classes for name, value in vars(cls).items()}
    if any(inspect.isfunction(value) and not name.startswith("__") for name, value in own.items()):
        return algorithm
    for name, value in own.items():
        if isinstance(value, Part) and not any(type(value) is type(p) for p in algorithm.parts):
            raise DataError(
                f"{algorithm.name}.{name} would never run. "
                "Name it sampler, solver, uploads, aggregator, server or personal."
            )
    return algorithm


def _with_parts(
    algorithm: Algorithm, kind: str, given: dict[str, Any]
) -> tuple[Algorithm, dict[str, str], list[str]]:
    """Return the algorithm with the parts that the keys pick or add, their kinds and their keys.

    In `given`, such a key makes way for the keys that stand under it.
    """
    picked, own = {}, algorithm.scenario_keys
    brought = {name: [name] for name in ADDITIONS if name not in own}

    def put(name: str, place: Place, part: Part, keys: dict[str, Any], prefix: str) -> Algorithm:
        current = getattr(algorithm, place.field)
        if type(part) is type(current):  # it keeps the defaults that the algorithm gave it
            part = current
        elif reason := algorithm.refusal(part.refused_as or name):
            raise KeyFault(name, f"makes no sense for {kind.rpartition(':')[2]}: {reason}.")
        given.update({prefix + n.lower(): value for n, value in keys.items() if value is not None})
        placed = part.with_fields(key_prefix=prefix)
        if part is not current:
            brought[name] = list(placed.own_keys)
        return algorithm.with_fields(**{place.field: placed.placed_over(current, given)})

    for name, choice in CHOICES.items():
        if name in given and name not in algorithm.own_keys:
            picked[name], part, keys = choice.pick(given.pop(name))
            algorithm = put(name, choice.place, part, keys, f"{name}." * choice.place.nested)
    for name in ADDITIONS:
        if name not in given or name in algorithm.scenario_keys:
            continue
        place, cls = addition(name, given[name])
        if name in cls.declared_keys:
            algorithm = put(name, place, cls(), {}, "")
        elif isinstance(keys := given.pop(name), dict) and keys:
            algorithm = put(name, place, cls(), keys, f"{name}.")
        else:
            raise KeyFault(
                name, f"should be a mapping, with keys among: {', '.join(cls.declared_keys)}"
            )
    clients_first = (*CHOICES, *reversed(ADDITIONS))
    return algorithm, picked, [key for name in clients_first for key in brought.get(name, ())]


@contextmanager
def _under(name: str) -> Iterator[None]:
    try:
        yield
    except KeyFault as fault:
        raise KeyFault((*name.split("."), *fault.path), str(fault)) from None


def _unknown(name: str, algorithm: Algorithm, kind: str) -> str:
    """Return why a strategy does not take a key, and what may have been meant."""
    owner, keys = kind.rpartition(":")[2], algorithm.scenario_keys
    if reason := algorithm.refusal(name):
        return f"makes no sense for {owner}: {reason}. Remove it."
    if is_plugin(kind):
        return f"{owner} has no key {name}. It has: {', '.join(keys)}."
    if name in ("k", "t", "seconds"):
        rest = "The k of top_k goes with `compress: top_k`." * (name == "k")
        budget = "The budget is the scenario's, and a strategy may have its own H."
        return f"unknown key for {owner}. {budget} {rest}".strip()
    for choice in CHOICES.values():
        if words := [word for word, cls in choice.kinds.items() if name in cls.declared_keys]:
            if reason := algorithm.refusal(choice.name):
                return f"makes no sense for {owner}: {reason}."
            owners = " or ".join(f"`{choice.name}: {word}`" for word in words)
            return f"unknown key for {owner}. It goes with {owners}."
    for added, (_, cls) in ADDITIONS.items():
        if name in cls.declared_keys and added in cls.declared_keys:
            return f"unknown key for {owner}. It goes with `{added}`."
    common = ("label", "step", "H", "schedule", "output", *CHOICES, *ADDITIONS)
    return f"unknown key for {owner}. {suggestion(name, [*keys, *common])}"
