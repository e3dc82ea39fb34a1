"""Masked sums against exact ones."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from clients.data.folds import first_folds, joined_sites
from clients.support.errors import DataError
from fedbatch.masking import fixed_point, masks
from fedbatch.masking.sealing import SEALED, Seal
from fedbatch.masking.site import Attempt, Site


def masked_terms(terms, exponents, secrets, attempt=0):
    keys = list(map(masks.public_key, secrets))
    for site, own in enumerate(terms):
        words = fixed_point.encode({"v": own}, exponents, len(terms))
        masks.Masks(secrets[site], site, keys, bytes([attempt])).cover(
            words, "v", range(len(terms)), False
        )
        yield words


def masked_sum(terms):
    secrets, layout = [masks.new_secret() for _ in terms], fixed_point.layout_of({"v": terms[0]})
    exponents = {}
    for attempt in range(len(terms) + 2):
        total, *others = masked_terms(terms, exponents, secrets, attempt)
        for words in others:
            total.add(words)
        if not (better := fixed_point.refitted(total, layout, exponents)):
            return fixed_point.decode(total, layout, exponents, len(terms))["v"]
        exponents = better
    pytest.fail("the exponents never settled")


@pytest.mark.parametrize("sites", [2, 3, 4, 17])
def test_a_sum_is_exact_at_every_size(sites):
    random = np.random.default_rng(sites)
    sizes = np.arange(-290, 291, 4.0)[:, None] + random.uniform(-15, 15, (sites, 146, 1))
    terms = random.normal(size=(sites, 146, 3)) * 10**sizes
    terms[0, 5], terms[:, 6], terms[1, 7] = 0, 0, -terms[0, 7]
    exact = np.apply_along_axis(math.fsum, 0, terms)
    assert (
        abs(masked_sum(terms) - exact) <= 2e-15 * sites * abs(terms).max(axis=(0, 2))[:, None]
    ).all()


@pytest.mark.parametrize("sites", [2, 4, 5])
def test_the_largest_terms_that_fit_do_not_wrap(sites):
    largest = np.nextafter(2.0**20, 0)
    terms = np.tile([[largest, -largest, 2.0**-41 - 2.0**-60]], (sites, 1, 1))
    np.testing.assert_allclose(masked_sum(terms), terms.sum(axis=0), rtol=1e-15)


def test_a_lane_that_diverges_spoils_no_other_and_shows_no_partial_sum():
    terms = np.ones((3, 4, 2))
    terms[0, 0, 0], terms[1, 1, 1], terms[:, 2] = np.nan, np.inf, 1.7e308
    assert repr(masked_sum(terms).tolist()) == "[[nan, nan], [nan, nan], [inf, inf], [3.0, 3.0]]"
    too_large = fixed_point.encode({"v": np.full((1, 2000), 1e30)}, {}, 3)
    assert stats.kstest(too_large.high / 2.0**64, "uniform").pvalue > 1e-9


def test_counts_are_exact_or_refused():
    assert masked_sum(np.full((3, 1, 2), 7 * 10**8)).tolist() == [[21e8, 21e8]]
    with pytest.raises(DataError, match="overflows"):
        masked_sum(np.full((4, 1, 2), 7 * 10**8))


def test_a_masked_term_and_the_difference_of_two_attempts_are_uniform():
    secrets, zeros = [masks.new_secret() for _ in range(3)], np.zeros((3, 1000, 2))
    first, second = (list(masked_terms(zeros, {}, secrets, attempt))[1] for attempt in (0, 1))
    for name, bits in (("high", 64), ("low", 32), ("flags", 32)):
        ours, again = getattr(first, name), getattr(second, name)
        for words in (ours, ours - again):
            assert stats.kstest(words / 2.0**bits, "uniform").pvalue > 1e-9


def test_a_site_masks_once_for_an_attempt_and_opens_only_its_latest():
    sites = [Site(number, {}, Path()) for number in range(2)]
    first, second = (Attempt(n, [site.public_key for site in sites], True) for n in (1, 2))
    assert all(site.joins(first) for site in sites) and not sites[0].joins(first)
    boxes = [site.boxed_seeds()[0] for site in sites]
    assert sites[0].opened_seeds(first, boxes) == [site.masks.own_seed for site in sites]
    assert sites[0].joins(second) and sites[0].opened_seeds(first, boxes) is None
    assert not Site(1, {}, Path()).joins(second)  # it has restarted


def test_sealed_state_opens_only_for_its_site_and_client():
    state, shapes = (
        {"a": np.arange(6.0).reshape(2, 3), "b": np.full((2, 1), np.inf)},
        {"a": [3], "b": [1]},
    )
    sealed = Seal(Path("ours")).close(state, shapes, [4, 5])
    assert np.float64(5).tobytes() not in sealed[SEALED].tobytes()
    assert repr(Seal(Path("ours")).open(sealed, shapes, [4, 5])) == repr(state)
    assert Path("ours").stat().st_mode & 0o077 == 0
    for file, clients in (("theirs", [4, 5]), ("ours", [5, 4])):
        with pytest.raises(DataError, match="another secret"):
            Seal(Path(file)).open(sealed, shapes, clients)


def test_what_is_left_of_a_fold_after_the_told_sites_is_never_a_few_rows():
    random = np.random.default_rng(0)
    for _ in range(500):
        rows = random.choice([0, 1, 2, 3, 4, 5, 9, 40], random.integers(2, 9))
        shifts, untold = joined_sites(rows.astype(float))
        folds = (first_folds(range(len(rows))) + shifts)[untold]
        left = np.bincount(folds, np.minimum(rows[untold], 5))
        assert set(np.flatnonzero((rows > 0) & (rows < 5))) <= set(untold)
        assert rows.sum() < 5 or ((left == 0) | (left >= 5)).all()
        assert (rows[untold] >= 5).sum() <= 1
