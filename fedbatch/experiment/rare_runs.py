"""What subset simulation needs of a scenario, and how much of it `rare_events` does."""

import math
from dataclasses import dataclass

from clients.protocol.replies import Description
from clients.support.errors import DataError
from clients.support.memory import require_memory
from clients.support.noise import HEAVY_TAILED
from fedbatch.base.numbers import short
from fedbatch.base.statistics import trials_needed
from fedbatch.experiment.cells import RunSpec, client_weights
from fedbatch.scenario.schema import Scenario


@dataclass(frozen=True)
class Effort:
    runs: int
    """The number of runs in each level."""
    moves: int
    """The number of moves tried between two runs that are kept."""

    def total(self, delta: float) -> int:
        """Return about how many runs one repeat takes."""
        return round(self.runs * (1 + 0.9 * self.moves * max(math.ceil(-math.log10(delta)) - 1, 0)))


EFFORT = Effort(runs=1000, moves=3)
REPEATS = 4
MOST_BLOCKS = 50_000
_RAREST_SEEN = 1 / EFFORT.runs
STUCK = "few draws decide the error, and subset simulation could not lead its runs that far out"


def out_of_reach(scenario: Scenario) -> list[float]:
    """Return each δ that `rare_events` is to estimate."""
    trials = scenario.trials * scenario.instances
    return [
        delta for delta in scenario.delta if scenario.rare_events and trials < trials_needed(delta)
    ]


def blocks_of(spec: RunSpec, M: int) -> int:
    """Return the counters of a run: its instance, its examples, and each round's server and clients."""
    drawn = spec.problem.population
    return 1 + (drawn.n + 1 if drawn else 0) + spec.K * (M + 1)


def require_estimable(spec: RunSpec, M: int, key: str) -> None:
    problem, blocks = spec.problem, blocks_of(spec, M)
    if problem.objective.traits.is_expensive:
        raise DataError(
            f"subset simulation takes too many runs for a {problem.objective.kind} model", key
        )
    if spec.algorithm().runs_lane_by_lane:
        raise DataError(f"subset simulation takes too many runs for `kind: {spec.kind}`", key)
    if spec.algorithm().has_own_models:
        raise DataError("subset simulation follows one model, and not each client's own", key)
    timing = spec.timing
    if (
        timing.is_open_ended
        or timing.availability.online_share < 1
        or spec.algorithm().round_scheduler.is_asynchronous
    ):
        raise DataError(
            "subset simulation redraws single rounds, which this clock ties together", key
        )
    if spec.row_noise:
        raise DataError("subset simulation does not redraw the batches of row privacy", key)
    if spec.stopping:
        raise DataError("subset simulation follows the last model, and not the best round's", key)
    if problem.is_shuffled:
        raise DataError(
            "subset simulation redraws single rounds, which `order: shuffled` ties together", key
        )
    if blocks > MOST_BLOCKS:
        raise DataError(
            f"subset simulation would redraw {blocks:,} blocks, about K·(M + 1), "
            f"and the limit is {MOST_BLOCKS:,}",
            key,
        )
    require_memory(12 * REPEATS * EFFORT.runs * blocks, "subset simulation", key)


def doubt(spec: RunSpec, described: Description) -> str | None:
    """Return the reason why subset simulation cannot be trusted here, if that is known beforehand."""
    if spec.is_deterministic:
        return None
    if spec.problem.noise.kind in HEAVY_TAILED:
        return (
            "under heavy-tailed noise the worst runs come of one huge sample, "
            "which subset simulation cannot lead up to"
        )
    if not spec.problem.objective.traits.is_convex:
        return (
            "the objective is not known to be convex, "
            "so subset simulation can miss a second way to fail"
        )
    if (chance := _rarest_draw(spec, described)) < _RAREST_SEEN:
        return (
            f"a dropout, a client's turn or a row comes up in a round with the chance {short(chance)}, "
            "which is too seldom for subset simulation to find"
        )
    return None


def _rarest_draw(spec: RunSpec, described: Description) -> float:
    """Return the chance of the rarest single thing that a round can draw. No small steps lead up to it."""
    problem, weights = spec.problem, client_weights(described, spec.weights)
    present = spec.sampler.least_chance(weights, spec.participation, spec.participants)
    chances = [spec.dropout, 1 - spec.dropout, present, 1 - spec.participation]
    if problem.data and isinstance(problem.batch_size, int):
        drawers = spec.participants if problem.shares_rows else min(present, 1)
        chances.append(drawers * spec.H * problem.batch_size / described.rows.max())
    return float(min(chance for chance in chances if chance))
