"""The law of a convex quadratic of a Gaussian vector, such as a linear method's final error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, special

from clients.support.arrays import Floats, square_root

# The trapezoid rule along a ray, in a variable that crowds the nodes at its start and spreads them
# far out. The ray leans to the right, where the integrand decays, and stays clear of the real axis.
_SPACING = 0.08
_V = np.arange(-3.5, 26, _SPACING)
_NODES = np.exp(_V - np.exp(-_V) + 3j * np.pi / 8)
_WEIGHTS = _SPACING * (1 + np.exp(-_V)) * _NODES
_STRETCHES = list(zip(np.split(_NODES, [96, 160]), np.split(_WEIGHTS, [96, 160]), strict=True))
"""The first is nearly always enough."""
_REACH = 30
"""The limit on the logarithm of a tilt, in either direction."""
_LEAST_SCATTER = 1e-12
"""With a standard deviation below this share of the mean, the law is a single value."""


@dataclass(frozen=True)
class QuadraticForm:
    """The law of scale·(constant + Σⱼ squaresⱼ·zⱼ² + slopesⱼ·zⱼ), for standard normal z.

    Λ is the cumulant function of that sum, without the constant.
    """

    scale: float
    """The mean, as a unit, so that the other fields are of order 1."""
    constant: float
    squares: Floats
    slopes: Floats

    @classmethod
    def of(cls, A: Floats, mean: Floats, covariance: Floats) -> "QuadraticForm":
        """Return the law of ½yᵀAy for a Gaussian y and a positive semidefinite A."""
        with np.errstate(all="ignore"):
            scale = float(mean @ A @ mean + np.sum(A * covariance)) / 2
        if not 0 < scale < math.inf:
            return cls(0.0 if -math.inf < scale <= 0 else math.inf, 1.0, np.zeros(1), np.zeros(1))
        mean, root = mean / math.sqrt(scale), square_root(covariance / scale)
        squares, basis = np.linalg.eigh(root.T @ A @ root / 2)
        slopes = basis.T @ root.T @ A @ mean
        return cls(scale, float(mean @ A @ mean) / 2, np.maximum(squares, 0), slopes)

    @cached_property
    def is_single_value(self) -> bool:
        return not self.squares.any() or self._curvature(0) < _LEAST_SCATTER**2

    def survival(self, value: float) -> float:
        """Return the chance of ending above this value."""
        if self.is_single_value:
            return float(value < self.scale)
        above = value / self.scale - self.constant
        tilts, slopes = self._saddles
        if not slopes[0] < above < slopes[-1]:
            return float(above <= slopes[0])
        # Any tilt gives the same integral. The saddle point's is best, away from the pole at 0.
        tilt, near = float(np.interp(above, slopes, tilts)), tilts[tilts > 0][0]
        tilt = tilt if abs(tilt) > near else near
        width, peak = self._curvature(tilt) ** -0.5, self._cumulant(tilt) - tilt * above
        if peak < -700:
            return float(tilt < 0)
        total = 0.0
        for nodes, weights in _STRETCHES:
            t = tilt + width * nodes
            terms = np.exp(self._cumulant(t) - t * above - peak) * width * weights / t
            total += terms.imag.sum()
            if abs(terms[-1]) < 1e-17 * abs(total):
                break
        return min(max((tilt < 0) + math.exp(peak) * total / math.pi, 0.0), 1.0)

    def chernoff(self, delta: float) -> float:
        """Return a value that is exceeded with a chance of at most δ.

        It holds too for any sub-Gaussian vector with this covariance as its proxy.
        """
        if self.is_single_value:
            return self.scale
        tilts, slopes = (values[self._saddles[0] > 0] for values in self._saddles)
        rates = tilts * slopes - self._cumulant(tilts)
        tilt = float(np.interp(math.sqrt(-math.log(delta)), np.sqrt(np.maximum(rates, 0)), tilts))
        return self.scale * (self.constant + float(self._cumulant(tilt) - math.log(delta)) / tilt)

    def _cumulant(self, t: Any) -> Any:
        t = np.asarray(t)[..., None]
        shrink = -2 * t * self.squares
        return (t * t * self.slopes**2 / (1 + shrink) - special.log1p(shrink)).sum(axis=-1) / 2

    @cached_property
    def _saddles(self) -> tuple[Floats, Floats]:
        """Rising tilts on both sides of 0, up to where Λ ends, and Λ′ at each."""
        last = 1 / (2 * self.squares.max())
        near = min(0.5 / math.sqrt(self._curvature(0)), last / 2)
        logits = np.arange(special.logit(near / last), _REACH, 0.2)
        tilts = np.r_[-near * np.exp(np.arange(_REACH, -0.1, -0.2)), last * special.expit(logits)]
        t = tilts[:, None]
        u = 1 - 2 * t * self.squares
        slopes = self.squares / u + self.slopes**2 * t * (1 - t * self.squares) / u**2
        return tilts, np.maximum.accumulate(slopes.sum(axis=1))

    def _curvature(self, t: float) -> float:
        u = 1 - 2 * t * self.squares
        return float(np.sum(2 * self.squares**2 / u**2 + self.slopes**2 / u**3))


@dataclass(frozen=True)
class Mixture:
    """The law of a trial of an instance that is picked at random."""

    forms: Sequence[QuadraticForm]

    @property
    def mean(self) -> float:
        return sum(form.scale / len(self.forms) for form in self.forms)

    def survival(self, value: float) -> float:
        return sum(form.survival(value) for form in self.forms) / len(self.forms)

    def chernoff(self, delta: float) -> float:
        return max(form.chernoff(delta) for form in self.forms)

    def quantile(self, delta: float) -> float:
        """Return the least value that is exceeded with a chance of at most δ."""
        finite = [form for form in self.forms if form.scale < math.inf]
        left = delta - (1 - len(finite) / len(self.forms))
        if left < 0:
            return math.inf
        high = max(form.chernoff(max(left, 1e-300)) for form in finite)
        if all(form.is_single_value for form in self.forms):
            return min(f.scale for f in finite if self.survival(f.scale) <= delta)

        def excess(share: float) -> float:
            return math.log(max(self.survival(share * high), 1e-300) / delta)

        return high * float(
            optimize.brentq(excess, 0, 1 + 1e-9, xtol=1e-300, rtol=1e-12, maxiter=2000)
        )
