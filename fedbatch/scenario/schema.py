"""The whole scenario."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from clients.support.key_types import (
    ANY_CASE,
    ONE_OR_SEVERAL,
    Count,
    Positive,
    Probability,
    Seed,
    by_kind,
    described,
    one_of,
)
from clients.support.keys import is_search
from clients.support.plugins import split_reference
from clients.support.sections import KeyFault
from fedbatch.base.statistics import USUAL_DELTAS
from fedbatch.metrics.built_in import ALWAYS_HELD_OUT
from fedbatch.metrics.metric import (
    EXCESS_RISK,
    GENERALIZATION_GAP,
    GRADIENT_NORM,
    MEAN_GRADIENT_NORM,
    SUBOPTIMALITY,
    Metric,
)
from fedbatch.scenario.absence import Absence
from fedbatch.scenario.baselines import Baseline, Baselines
from fedbatch.scenario.budget import check_budget
from fedbatch.scenario.clock import AnySpeed, Cost, EqualSpeed
from fedbatch.scenario.methods import AnyMethod, Tune
from fedbatch.scenario.metrics import ExtraMetric, metric_named, own_function
from fedbatch.scenario.problem import Problem, ProblemKeys
from fedbatch.scenario.work import AnyWork, EvenWork
from strategies.federation.faults import Fault
from strategies.samplers.sampling import SAMPLERS
from strategies.schedulers.availability import Always, AnyAvailability

MAX_INSTANCES = 1000
_HEAVIEST_WITH_A_MEAN = 4
"""The tail index of noise at and below which an error, being a square, has no variance."""
_NEEDS_POPULATION = "needs data.population, such as {kind: pool, n: 200}"


def _default_trials(keys: dict[str, Any]) -> int:
    return 1 if "objective" in keys and keys["objective"].traits.is_expensive else 100


Faulty = Annotated[Fault, by_kind(*Fault.__subclasses__())]
Rounds = Annotated[Count | Literal["theory"], described("a number of rounds, or theory"), ANY_CASE]
Methods = Annotated[list[AnyMethod], Field(min_length=1, max_length=100), ONE_OR_SEVERAL]
Deltas = Annotated[list[Probability], Field(min_length=1, max_length=100), ONE_OR_SEVERAL]


class Scenario(ProblemKeys):
    """A comparison of strategies on one federated problem. docs/scenario.md explains the keys.

    >>> import fedbatch
    >>> scenario = fedbatch.Scenario(M=4, T=60, K=6, strategies=["batched_fl", "fedavg"])
    >>> list(fedbatch.run(scenario).table["H"])
    [10, 10]
    """

    model_config = ConfigDict(json_schema_extra={"description": "See docs/scenario.md."})

    description: str = ""
    defaults: Literal[2] | None = None
    H: Count | None = None
    K: Rounds | None = None
    T: Count | None = None
    seconds: Positive | None = None
    epochs: Positive | None = None
    participation: Annotated[float, Field(gt=0, le=1)] = 1.0
    client_sampling: Annotated[str, one_of(*SAMPLERS)] = "proportional"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    work: AnyWork = EvenWork()
    speed: AnySpeed = EqualSpeed()
    availability: AnyAvailability = Always()
    absent: Annotated[tuple[Absence, ...], ONE_OR_SEVERAL] = ()
    faulty: Faulty | None = None
    weights: Annotated[str, one_of("size", "uniform")] = "size"
    x0: Annotated[float | list[float], described("a number or a list of numbers")] | None = None
    strategies: Methods = Field(["batched_fl", "fedavg"], validate_default=True)
    baselines: Baselines | None = None
    metrics: Annotated[tuple[ExtraMetric, ...], ONE_OR_SEVERAL] = ()
    tune: Tune = Tune()
    trials: Count = Field(default_factory=_default_trials)
    instances: Annotated[int, Field(ge=1, le=MAX_INSTANCES)] = 1
    seed: Seed = 0
    delta: Deltas = Field(list(USUAL_DELTAS))
    rare_events: bool = False
    curve_points: Annotated[int, Field(ge=0, le=100_000)] = 50
    curve_trials: Count | None = None
    stability: bool = False
    cost: Cost | None = None
    target: float | None = None
    secure_aggregation: bool | None = None
    sweep: dict[str, Any] | list[dict[str, Any]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_strategys_keys(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key in ("deadline", "wait_for", "buffer", "staleness") or (
                key == "H" and is_search(value)
            ):
                raise KeyFault(
                    key,
                    f"belongs to a strategy, as in `strategies: [{{kind: fedavg, {key}: {value}}}]`",
                )
        return given

    @field_validator("tune", mode="before")
    @classmethod
    def _find_own_metric(cls, tune: Any, info: ValidationInfo) -> Any:
        if not (isinstance(tune, dict) and tune.get("metric")):
            return tune
        return tune | {"metric": own_function(tune["metric"], info.data.get("metrics", ()))}

    @property
    def budget(self) -> tuple[int, int]:
        """H and K. One that T gives is rounded down, and one that needs the data or the clock is 1 so far."""
        T, H, K = self.T or 0, 1 if self.epochs else self.H, 1 if self.K == "theory" else self.K
        if listed := self.work.listed:
            H = round(sum(listed) / len(listed))
        if not (T and (H or K)):
            return H or 1, K or T or 1
        return H or T // (K or 1), K or T // (H or 1)

    @property
    def gives_H(self) -> bool:
        return bool(self.H or self.epochs or self.work.listed)

    def participants(self, M: int) -> int:
        return max(round(self.participation * M), 1)

    def has_everyone(self, M: int) -> bool:
        """Return whether every client answers in every round, at its own weight."""
        sampler = SAMPLERS[self.client_sampling]
        is_sure = not self.dropout and self.availability.online_share == 1
        return is_sure and sampler.invites_all(self.participation, self.participants(M), M)

    @property
    def is_tuned(self) -> bool:
        return any(method.is_tuned for method in self.strategies)

    @property
    def tunes_anything(self) -> bool:
        return self.is_tuned or any(each.is_tuned for each in self.chosen_baselines)

    @property
    def selects_on_rows(self) -> bool:
        """Whether tuning or `output: best` makes a choice that the test rows must not."""
        stops = any(each.output == "best" for each in (*self.strategies, *self.chosen_baselines))
        return stops or (self.is_tuned and self.metric.is_held_out)

    @property
    def default_baselines(self) -> list[str]:
        if not (self.objective.traits.is_linear and self.data and self.data.has_test_rows):
            return []
        return ["pooled"] if self.leaves_out else ["alone", "pooled"]

    @property
    def chosen_baselines(self) -> tuple[Baseline, ...]:
        if self.baselines is None:
            return tuple(Baseline(kind=kind) for kind in self.default_baselines)
        return self.baselines

    @property
    def metric_name(self) -> str | None:
        """`tune.metric` or its default. It is None where only a user's Datasets can settle that."""
        data = self.data
        if self.tune.metric:
            return self.tune.metric
        if data is not None and (data.has_test_rows or data.validation or data.population):
            return "test_loss"
        has_datasets = self.has_rows and self.objective.traits.brings_clients
        default = self.objective.traits.default_metric
        if self.seconds and default == MEAN_GRADIENT_NORM.name:
            return GRADIENT_NORM.name
        return None if has_datasets else default

    @property
    def metric(self) -> Metric:
        """What strategies are ranked by."""
        return metric_named(self.metric_name or self.objective.traits.default_metric)

    @property
    def statistic(self) -> float | str:
        heavy = self.noise.sigma and self.noise.nu <= _HEAVIEST_WITH_A_MEAN
        return self.tune.statistic or ("median" if heavy else "mean")

    @property
    def extra_metrics(self) -> tuple[str, ...]:
        """The kinds that must be asked for: those that are listed, and the one that ranks."""
        listed = (kind for kind in self.metrics if kind not in ALWAYS_HELD_OUT)
        return tuple(dict.fromkeys([*listed, *self.metric.kinds_to_ask]))

    @property
    def metric_files(self) -> list[str]:
        return [found[0] for metric in self.extra_metrics if (found := split_reference(metric))]

    @property
    def redraws(self) -> bool:
        """Whether another `problem_seed` may give another problem."""
        if not (data := self.data):
            return self.objective.traits.draws_at_random or not self.objective.traits.sets_M
        drawn = data.split.is_random or self.objective.traits.draws_at_random
        return drawn or bool(
            data.shares or data.population or data.leave_out or data.limit or data.is_generated
        )

    @property
    def problem(self) -> Problem:
        return self.instance(0)

    def instance(self, number: int) -> Problem:
        keys = {key: getattr(self, key) for key in ProblemKeys.model_fields}
        seed = self.seed if self.problem_seed is None else self.problem_seed
        if not self.leaves_out:
            return Problem(**keys | {"problem_seed": (seed + number) % 2**63})
        if self.site_files:
            keys |= {"data": self.rows.without_file(number), "M": self.M and self.M - 1}
        return Problem(**keys | {"problem_seed": seed, "left_out": number})

    @property
    def tuning_trials(self) -> int:
        """The number of trials of the best candidates, over all instances."""
        everyone = self.participation == 1 and self.has_everyone(1)
        quiet = self.deterministic and everyone and not (self.faulty and self.faulty.is_random)
        fewest = self.tune.fewest_trials
        if self.objective.traits.is_expensive or (
            quiet and all(m.is_deterministic for m in self.strategies)
        ):
            return self.tune.trials or max(self.instances, fewest)
        usual = 32 if self.data else 64
        if any(each.tunes_H or is_search(each.option("deadline")) for each in self.strategies):
            usual *= (
                2 if self.data else 4
            )  # turns of other lengths share no samples, so their gaps are noisier
        return self.tune.trials or max(usual, 10 * fewest, self.instances * fewest)

    @property
    def trials_on_curves(self) -> int:
        return self.curve_trials or (32 if self.has_rows and not self.population else 1000)

    @property
    def labels(self) -> list[str]:
        """Each strategy's label: by default its kind, with its keys where kinds repeat."""
        unlabelled = [method.name for method in self.strategies if not method.label]
        labels = []
        for method in self.strategies:
            keys = method.model_dump(exclude={"kind", *method.options}, exclude_defaults=True)
            keys |= method.departures
            keys.pop("strategy", None)  # which is in the name
            if "schedule" in keys:
                only, *others = method.schedules
                keys["schedule"] = (
                    "tuned" if others else " ".join(map(str, only.model_dump().values()))
                )
            for key in ("step", "H"):
                if isinstance(keys.get(key), dict):
                    keys[key] = " ".join(f"{form} {values}" for form, values in keys[key].items())
            if method.theorem:
                keys["step"] = f"of theorem {method.theorem.theorem}"
            details = ", ".join(f"{key} {value}" for key, value in keys.items())
            repeated = details and unlabelled.count(method.name) > 1
            labels.append(method.label or method.name + (f" ({details})" if repeated else ""))
        return labels

    def _check(self) -> None:
        if self.sweep is None:  # or else keys may be missing here, and each point is checked
            super()._check()
            check_budget(self)
            self._check_strategies()
            self._check_effects()

    def _check_strategies(self) -> None:
        labels = self.labels
        for index, method in enumerate(self.strategies):
            if labels[index] in labels[:index]:
                message = f"{labels[index]!r} appears twice. Give each strategy its own label."
                raise KeyFault(("strategies", index, "label"), message)
            if method.theorem and not self.population:
                raise KeyFault(("strategies", index, "step"), f"this theorem {_NEEDS_POPULATION}")
            if method.kind == "sgd" and self.M != 1:
                raise KeyFault(("strategies", index), "sgd is for M: 1. Use fedavg or minibatch.")

        kinds = [baseline.kind for baseline in self.baselines or ()]
        if len(set(kinds)) < len(kinds):
            raise KeyFault("baselines", "lists a baseline twice")

    def _check_metric(self) -> None:
        metric, kind, traits = self.metric, self.objective.kind, self.objective.traits
        if metric in (EXCESS_RISK, GENERALIZATION_GAP) and not self.population:
            raise KeyFault("tune.metric", f"{metric.name} {_NEEDS_POPULATION}")
        if metric.needs_twins and (self.rare_events or not self.stability):
            raise KeyFault(
                "tune.metric", f"{metric.name} needs `stability: true`, and no rare_events"
            )
        if metric == MEAN_GRADIENT_NORM and self.seconds:
            raise KeyFault(
                "tune.metric",
                f"{metric.name} is a mean over rounds, whose number differs under seconds. Use {GRADIENT_NORM.name}.",
            )
        if metric.is_gradient_norm and not traits.measures_gradient:
            raise KeyFault("tune.metric", f"gradient norms are not measured for {kind} models")
        if metric == SUBOPTIMALITY and (
            self.population or (not traits.has_known_optimum and traits.measures_gradient)
        ):
            raise KeyFault("tune.metric", "suboptimality needs a known optimum. Use loss.")

    def _check_effects(self) -> None:
        if not self.has_rows:
            self.refuse(["weights"], "without data, since all clients count alike")
        self._check_metric()
        if self.stability and not self.population:
            raise KeyFault(
                "stability", f"replaces an example by a fresh one, so it {_NEEDS_POPULATION}"
            )
        if not self.tunes_anything:
            for key in ("trials", "keys", "budget"):
                if getattr(self.tune, key) != getattr(Tune(), key):
                    raise KeyFault(("tune", key), "has no effect when nothing is tuned. Remove it.")
        if len(self.tune.resolution) not in (0, len(self.strategies)):
            raise KeyFault("tune.resolution", "needs a number for each strategy, or else remove it")
        if self.tune.budget and self.tune.budget < (needed_runs := 3 * self.tune.fewest_trials):
            raise KeyFault("tune.budget", f"must be at least {needed_runs:,}, to compare anything")
        if self.population or not self.has_rows:
            self.refuse(["metrics"], "without held-out rows, such as data.test")
        if not self.has_rows and self.work == EvenWork(kind="by_size"):
            raise KeyFault("work", "by_size needs data, since all these clients are of one size")
        if not (self.redraws or self.work.is_random or self.speed.is_random):
            self.refuse(["instances"], "here: problem_seed changes nothing in this problem")
        for key, trials in (("trials", self.trials), ("tune.trials", self.tune.trials)):
            if trials and trials < self.tune.fewest_trials:
                needed = f"{self.tune.fewest_trials:,}"
                raise KeyFault(
                    key, f"must be at least {needed} to see the quantile in tune.statistic"
                )
        if self.shares_rows:
            self.refuse(["weights"], "on the shared split")
        if not self.curve_points:
            self.refuse(["curve_trials", "target"], "with `curve_points: 0`")
