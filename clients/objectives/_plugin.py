"""Users' own objectives."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict

from clients.cohorts.cohort import Cohort, Reference
from clients.objectives._keys import Federation, ObjectiveKeys
from clients.protocol.replies import Description
from clients.support import plugins
from clients.support.arrays import Floats, checked
from clients.support.errors import DataError
from clients.support.noise import Noise
from clients.support.sections import PluginName


@dataclass(kw_only=True)
class Objective:
    """A user's objective. Give `dim`, `loss` and `gradient`; x is [lanes, dim], a trial in each lane.

    Annotated attributes are scenario keys. `M`, `heterogeneity` and `seed` come from the scenario.
    """

    M: int
    heterogeneity: float
    seed: int

    dim: ClassVar[int]
    start: ClassVar[Any] = 0.0
    optimum: ClassVar[float | None] = None
    """The least mean loss over clients, if it is known."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)

    def loss(self, client: int, x: Floats) -> Floats:
        raise DataError(f"{type(self).__name__} needs a method loss(self, client, x)")

    def gradient(self, client: int, x: Floats) -> Floats:
        raise DataError(f"{type(self).__name__} needs a method gradient(self, client, x)")


class PluginCohort(Cohort):
    def __init__(self, ids: range, noise: Noise, objective: Objective) -> None:
        self.objective, self.name = objective, type(objective).__name__
        if not isinstance(getattr(objective, "dim", None), int):
            raise DataError(f"{self.name} needs an attribute dim, the model's length")
        super().__init__(ids, objective.dim, noise)

    def loss(self, client: int, x: Floats) -> Floats:
        return checked(
            self.objective.loss(self.ids[client], x.copy()), x.shape[:1], f"{self.name}.loss"
        )

    def gradient(self, client: int, x: Floats) -> Floats:
        return checked(
            self.objective.gradient(self.ids[client], x.copy()), x.shape, f"{self.name}.gradient"
        )

    def describe(self) -> Description:
        ones, start = np.ones(len(self.ids)), np.zeros(self.dim) + self.objective.start
        return Description(ones, ones, start)

    def reference(self, weights: Floats) -> Reference:
        return Reference(None if np.ptp(weights) else self.objective.optimum)


class PluginObjective(ObjectiveKeys):
    """Its other keys go to the plugin."""

    model_config = ConfigDict(extra="allow")
    kind: PluginName

    def build(self, federation: Federation) -> Cohort:
        given = {
            "M": federation.M,
            "heterogeneity": federation.heterogeneity,
            "seed": federation.seed,
        }
        made = plugins.create(self.kind, Objective, self.model_extra or {}, **given)
        return PluginCohort(federation.ids, federation.noise, made)
