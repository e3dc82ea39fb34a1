"""Compressors that send a few bits of every coordinate."""

import math

import numpy as np

from clients.solvers.client import Client
from clients.support.arrays import Floats
from clients.support.keys import key
from clients.uploads.feedback import Compressor


class QSGD(Compressor, kind="qsgd"):
    """Each |uⱼ|/‖u‖, rounded at random to a multiple of 1/levels, without bias.

    From Alistarh et al., "QSGD: Communication-Efficient SGD via Gradient Quantization and Encoding".
    """

    levels: int = key(15, ge=1, le=2**24)

    def compress(self, message: Floats, client: Client) -> Floats:
        unit = np.linalg.norm(message, axis=1, keepdims=True) / self.levels
        rounded = np.floor(
            np.abs(message) / np.where(unit > 0, unit, 1) + client.random(message.shape[1])
        )
        return unit * np.sign(message) * rounded

    def variance(self, dim: int) -> float:
        return min(dim / self.levels**2, math.sqrt(dim) / self.levels)

    def upload_bytes(self, dim: int, itemsize: int) -> float:
        return itemsize + math.ceil(dim * (1 + self.levels.bit_length()) / 8)


class Sign(Compressor, kind="sign", deterministic=True):
    """Each coordinate's sign, times their mean magnitude. It is biased."""

    def compress(self, message: Floats, client: Client) -> Floats:
        return np.where(message >= 0, 1, -1) * np.abs(message).mean(axis=1, keepdims=True)

    def upload_bytes(self, dim: int, itemsize: int) -> float:
        return itemsize + math.ceil(dim / 8)
