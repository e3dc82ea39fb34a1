"""The privacy of K rounds of a Gaussian mechanism on a Poisson sample, by dp-accounting's PLD."""

import json
import logging
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from clients.support.sections import KeyFault

_LEAST_NOISE, _MOST_NOISE = 0.1, 1e6
_MOST_EPSILON = 1e4


def _library() -> Any:
    try:
        import dp_accounting
    except ImportError:
        raise KeyFault(
            "privacy", 'needs dp-accounting. Install it with `pip install ".[privacy]"`.'
        ) from None
    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of orders that it leaves out
    return dp_accounting


def _event(noise: float, q: float, K: int) -> Any:
    dp = _library()
    a_round = dp.GaussianDpEvent(noise)
    return dp.SelfComposedDpEvent(dp.PoissonSampledDpEvent(q, a_round) if q < 1 else a_round, K)


def _rough_epsilon(noise: float, q: float, K: int, delta: float) -> float:
    """Return the Rényi accountant's ε, which is quick and a little too high."""
    return float(_library().rdp.RdpAccountant().compose(_event(noise, q, K)).get_epsilon(delta))


def epsilon_of(noise: float, q: float, K: int, delta: float) -> float:
    _library()
    return _epsilon(noise, q, K, delta)


@cache
def _epsilon(noise: float, q: float, K: int, delta: float) -> float:
    rough = _rough_epsilon(noise, q, K, delta)
    if noise < _LEAST_NOISE or rough > _MOST_EPSILON:
        return rough  # the PLD would take gigabytes, to say as little
    accountant = _library().pld.PLDAccountant(
        value_discretization_interval=1e-4 * max(rough / 50, 1)
    )
    return float(accountant.compose(_event(noise, q, K)).get_epsilon(delta))


def noise_for(epsilon: float, q: float, K: int, delta: float, cache: Path) -> float:
    """Return about the least noise multiplier that gives this ε. It takes seconds, so it is kept."""
    dp, kept = _library(), cache / "multipliers" / f"{epsilon!r}-{q!r}-{K}-{delta!r}.json"
    with suppress(OSError, ValueError, TypeError):  # half a file is no JSON object
        return float(json.loads(kept.read_bytes())["noise"])

    def calibrated(accountant: Any, low: float, high: float) -> float:
        bracket = dp.ExplicitBracketInterval(low, high)
        return dp.calibrate_dp_mechanism(
            accountant, lambda z: _event(z, q, K), epsilon, delta, bracket, tol=1e-5
        )

    try:
        rough = calibrated(dp.rdp.RdpAccountant, _LEAST_NOISE, _MOST_NOISE)
    except ValueError:
        raise KeyFault(
            ("privacy", "epsilon"),
            f"needs a noise multiplier outside {_LEAST_NOISE:g} to {_MOST_NOISE:g}",
        ) from None
    noise = rough
    with suppress(ValueError):  # at a tiny ε the PLD's grid is the coarser of the two
        noise = (
            calibrated(dp.pld.PLDAccountant, 0.6 * rough, 1.01 * rough) if epsilon <= 50 else rough
        )
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps({"noise": noise}))
    return noise
