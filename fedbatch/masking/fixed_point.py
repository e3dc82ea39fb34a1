"""Floats as whole numbers modulo 2⁶⁴ and 2³², whose sums over the sites never wrap.

A float takes one word of each size. Each row of an array, which is usually a lane, has an exponent
that the server chooses. Sums of flags tell the server where that was too large or too small, and it
then asks again. So a sum is exact to about 2⁻⁵⁰ of its row's largest term, at any size.
"""

import math
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clients.support.arrays import Arrays, Ints
from clients.support.errors import DataError

_MARGIN = 20
"""A row fits if its largest term is within this many binary digits of what the server expects."""
_FLAGS = 6

Exponents = dict[str, Ints]
"""The size that the server expects of each row of each array, as a power of two. The default is 0."""
Layout = list[tuple[str, list[int], bool]]
"""Each array's name and shape, and whether it holds counts, which are whole already."""


@dataclass
class Words:
    """Arrays as whole numbers. Counts lie among the `low` words."""

    high: NDArray[np.uint64]
    low: NDArray[np.uint32]
    flags: NDArray[np.uint32]

    def add(self, other: "Words") -> None:
        self.high += other.high
        self.low += other.low
        self.flags += other.flags


def layout_of(arrays: Arrays) -> Layout:
    return [(name, list(values.shape), values.dtype.kind == "i") for name, values in arrays.items()]


def encode(arrays: Arrays, exponents: Exponents, sites: int) -> Words:
    """Return one site's terms of a sum over so many sites."""
    high, low, flags = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
    high_bits, low_bits = _bits(sites)
    for name, values in arrays.items():
        if values.dtype.kind == "i":
            if values.max(initial=0) >= 2**31 // sites:
                raise DataError(
                    f"the masked sum of {name} overflows, since it counts too many rows"
                )
            low.append(values.ravel().astype(np.int32))
            continue
        rows = values.reshape(len(values), -1).astype(float, copy=False)
        expected, largest = _expected(exponents, name, len(rows)), abs(rows).max(axis=1, initial=0)
        broken = ~np.isfinite(largest)
        size, used = np.frexp(np.where(broken, 0, largest))[1], ~broken & (largest > 0)
        over, fits = used & (size > expected + _MARGIN), used & (size > expected - _MARGIN)
        with np.errstate(all="ignore"):
            scaled = np.ldexp(rows, (high_bits - _MARGIN - expected)[:, None].astype(np.int32))
            whole = np.rint(scaled)
            own = whole.astype(np.int64), np.rint((scaled - whole) * 2**low_bits).astype(np.int32)
        for words in own:  # zeros would show the others' sum without this site
            noise = os.urandom(words[broken | over].nbytes)
            words[broken | over] = np.frombuffer(noise, words.dtype).reshape(
                words[broken | over].shape
            )
        high.append(own[0].ravel())
        low.append(own[1].ravel())
        flags.append(
            np.ravel([broken, used, used * size, over, over * size, fits]).astype(np.int32)
        )
    return Words(
        np.concatenate(high).view(np.uint64),
        *(np.concatenate(each).view(np.uint32) for each in (low, flags)),
    )


def refitted(total: Words, layout: Layout, exponents: Exponents) -> Exponents | None:
    """Return better exponents if a row of the sum did not fit, going by its flags alone."""
    better, all_fit = Exponents(), True
    for name, (broken, used, sizes, over, over_sizes, fits) in _flags(total, layout).items():
        better[name] = _expected(exponents, name, len(used))
        misfit = (broken == 0) & ((over > 0) | ((used > 0) & (fits == 0)))
        mean = np.where(over, over_sizes // np.maximum(over, 1), sizes // np.maximum(used, 1))
        better[name][misfit], all_fit = mean[misfit], all_fit and not misfit.any()
    return None if all_fit else better


@np.errstate(over="ignore")
def decode(total: Words, layout: Layout, exponents: Exponents, sites: int) -> Arrays:
    """Return the sums. A row is NaN if any site's was not finite."""
    (high_bits, low_bits), flags, sums = _bits(sites), _flags(total, layout), Arrays()
    high, low = total.high.view(np.int64), total.low.view(np.int32)
    for name, shape, are_counts in layout:
        fractions, low = np.split(low, [math.prod(shape)])
        if are_counts:
            sums[name] = fractions.reshape(shape).astype(float)
            continue
        whole, high = np.split(high, [len(fractions)])
        shifts = _expected(exponents, name, shape[0]) + _MARGIN - high_bits
        rows = (whole + fractions / 2**low_bits).reshape(shape[0], -1)
        rows = np.ldexp(rows, shifts[:, None].astype(np.int32))
        rows[flags[name][0] > 0] = np.nan
        sums[name] = rows.reshape(shape)
    return sums


def sizes_seen(total: Words, layout: Layout, sums: Arrays) -> Exponents:
    """Return about the exponent of each row's largest term."""
    seen = Exponents()
    for name, (_, used, sizes, *_) in _flags(total, layout).items():
        largest = abs(sums[name].reshape(len(used), -1)).max(axis=1, initial=0)
        mean = sizes // np.maximum(used, 1)
        seen[name] = np.where(largest > 0, np.maximum(np.frexp(largest)[1], mean), mean)
    return seen


def extrapolated(before: Exponents, now: Exponents) -> Exponents:
    """Return the exponents to expect next, where a diverging lane goes on growing as it did."""
    growth = {name: sizes - _expected(before, name, len(sizes)) for name, sizes in now.items()}
    return {n: now[n] + growth[n] * (n in before) * (growth[n] > _MARGIN // 2) for n in now}


def _bits(sites: int) -> tuple[int, int]:
    """Return the digits of a term's two words, which leave room for a sign and for the sum."""
    room = (sites - 1).bit_length()
    return 62 - room, 31 - room


def _expected(exponents: Exponents, name: str, rows: int) -> Ints:
    found, known = np.zeros(rows, np.int64), exponents.get(name, np.zeros(0))[:rows]
    found[: len(known)] = known
    return found


def _flags(total: Words, layout: Layout) -> dict[str, Ints]:
    flags, found = total.flags.view(np.int32).astype(np.int64), {}
    for name, shape, are_counts in layout:
        if not are_counts:
            own, flags = np.split(flags, [_FLAGS * shape[0]])
            found[name] = own.reshape(_FLAGS, -1)
    return found
