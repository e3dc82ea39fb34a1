"""The scenario keys that define a strategy and its step."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_type_hints

from pydantic import Field, create_model, model_validator

from fedbatch.scenario.sections import (
    Count,
    KeyFault,
    Positive,
    Probability,
    Section,
    either,
    one_kind_of,
    word,
)
from strategies import ALIASES, KINDS, BatchedFL, FederatedStrategy


class PlainSchedule(Section):
    kind: Literal["constant", "linear", "cosine"] = "constant"


class InverseSchedule(Section):
    kind: Literal["inverse"]
    offset: Positive = 1.0


if TYPE_CHECKING:
    Schedule = PlainSchedule | InverseSchedule
    Step = float | str
    Statistic = float | str
    Metric = str
else:
    Schedule = one_kind_of(PlainSchedule, InverseSchedule)
    Step = either(Positive | Literal["tune", "theory"], "a positive number, tune or theory")
    Statistic = either(Literal["mean", "median"] | Probability, "mean, median or a quantile")
    Metric = word("loss", "suboptimality", "gradient_norm2", "mean_gradient_norm2")


class Tune(Section):
    metric: Metric = "loss"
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

    @property
    def strategy(self) -> str:
        return ALIASES.get(self.kind, self.kind)

    @property
    def options(self) -> dict[str, Any]:
        """The keys of this kind alone."""
        return self.model_dump(exclude=set(Method.model_fields))

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if self.step == "theory" and not issubclass(KINDS[self.strategy], BatchedFL):
            raise KeyFault(
                "step", f"the theory gives no step for {self.kind}. Use tune or a number."
            )
        return self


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
    AnyMethod = one_kind_of(*(_section_of(kind, cls) for kind, cls in KINDS.items()))
