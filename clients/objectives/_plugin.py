"""Users' own objectives."""

import math
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict

from clients.cohorts.cohort import Cohort, Reference
from clients.objectives._keys import Federation, ObjectiveKeys
from clients.protocol.replies import Description
from clients.support import plugins
from clients.support.arrays import Floats, checked
from clients.support.errors import DataError
from clients.support.key_types import PluginName
from clients.support.keys import REQUIRED, Keyed, internal
from clients.support.noise import Noise
from clients.support.sections import KeyFault


class Objective(Keyed):
    """An objective of your own. Give it `dim`, `loss` and `gradient`.

    Annotated attributes are its scenario keys, and `__post_init__` may prepare what follows from them.

    Attributes:
        dim: The model's length.
        start: The first model, or one number for all its coordinates.
        optimum: The least mean loss over clients, if it is known.
        M: The scenario's number of clients.
        heterogeneity: The scenario's `heterogeneity`.
        seed: The scenario's `problem_seed`.

    >>> import fedbatch
    >>> class Spread(fedbatch.Objective):
    ...     width: float = fedbatch.key(1.0, gt=0)
    ...     dim = 1
    ...     def loss(self, client, x):
    ...         return (x[:, 0] - self.width * client) ** 2 / 2
    ...     def gradient(self, client, x):
    ...         return x - self.width * client
    >>> keys = {"M": 3, "H": 1, "K": 1, "strategies": [{"kind": "batched_fl", "step": 1}]}
    >>> fedbatch.run(keys | {"objective": {"kind": Spread, "width": 2}}).models[0]["x"]
    array([2.])
    """

    M: int = internal(REQUIRED)
    heterogeneity: float = internal(REQUIRED)
    seed: int = internal(REQUIRED)

    dim: ClassVar[int]
    start: ClassVar[Any] = 0.0
    optimum: ClassVar[float | None] = None

    __setattr__ = object.__setattr__  # it may keep whatever it likes

    def model_post_init(self, context: Any) -> None:
        if self.M is not REQUIRED:  # a user's own instance waits for the scenario's values
            self.__post_init__()

    def loss(self, client: int, x: Floats) -> Floats:
        """Return a client's loss in each lane, as [lanes].

        Args:
            client: The client's number, from 0.
            x: A model in each lane, as [lanes, dim].
        """
        raise DataError(f"{type(self).__name__} needs a method loss(self, client, x)")

    def gradient(self, client: int, x: Floats) -> Floats:
        """Return the gradient of `loss` in each lane, as [lanes, dim]. The scenario adds the noise."""
        raise DataError(f"{type(self).__name__} needs a method gradient(self, client, x)")


class PluginCohort(Cohort):
    def __init__(self, ids: range, noise: Noise, objective: Objective) -> None:
        self.objective, self.name = objective, type(objective).__name__
        if not isinstance(getattr(objective, "dim", None), int):
            raise DataError(f"{self.name} needs an attribute dim, the model's length")
        if objective.dim < 1:
            raise DataError(
                f"{self.name}.dim is the model's length. It must be at least 1, not {objective.dim}."
            )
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
        ones, given = np.ones(len(self.ids)), self.objective.start
        try:
            start = np.zeros(self.dim) + np.broadcast_to(given, self.dim)
        except (TypeError, ValueError):
            raise DataError(
                f"{self.name}.start must be one number, or a model of length {self.dim}"
            ) from None
        return Description(ones, ones, start)

    def reference(self, weights: Floats) -> Reference:
        optimum: Any = None if np.ptp(weights) else self.objective.optimum
        if optimum is None:
            return Reference(None)
        if getattr(optimum, "shape", None) == ():  # a scalar of NumPy's or torch's
            optimum = optimum.item()
        if not (isinstance(optimum, Real) and math.isfinite(optimum)):
            raise DataError(
                f"{self.name}.optimum must be one finite number: the least mean loss, "
                "and not the point that reaches it"
            )
        return Reference(float(optimum))


class PluginObjective(ObjectiveKeys):
    """Its other keys go to the plugin."""

    model_config = ConfigDict(extra="allow")
    kind: PluginName

    def build(self, federation: Federation) -> Cohort:
        found = plugins.load(self.kind)
        if not issubclass(cls := found if isinstance(found, type) else type(found), Objective):
            raise DataError(f"{plugins.shown(self.kind)} must be a subclass of fedbatch.Objective")
        keys, values = cls.declared_keys, dict[str, Any]()
        for name, value in (self.model_extra or {}).items():
            if not (key := keys.get(name.lower())):
                raise DataError(
                    f"{cls.__name__} has no key {name}. It has: {', '.join(keys) or 'none'}."
                )
            try:
                values[key.attribute] = key.check(value)
            except KeyFault as fault:
                raise DataError(str(fault), f"objective.{name}") from None
        for name, key in keys.items():
            if getattr(found, key.attribute) is REQUIRED and key.attribute not in values:
                raise DataError("is required", f"objective.{name}")
        values |= {name: getattr(federation, name) for name in ("M", "heterogeneity", "seed")}
        objective = cls(**values) if found is cls else found.with_fields(**values)
        return PluginCohort(federation.ids, federation.noise, objective)
