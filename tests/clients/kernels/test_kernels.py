"""Each kernel against the plain NumPy method that it replaces."""

import copy
from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy import linalg, sparse

from clients.cohorts.cohort import Cohort
from clients.data.client_data import ClientData
from clients.data.drawing import Batches
from clients.data.populations import sphere_population
from clients.data.shards import in_turn
from clients.kernels import epochs, losses
from clients.kernels.packs import WIDTH, load, store
from clients.kernels.tiles import workspace
from clients.objectives._family import Spread
from clients.objectives.linear.cohort import LinearCohort
from clients.objectives.linear.population import PopulationCohort
from clients.objectives.linear.softmax import SoftmaxCohort
from clients.objectives.nonconvex import NonConvexFamily
from clients.objectives.quadratic import QuadraticFamily
from clients.protocol.replies import Evaluation
from clients.protocol.requests import Evaluate, Recipe, Samples, Train, TrainingSets, Wanted
from clients.protocol.schedules import Schedule, StepSizes
from clients.protocol.turns import Turns
from clients.support import noise
from clients.support.noise import Noise
from clients.support.streams import stream_key
from strategies.assembly import assemble

M, LANES, DIM, H = 5, 45, 6, 6
HELD = range(1, 4)


def quadratic(added):
    spectrum = np.linspace(0.1, 1, DIM)
    return QuadraticFamily(
        HELD, added, spectrum, Spread(M, curvature=0.9, shift=1, aligned=False, stream="0")
    )


def nonconvex(kind):
    return NonConvexFamily(
        HELD,
        Noise("sphere", 0.3),
        kind,
        DIM,
        Spread(M, curvature=0.9, shift=1, aligned=False, stream="0"),
    )


def linear(kind, batch_size, added=None, l2=0.1, one_hot=False, shuffled=False):
    batches = batch_size and Batches(batch_size, shuffled)
    random = np.random.default_rng(1)
    features = sparse.random_array((40, DIM), density=0.3, rng=random, format="csr") * 3
    features = features.sign() if one_hot else features
    targets = random.choice([-1.0, 1.0], 40)
    if kind == "softmax":
        client_data = ClientData(
            in_turn(features[:, :3].tocsr(), np.arange(40.0) % 2, [3, 27, 10]), classes=2
        )
        return SoftmaxCohort(HELD, Noise(), client_data, l2, batches)
    client_data = ClientData(in_turn(features, targets, [3, 27, 10]))
    return LinearCohort(HELD, added or Noise(), client_data, losses.Loss(kind, 0.4), l2, batches)


COHORTS = {
    **{f"quadratic {kind}": quadratic(Noise(kind, 0.7)) for kind in noise.KINDS},
    **{kind: nonconvex(kind) for kind in ("bump", "wiggle")},
    **{f"{kind} {b}": linear(kind, b) for kind in (*losses.KINDS, "softmax") for b in (1, 3, None)},
    "logistic one-hot": linear("logistic", 1, one_hot=True),
    "logistic with noise": linear("logistic", 2, Noise("uniform", 0.3)),
}


def requests():
    random = np.random.default_rng(2)
    x, steps = random.normal(size=(LANES, DIM)), random.random(LANES) / 4
    samples = Samples("7/run", random.integers(0, 2**32, LANES), 2**32 - 50)
    even, counts = (
        Turns(np.arange(M), np.full(M, H), random.random(M)),
        random.integers(0, 4, (M, LANES)),
    )
    uneven = Turns.from_weights(counts / 9, counts)

    def train(kind, turns=even, output="last", **by_lane):
        recipe = Recipe(
            kind, {}, {key: top * random.random((LANES, 1)) for key, top in by_lane.items()}
        )
        algorithm = assemble(kind, {}).algorithm.with_values(recipe.values)
        state = {
            name: random.normal(size=(M * LANES, DIM)) for name in algorithm.first_client_state(x)
        }
        sizes = StepSizes(steps, Schedule("linear"), 0, 2)
        return Train(
            algorithm, recipe, x, None, {}, state, turns, samples, sizes, Wanted(True, output)
        )

    return {
        "mean_gradient": train("batched_fl"),
        "mean_gradient uneven": train("batched_fl", uneven),
        "descend": train("fedavg"),
        "descend momentum": train("fedavg", momentum=0.9),
        "descend averaging": train("fedavg", output="weighted"),
        "descend pulled": train("fedprox", prox=0.5, weight_decay=0.2),
        "descend corrected": train("feddyn", alpha=0.3),
        "descend uneven": train("fedavg", uneven),
        "evaluate": Evaluate(x, even.weights),
        "evaluate far away": Evaluate(100 * x, even.weights),
    }


def without_kernels(cohort):
    methods = {name: getattr(Cohort, name) for name in ("has_kernel", "mean_gradient", "evaluate")}
    plain = copy.copy(cohort)
    plain.__class__ = type("Plain", (type(cohort),), methods)
    return plain


def arrays(reply):
    if isinstance(reply, Evaluation):
        return {"loss": reply.loss, "gradient": reply.gradient}
    return reply.sums | reply.state | reply.records


def assert_matches_plain(cohort, request):
    compiled, plain = (arrays(each.answer(request)) for each in (cohort, without_kernels(cohort)))
    assert plain and compiled.keys() == plain.keys()
    for name in plain:
        np.testing.assert_allclose(compiled[name], plain[name], rtol=1e-12, atol=1e-12)


def message(cohort, request):
    return cohort.answer(request).sums["update"]


@pytest.mark.parametrize("asked", requests())
@pytest.mark.parametrize("name", COHORTS)
def test_kernel_matches_the_plain_version(name, asked):
    assert_matches_plain(COHORTS[name], requests()[asked])


@pytest.mark.system
def test_kernels_reach_columns_beyond_sixteen_bits():
    features = sparse.csr_array(([1.0, 2.0], ([0, 1], [3, 2**16])))
    client_data = ClientData(in_turn(features, np.array([1.0, -1.0]), [2]))
    cohort = LinearCohort(range(1), Noise(), client_data, losses.Loss("logistic"), 0, None)
    gradient = cohort.answer(Evaluate(np.zeros((1, 2**16 + 1)), np.ones(1))).gradient
    assert {j: gradient[0, j] for j in np.flatnonzero(gradient)} == {3: -0.25, 2**16: 0.5}


@pytest.mark.parametrize("work", [None, np.array([6, 2, 6, 5, 1])])
@pytest.mark.parametrize("asked", ["mean_gradient uneven", "descend", "descend momentum"])
@pytest.mark.parametrize(("kind", "batch_size"), [("logistic", 1), ("huber", 4), ("softmax", 2)])
def test_kernels_shuffle_epochs_as_the_plain_version_does(kind, batch_size, asked, work):
    request = requests()[asked]
    request = replace(request, samples=replace(request.samples, first=6_000, work=work))
    assert_matches_plain(linear(kind, batch_size, shuffled=True), request)


@pytest.mark.parametrize("size", [1, 2, 49, 2**21, 2**29 - 3])
def test_a_kernel_finds_a_row_of_an_epoch_of_any_size(size):
    request, batches = requests()["descend"], Batches(1, shuffled=True)
    samples = COHORTS["logistic 1"].kernel_samples(request)
    trials, work = request.samples.trials[:WIDTH], workspace(1)
    for taken in (0, size - 1, 7 * size + size // 2):
        work.words[0], work.epoch[0] = trials, -1
        _keep_place(samples, taken, size, work)
        expected = batches.places(request.samples, slice(WIDTH), 2, taken, size)
        np.testing.assert_array_equal(work.reals[0], expected[:, 0])


@numba.njit
def _keep_place(samples, taken, size, work):
    store(work.reals, 0, epochs.place(samples, load(work.words, 0), 2, taken, size, work))


@pytest.mark.parametrize("step", [1.0, 0.999, 1.5])
def test_the_lazy_ridge_survives_steps_that_erase_the_iterate(step):
    request = replace(
        requests()["descend"], steps=StepSizes(np.full(LANES, step), Schedule(), 0, 2)
    )
    request = replace(request, turns=replace(request.turns, counts=np.full(M, 40)))
    assert_matches_plain(linear("logistic", 1, l2=1.0), request)


@pytest.mark.parametrize("name", ["quadratic gaussian", "logistic 1", "least_squares 3"])
def test_a_diverged_lane_changes_no_other_by_a_single_bit(name):
    request = requests()["descend"]
    x, step = request.x.copy(), request.steps.base.copy()
    x[3], step[9] = np.nan, 1e200
    calm = message(COHORTS[name], request)
    wild = message(COHORTS[name], replace(request, x=x, steps=replace(request.steps, base=step)))
    assert not np.isfinite(wild[[3, 9]]).all(axis=1).any()
    np.testing.assert_array_equal(np.delete(wild, [3, 9], axis=0), np.delete(calm, [3, 9], axis=0))


@pytest.mark.parametrize(
    "name",
    ["quadratic none", "bump", "wiggle", "softmax 1", *(f"{kind} 1" for kind in losses.KINDS)],
)
def test_the_gradient_is_the_derivative_of_the_loss(name):
    cohort, x, nudge = COHORTS[name], requests()["evaluate"].x[:1], 1e-6 * np.eye(DIM)
    slope = (cohort.loss(1, x + nudge) - cohort.loss(1, x - nudge)) / 2e-6
    np.testing.assert_allclose(cohort.gradient(1, x)[0], slope, atol=1e-7)


@pytest.mark.parametrize("asked", ["mean_gradient uneven", "descend", "descend averaging"])
@pytest.mark.parametrize(
    ("kind", "batch_size", "level"),
    [("least_squares", 2, None), ("logistic", None, 1), ("robust", 1, 0.5)],
)
def test_kernels_on_training_sets_match_the_plain_version(asked, kind, batch_size, level):
    population = sphere_population(DIM - 1, 0.5, True, kind, "0")
    cohort = PopulationCohort(
        HELD,
        Noise(),
        population,
        losses.Loss(kind),
        0.1,
        batch_size and Batches(batch_size),
        n=12,
        M=M,
        heterogeneity=level,
    )
    request, sets = (
        requests()[asked],
        TrainingSets("1", np.arange(LANES) // 2, np.arange(LANES) % 2, np.arange(LANES)),
    )
    samples = replace(request.samples, training_sets=sets)
    assert_matches_plain(cohort, replace(request, samples=samples))

    weights = np.arange(M) / 10
    evaluated = cohort.answer(Evaluate(request.x, weights, sets))
    cohort.batches = None
    for name, plain in (("loss", cohort.sample_loss), ("gradient", cohort.sample_gradient)):
        expected = sum(
            weights[number] * plain(i, request.x, samples, 0) for i, number in enumerate(HELD)
        )
        np.testing.assert_allclose(getattr(evaluated, name), expected, rtol=1e-12, atol=1e-12)


def test_one_draw_for_a_mean_or_an_endpoint_has_the_exact_law():
    cohort, request = quadratic(Noise("gaussian", 0.7, fast=True)), requests()["descend"]
    assert_matches_plain(cohort, requests()["mean_gradient uneven"])
    samples, expected = request.samples, message(quadratic(Noise()), request)
    for client, number in enumerate(HELD):
        draws = cohort.noise.draw(
            stream_key(samples.stream, "noise"), samples.trials, number, samples.first, DIM
        )
        for lane, step in enumerate(request.steps.base):
            covariance = np.zeros((DIM, DIM))
            for eta in step * request.steps.schedule.factors(0, H, 2 * H):
                kept = np.eye(DIM) - eta * cohort.A[client]
                covariance = kept @ covariance @ kept + eta**2 * np.eye(DIM)
            expected[lane] -= request.turns.weights[number] * (
                linalg.sqrtm(covariance) @ draws[lane]
            )
    np.testing.assert_allclose(message(cohort, request), expected, rtol=1e-11, atol=1e-12)
