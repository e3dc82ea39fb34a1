"""The planner's answer, in words and as JSON."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from fedbatch.analysis.costs import Spent
from fedbatch.base.numbers import byte_size, counted, duration, percent, short, strict
from fedbatch.planner.evaluator import shown_label
from fedbatch.planner.quantiles import Candidate
from fedbatch.planner.search import Goal
from fedbatch.results.settings import tuned_text

_BASES = {
    "exact": "This answer is exact: it comes from the law of the error, and no sampling.",
    "certified": "This answer is certified: a proven bound holds it.",
    "estimated": "This answer is estimated: it comes from simulation, and is no guarantee.",
}


@dataclass(frozen=True)
class Setting:
    """A confirmed candidate, with its costs and its least proven bound."""

    found: Candidate
    spent: Spent
    bound: float | None
    target: float | None = None

    @property
    def basis(self) -> Literal["exact", "certified", "estimated"]:
        if self.found.means == "exact":
            return "exact"
        is_bounded = self.bound is not None and self.bound <= (self.target or 0)
        return "certified" if is_bounded or self.found.means == "chernoff" else "estimated"

    def to_json(self) -> dict[str, Any]:
        found, spec = self.found, self.found.spec
        tail = {"value": found.value, "low": found.low, "high": found.high}
        return {
            "strategy": spec.kind,
            "label": shown_label(found.planned),
            "H": spec.H,
            "K": round(self.spent.rounds),
        } | {
            "step": found.values["step"],
            "tuned": found.values,
            **self.spent._asdict(),
            "quantile": dict.fromkeys(tail) if found.unknown else tail,
            "trials": found.trials,
            "basis": self.basis,
            "means": found.means,
            "unknown": found.unknown or None,
            "bound": self.bound,
        }

    def lines(self, delta: float) -> list[str]:
        found, spec, spent = self.found, self.found.spec, self.spent
        value, low, high = map(short, (found.value, found.low, found.high))
        known = {
            "exact": f"{value}, exact",
            "chernoff": f"at most {value}, by Chernoff's bound",
            "trials": f"{value} [{low}, {high}], on {found.trials:,} fresh trials",
            "subset": f"about {value}, by subset simulation"
            + f" ({low} to {high})" * (low != high),
        }
        quantile = f"unknown, since {found.unknown}" if found.unknown else known[found.means]
        if self.bound is not None and found.means in ("trials", "subset"):
            quantile += f", and provably at most {short(self.bound)}"
        costs = [counted(round(spent.rounds), "round"), counted(round(spent.samples), "sample")]
        costs.append(byte_size(spent.bytes))
        if not math.isnan(spent.seconds):
            costs.append(duration(spent.seconds))
        setting = f"with H = {spec.H:,}, K = {spec.K:,} and {tuned_text(found.values)}"
        if seconds := spec.timing.seconds:
            own = {key: spec.options[key] for key in spec.algorithm().round_scheduler.own_keys}
            setting = f"for {seconds:,g} s, with {tuned_text(found.values | own)}"
        return [
            f"  {shown_label(found.planned)} {setting}",
            f"  {percent(1 - delta)} quantile {quantile}",
            f"  cost: {', '.join(costs)}",
        ]


@dataclass(frozen=True)
class Advice:
    goal: Goal
    T: int | None
    seconds: float | None
    """The limit of the search, in place of T, where it is one for the least time."""
    metric: str
    warnings: list[str]
    choice: Setting
    theory: Setting | None
    """The theorem's prescription, where L is known."""
    scenario: dict[str, Any]
    """The keys that run the choice."""

    @property
    def reached(self) -> bool | None:
        return self.choice.found.high <= self.goal.target if self.goal.target else None

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self.goal) | {
            "T": self.T,
            "seconds": self.seconds,
            "metric": self.metric,
            "trials": self.choice.found.trials,
            "reached": self.reached,
            "basis": self.choice.basis,
            "warnings": self.warnings,
            "choice": self.choice.to_json(),
            "theory": self.theory and self.theory.to_json(),
            "scenario": self.scenario,
        }
        return strict(fields)

    def lines(self) -> list[str]:
        goal, metric, target = self.goal, self.metric, short(self.goal.target)
        chance = f"with probability {percent(1 - goal.delta)}"
        budget = duration(self.seconds) if self.seconds else f"T = {self.T:,}"
        if goal.max_rounds:
            budget += f" and {counted(goal.max_rounds, 'round')}"
        if self.reached:
            opening = f"The cheapest setting found with {metric} below {target} {chance}:"
        elif goal.target:
            opening = (
                f"No setting within {budget} reaches {metric} {target} {chance}. The best found:"
            )
        else:
            opening = f"The setting found with the least {metric} {chance}, within {budget}:"
        lines = [opening, *self.choice.lines(goal.delta), _BASES[self.choice.basis]]
        if self.theory:
            lines += ["The theorem prescribes:", *self.theory.lines(goal.delta)]
        return lines
