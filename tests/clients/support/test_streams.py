import numpy as np
import pytest
from scipy import stats

from clients.support import streams
from clients.support.noise import Noise

KEY = streams.stream_key("0/run", "noise")


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # Random123's known answers for philox4x32 with 10 rounds
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_gives_the_published_vectors(counter, key, expected):
    counter, key, expected = (
        [int(w, 16) for w in text.split()] for text in (counter, key, expected)
    )
    assert streams.philox(tuple(key), *counter).tolist() == expected


def test_normals_are_independent_standard_normals():
    draws = streams.normals(KEY, np.arange(100_000), 3, 7, 5)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(draws.T) - np.eye(5)).max() < 0.015


def test_normals_reach_past_six_point_six_sigma(monkeypatch):
    monkeypatch.setattr(streams, "philox", lambda *_: np.array([[0, 2**31, 0, 0]], np.uint64))
    assert streams.normals(KEY, 0, 0, 0, 1)[0] > 6.6


@pytest.mark.parametrize(
    ("kind", "dim", "share"),
    [
        ("gaussian", 1, 0.432332),
        ("gaussian", 10, 0.906346),
        ("uniform", 1, 0.752106),
        ("uniform", 10, 0.962301),
    ],
)
def test_noise_scales_match_the_reference_values(kind, dim, share):
    unit_variance = 1 if kind == "gaussian" else 1 / 3
    assert dim * unit_variance * Noise(kind, 1.0).scale(dim) ** 2 == pytest.approx(share, abs=1e-6)


@pytest.mark.parametrize("kind", ["gaussian", "rademacher", "sphere", "uniform"])
def test_sigma_is_the_sigma_of_the_theory(kind):
    noise = Noise(kind, 3.0).draw(KEY, np.arange(200_000), 0, 0, 10)
    assert np.exp((noise**2).sum(axis=1) / 9).mean() == pytest.approx(np.e, rel=0.006)
    assert np.abs(noise.mean(axis=0)).max() < 0.01
