"""The exported strategies in a Flower app, with Flower's conventional records."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.clientapp.mod import LocalDpMod, adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp.strategy import (
    DifferentialPrivacyClientSideAdaptiveClipping,
    DifferentialPrivacyClientSideFixedClipping,
    DifferentialPrivacyServerSideFixedClipping,
    FedAdam,
    FedAvgM,
    FedYogi,
    Strategy,
)
from flwr.serverapp.strategy import FedAvg as FlowerFedAvg
from flwr.supercore.task_identity import TaskIdentity
from support import ROOT, random_quadratics, run

import fedbatch
from fedbatch import BatchedFL, FedAvg, Minibatch
from fedbatch.runtimes.flower.sandbox import Sandbox

STEP, H, K = 0.2, 4, 7


class InProcessGrid:
    """Nodes 10, 11, ... hold one quadratic each, and answer by hand. They know no momentum or prox."""

    def __init__(self, A, b, sizes, broken=None):
        self.A, self.b, self.sizes, self.broken = A, b, sizes, broken
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1

    def get_node_ids(self):
        return [10 + client for client in range(len(self.b))]

    def send_and_receive(self, messages, timeout=None):
        return [self.answer(message) for message in messages][::-1]

    def answer(self, message):
        client = message.metadata.dst_node_id - 10
        if client == self.broken:
            return Message(Error(2, "the disk is on fire"), reply_to=message)
        (x,), config = message.content["arrays"].to_numpy_ndarrays(), message.content["config"]
        names = ["server-round", "request", "samples", "step", "steps"]
        if config.get("request") == "mean_gradient":
            x = x - config["step"] * (self.A[client] @ x - self.b[client])
        else:
            for step in config.get("steps", [STEP] * H):
                x = x - step * (self.A[client] @ x - self.b[client])
        metrics = MetricRecord({"num-examples": self.sizes[client], "client": client})
        followed = ConfigRecord({name: config[name] for name in names if name in config})
        content = RecordDict({"arrays": ArrayRecord([x]), "metrics": metrics, "followed": followed})
        return Message(content, reply_to=message)


def trained(strategy, grid, rounds=K):
    return strategy.start(grid, ArrayRecord([np.zeros(3)]), rounds).arrays.to_numpy_ndarrays()[0]


def test_our_fedavg_agrees_with_flowers_own():
    A, b = random_quadratics()
    flowers = trained(FlowerFedAvg(fraction_evaluate=0), InProcessGrid(A, b, [1] * 4))
    keys = {"H": H, "K": K, "objective": {"kind": "quadratic", "file": "clients.npz"}}
    ours = run(keys, strategies=[{"kind": "fedavg", "step": STEP}]).models[0]["x"]
    np.testing.assert_allclose(ours, flowers, rtol=1e-12)

    unequal = InProcessGrid(A, b, [1, 20, 3, 7])
    flowers = trained(FlowerFedAvg(fraction_evaluate=0), unequal)
    np.testing.assert_allclose(trained(FedAvg(step=STEP, H=H), unequal), flowers, rtol=1e-12)


@pytest.mark.parametrize(
    ("strategy", "tolerance"),
    [
        (BatchedFL(step=0.5, H=H), 1e-10),
        (Minibatch(step=0.5, sync_every=1), 1e-10),
        (Minibatch(step=0.5, H=20_000, pooled=True), 0.03),
    ],
)
def test_gradient_strategies_reach_the_optimum_weighted_by_examples(strategy, tolerance):
    (A, b), sizes = random_quadratics(), [1, 20, 3, 7]
    assert isinstance(strategy, Strategy)
    expected = np.linalg.solve(np.average(A, 0, sizes), np.average(b, 0, sizes))
    np.testing.assert_allclose(
        trained(strategy, InProcessGrid(A, b, sizes), 250), expected, atol=tolerance
    )


def test_a_failed_node_is_never_left_out_of_the_average():
    with pytest.raises(RuntimeError, match="node 12 failed: the disk is on fire"):
        trained(BatchedFL(step=STEP), InProcessGrid(*random_quadratics(), [1] * 4, broken=2))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            {"kind": "fedavgm", "server_step": 0.7},
            lambda: FedAvgM(fraction_evaluate=0, server_learning_rate=0.7, server_momentum=0.9),
        ),
        ({"kind": "fedyogi"}, lambda: FedYogi(fraction_evaluate=0)),
        ({"kind": "fedadam"}, lambda: FedAdam(fraction_evaluate=0)),
    ],
)
def test_server_optimizers_agree_with_flowers_own(ours, theirs):
    grid = InProcessGrid(*random_quadratics(), [1] * 4)
    keys = {"H": H, "K": K, "objective": {"kind": "quadratic", "file": "clients.npz"}}
    np.testing.assert_allclose(
        run(keys, strategies=[ours | {"step": STEP}]).models[0]["x"],
        trained(theirs(), grid),
        rtol=1e-11,
    )


class Helped(InProcessGrid):
    def answer(self, message):
        client = message.metadata.dst_node_id - 10
        return fedbatch.reply(
            message, lambda arrays: [self.A[client] @ arrays[0] - self.b[client]], 1
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BatchedFL", {}),
        ("Accelerated", {"warmup": 0.3}),
        ("FedAvg", {"momentum": 0.5, "weight_decay": 0.1}),
        ("FedProx", {"prox": 2, "server_optimizer": "nesterov"}),
        ("FedAvgM", {}),
        ("FedAdam", {}),
        ("FedYogi", {}),
    ],
)
def test_the_clientapp_helper_gives_the_scenarios_numbers(name, options):
    grid = Helped(*random_quadratics(), None)
    strategy = getattr(fedbatch, name)(step=STEP, H=H, schedule="cosine", **options)
    keys = {"H": H, "K": K, "objective": {"kind": "quadratic", "file": "clients.npz"}}
    method = {"kind": strategy.kind, "step": STEP, "schedule": "cosine"} | options
    expected = run(keys, strategies=[method]).models[0]["x"]
    np.testing.assert_allclose(trained(strategy, grid), expected, rtol=1e-12)


@pytest.mark.parametrize("strategy", [BatchedFL, FedAvg])
def test_flowers_privacy_wrapper_clips_what_each_client_moves(strategy):
    A, b = random_quadratics()

    def wrapped(norm, rounds):
        private = DifferentialPrivacyServerSideFixedClipping(strategy(step=STEP), 0, norm, 4)
        return trained(private, Helped(A, b, None), rounds)

    np.testing.assert_allclose(wrapped(1e9, K), trained(strategy(step=STEP), Helped(A, b, None)))
    directions = b / np.linalg.norm(b, axis=1, keepdims=True)
    np.testing.assert_allclose(wrapped(1e-3, 1), 1e-3 * directions.mean(axis=0))


class Modded(Helped):
    """Its nodes answer through a mod, which gets the message, a context and the app."""

    def __init__(self, mod):
        super().__init__(*random_quadratics(), None)
        self.mod = mod

    def answer(self, message):
        return self.mod(message, None, lambda message, _: Helped.answer(self, message))


@pytest.mark.parametrize("strategy", [BatchedFL, FedAvg])
def test_flowers_mods_clip_what_each_client_moves(strategy):
    _, b = random_quadratics()
    expected = 1e-3 * (b / np.linalg.norm(b, axis=1, keepdims=True)).mean(axis=0)
    fixed = DifferentialPrivacyClientSideFixedClipping(strategy(step=STEP), 0, 1e-3, 4)
    adaptive = DifferentialPrivacyClientSideAdaptiveClipping(strategy(step=STEP), 0, 4, 1e-3)
    for server, mod in [
        (fixed, fixedclipping_mod),
        (adaptive, adaptiveclipping_mod),
        (strategy(step=STEP), LocalDpMod(1e-3, sensitivity=0, epsilon=1, delta=0.1)),
    ]:
        np.testing.assert_allclose(trained(server, Modded(mod), 1), expected)
    unclipped = Modded(
        LocalDpMod(1, sensitivity=0, epsilon=1, delta=0.1)
    )  # though ‖ḡ − x‖ is over 1
    np.testing.assert_allclose(
        trained(strategy(step=STEP), unclipped),
        trained(strategy(step=STEP), Helped(*random_quadratics(), None)),
    )


def ordinary(message, context, app):
    """Takes steps of its own, and sends the message's other records back."""
    (x,) = message.content["arrays"].to_numpy_ndarrays()
    records = {"arrays": ArrayRecord([0.9 * x + 1]), "metrics": MetricRecord({"num-examples": 5})}
    return Message(RecordDict({**message.content, **records}), reply_to=message)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    "name",
    ["BatchedFL", "Minibatch", "Accelerated", "FedAvg", "FedProx", "FedAvgM", "FedAdam", "FedYogi"],
)
def test_an_app_that_trains_in_its_own_way_is_refused(name, wrapped):
    strategy = getattr(fedbatch, name)(step=STEP, H=H)
    if wrapped:
        strategy = DifferentialPrivacyServerSideFixedClipping(strategy, 0, 1, 4)
    with pytest.raises(RuntimeError, match=f"{name} refuses .* node 10: .* return fedbatch.reply"):
        trained(strategy, Modded(ordinary), 1)


@pytest.mark.parametrize("name", ["prox", "momentum", "weight_decay"])
def test_an_app_that_passes_over_a_term_is_told_which(name):
    grid, key = InProcessGrid(*random_quadratics(), [1] * 4), name.replace("_", "-")
    with pytest.raises(RuntimeError, match=f'"{key}" was 0.5, and it does not list that'):
        trained(fedbatch.FedProx(step=STEP, **{"prox": 0, name: 0.5}), grid)


def changed(record, name, value):
    """Returns a mod that sets an entry of the reply's record, or removes it for None."""

    def mod(message, context, app):
        reply = app(message, context)
        holder = reply.content[record] if record else reply.content
        if value is None:
            del holder[name]
        else:
            holder[name] = value
        return reply

    return mod


@pytest.mark.parametrize(
    ("mod", "complaint"),
    [
        (changed("followed", "server-round", 1), '"server-round" was 2, and it followed 1'),
        (changed("followed", "samples", 32), '"samples" was 4, and it followed 32'),
        (changed("followed", "step", None), '"step" was 0.2, and it does not list that'),
        (changed("followed", "request", "descend"), "was 'mean_gradient', and it followed"),
        (changed("", "arrays", ArrayRecord([np.ones((3, 1))])), r"the shape \(3, 1\) in the reply"),
        (changed("", "arrays", ArrayRecord([np.ones(3)] * 2)), "'1' .* no place in the model"),
        (changed("", "arrays", None), "one ArrayRecord, and has 0"),
        (changed("", "more", MetricRecord()), "one MetricRecord, and has 2"),
        (changed("metrics", "num-examples", None), '"num-examples" is None'),
        (changed("metrics", "num-examples", -1), '"num-examples" is -1'),
        (changed("metrics", "num-examples", 0), "every node reports 0"),
    ],
)
def test_a_reply_that_does_not_match_its_request_is_refused(mod, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        trained(BatchedFL(step=STEP, H=H), Modded(mod))


def test_a_reply_marked_as_stepped_is_taken_unless_it_is_an_earlier_rounds():
    first = {}

    def stepped(message, context, app):
        reply = changed("", "followed", None)(message, context, app)
        reply.content["metrics"]["fedbatch-stepped"] = 1
        return reply

    def stale(message, context, app):
        return first.setdefault(message.metadata.dst_node_id, stepped(message, context, app))

    expected = trained(BatchedFL(step=STEP), Helped(*random_quadratics(), None))
    np.testing.assert_array_equal(trained(BatchedFL(step=STEP), Modded(stepped)), expected)
    with pytest.raises(RuntimeError, match="it answers round 1"):
        trained(BatchedFL(step=STEP), Modded(stale))


@pytest.mark.parametrize("keys", [{}, {"H": 20_000, "pooled": True}], ids=["plain", "pooled"])
def test_nodes_that_connect_late_count_by_their_examples(keys):
    class Filling(InProcessGrid):
        polls = 0

        def get_node_ids(self):
            self.polls += 1
            return super().get_node_ids()[-1 - self.polls :]

    (A, b), sizes = random_quadratics(), [30, 20, 3, 7]
    expected = np.linalg.solve(np.average(A, 0, sizes), np.average(b, 0, sizes))
    reached = trained(Minibatch(step=0.5, **keys), Filling(A, b, sizes), 150)
    np.testing.assert_allclose(reached, expected, atol=0.03 if keys else 1e-8)


@pytest.mark.parametrize("strategy", [fedbatch.Accelerated, fedbatch.FedAvgM, fedbatch.FedAdam])
def test_batchnorms_statistics_are_averaged_and_never_stepped(strategy):
    class Normalizing(InProcessGrid):
        def answer(self, message):
            client = message.metadata.dst_node_id - 10
            reply = fedbatch.reply(
                message, lambda arrays: [np.ones(1), np.zeros(1)], 1 + 2 * client
            )
            reply.content["arrays"]["bn.running_var"] = Array(np.array([0.1 + 0.4 * client]))
            return reply

    start = ArrayRecord({name: Array(np.ones(1)) for name in ("bn.weight", "bn.running_var")})
    result = strategy(step=STEP).start(Normalizing(None, [0, 0], None), start, 3)
    weight, variance = result.arrays.to_numpy_ndarrays()
    assert weight < 0.9 and variance == pytest.approx([0.4])


def test_a_trimmed_mean_that_would_trim_nothing_is_refused():
    with pytest.raises(ValueError, match="trimmed_mean needs f"):
        FedAvg(step=STEP, aggregate="trimmed_mean")
    A, b = random_quadratics()
    strategy = BatchedFL(step=STEP, aggregate={"kind": "trimmed_mean", "f": 1})
    np.testing.assert_allclose(trained(strategy, Helped(A, b, None), 1), STEP * np.median(b, 0))


def test_the_adapter_goes_on_from_the_arrays_that_it_is_given():
    class Resetting(BatchedFL):
        def aggregate_train(self, server_round, replies):
            arrays, metrics = super().aggregate_train(server_round, replies)
            return ArrayRecord([np.zeros(3)]) if server_round < K else arrays, metrics

    A, b = random_quadratics()
    np.testing.assert_allclose(
        trained(Resetting(step=STEP), Helped(A, b, None)), STEP * b.mean(axis=0)
    )


@pytest.mark.parametrize("kind", ["scaffold", "fedac", "diloco", "feddyn"])
def test_what_conventional_records_cannot_carry_is_refused(kind):
    with pytest.raises(ValueError, match=f"cannot carry {kind}"):
        fedbatch.FlowerStrategy(kind, step=STEP)


def test_the_example_app_runs_on_flowers_simulation(offline):
    with Sandbox() as sandbox:
        process = sandbox.start(
            *offline, "flwr", "run", str(ROOT / "examples/flower_app"), "--stream"
        )
        assert "fitted y = 2.0x -1.0" in process.stdout.read()
