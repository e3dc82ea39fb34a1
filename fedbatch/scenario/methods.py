"""The scenario keys that define a strategy and its step."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_type_hints

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    create_model,
    model_validator,
)

from clients.sections import (
    TAG_MARK,
    Count,
    KeyFault,
    PluginName,
    Positive,
    Probability,
    Section,
    either,
    one_kind_of,
    word,
)
from strategies import ALIASES, KINDS, FederatedStrategy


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


def _step_form(value: Any) -> str:
    return TAG_MARK + ("theorem" if isinstance(value, dict | TheoremStep) else "plain")


def _bare_theory(value: Any) -> Any:
    is_bare = isinstance(value, dict) and list(value) == ["kind"]
    return value["kind"] if is_bare else value


if TYPE_CHECKING:
    Schedule = PlainSchedule | InverseSchedule
    Step = float | str | TheoremStep
    Output = str
    Statistic = float | str
    Metric = str
else:
    Schedule = one_kind_of(PlainSchedule, InverseSchedule)
    PlainStep = either(Positive | Literal["tune", "theory"], "a positive number, tune or theory")
    Step = Annotated[
        Annotated[PlainStep, Tag(f"{TAG_MARK}plain")]
        | Annotated[TheoremStep, Tag(f"{TAG_MARK}theorem")],
        Discriminator(_step_form),
        BeforeValidator(_bare_theory),
    ]
    Output = word("last", "average", "weighted")
    Statistic = either(Literal["mean", "median"] | Probability, "mean, median or a quantile")
    Metric = word(
        "loss",
        "suboptimality",
        "gradient_norm2",
        "mean_gradient_norm2",
        "test_loss",
        "test_accuracy",
        "excess_risk",
    )


class Tune(Section):
    metric: Metric | None = None
    statistic: Statistic = "mean"
    trials: Count | None = None

    @property
    def fewest_trials(self) -> int:
        """For the statistic to lie among them."""
        return 1 if isinstance(self.statistic, str) else round(1 / (1 - self.statistic))


class Method(Section):
    """The keys that every strategy takes."""

    kind: str
    label: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    step: Step = "tune"
    schedule: Schedule = PlainSchedule()
    output: Output | None = None

    @property
    def strategy(self) -> str:
        return ALIASES.get(self.kind, self.kind)

    @property
    def name(self) -> str:
        """Of a plugin, without its file."""
        return self.kind.rpartition(":")[2]

    @property
    def options(self) -> dict[str, Any]:
        """The keys of this kind alone."""
        return self.model_dump(exclude=set(Method.model_fields))

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if isinstance(self.step, TheoremStep):
            self.refuse(["schedule"], "beside a theorem's step, which brings its own")
            if self.strategy not in (
                ("fedavg",) if self.step.is_local else ("batched_fl", "minibatch")
            ):
                theorems = "10 and 11 are for local SGD, and 3, 4, 6 and 8 for minibatch SGD"
                raise KeyFault("step.theorem", f"does not cover {self.kind}: {theorems}")
        if self.step == "theory" and self.strategy not in ("batched_fl", "minibatch"):
            raise KeyFault(
                "step",
                f"the theory gives no step for {self.kind}. Use tune, a number, or {{kind: theory, theorem: 10}}.",
            )
        return self


class PluginMethod(Method):
    """Its other keys go to the plugin."""

    model_config = ConfigDict(extra="allow")
    kind: PluginName


def _section_of(kind: str, cls: type[FederatedStrategy]) -> type[Method]:
    inherited = {field.name for field in dataclasses.fields(FederatedStrategy)}
    types = get_type_hints(cls)
    keys: dict[str, Any] = {
        field.name: (types[field.name], Field(field.default, **field.metadata))
        for field in dataclasses.fields(cls)
        if field.name not in inherited
    }
    names = (kind, *(alias for alias, meant in ALIASES.items() if meant == kind))
    keys["kind"] = (Literal[names], ...)
    return create_model(cls.__name__, __base__=Method, **keys)


if TYPE_CHECKING:
    AnyMethod = Method
else:
    AnyMethod = one_kind_of(
        *(_section_of(kind, cls) for kind, cls in KINDS.items()), plugin=PluginMethod
    )
