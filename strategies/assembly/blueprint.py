"""From a strategy's kind and keys in a scenario to an algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from clients.protocol.requests import Recipe
from clients.solvers import CLIENT_OPTIMIZERS, LocalSolver
from clients.support import plugins
from clients.support.errors import DataError, suggestion
from clients.support.parts import REQUIRED, Part
from clients.support.sections import KeyFault, canonical, is_plugin
from clients.uploads import COMPRESSORS, Clip, Compressor, Upload
from strategies import ALIASES, built_in
from strategies.aggregators import AGGREGATORS, Aggregator, Mean, Private
from strategies.aggregators.server_clip import ServerClip
from strategies.algorithm import Algorithm
from strategies.assembly.keys import Key, Searched, is_search, keys_of
from strategies.optimizers import SERVER_OPTIMIZERS, ServerOptimizer


class Choice(NamedTuple):
    """A scenario key that picks a part."""

    slot: str
    base: type[Part]
    kinds: Mapping[str, type[Part]]
    nested: bool
    """Says that the part's own keys stand under this key, and not beside it."""


CHOICES = {
    "client_optimizer": Choice("solver", LocalSolver, CLIENT_OPTIMIZERS, nested=False),
    "compress": Choice("uploads", Upload, COMPRESSORS, nested=True),
    "aggregate": Choice("aggregator", Aggregator, AGGREGATORS, nested=True),
    "server_optimizer": Choice("server", ServerOptimizer, SERVER_OPTIMIZERS, nested=False),
}


class Placed(NamedTuple):
    slot: str
    part: Any
    prefix: str = ""


ADDITIONS = {
    "clip": Placed("uploads", Clip()),
    "server_clip": Placed("_server_clip", ServerClip()),
    "privacy": Placed("aggregator", Private(), "privacy."),
}
"""Has the keys that bring a part of their own. Clipping comes after compression."""


@dataclass(frozen=True)
class Blueprint:
    """A strategy's parts with their defaults, and what the scenario gave. Nested keys are dotted."""

    kind: str
    placed: list[Placed]
    choices: dict[str, str]
    given: dict[str, Any]

    @classmethod
    def of(cls, kind: str, options: Mapping[str, Any]) -> "Blueprint":
        """Return the blueprint of a strategy's kind and keys.

        Raises `KeyFault` for a part that is unknown, or that has no place here.
        """
        own = algorithm = _algorithm(kind)
        placed = [Placed("algorithm", own)]
        placed += [Placed(s, getattr(own, s)) for s in ("sampler", "solver") if getattr(own, s)]
        placed += [Placed("uploads", upload) for upload in own.uploads]
        placed += [Placed("aggregator", own.aggregator), Placed("server", own.server)]
        for each in placed[1:]:
            _require_base(each, kind)
        given, choices = {name: v for name, v in options.items() if v is not None}, {}
        for name, choice in CHOICES.items():
            if name not in given or name in keys_of(own):
                continue
            choices[name], part, keys = _chosen(name, choice, given.pop(name))
            given |= {f"{name}.{key}" if choice.nested else key: v for key, v in keys.items()}
            if choice.slot == "uploads" or type(part) is not type(getattr(algorithm, choice.slot)):
                _require_sense(name, algorithm, kind)
                placed = [
                    each for each in placed if each.slot != choice.slot or each.slot == "uploads"
                ]
                placed.append(Placed(choice.slot, part, f"{name}." * choice.nested))
        taken = {each.prefix + name for each in placed for name in keys_of(each.part)}
        for name in (name for name in ADDITIONS if name in given and name not in taken):
            _require_sense(name, algorithm, kind)
            if name == "privacy":
                given |= _privacy_keys(given.pop(name), placed)
                placed = [each for each in placed if each.slot != "aggregator"]
            placed.append(ADDITIONS[name])
        for nested in [
            each.prefix + name for each in placed if each.prefix for name in keys_of(each.part)
        ]:
            if (
                name := nested.partition(".")[2]
            ) in given and name not in taken:  # it stands beside its part
                given[nested] = given.pop(name)
        return cls(kind, placed, choices, given)

    @property
    def name(self) -> str:
        return self.kind.rpartition(":")[2]

    @cached_property
    def keys(self) -> dict[str, Key]:
        """Has every key that this strategy takes. The algorithm's own come before its parts'."""
        keys: dict[str, Key] = {}
        for each in self.placed:
            for name, key in keys_of(each.part).items():
                if each is self.placed[0] or each.prefix + name not in self._refused:
                    keys.setdefault(each.prefix + name, key)
        return keys

    @property
    def _refused(self) -> Mapping[str, str]:
        return next(each.part for each in self.placed if each.slot == "algorithm").refuses

    def checked(self) -> dict[str, Any]:
        """Return the given keys as their types, with stand-ins for those that are to be tuned.

        A `KeyFault` names the first that is wrong.
        """
        return {n: v.stand_in if isinstance(v, Searched) else v for n, v in self._read().items()}

    def searched(self, defining: bool) -> dict[str, Searched]:
        """Return the keys to be tuned: those asked for, and if `defining`, the unset that define it."""
        read = self._read()
        unset = {
            name: self.keys[name].search("tune")
            for name in self.defining
            if defining and name not in read
        }
        found = {name: v for name, v in read.items() if isinstance(v, Searched)} | unset
        # The search's path follows this order, so it must not be the one in which they were written.
        return {name: found[name] for name in self.keys if name in found}

    @property
    def defining(self) -> list[str]:
        """Names the keys that make the method what it is."""
        parts = {each.slot: each.part for each in self.placed}
        # A linear server's step on gradients is one with the step.
        doubled = (
            "solver" in parts and parts["solver"].sends_gradient and parts["server"].traits.linear
        )
        keys = self.keys.items()
        return [
            name
            for name, key in keys
            if key.defines_method and not (doubled and name == "server_step")
        ]

    def _read(self) -> dict[str, Any]:
        keys, values = self.keys, {}
        for name, value in self.given.items():
            if not (key := keys.get(name.lower())):
                raise KeyFault(name, self._unknown(name))
            try:
                values[name.lower()] = (
                    key.search(value) if key.asks_for_search(value) else key.check(value)
                )
            except ValueError as error:
                raise KeyFault(name, str(error)) from None
        for name, key in keys.items():
            if key.default is REQUIRED and name not in values:
                raise KeyFault(name, "is required")
        return values

    def _unknown(self, name: str) -> str:
        if name in self._refused:
            return f"makes no sense for {self.name}: {self._refused[name]}. Remove it."
        if is_plugin(self.kind):
            known = ", ".join(self.keys)
            return f"{self.name} has no key {name}. It has: {known or 'none'}."
        for choice_name, choice in CHOICES.items():
            if owners := [kind for kind, cls in choice.kinds.items() if name in keys_of(cls())]:
                return f"unknown key for {self.name}. It goes with `{choice_name}: {owners[0]}`."
        common = ("label", "step", "schedule", "output", *CHOICES, *ADDITIONS)
        return f"unknown key for {self.name}. {suggestion(name, [*self.keys, *common])}"

    def options(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return these values and the chosen parts as a scenario has them."""
        options: dict[str, Any] = dict(self.choices)
        for name, value in values.items():
            set_option(options, name, value)
        return options

    def build(
        self, values: Mapping[str, Any], H: int = 1, by_lane: Mapping[str, Any] = {}
    ) -> Algorithm:
        """Return the algorithm with these values, which are not checked."""
        slots: dict[str, Any] = {"uploads": ()}
        for slot, part, prefix in self.placed:
            names = {prefix + name: key.name for name, key in keys_of(part).items()}
            own, varying = (
                {names[n]: v for n, v in each.items() if n in names} for each in (values, by_lane)
            )
            if slot == "uploads":
                slots[slot] += (part.with_keys(own, varying),)
            else:
                slots[slot] = part.with_keys(own, varying)
        algorithm = slots.pop("algorithm")
        if algorithm.feeds_back:
            inside = {"feedback": "none", "_inside_feedback": True}
            slots["uploads"] = tuple(
                u.with_keys(inside, {}) if isinstance(u, Compressor) else u
                for u in slots["uploads"]
            )
        if isinstance(slots.get("aggregator"), Private):
            varying = {"_clip": by_lane["clip"]} if "clip" in by_lane else {}
            slots["aggregator"] = slots["aggregator"].with_keys(
                {"_clip": values.get("clip")}, varying
            )
        if outer := slots.pop("_server_clip", None):
            slots["aggregator"] = outer.with_keys({"inner": slots["aggregator"]}, {})
        return algorithm.with_keys(slots, {})


def set_option(options: dict[str, Any], name: str, value: Any) -> None:
    """Set a key among a strategy's options. A dotted name puts it under its part."""
    head, dot, inner = name.partition(".")
    if dot:
        chosen = options.get(head, {})
        value = ({"kind": chosen} if isinstance(chosen, str) else chosen) | {inner: value}
    options[head] = value


def assemble(recipe: Recipe) -> Algorithm:
    """Return the algorithm of a recipe whose keys have been checked."""
    blueprint = Blueprint.of(recipe.kind, recipe.options)
    return blueprint.build(blueprint.given, recipe.H, recipe.by_lane)


def _algorithm(kind: str) -> Any:
    """Return an algorithm with its defaults."""
    found = plugins.load(kind) if is_plugin(kind) else built_in()[ALIASES.get(kind, kind)]
    cls = found if isinstance(found, type) else type(found)
    if not issubclass(cls, Algorithm):
        raise DataError(f"{plugins.shown(kind)} must be a subclass of fedbatch.Algorithm")
    made: Any = cls() if found is cls else found
    several = isinstance(made.uploads, tuple | list)
    return replace(made, uploads=tuple(made.uploads) if several else (made.uploads,))


def _chosen(name: str, choice: Choice, given: Any) -> tuple[str, Part, dict[str, Any]]:
    """Return the kind that a key picks, the part with its defaults, and the keys given with it."""
    keys = (
        {key: v for key, v in given.items() if v is not None}
        if isinstance(given, dict)
        else {"kind": given}
    )
    if is_search(given):
        raise KeyFault(
            name, "cannot be tuned: it picks a part. List the strategy once with each, or sweep it."
        )
    if "kind" not in keys:
        raise KeyFault(name, f"needs a kind. Choose from: {', '.join(choice.kinds)}.")
    kind = keys.pop("kind")
    if not is_plugin(kind):
        if canonical(str(kind)) not in choice.kinds:
            raise KeyFault(
                name,
                f"unknown kind {kind!r}. {suggestion(str(kind), [*choice.kinds, 'file.py:Name'])}",
            )
        return canonical(kind), choice.kinds[canonical(kind)](), keys
    found = plugins.load(kind)
    if not issubclass(found if isinstance(found, type) else type(found), choice.base):
        raise KeyFault(
            name, f"{plugins.shown(kind)} must be a subclass of fedbatch.{choice.base.__name__}"
        )
    return kind, found() if isinstance(found, type) else found, keys


def _privacy_keys(given: Any, placed: list[Placed]) -> dict[str, Any]:
    if not isinstance(given, dict) or not given:
        raise KeyFault(
            "privacy", "should be a mapping, such as {epsilon: 3} or {noise_multiplier: 1}"
        )
    if any(each.slot == "aggregator" and type(each.part) is not Mean for each in placed):
        raise KeyFault(
            "privacy",
            "needs the mean as its aggregate: one client can move another rule by far more than `clip`",
        )
    if not any(each.part is ADDITIONS["clip"].part for each in placed):
        raise KeyFault("privacy", "needs `clip`, which bounds what one client can change")
    return {f"privacy.{name}": value for name, value in given.items() if value is not None}


def _require_base(placed: Placed, kind: str) -> None:
    bases = {choice.slot: choice.base for choice in CHOICES.values()}
    if not isinstance(placed.part, base := bases.get(placed.slot, Part)):
        raise DataError(
            f"the {placed.slot} of {plugins.shown(kind)} must be an instance of fedbatch.{base.__name__}, "
            f"not {placed.part!r}"
        )


def _require_sense(name: str, algorithm: Algorithm, kind: str) -> None:
    reason = algorithm.refuses.get(name)
    if name == "client_optimizer" and algorithm.solver.sends_gradient:
        reason = "its clients take no steps. Use server_optimizer, or fedavg"
    if reason:
        raise KeyFault(name, f"makes no sense for {kind.rpartition(':')[2]}: {reason}.")
