import numpy as np
import pytest

from clients.objectives._family import Spread
from clients.objectives.quadratic import QuadraticFamily
from clients.support.noise import Noise

SPECTRUM = np.linspace(0.1, 1, 6)


def family(M, level, aligned=False, curvature=0.9):
    return QuadraticFamily(
        range(M),
        Noise(),
        SPECTRUM,
        Spread(M, curvature=level * curvature, shift=level * 2, aligned=aligned, stream="3"),
    )


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("M", [1, 2, 7, 16])
@pytest.mark.parametrize("level", [0, 0.3, 1])
def test_heterogeneity_changes_the_clients_and_not_their_mean(M, level, aligned):
    clients = family(M, level, aligned)
    np.testing.assert_allclose(clients.A.mean(axis=0), np.diag(SPECTRUM), atol=1e-15)
    np.testing.assert_allclose(clients.b.mean(axis=0), 0, atol=1e-15)
    level *= M > 1
    assert np.sqrt((clients.b**2).sum(axis=1).mean()) == pytest.approx(2 * level)
    relative = np.linalg.eigvalsh(clients.A / np.sqrt(np.outer(SPECTRUM, SPECTRUM)))
    assert relative.min() == pytest.approx(1 - 0.9 * level)
    assert relative.max() <= 1 + 0.9 * level + 1e-12


@pytest.mark.parametrize(("level", "convex"), [(0.49, True), (0.51, False)])
def test_with_curvature_two_a_client_is_nonconvex_above_level_one_half(level, convex):
    assert (np.linalg.eigvalsh(family(8, level, curvature=2).A).min() > 0) == convex
