"""The types of summary.json. What later releases added to format 1 is not required."""

from typing import Any, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

Number = float | str | None
"""Strict JSON has "inf" for infinity, and null for what is unknown."""
Keys = dict[str, Any]
"""Has scenario keys, with their values as a scenario has them."""
BELOW_ROUNDING, INFINITE = "not checked: below rounding", "not checked: infinite"
"""The verdicts on bounds that no trial can test."""


class Interval(TypedDict):
    value: Number
    low: Number
    high: Number


class Tail(Interval):
    delta: float
    trials_needed: int
    exact: NotRequired[Number]
    estimate: NotRequired[Number]
    """Is subset simulation's, where the trials are too few."""
    estimates: NotRequired[list[Number]]
    """Has the estimate of each repeat."""
    unknown: NotRequired[str]
    """The reason why there is no estimate, though the scenario asked for one."""


class Exact(TypedDict):
    """The exact law of the final suboptimality, with the share of runs above each value."""

    skipped: str | None
    """Is the reason why there is none."""
    mean: Number
    values: list[float]
    shares: list[float]


class Statistics(TypedDict):
    mean: Number
    stderr: Number
    median: Number
    tail: list[Tail]


class Sensitivity(TypedDict):
    """The least score that tuning found near each value of a key."""

    values: list[Any]
    scores: list[Number]
    trials: list[int]
    on_edge: bool


class Tuning(TypedDict):
    steps: list[float]
    scores: list[Number]
    on_edge: bool
    resolution: Number
    trials: int
    samples: float
    bytes: float
    rounds: int
    keys: NotRequired[dict[str, Sensitivity]]
    metric: NotRequired[str]
    validation_rows: NotRequired[int | None]
    least_training_loss: NotRequired[Number]
    """The least of any candidate, as an excess over the optimum where that is known."""
    budget: NotRequired[int]
    runs: NotRequired[int]


class Privacy(TypedDict):
    epsilon: Number
    delta: float
    noise_multiplier: float


class Target(TypedDict):
    """The rounds, samples, bytes and seconds up to an error."""

    target: float
    trials: int
    median: dict[str, Number]
    tail: list[dict[str, Number]]


class Bounds(TypedDict):
    """`fails` names the conditions that do not hold, and `checks` has each bound that applies."""

    fails: list[str]
    checks: list[dict[str, Any]]
    curve: NotRequired[dict[str, Any]]
    metric: NotRequired[str]
    sigma: NotRequired[Number]


class Row(TypedDict):
    """One cell: a strategy at a point of the sweep."""

    strategy: str
    label: str
    point: Keys
    problem: int
    M: int
    H: int
    K: int
    dim: int
    participants: int
    step: float
    schedule: Keys
    output: str
    options: Keys
    trials: int
    diverged: int
    rounds: int
    samples: float
    bytes: float
    seconds: Number
    optimum: Number
    least_risk: Number
    L: Number
    mu: Number
    minibatch_size: int | None
    deterministic: bool
    metric: str
    statistic: float | str
    score: Number
    start: Number
    final: dict[str, Statistics]
    by_client: dict[str, list[Number]]
    error: dict[str, Number] | None
    bounds: Bounds
    stability: Bounds | None
    tuning: Tuning | None
    to_target: Target | None
    instances: NotRequired[int]
    blew_up: NotRequired[int]
    tuned: NotRequired[Keys]
    untuned: NotRequired[list[str]]
    became: NotRequired[str | None]
    bytes_up: NotRequired[float]
    bytes_down: NotRequired[float]
    discarded: NotRequired[float]
    privacy: NotRequired[Privacy | None]
    exact: NotRequired[Exact]
    validation_share: NotRequired[float]
    measured_on: NotRequired[str]
    """Whether `metric` is of the training, validation or test rows."""
    held_out_rows: NotRequired[int | None]
    """The rows that `metric` is measured on, if they are held-out ones."""
    better_higher: NotRequired[list[str]]
    """Names the metrics whose bad end is the low one."""
    # A comparison of runs or a selection adds these, and is never stored.
    run: NotRequired[int]
    run_name: NotRequired[str]
    place: NotRequired[int]
    """Is the strategy's position among all, which gives its colour."""


class Comparison(TypedDict):
    """Two cells of one point, the one with the better score first."""

    cells: list[int]
    ratio: Number
    difference: Interval
    wins: int
    losses: int
    p: float
    verdict: str
    lead: NotRequired[Interval | None]
    needed: NotRequired[int | None]
    """The trials, or else instances, that may settle an open comparison."""


class Verdict(TypedDict):
    point: Keys
    winner: str | None
    lead: Number
    text: list[str]
    failed: NotRequired[bool]
    trains_faster: NotRequired[str | None]
    """Of strategies that tie on held-out rows, the one with the clearly lowest training loss."""


class Slope(TypedDict):
    key: str
    label: str
    fixed: Keys
    slope: float
    stderr: float | None
    intercept: float
    points: int


class Summary(TypedDict):
    format: int
    name: str
    runtime: str
    versions: dict[str, str]
    scenario: Keys
    files: dict[str, str]
    notes: NotRequired[list[str]]
    warnings: list[str]
    verdict: list[str]
    verdicts: list[Verdict]
    results: list[Row]
    comparisons: list[Comparison]
    slopes: list[Slope]
    problems: list[dict[str, Any]]
    measured: NotRequired[dict[str, float]]


SCHEMA = TypeAdapter(Summary)
