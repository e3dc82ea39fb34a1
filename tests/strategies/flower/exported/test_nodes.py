"""Our strategies among nodes that are sampled, evaluate, fail, join, leave and restart."""

import random

import numpy as np
import pytest
from flower_nodes import (
    FIRST_ID,
    Nodes,
    app_of,
    client_of,
    optimum,
    quadratic_nodes,
    round_of,
    trained,
)
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from support import random_quadratics

import fedbatch
from fedbatch import BatchedFL, FedAvg, FlowerStrategy

SIZES = [1, 20, 3, 7]
CORRECTED = [
    {"kind": "scaffold", "step": 0.1, "H": 3},
    {"kind": "feddyn", "step": 0.2, "H": 10, "alpha": 1},
    {"kind": "batched_fl", "step": 0.15, "compress": {"kind": "top_k", "k": 1, "feedback": "ef21"}},
]


@pytest.fixture(autouse=True)
def _seeded():
    random.seed(0)


def test_evaluation_is_asked_for_and_weighed_by_examples():
    grid = quadratic_nodes(*random_quadratics(), SIZES)

    @grid.app.evaluate()
    def evaluate(message, context):
        client, (x,) = client_of(context), message.content["arrays"].to_numpy_ndarrays()
        metrics = {"num-examples": 1 + client, "client": client, "x": x.tolist()}
        return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=message)

    result = BatchedFL(step=0.1).start(grid, ArrayRecord([np.zeros(3)]), 3)
    assert list(result.evaluate_metrics_clientapp) == [1, 2, 3]
    assert result.evaluate_metrics_clientapp[3]["client"] == pytest.approx(2)
    assert result.evaluate_metrics_clientapp[3]["x"] == pytest.approx(result.arrays["0"].numpy())
    trained(BatchedFL(step=0.1, fraction_evaluate=0.75), grid, 1)
    assert list(map(len, grid.asked["evaluate"])) == [4, 4, 4, 3]


def test_an_app_that_does_not_evaluate_is_asked_once():
    trained(BatchedFL(step=0.1), grid := quadratic_nodes(*random_quadratics()))
    assert len(grid.asked["evaluate"]) == 1


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({"fraction_train": 0.5}, 2),
        ({"fraction_train": 0.1, "min_train_nodes": 3}, 3),
        ({"fraction_train": 0.1, "min_nodes": 1}, 1),
    ],
)
def test_a_round_has_as_many_nodes_as_flowers_would(keys, count):
    trained(FedAvg(step=0.1, **keys), grid := quadratic_nodes(*random_quadratics()), 30)
    assert set(map(len, grid.asked["train"])) == {count}
    assert set(np.ravel(grid.asked["train"])) == {0, 1, 2, 3}


def test_sampling_does_not_lean_to_small_nodes():
    sizes, b, models = [1, 2, 3, 14], np.eye(4, 3), []
    grid = quadratic_nodes([np.eye(3)] * 4, b, sizes)
    strategy = BatchedFL(step=1, fraction_train=0.25, min_nodes=1)  # x becomes the chosen node's b
    trained(strategy, grid, 600, evaluate_fn=lambda _, arrays: models.append(arrays["0"].numpy()))
    expected = np.average(b, 0, sizes)  # uniform draws would give 1/4 each
    spread = np.sqrt(expected * (1 - expected) / 500)
    assert (abs(np.mean(models[-500:], axis=0) - expected) < 3.5 * spread).all()


def reporting(metrics_of):
    def mod(message, context, app):
        reply = app(message, context)
        reply.content["metrics"].update(metrics_of(client_of(context)))
        return reply

    return mod


def test_train_metrics_count_as_the_models_do_under_sampling():
    b = np.outer(range(4), np.ones(3))
    grid = quadratic_nodes([np.eye(3)] * 4, b, SIZES, reporting(lambda client: {"b": client}))
    result = BatchedFL(step=1, fraction_train=0.5).start(
        grid,
        ArrayRecord([np.zeros(3)]),
        20,
        evaluate_fn=lambda _, x: MetricRecord({"b": x["0"].numpy()[0].item()}),
    )
    for round, metrics in result.train_metrics_clientapp.items():
        assert metrics["b"] == pytest.approx(result.evaluate_metrics_serverapp[round]["b"])


def test_a_metric_is_averaged_over_the_nodes_that_send_it():
    sent = [{"some": 1.0, "all": [7.0]}, {"some": 2.0, "all": 1}, {"all": 1}, {"all": 1}]
    grid = quadratic_nodes(*random_quadratics(), SIZES, reporting(sent.__getitem__))
    result = BatchedFL(step=0.1).start(grid, ArrayRecord([np.zeros(3)]), 1)
    assert dict(result.train_metrics_clientapp[1]) == pytest.approx({"some": 41 / 21, "all": 1})


def test_uniform_weights_pass_over_the_sizes():
    A, b = random_quadratics()
    reached = trained(
        BatchedFL(step=0.5, weights="uniform"), quadratic_nodes(A, b, [0, 0, 0, 9]), 150
    )
    np.testing.assert_allclose(reached, optimum(A, b), atol=1e-9)


def failing(fails, after_work=False):
    """Returns a mod that fails where `fails(client, round)` says so."""

    def mod(message, context, app):
        if not fails(client_of(context), round_of(message)):
            return app(message, context)
        if after_work:
            app(message, context)
        raise OSError("the disk is on fire")

    return mod


def test_a_failed_reply_is_borne_above_the_minimum_and_ends_the_run_below_it(caplog):
    A, b = random_quadratics()
    grid = quadratic_nodes(A, b, SIZES, failing(lambda client, _: client == 2))
    expected = 0.1 * np.average(b, 0, [1, 20, 0, 7])
    np.testing.assert_allclose(trained(BatchedFL(step=0.1, min_train_nodes=3), grid, 1), expected)
    assert f"node {FIRST_ID + 2} failed" in caplog.text
    with pytest.raises(RuntimeError, match="3 of 4 nodes replied, .* is 4.*the disk is on fire"):
        trained(BatchedFL(step=0.1, min_train_nodes=4), grid)


@pytest.mark.parametrize("method", CORRECTED, ids=lambda method: method["kind"])
class TestMethodsWithStateReachTheOptimum:
    def reaches(self, method, grid, clients=slice(None), between=None, **keys):
        A, b = random_quadratics()
        reached = trained(FlowerStrategy(**method, **keys), grid, 200, evaluate_fn=between)
        np.testing.assert_allclose(
            reached, optimum(A[clients], b[clients], SIZES[clients]), atol=1e-4
        )

    def test_with_sampling(self, method):
        self.reaches(method, quadratic_nodes(*random_quadratics(), SIZES), fraction_train=0.75)

    def test_when_replies_are_lost_after_the_work(self, method):
        lossy = failing(lambda client, round: round % 5 == client and round < 30, after_work=True)
        self.reaches(method, quadratic_nodes(*random_quadratics(), SIZES, lossy))

    def test_of_the_others_when_a_node_stays_and_always_fails(self, method):
        broken = failing(lambda client, round: client == 3 and round > 1)
        self.reaches(method, quadratic_nodes(*random_quadratics(), SIZES, broken), slice(3))

    def test_when_nodes_join_restart_and_leave(self, method):
        grid = quadratic_nodes(*random_quadratics(), SIZES)
        del grid.connected[FIRST_ID + 1]

        def between(round, _):
            if round == 5:
                grid.connect(1)
            if round == 10:  # with its old id, and without its state
                grid.connect(2)
            if round == 15:  # with a new id
                del grid.connected[FIRST_ID + 3]
                grid.connect(3, node=7)
            if round == 20:
                del grid.connected[FIRST_ID]

        self.reaches(method, grid, slice(1, None), between)


def test_scaffold_keeps_to_the_optimum_in_single_precision():
    A, b = random_quadratics()
    strategy = FlowerStrategy("scaffold", step=0.1, H=3)
    reached = trained(strategy, quadratic_nodes(A, b, SIZES), 200, np.float32)
    assert reached.dtype == np.float32
    np.testing.assert_allclose(reached, optimum(A, b, SIZES), atol=1e-6)


@pytest.mark.parametrize("rule", ["median", "krum", {"kind": "trimmed_mean", "f": 1}])
@pytest.mark.parametrize("garbage", [np.full(3, 1e9), np.full(3, np.nan), np.ones(5)])
def test_a_robust_rule_bears_a_node_that_sends_anything(rule, garbage):
    def faulty(message, context, app):
        reply = app(message, context)
        if client_of(context) == 0:
            reply.content["arrays"] = ArrayRecord({name: Array(garbage) for name in start})
            reply.content["metrics"]["num-examples"] = 10**9
            reply.content["followed"]["buffers"] = list(start)
        return reply

    def train(message, _):
        return fedbatch.reply(message, lambda arrays: [arrays[0] - 2, np.zeros(3)], 1)

    start = {"w": Array(np.zeros(3)), "running_var": Array(np.ones(3))}
    strategy = BatchedFL(step=0.5, aggregate=rule)
    result = strategy.start(Nodes(app_of(train, faulty), 5), ArrayRecord(start), 30)
    np.testing.assert_allclose(result.arrays.to_numpy_ndarrays(), [[2] * 3, [1] * 3], rtol=1e-6)
