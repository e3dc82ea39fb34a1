"""The kernels' elementary functions, against NumPy's."""

import numba
import numpy as np

from clients.kernels.functions import cos_sin, log
from clients.kernels.packs import WIDTH, load, store


@numba.njit
def fill(values, logs, cosines, sines):
    for row in range(len(values)):
        store(logs, row, log(load(values, row)))
        cos, sin = cos_sin(load(values, row) - 0.5)
        store(cosines, row, cos)
        store(sines, row, sin)


def test_logarithms_and_angles_are_right_to_the_last_digits():
    values = (np.arange(2**16).reshape(-1, WIDTH) + 0.5) / 2**16
    logs, cosines, sines = np.empty((3, *values.shape))
    fill(values, logs, cosines, sines)
    np.testing.assert_allclose(logs, np.log(values), rtol=1e-15)
    np.testing.assert_allclose(cosines, np.cos(2 * np.pi * (values - 0.5)), rtol=0, atol=2e-15)
    np.testing.assert_allclose(sines, np.sin(2 * np.pi * (values - 0.5)), rtol=0, atol=2e-15)
