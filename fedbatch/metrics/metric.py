"""A measure on some rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from clients.protocol.replies import Description
from fedbatch.metrics.built_in import ALWAYS_HELD_OUT, HELD_OUT, OF_TRAINING
from fedbatch.metrics.measure import Measure
from fedbatch.metrics.users import users_measure

Rows = Literal["training", "validation", "test"]


@dataclass(frozen=True)
class Metric:
    """What a run records under one name. It is plain data, so it can be sent to a server.

    Attributes:
        kind: A built-in measure's name, or a reference to a user's function.
        rows: The rows that it is measured on. A population stands for the test rows.
        classes: The number of classes, which a user's function must be tried on.
    """

    kind: str
    rows: Rows = "training"
    classes: int = 0

    @property
    def measure(self) -> Measure:
        built_in = HELD_OUT if self.is_held_out else OF_TRAINING
        return built_in.get(self.kind) or users_measure(self.kind, self.classes)

    @property
    def name(self) -> str:
        return f"{self.rows}_{self.measure.name}" if self.is_held_out else self.kind

    @property
    def is_held_out(self) -> bool:
        return self.rows != "training"

    @property
    def roles(self) -> tuple[str, ...]:
        """The held-out rows that clients must evaluate for it."""
        return (self.rows,) if self.is_held_out else ()

    @property
    def kinds_to_ask(self) -> tuple[str, ...]:
        """Its kind, unless runs record it without being asked."""
        return (self.kind,) if self.is_held_out and self.kind not in ALWAYS_HELD_OUT else ()

    @property
    def is_gradient_norm(self) -> bool:
        return self in (GRADIENT_NORM, MEAN_GRADIENT_NORM)

    @property
    def needs_one_model(self) -> bool:
        return self.is_gradient_norm or self == SUBOPTIMALITY

    @property
    def is_by_client(self) -> bool:
        """Whether each client has a value of it on its own rows."""
        return self.rows == "test" and self.kind != "worst_client_accuracy"

    @property
    def needs_twins(self) -> bool:
        return self in (STABILITY_L1, STABILITY_L2)

    def on(self, rows: Rows) -> "Metric":
        return replace(self, rows=rows)

    def error(self, values: Any) -> Any:
        """Return the values as errors, for which lower is better. It is its own inverse.

        Where higher is better, a share's error is 1 less it, and any other's is its negative.
        """
        measure = self.measure
        return float(measure.is_share) - values if measure.higher_is_better else values


LOSS, TEST_LOSS = Metric("loss"), Metric("loss", "test")
SUBOPTIMALITY, EXCESS_RISK = Metric("suboptimality"), Metric("excess_risk")
GRADIENT_NORM, MEAN_GRADIENT_NORM = Metric("gradient_norm2"), Metric("mean_gradient_norm2")
GENERALIZATION_GAP = Metric("generalization_gap")
STABILITY_L1, STABILITY_L2 = Metric("stability_l1"), Metric("stability_l2")
EXCESS_OF = {LOSS: SUBOPTIMALITY, TEST_LOSS: EXCESS_RISK}
"""Each metric's excess over its least value, which no server knows."""


def held_out_metric(kind: str, rows: Any, classes: int) -> Metric:
    return Metric(kind, rows, 0 if kind in HELD_OUT else classes)


def held_out_metrics(kinds: Iterable[str], described: Description) -> list[Metric]:
    """Return all the metrics of these clients' held-out rows, given the kinds that were asked for."""
    usual = (
        k
        for k, measure in ALWAYS_HELD_OUT.items()
        if described.classes or not measure.needs_classes
    )
    kinds = dict.fromkeys([*usual, *kinds])
    return [
        held_out_metric(kind, rows, described.classes)
        for rows in described.held_out
        for kind in kinds
    ]
