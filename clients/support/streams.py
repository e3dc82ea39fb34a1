"""Counter-based random numbers in plain NumPy: the definition that the kernels reproduce.

A draw is a pure function of a key, made from the seed and a purpose, and a counter
(trial, client, sample, block). Nothing depends on what was drawn before.
"""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clients.support.arrays import Floats

Key = tuple[int, int]

# Philox-4x32-10: Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_INCREMENTS = (0x9E3779B9, 0xBB67AE85)
ROUNDS = 10
WORD = 0xFFFFFFFF

SWAPS = 16
"""The rounds of the shuffle that orders an epoch's rows."""

MAX_SAMPLE_INDEX = 2**32
"""The most samples of a client, which the generator counts in one 32-bit word."""


def problem_stream(seed: int | None) -> str:
    """Return the stream that draws a problem itself: its clients, its split and its first model."""
    return f"{seed}/problem"


@lru_cache(maxsize=256)
def stream_key(stream: str, purpose: str) -> Key:
    """Return the key of one use of a stream, such as its noise or its choice of rows."""
    digest = int.from_bytes(hashlib.sha256(f"{stream}/{purpose}".encode()).digest()[:8], "big")
    return digest >> 32, digest & WORD


def philox(key: Key, *counter: ArrayLike) -> NDArray[np.uint64]:
    """Return four 32-bit words, on a new last axis, for each four-part counter."""
    a, b, c, d = np.broadcast_arrays(*(np.asarray(part).astype(np.uint64) for part in counter))
    low, high = key
    for _ in range(ROUNDS):
        first, second = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (second >> 32) ^ b ^ low, second & WORD, (first >> 32) ^ d ^ high, first & WORD
        low, high = (low + KEY_INCREMENTS[0]) & WORD, (high + KEY_INCREMENTS[1]) & WORD
    return np.stack([a, b, c, d], axis=-1)


def uniforms(key: Key, trial: ArrayLike, client: ArrayLike, sample: ArrayLike, size: int) -> Floats:
    """Return `size` draws from the open interval (0, 1), on a new last axis."""
    counter = (np.asarray(part)[..., None] for part in (trial, client, sample))
    words = philox(key, *counter, np.arange(-(-size // 4)))
    return (words.reshape(*words.shape[:-2], 4 * words.shape[-2])[..., :size] + 0.5) / 2.0**32


def normals(key: Key, trial: ArrayLike, client: ArrayLike, sample: ArrayLike, size: int) -> Floats:
    """Return `size` standard normal draws by Box-Muller. They reach 6.76 standard deviations."""
    pairs = uniforms(key, trial, client, sample, size + size % 2)
    radius = np.sqrt(-2 * np.log(pairs[..., 0::2]))
    angle = 2 * np.pi * (pairs[..., 1::2] - 0.5)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)
    return points.reshape(pairs.shape)[..., :size]


def fractions(
    key: Key, trial: ArrayLike, client: ArrayLike, sample: ArrayLike, position: ArrayLike
) -> Floats:
    """Return one 52-bit draw from [0, 1), fine enough to pick evenly among billions of rows."""
    words = philox(key, trial, client, sample, position)
    return (words[..., 0] << 20 | words[..., 1] >> 12) / 2.0**52


def mixed(words: Any) -> Any:
    """Return SplitMix64's hash of each word."""
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9
    words = (words ^ words >> 27) * 0x94D049BB133111EB
    return words ^ words >> 31
