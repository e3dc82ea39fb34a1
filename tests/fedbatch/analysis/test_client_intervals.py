"""The intervals of the clients' gains, by their rates over many drawn sets of test rows."""

from functools import partial

import numpy as np
import pytest
from scipy import special, stats

from fedbatch.analysis.client_intervals import Chance, Gain, ends_for_all
from fedbatch.analysis.client_scores import ClientScores

M, REPEATS = 10, 1000


def squares(random, shape, better):
    """Two regressions that miss on either side of the truth, the first by less if `better`."""
    noise, x = random.normal(size=(2, *shape))
    return (noise + (0.7 - better) * x) ** 2, (noise - 0.7 * x) ** 2, 0


def log_losses(random, shape, better):
    """A timid classifier, and one that is too sure and so has a few large losses. Their risks are equal."""
    right = np.where(random.random(shape) < 0.85, 1, -1)
    return -special.log_expit((0.6355 + better) * right), -special.log_expit(3.2 * right), np.log(2)


def errors(random, shape, better):
    return 1.0 * (random.random(shape) < 0.3 - 0.4 * better), 1.0 * (random.random(shape) < 0.3), 1


def scores(losses):
    """Those of a model that has these losses, as [instances, clients, rows]."""
    folds = np.arange(losses.shape[-1]) % 20
    left = np.full((*losses.shape[:2], 20), np.nan)
    for fold in set(folds):
        left[..., fold] = losses[..., folds != fold].mean(axis=-1)
    return ClientScores(losses.mean(axis=-1), np.zeros(losses.shape[:2]), left)


def findings(draw, rows, splits, better=0.0):
    """The share of runs in which some client is said to gain, and to lose, and that of all who are."""
    random = np.random.default_rng(0)
    ours, theirs, a_row = draw(random, (M * REPEATS, 5 * rows), better)
    tested = [random.permutation(5 * rows)[:rows] for _ in range(splits)]
    chance = Chance(
        np.full(M * REPEATS, rows),
        np.full(M * REPEATS, 0.25),
        a_row,
        draw is log_losses,
        draw is squares,
    )
    gain = Gain.of(*(scores(each[:, tested].swapaxes(0, 1)) for each in (ours, theirs)), chance)
    runs = [
        Gain(*fields)
        for fields in zip(*(v.reshape(REPEATS, M) for v in vars(gain).values()), strict=True)
    ]
    gains, losses = (
        np.array([side * ends_for_all(partial(run.end, side), side, 0.05) < 0 for run in runs])
        for side in (-1, 1)
    )
    return gains.any(axis=1).mean(), losses.any(axis=1).mean(), gains.mean()


def test_the_two_classifiers_have_equal_risks():
    timid, sure, _ = log_losses(np.random.default_rng(0), (4_000_000,), 0)
    assert timid.mean() == pytest.approx(sure.mean(), rel=2e-3)


@pytest.mark.parametrize("draw", [squares, log_losses, errors])
@pytest.mark.parametrize("splits", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 10))])
@pytest.mark.parametrize("rows", [3, 8, 25, 100])
def test_where_no_client_gains_or_loses_few_runs_say_that_any_does(draw, rows, splits):
    gains, losses, _ = findings(draw, rows, splits)
    assert gains + losses <= 0.05


@pytest.mark.system
def test_a_clear_gain_is_found_and_more_splits_find_it_more_often():
    one, two, ten = (findings(squares, 100, splits, better=0.7)[2] for splits in (1, 2, 10))
    assert 0.1 < one < two < ten and findings(squares, 500, 1, better=0.7)[2] > 0.95


@pytest.mark.parametrize("draw", [squares, log_losses, errors])
@pytest.mark.parametrize(("clients", "rows"), [(3, 5), (3, 50), (40, 4)])
@pytest.mark.system
def test_where_all_together_gain_nothing_few_runs_say_that_they_do(draw, clients, rows):
    random, claims = np.random.default_rng(0), 0
    sizes = np.full((1, clients), rows)
    for _ in range(REPEATS):
        ours, theirs, a_row = draw(random, (1, clients, rows), 0)
        chance = Chance(sizes.sum(axis=1), None, a_row, draw is log_losses, draw is squares)
        gain = Gain.of(scores(ours).together(sizes), scores(theirs).together(sizes), chance)
        claims += gain.end(-1, 0.05)[0] > 0 or gain.end(1, 0.05)[0] < 0
    assert claims <= stats.binom.ppf(0.999, REPEATS, 0.05)  # a plain 95% interval has no slack


def test_together_the_error_is_that_of_a_stratified_mean():
    losses = np.random.default_rng(0).normal([[[0], [9]]], [[[1], [3]]], (1, 2, 20))
    sizes = np.array([[20, 20]])
    gain = Gain.of(
        *(scores(each).together(sizes) for each in (0 * losses, losses)),
        Chance(np.array([40]), None),
    )
    assert gain.value[0] == pytest.approx(losses.mean())
    assert gain.error[0] == pytest.approx(np.sqrt(losses[0].var(axis=1, ddof=1).sum() / 20) / 2)
