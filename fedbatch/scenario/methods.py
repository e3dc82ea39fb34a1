"""The scenario keys that define a strategy and its step."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from clients.support.key_types import (
    ANY_CASE,
    Count,
    Positive,
    Probability,
    by_form,
    by_kind,
    described,
    one_of,
)
from clients.support.keys import Tuned, is_search
from clients.support.parts import Part
from clients.support.plugins import references, split_reference
from clients.support.sections import KeyFault, Section, canonical, choose_or_plugin, is_plugin
from fedbatch.scenario.metrics import RankingMetric
from strategies import ALIASES, built_in
from strategies.algorithm import Algorithm
from strategies.assembly import Assembly, assemble
from strategies.assembly.places import ADDITIONS, CHOICES
from strategies.schedulers import Scheduler

_KINDS = (*built_in(), *ALIASES)


class PlainSchedule(Section):
    kind: Literal["constant", "linear", "cosine"] = "constant"


class InverseSchedule(Section):
    kind: Literal["inverse"]
    offset: Positive = 1.0


class TheoremStep(Section):
    """The step, schedule and output of a theorem of the stability paper."""

    kind: Literal["theory"]
    theorem: Literal[3, 4, 6, 8, 10, 11]
    mu: Positive | None = None
    """For Theorem 8, a PL constant of the training sets, in place of the ridge."""

    @property
    def is_local(self) -> bool:
        return self.theorem >= 10

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.theorem != 8:
            self.refuse(["mu"], f"on Theorem {self.theorem}")
        return self


class TunedStep(Tuned[Positive]):
    pass


class TunedH(Tuned[Count]):
    pass


def _form(value: Any) -> str:
    """Return whether a step or a schedule is a search, a mapping or a single value."""
    keys = value if isinstance(value, dict) else getattr(type(value), "model_fields", {})
    return "tuned" if {"range", "grid"} & keys.keys() else "mapping" if keys else "single"


def _schedule_form(value: Any) -> str:
    return "tuned" if _form(value) == "tuned" else "tune" if is_search(value) else "one"


def _known_kind(kind: Any) -> str:
    if isinstance(kind, str) and canonical(kind).replace("_", "") == "fedasync":
        raise ValueError(f"unknown kind {kind!r}. The nearest is {{kind: fedbuff, buffer: 1}}.")
    return choose_or_plugin(kind, _KINDS)


def default_label(kind: str, keys: Mapping[str, Any]) -> str:
    """Return a strategy's kind, a plugin's name without its file, or the title that its algorithm gives it."""
    if is_plugin(kind):
        return kind.rpartition(":")[2]
    return built_in().get(word := canonical(kind), Algorithm).title(word, keys)


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(
            _in_words(v) if k == "kind" else f"{k} {_in_words(v)}" for k, v in value.items()
        )
    if isinstance(value, list | tuple):
        return " ".join(map(_in_words, value))
    return value.rpartition(":")[2] if is_plugin(value) else str(value)


def _bare_theory(value: Any) -> Any:
    is_bare = isinstance(value, dict) and list(value) == ["kind"]
    return value["kind"] if is_bare else value


Kind = Annotated[str, one_of(*_KINDS, or_plugin=True, known=_known_kind)]
Schedule = Annotated[PlainSchedule | InverseSchedule, by_kind(PlainSchedule, InverseSchedule)]


class TunedSchedule(Tuned[Schedule]):
    pass


Schedules = Annotated[
    Schedule | TunedSchedule | Literal["tune"],
    by_form(_schedule_form, one=Schedule, tuned=TunedSchedule, tune=Annotated[str, one_of("tune")]),
]
PlainStep = Annotated[
    Positive | Literal["tune", "theory"], described("a positive number, tune or theory"), ANY_CASE
]
Step = Annotated[
    PlainStep | TheoremStep | TunedStep,
    by_form(_form, single=PlainStep, mapping=TheoremStep, tuned=TunedStep),
    BeforeValidator(_bare_theory),
]
PlainH = Annotated[Count | Literal["tune"], described("a number of samples, or tune"), ANY_CASE]
OwnH = Annotated[PlainH | TunedH, by_form(_form, single=PlainH, mapping=TunedH, tuned=TunedH)]
Statistic = Annotated[
    Literal["mean", "median"] | Probability, described("mean, median or a quantile"), ANY_CASE
]


class Tune(Section):
    """What strategies are ranked by and tuned for, and what the search may spend."""

    metric: RankingMetric | None = None
    statistic: Statistic | None = None
    trials: Count | None = None
    keys: Annotated[str, one_of("all", "step")] = "all"
    budget: Count | None = None
    resolution: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """For each strategy in turn, the share of its error that an earlier run's tuning left open."""

    @property
    def fewest_trials(self) -> int:
        """The fewest trials among which the statistic can lie."""
        return round(1 / (1 - self.statistic)) if isinstance(self.statistic, float) else 1


def _add_keys_of_parts(schema: dict[str, Any]) -> None:
    """Add to a JSON Schema the keys that some built-in strategy takes."""
    properties = schema["properties"]
    parts: list[Part] = [part for cls in built_in().values() for part in (cls(), *cls().parts)]
    for name, choice in CHOICES.items():
        properties[name] = {"anyOf": [{"enum": list(choice.kinds)}, {"type": ["string", "object"]}]}
        parts += [] if choice.place.nested else [cls() for cls in choice.kinds.values()]
    for name, (_, cls) in ADDITIONS.items():
        properties[name] = (
            key.json_schema if (key := cls.declared_keys.get(name)) else {"type": "object"}
        )
    properties["options"] = {"type": "object"}
    for name, key in (item for part in parts for item in part.own_keys.items()):
        properties.setdefault(name, key.json_schema)


class Method(Section):
    """A strategy. Its other keys are those of its algorithm and parts."""

    model_config = ConfigDict(extra="allow", json_schema_extra=_add_keys_of_parts)

    kind: Kind
    label: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    step: Step = "tune"
    H: OwnH | None = None
    schedule: Schedules = PlainSchedule()
    output: Annotated[str, one_of("last", "average", "weighted", "best")] | None = None

    @property
    def strategy(self) -> str:
        return ALIASES.get(self.kind, self.kind)

    @property
    def name(self) -> str:
        return default_label(self.kind, self.options)

    @property
    def options(self) -> dict[str, Any]:
        """The other keys, as they were given."""
        return self.model_extra or {}

    def option(self, name: str) -> Any:
        return next((v for key, v in self.options.items() if key.lower() == name), None)

    @property
    def may_set_samples(self) -> bool:
        """Whether it seems to need no H from the scenario. Only planning can tell for a user's own."""
        return bool(self.H) or self.option("deadline") is not None

    @property
    def scheduler(self) -> Scheduler:
        """Like the three properties below, this loads a user's code."""
        return self.assembly.algorithm.round_scheduler

    @property
    def sets_samples(self) -> bool:
        return bool(self.H or self.scheduler.fixed_seconds)

    @property
    def spends_T(self) -> bool:
        """Whether its rounds follow from a budget of T, and not from the scenario's H."""
        return self.sets_samples or self.scheduler.is_asynchronous

    @property
    def tuned_turn_key(self) -> str | None:
        """The tuned key that divides a budget between computing and talking, if it has one."""
        if self.tunes_H:
            return "H"
        return (
            "deadline"
            if self.scheduler.fixed_seconds and "deadline" in self.assembly.searches
            else None
        )

    @property
    def tunes_H(self) -> bool:
        return not isinstance(self.H, int | None)

    @property
    def plugins(self) -> list[str]:
        """The references to users' code, which is not loaded until a run is planned."""
        return references(
            [self.kind, [self.options.get(name) for name in (*CHOICES, "strategy", "options")]]
        )

    @property
    def files(self) -> list[str]:
        return [found[0] for reference in self.plugins if (found := split_reference(reference))]

    @property
    def assembly(self) -> Assembly:
        """Its algorithm and checked keys. This loads a user's code."""
        return assemble(self.strategy, self.options)

    @property
    def theorem(self) -> TheoremStep | None:
        """The theorem that gives its step, if it names one."""
        return self.step if isinstance(self.step, TheoremStep) else None

    @property
    def tunes_step(self) -> bool:
        return self.step == "tune" or isinstance(self.step, TunedStep)

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        """The one schedule, or those to choose from."""
        if isinstance(self.schedule, str):
            return tuple(
                PlainSchedule(kind=kind)
                for kind in get_args(PlainSchedule.model_fields["kind"].annotation)
            )
        return (
            (self.schedule.grid or ())
            if isinstance(self.schedule, TunedSchedule)
            else (self.schedule,)
        )

    @property
    def is_tuned(self) -> bool:
        values = [*self.options.values()]
        values += [inner for value in values if isinstance(value, dict) for inner in value.values()]
        own = self.tunes_step or self.tunes_H or len(self.schedules) > 1
        return own or any(map(is_search, values))

    def searched(self, tune: Tune) -> dict[str, Tuned[Any]]:
        """Return the keys to be tuned, besides the step and the schedule."""
        return self.assembly.searched(defining=self.tunes_step and tune.keys == "all")

    @property
    def is_deterministic(self) -> bool:
        """Whether it is known to draw no random numbers of its own."""
        return not self.plugins and self.assembly.algorithm.has("deterministic")

    @property
    def departures(self) -> dict[str, Any]:
        """The other keys that are not at their defaults, for a label."""
        if self.plugins:
            return {name: _in_words(value) for name, value in self.options.items()}
        assembly = self.assembly
        given, defaults = assembly.given, assembly.defaults
        names = sorted(defaults, key="momentum".__ne__)  # the order of labels in stored results
        changed = {
            name: given[name] for name in names if given.get(name, defaults[name]) != defaults[name]
        }
        return {name: _in_words(value) for name, value in assembly.written(changed).items()}

    def written_out(self, tune: Tune) -> dict[str, Any]:
        """Return the other keys, with their defaults."""
        if self.plugins:
            return self.options
        assembly = self.assembly
        return assembly.written(
            assembly.usual | dict.fromkeys(self.searched(tune), "tune") | assembly.given
        )

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"kind": _known_kind(given)}
        if "kind" not in given:
            raise ValueError(f"needs a kind. Choose from: {', '.join(_KINDS)}.")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.plugins:
            assemble(self.strategy, self.options)
        theorems = "" if is_plugin(self.kind) else built_in().get(self.strategy, Algorithm).theorems
        if self.theorem:
            self.refuse(["schedule"], "beside a theorem's step, which brings its own")
            if theorems != ("local" if self.theorem.is_local else "minibatch"):
                cover = "10 and 11 are for local SGD, and 3, 4, 6 and 8 for minibatch SGD"
                raise KeyFault("step.theorem", f"does not cover {self.kind}: {cover}")
        if self.step == "theory" and theorems != "minibatch":
            raise KeyFault(
                "step",
                f"the theory gives no step for {self.kind}. Use tune, a number, or {{kind: theory, theorem: 10}}.",
            )
        return self


AnyMethod = Annotated[Method, BeforeValidator(lambda given: given, Method | Kind)]
