"""The records of summary.json. An unknown number is NaN here, and null in the file.

A field with a default may be missing from the file: it does not always apply, or earlier releases
lacked it.
"""

import math
import statistics
from itertools import compress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator

from fedbatch.base.numbers import strict
from fedbatch.base.statistics import level_of
from fedbatch.results import settings

Number = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
Count = int | Number
"""A total, which is fractional where it is a mean over trials that differ."""
Keys = Annotated[dict[str, Any], BeforeValidator(strict)]
"""A scenario's keys, with their values as plain data."""

BELOW_ROUNDING, INFINITE = "not checked: below rounding", "not checked: infinite"
"""The verdicts on bounds that no trial can test."""
FEWEST_TRIALS = 6
"""The trials that a verdict needs. With fewer, even winning all of them can be chance."""
LEAST_LEAD = 0.02
"""The share of the error that a lead must reach, since no choice of a step is finer."""
DOUBTS = {
    "too_few_trials": f"it takes at least {FEWEST_TRIALS} trials to tell",
    "too_few_instances": f"it takes at least {FEWEST_TRIALS} instances to tell",
    "within_instances": "the gap is within the variation between instances",
    "same_algorithm": "they are the same algorithm at the same step",
    "diverged": "both diverged or blew up",
    "within_rounding": "they agree to rounding error",
    "within_noise": "the gap is within the noise of the trials",
    "within_rows": "the gap is within the luck of which rows were held out",
    "tuned_on_these_rows": "tuning has already used the only held-out rows",
    "within_tuning": "finer tuning could close the gap",
}
"""The verdicts of a comparison other than "clear", in words."""
VERDICTS = ("gains", "loses", "cannot tell")
"""What federating can do for a client."""
_BLOWN_UP = 10


class Record(BaseModel, extra="allow", validate_assignment=True, defer_build=True):
    """A part of the summary. It keeps the keys that a later release has added."""

    def to_json(self) -> dict[str, Any]:
        """Return it as summary.json has it. `model_validate` is the inverse."""
        return strict(self.model_dump(exclude_unset=True))

    def replace(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Interval(Record):
    """A value with its 95% interval."""

    value: Number
    low: Number
    high: Number


class Tail(Record):
    """The 1 − δ quantile, or the δ quantile of a metric for which higher is better."""

    delta: float
    value: Number
    low: Number
    high: Number
    trials_needed: int
    exact: Number = math.nan
    estimate: Number = math.nan
    """Subset simulation's estimate, where the trials are too few."""
    estimates: list[Number] = []
    """The estimate of each repeat."""
    unknown: str = ""
    """The reason why there is no estimate, though the scenario asked for one."""

    @property
    def has_exact(self) -> bool:
        return not math.isnan(self.exact)


class Statistics(Record):
    """The final values of one metric, over all trials."""

    mean: Number
    stderr: Number
    median: Number
    tail: list[Tail]


class Exact(Record):
    """The exact law of the final suboptimality, with the share of runs above each value."""

    skipped: str | None
    """The reason why there is none."""
    mean: Number
    values: list[Number]
    shares: list[Number]


class ErrorParts(Record):
    """The mean suboptimality, as that of the mean model and what scatter adds to it."""

    bias: Number
    variance: Number


class Sensitivity(Record):
    """The best score that tuning found near each value of a key."""

    values: Annotated[list[Any], BeforeValidator(strict)]
    scores: list[Number]
    trials: list[int]
    on_edge: bool


class Tuning(Record):
    """What a search tried and spent. `steps`, `scores` and `on_edge` repeat `keys["step"]`."""

    steps: list[float]
    scores: list[Number]
    on_edge: bool
    keys: dict[str, Sensitivity] = {}
    metric: str = ""
    validation_rows: int | None = None
    resolution: Number
    """The share of the error that a longer search might have taken off."""
    least_training_loss: Number = math.nan
    """The least of any candidate, as an excess over the optimum where that is known."""
    trials: int
    budget: int = 0
    runs: int = 0
    samples: Count
    bytes: Count
    rounds: int


class Privacy(Record):
    epsilon: Number
    delta: float
    noise_multiplier: float
    level: str = "client"
    """Whose privacy it is. For each `row`, ε and the multiplier are the largest of any client."""


class CostToTarget(Record):
    """What the median trial, or the 1 − δ quantile, spends to reach a target. Never is +∞."""

    delta: float = 0.5
    rounds: Number
    samples: Number
    bytes: Number
    seconds: Number


class Target(Record):
    target: float
    trials: int
    median: CostToTarget
    tail: list[CostToTarget]


class QuantileCheck(Record):
    """A high-probability bound, and the rate at which trials violate it, with its interval."""

    bound: str
    delta: float
    value: Number
    quantile: Number
    slack: Number
    violations: int
    rate: float
    low: float
    high: float
    verdict: str


class BoundCurve(Record):
    """The measured 1 − δ quantile and each bound on it, at each recorded round."""

    delta: Number = math.nan
    round: list[int] = []
    measured: list[Number] = []
    published: list[Number] = []
    sharp: list[Number] = []
    moment: list[Number] = []
    anchored: list[Number] = []
    chernoff: list[Number] = []


class ConvergenceBounds(Record):
    """The conditions that do not hold, and a check of each bound that applies."""

    fails: list[str]
    checks: list[QuantileCheck]
    metric: str = ""
    sigma: Number = math.nan
    curve: BoundCurve = BoundCurve.model_construct()

    def at(self, delta: float) -> dict[str, QuantileCheck]:
        return {check.bound: check for check in self.checks if check.delta == delta}

    def least(self, delta: float) -> QuantileCheck | None:
        return min(self.at(delta).values(), key=lambda check: check.value, default=None)


class MeanCheck(Record):
    """A bound on an expectation, and the mean that was measured."""

    bound: str
    metric: str
    value: Number
    mean: Number
    stderr: Number
    slack: Number
    verdict: str


class StabilityCurve(Record):
    """The bounds on stability at each recorded round."""

    round: list[int] = []
    stability_l1: list[Number] = []
    stability_l2: list[Number] = []


class StabilityBounds(Record):
    """The conditions that do not hold, and a check of each bound that applies."""

    fails: list[str]
    checks: list[MeanCheck]
    curve: StabilityCurve = StabilityCurve.model_construct()


class Budget(Record):
    """What the strategies of a point have equally much of, where that is not rounds."""

    unit: Literal["seconds", "samples"]
    amount: float

    def __str__(self) -> str:
        if self.unit == "seconds":
            return f"{self.amount:,.10g} modelled seconds"
        return f"{self.amount:,.0f} samples a client"


class ClientShares(Record):
    """Each client's speed, its weight in the objective, and its share of all that moved the model."""

    speed: list[float]
    weight: list[float]
    counted: list[float]

    @property
    def of_faster_half(self) -> tuple[float, float]:
        """The weight of the clients above the median speed, and what they counted for."""
        middle = statistics.median(self.speed)
        is_fast = [speed > middle for speed in self.speed]
        if not any(is_fast):
            is_fast = [speed == middle for speed in self.speed]
        return sum(compress(self.weight, is_fast)), sum(compress(self.counted, is_fast))


class Row(Record):
    """One cell: a strategy at a point of the sweep."""

    strategy: str
    label: str
    point: Keys
    M: int
    H: int
    K: int
    step: float
    schedule: Keys
    output: str
    options: Keys
    tuned: Keys = {}
    untuned: list[str] = []
    became: str | None = None
    """The simpler method that tuning has turned this one into."""
    trials: int
    instances: int = 1
    diverged: int
    blew_up: int = 0
    rounds: Count
    """The server's updates. Where trials differ it is their mean, and K is the nearest whole number."""
    samples: Count
    bytes: Count
    seconds: Number
    budget: Budget | None = None
    bytes_up: Count | None = None
    bytes_down: Count | None = None
    gradients: Count | None = None
    discarded: Count = 0
    wasted: float = 0.0
    """The share of the samples that went into turns which did not count."""
    staleness: float = 0.0
    """The mean number of the server's updates between a download and the use of its message."""
    clients: ClientShares | None = None
    """They are the first instance's, and are there where time may favour some clients."""
    privacy: Privacy | None = None
    dim: int
    optimum: Number
    least_risk: Number
    L: Number
    mu: Number
    minibatch_size: int | None
    deterministic: bool
    participants: int
    faulty: int = 0
    """The number of faulty clients."""
    by_client: dict[str, list[Number]]
    """Each client's mean test metrics. The first release had those of trial 0."""
    leaves_out: bool = False
    """Whether each instance is tested on one client, which took no part in it."""
    metric: str
    better_higher: list[str] = ["test_accuracy"]
    """The metrics for which higher is better. The first release had only this one."""
    statistic: float | str
    validation_share: float = 0.0
    measured_on: str = "training"
    """The rows that `metric` is measured on: training, validation or test."""
    held_out_rows: int | None = None
    """The number of those rows, if they are held out."""
    score: Number
    """The `statistic` of `metric`, which strategies are ranked by."""
    start: Number
    final: dict[str, Statistics]
    bounds: ConvergenceBounds
    exact: Exact | None = None
    stability: StabilityBounds | None
    error: ErrorParts | None
    bias_cause: Literal["rounds", "drift", ""] = ""
    """What can bias it: too few `rounds` alone, or client `drift` too. It is empty if more can."""
    tuning: Tuning | None
    problem: int
    to_target: Target | None
    # The rest is set in a comparison of runs or a selection, and is never stored.
    run: int | None = None
    run_name: str = ""
    place: int | None = None
    """The strategy's position before the selection, which gives its colour."""
    is_baseline: bool = False

    @property
    def point_name(self) -> str:
        return settings.point_name(self.point)

    @property
    def name(self) -> str:
        return settings.cell_name(self.label, self.point)

    @property
    def own_label(self) -> str:
        """Its label without the name of its run, which a comparison adds."""
        return self.label.removesuffix(f" · {self.run_name}") if self.run_name else self.label

    @property
    def ranked(self) -> Statistics:
        """The statistics of the metric that it is ranked by."""
        return self.final[self.metric]

    @property
    def higher_is_better(self) -> bool:
        return self.metric in self.better_higher

    @property
    def all_trials(self) -> int:
        """The number of trials over all instances."""
        return self.trials * self.instances

    @property
    def has_failed(self) -> bool:
        """Whether it diverged, or ended far above where it began."""
        level = level_of(self.statistic)
        if self.diverged + self.blew_up > (0 if level is None else (1 - level) * self.all_trials):
            return True
        blew_up = 0 < _BLOWN_UP * self.start < self.score
        return math.isinf(self.score) or (blew_up and not self.higher_is_better)

    @property
    def rank(self) -> tuple[bool, float]:
        """A key that sorts the best row first, and those that failed last."""
        return self.has_failed, -self.score if self.higher_is_better else self.score

    def quantile(self, tail: Tail) -> tuple[float, Literal["measured", "exact", "estimate", ""]]:
        """Return the best value that a tail has, and its basis, which is "" if it has none."""
        too_low = tail.low == -math.inf and tail.has_exact  # as for a δ near 1
        if self.all_trials >= tail.trials_needed and not too_low:
            return tail.value, "measured"
        if tail.has_exact:
            return tail.exact, "exact"
        return tail.estimate, "" if math.isnan(tail.estimate) else "estimate"

    def guarantee(self, tail: Tail) -> float:
        """Return the least bound on a quantile of the ranking metric, if trials could test it."""
        least = self.bounds.least(tail.delta) if self.bounds.metric == self.metric else None
        return (
            least.value if least and least.verdict not in (BELOW_ROUNDING, INFINITE) else math.nan
        )


class Comparison(Record):
    """Two cells of one point, the one with the better score first."""

    cells: tuple[int, int]
    ratio: Number
    difference: Interval
    """The median of the paired differences. `wins`, `losses` and `p` are their sign test."""
    wins: int
    losses: int
    p: float
    lead: Interval | None = None
    verdict: str
    """Either "clear" or one of `DOUBTS`."""
    needed: int | None = None
    """The trials, or else instances, that may settle an open comparison."""

    @property
    def is_clear(self) -> bool:
        return self.verdict == "clear"

    @property
    def has_too_few(self) -> bool:
        return self.verdict in ("too_few_trials", "too_few_instances")


class ServerAppLines(Record):
    """The code that runs a strategy in a Flower app of one's own. It is empty if none can."""

    label: str
    code: str
    notes: list[str]
    in_our_class: str = ""
    """The code for our class of the same method, beside that for one of Flower's strategies."""


class Verdict(Record):
    point: Keys
    winner: str | None
    lead: Number
    """The runner-up's error over the winner's."""
    failed: bool = False
    trains_faster: str | None = None
    """Of strategies that tie on held-out rows, the one with the clearly lowest training loss."""
    headline: list[str] = []
    """The first sentences of `text`: who is ahead and by how much, why, and what to try next."""
    text: list[str]
    server_app: ServerAppLines | None = None
    """The lines for the winner, or else for the strategy that is ahead."""


class ClientGain(Record):
    """One client's mean test metric under each way to train, and its gain from federating."""

    client: str
    test_rows: Count
    alone: Number
    federated: Number
    pooled: Number
    gain: Interval
    """How much better it does than alone. Its interval allows for the number of clients."""
    verdict: str
    """One of `VERDICTS`."""


class Gains(Record):
    """How the strategy that is ahead at a point compares with the baselines."""

    point: Keys
    label: str
    metric: str
    relative: bool
    """Whether a gain is the share that it takes off the loss alone, and not a difference."""
    text: list[str]
    clients: list[ClientGain]


class Slope(Record):
    """A straight line through one strategy's scores along a swept key, on log-log axes."""

    key: str
    label: str
    fixed: Keys
    slope: Number
    stderr: Number
    intercept: Number
    points: int


class Client(Record):
    """A client at the global optimum: its gradient's norm, and its Hessian's extreme eigenvalues."""

    client: int
    weight: float
    pull: Number
    lowest: Number = math.nan
    highest: Number = math.nan
    minimizer: list[Number] | None = None


class Problem(Record):
    """How the clients differ at the optimum, and the rows that each holds."""

    minimizer: list[Number] | None
    zeta: Number = math.nan
    dissimilarity: Number = math.nan
    eigenvalues: tuple[Number, Number] = (math.nan, math.nan)
    clients: list[Client] = []
    rows: list[Count] = []
    test_rows: list[Count] | None = None
    labels: list[list[Count]] | None = None
    """Each client's rows of each of the `classes`."""
    names: list[str] = []
    classes: list[Any] | None = None

    def client_name(self, client: int) -> str:
        return self.names[client] if client < len(self.names) else str(client)


class Traffic(Record):
    """Flower's median round of the final trials, which all cells shared."""

    nodes: int
    round_seconds: float
    round_bytes: int


class Attendance(Record):
    """The clients that took part in the rounds from `first` to `last`. Round K + 1 is the final evaluation."""

    first: int
    last: int
    clients: list[str]


class Summary(Record):
    format: int
    name: str
    runtime: str
    secure_aggregation: bool = False
    attendance: list[Attendance] = []
    """It is empty if no client missed a round."""
    measured: Traffic | None = None
    versions: dict[str, str]
    scenario: Keys
    files: dict[str, str]
    notes: list[str] = []
    warnings: list[str]
    headline: list[str] = []
    """The first sentences of `verdict`, which the terminal shows."""
    verdict: list[str]
    verdicts: list[Verdict]
    results: list[Row]
    baselines: list[Row] = []
    gains: list[Gains] = []
    comparisons: list[Comparison]
    slopes: list[Slope]
    problems: list[Problem]
