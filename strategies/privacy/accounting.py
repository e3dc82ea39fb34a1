"""The privacy of a Gaussian mechanism on one Poisson sample after another, by dp-accounting's PLD."""

import json
import logging
import math
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from clients.support.sections import KeyFault

Batches = tuple[tuple[float, int], ...]
"""Rates, each with the number of samples that are drawn at it."""
NO_BEST_ROUND = "cannot cover `output: best`, which picks the round by losses without noise"
NOT_TUNED = "tuning would switch the noise off"
_LEAST_NOISE, _MOST_NOISE = 0.1, 1e6
_MOST_EPSILON = 1e4
_MOST_FOR_PLD = 50
"""The greatest target that is calibrated by the PLD, and not by the Rényi accountant."""
_LEAST_SHARE = 0.6
"""The share of the Rényi accountant's noise down to which the PLD is searched."""
_TOLERANCE = 1e-5
"""The most by which the library's search overshoots the least noise multiplier."""


def _library() -> Any:
    try:
        import dp_accounting
    except ImportError:
        raise KeyFault(
            "privacy", 'needs dp-accounting. Install it with `pip install ".[privacy]"`.'
        ) from None
    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of orders that it leaves out
    return dp_accounting


def _event(noise: float, batches: Batches) -> Any:
    dp = _library()
    once = dp.GaussianDpEvent(noise)
    return dp.ComposedDpEvent(
        [
            dp.SelfComposedDpEvent(dp.PoissonSampledDpEvent(q, once) if q < 1 else once, n)
            for q, n in batches
        ]
    )


def _rough_epsilon(noise: float, batches: Batches, delta: float) -> float:
    """Return the Rényi accountant's ε, which is quick and a little too high."""
    return float(_library().rdp.RdpAccountant().compose(_event(noise, batches)).get_epsilon(delta))


def _pld_epsilon(noise: float, batches: Batches, delta: float, spacing: float) -> float:
    """Return the ε of a PLD on a grid of this spacing. Time falls as the spacing grows."""
    accountant = _library().pld.PLDAccountant(value_discretization_interval=spacing)
    return float(accountant.compose(_event(noise, batches)).get_epsilon(delta))


def epsilon_of(noise: float, batches: Batches, delta: float) -> float:
    _library()
    return _epsilon(noise, batches, delta)


@cache
def _epsilon(noise: float, batches: Batches, delta: float) -> float:
    rough = _rough_epsilon(noise, batches, delta)
    if noise < _LEAST_NOISE or rough > _MOST_EPSILON:
        return rough  # the PLD would take gigabytes, to say as little
    # Both are upper bounds, and at a tiny ε the PLD's grid makes it the looser one.
    return min(_pld_epsilon(noise, batches, delta, 1e-4 * max(rough / 50, 1)), rough)


def noise_for(epsilon: float, q: float, K: int, delta: float, cache: Path) -> float:
    """Return about the least noise multiplier that gives this ε. It takes seconds, so it is kept."""
    _library()
    kept = cache / "multipliers" / f"{epsilon!r}-{q!r}-{K}-{delta!r}.json"
    with suppress(OSError, ValueError, TypeError):  # half a file is no JSON object
        return float(json.loads(kept.read_bytes())["noise"])
    batches = ((q, K),)
    noise = _from_coarse_grid(epsilon, batches, delta) or _searched(epsilon, batches, delta)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps({"noise": noise}))
    return noise


def _searched(epsilon: float, batches: Batches, delta: float) -> float:
    """Return the library's calibration, which takes about ten fine PLDs."""
    dp = _library()

    def calibrated(accountant: Any, low: float, high: float) -> float:
        bracket = dp.ExplicitBracketInterval(low, high)
        return dp.calibrate_dp_mechanism(
            accountant, lambda z: _event(z, batches), epsilon, delta, bracket, tol=_TOLERANCE
        )

    try:
        rough = calibrated(dp.rdp.RdpAccountant, _LEAST_NOISE, _MOST_NOISE)
    except ValueError:
        raise _out_of_range() from None
    if epsilon <= _MOST_FOR_PLD:
        with suppress(ValueError):  # at a tiny ε the PLD's grid is the coarser of the two
            return calibrated(dp.pld.PLDAccountant, _LEAST_SHARE * rough, 1.01 * rough)
    return rough


def _from_coarse_grid(epsilon: float, batches: Batches, delta: float) -> float | None:
    """Return what `_searched` would, from two or three fine PLDs, or None where that may fail.

    A coarse PLD gives a start and a slope for the secant method on the fine one.
    """
    if not 0.1 <= epsilon <= _MOST_FOR_PLD or delta < 1e-9:  # below, rounding makes ε jagged
        return None
    spacing = 1e-3 * max(epsilon, 1)
    try:
        noise, coarse = _noise_on_grid(epsilon, batches, delta, spacing)
    except KeyFault:
        return None
    slope = (_pld_epsilon(1.001 * noise, batches, delta, spacing) - coarse) / (0.001 * noise)
    if _rough_epsilon(noise / _LEAST_SHARE, batches, delta) > epsilon:
        return None
    margin = max(_TOLERANCE / 2, 2e-6 * noise)  # above the least noise, so that ε is never passed
    reached = _epsilon(noise, batches, delta)
    for _ in range(4):
        if not abs(epsilon - reached) < -0.1 * noise * slope:  # too far to trust the slope
            break
        step = (epsilon - reached) / slope + margin
        if abs(step) < 1e-6 * noise:
            return noise
        before, reached = reached, _epsilon(noise := noise + step, batches, delta)
        slope = (reached - before) / step
    return None


@cache
def quick_noise_for(epsilon: float, batches: Batches, delta: float) -> tuple[float, float]:
    """Return a noise multiplier within about 0.1% of the least that gives this ε, and its own ε."""
    return _noise_on_grid(epsilon, batches, delta, 2e-4 * epsilon)


def _noise_on_grid(
    epsilon: float, batches: Batches, delta: float, spacing: float
) -> tuple[float, float]:
    """Return the least noise multiplier that gives this ε on such a grid, and its own ε there."""
    from scipy import optimize

    @cache
    def reached(log_noise: float) -> float:
        return _pld_epsilon(math.exp(log_noise), batches, delta, spacing)

    # Too little noise would make the PLD huge, so the search comes down from the classical bound.
    spread = math.sqrt(sum(n * q * q for q, n in batches))
    here = math.log(max(spread * (math.sqrt(-2 * math.log(delta)) / epsilon + epsilon**-0.5), 2))
    stride = 0.4 if reached(here) > epsilon else -0.4
    while (reached(here + stride) > epsilon) == (stride > 0):
        if not _LEAST_NOISE < math.exp(here := here + stride) < _MOST_NOISE:
            raise _out_of_range()
    enough = (
        optimize.brentq(lambda at: reached(at) - epsilon, here, here + stride, xtol=1e-5) + 2e-5
    )
    return math.exp(enough), reached(enough)


def _out_of_range() -> KeyFault:
    fault = f"needs a noise multiplier outside {_LEAST_NOISE:g} to {_MOST_NOISE:g}"
    return KeyFault(("privacy", "epsilon"), fault)
