"""The scenario key `baselines`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, model_validator

from clients.support.key_types import ONE_OR_SEVERAL, one_of
from clients.support.sections import choose
from fedbatch.scenario.methods import Method, PlainSchedule
from strategies.baselines import BASELINES


class Baseline(Method):
    """A baseline. It takes a strategy's keys, but for those of a server."""

    model_config = ConfigDict(json_schema_extra=None)

    kind: Annotated[str, one_of(*BASELINES)]

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"kind": choose(given, BASELINES, "baseline")}
        if "kind" not in given:
            raise ValueError(f"needs a kind. Choose from: {', '.join(BASELINES)}.")
        return given

    @model_validator(mode="after")
    def _check_samples(self) -> Self:
        self.refuse(["H"], "on a baseline, which gets as many samples as the strategies")
        return self

    def beside(self, strategies: Sequence[Method]) -> "Baseline":
        """Return it with every schedule that a strategy may use, and with their early stopping."""
        keys = self.model_dump(exclude_unset=True)
        others = {each for method in strategies for each in method.schedules} - {PlainSchedule()}
        if self.tunes_step and "schedule" not in keys and others:
            grid = [PlainSchedule(), *sorted(others, key=repr)]
            keys["schedule"] = {"grid": [each.model_dump() for each in grid]}
        if not self.output and any(method.output == "best" for method in strategies):
            keys["output"] = "best"
        return Baseline.model_validate(keys)


Baselines = Annotated[
    tuple[
        Annotated[
            Baseline, BeforeValidator(lambda given: given, Baseline | Literal["alone", "pooled"])
        ],
        ...,
    ],
    ONE_OR_SEVERAL,
]
