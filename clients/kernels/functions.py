"""Elementary functions of packs, to about 1e-15. The C library offers none for vectors."""

import math

import numpy as np

from clients.kernels.jit import inline
from clients.kernels.packs import Pack, reinterpret, where
from clients.support.arrays import Floats


def _economized(taylor: list[float], top: float, terms: int) -> Floats:
    """Return fewer terms that are as accurate on [0, top], by Chebyshev's economization."""
    for n in range(len(taylor) - 1, terms - 1, -1):
        chebyshev = [math.comb(n + k, 2 * k) / (n + k) * (-4 / top) ** k for k in range(n + 1)]
        taylor = [taylor[k] - taylor[n] * chebyshev[k] / chebyshev[n] for k in range(n)]
    return np.array(taylor[::-1])


# The highest power comes first. The last three are series in the square of their argument.
_EXP = np.array([1 / math.factorial(n) for n in range(13)][::-1])
_ATANH = _economized([1 / (2 * n + 1) for n in range(12)], 0.0295, 7)
_SIN = _economized([(-1) ** n / math.factorial(2 * n + 1) for n in range(10)], 0.617, 7)
_COS = _economized([(-1) ** n / math.factorial(2 * n) for n in range(10)], 0.617, 7)

_LN2 = math.log(2)
_LN2_HEAD = float(np.float32(_LN2))  # short, so that its product with an exponent is exact
_LN2_TAIL = -1.904654299957768e-09
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_BITS_OF_2_52 = 0x4330000000000000
_BITS_OF_ONE = 0x3FF0000000000000
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_MANTISSA = 2**52 - 1


@inline
def _polynomial(coefficients: Floats, x: Pack) -> Pack:
    value = coefficients[0] * x + coefficients[1]
    for index in range(2, len(coefficients)):
        value = value * x + coefficients[index]
    return value


@inline
def to_real(words: Pack) -> Pack:
    """Return words as real numbers, exactly if they are below 2⁵²."""
    return reinterpret(words | _BITS_OF_2_52) - 2.0**52


@inline
def to_words(x: Pack) -> Pack:
    """Return whole numbers from 0 to below 2⁵² as words."""
    return reinterpret(x + 2.0**52) ^ _BITS_OF_2_52


@inline
def nearest(x: Pack) -> Pack:
    """Return the nearest integer, for |x| below 2⁵¹."""
    return (x + _ROUNDER) - _ROUNDER


@inline
def clip(x: Pack, bound: float) -> Pack:
    """Return x clipped to [-bound, bound]. NaN stays NaN."""
    return where(x > bound, bound, where(x < -bound, -bound, x))


@inline
def exp(x: Pack) -> Pack:
    """Return eˣ, which levels off beyond ±708, short of overflow."""
    x = clip(x, 708.0)
    rounded = x * (1 / _LN2) + _ROUNDER
    exponent = rounded - _ROUNDER
    power_of_two = reinterpret((reinterpret(rounded) << 52) + _BITS_OF_ONE)
    return _polynomial(_EXP, x - exponent * _LN2_HEAD - exponent * _LN2_TAIL) * power_of_two


@inline
def log(x: Pack) -> Pack:
    """Return the natural logarithm of a positive, finite x."""
    shifted = reinterpret(x) + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
    mantissa = reinterpret((shifted & _MANTISSA) + _BITS_OF_ROOT_HALF)  # in [√½, √2)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    exponent = to_real(shifted >> 52) - 1023.0
    return exponent * _LN2 + 2.0 * ratio * _polynomial(_ATANH, ratio * ratio)


@inline
def log1p(x: Pack) -> Pack:
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@inline
def cos_sin(turns: Pack) -> tuple[Pack, Pack]:
    """Return the cosine and sine of 2π·turns, for turns in [-½, ½], by doubling a quarter twice."""
    quarter = turns * (math.pi / 2)
    square = quarter * quarter
    cos, sin = _polynomial(_COS, square), quarter * _polynomial(_SIN, square)
    for _ in range(2):
        twice_sin = sin + sin
        cos, sin = 1.0 - twice_sin * sin, twice_sin * cos
    return cos, sin
