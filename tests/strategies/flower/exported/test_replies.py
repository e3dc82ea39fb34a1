"""What our strategies make of an app's replies: from `fedbatch.reply`, by hand, or through mods."""

import numpy as np
import pytest
from flower_nodes import FIRST_ID, Nodes, app_of, client_of, optimum, quadratic_nodes, trained
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp.mod import LocalDpMod, adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp import strategy as stock
from support import ROOT, random_quadratics, run

import fedbatch
from fedbatch import BatchedFL, FedAvg, FlowerStrategy, Minibatch
from fedbatch.runtimes.flower.sandbox import Sandbox

STEP, H, K = 0.2, 4, 7
SCENARIO = {"H": H, "K": K, "objective": {"kind": "quadratic", "file": "clients.npz"}}
NAMES = [
    "BatchedFL",
    "Minibatch",
    "Accelerated",
    "FedAvg",
    "FedProx",
    "FedAvgM",
    "FedAdam",
    "FedYogi",
]


def by_hand(sizes=(1, 1, 1, 1), *mods):
    """Nodes that answer as the docs' table says. They know no momentum or prox."""
    A, b = random_quadratics()

    def train(message, context):
        client, config = client_of(context), message.content["config"]
        (x,) = message.content["arrays"].to_numpy_ndarrays()
        once = config.get("request") == "mean_gradient"
        for step in [config["step"]] if once else config.get("steps", [STEP] * H):
            x = x - step * (A[client] @ x - b[client])
        names = ["server-round", "request", "samples", "step", "steps"]
        followed = ConfigRecord({name: config[name] for name in names if name in config})
        metrics = MetricRecord({"num-examples": sizes[client]})
        content = RecordDict({"arrays": ArrayRecord([x]), "metrics": metrics, "followed": followed})
        return Message(content, reply_to=message)

    return Nodes(app_of(train, *mods), 4)


def helped(*mods):
    return quadratic_nodes(*random_quadratics(), None, *mods)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (FedAvg(step=STEP, H=H), stock.FedAvg()),
        (
            fedbatch.FedAvgM(step=STEP, H=H, server_step=0.7),
            stock.FedAvgM(server_learning_rate=0.7, server_momentum=0.9),
        ),
        (fedbatch.FedYogi(step=STEP, H=H), stock.FedYogi()),
        (fedbatch.FedAdam(step=STEP, H=H), stock.FedAdam()),
    ],
)
def test_our_strategies_agree_with_flowers_own_on_unequal_nodes(ours, theirs):
    grid = by_hand([1, 20, 3, 7])
    np.testing.assert_allclose(trained(ours, grid), trained(theirs, grid), rtol=1e-11)


@pytest.mark.parametrize(
    ("strategy", "tolerance"),
    [
        (BatchedFL(step=0.5, H=H), 1e-10),
        (Minibatch(step=0.5, sync_every=1), 1e-10),
        (Minibatch(step=0.5, H=20_000, pooled=True), 0.03),
    ],
)
def test_gradient_strategies_reach_the_optimum_weighted_by_examples(strategy, tolerance):
    sizes = [1, 20, 3, 7]
    expected = optimum(*random_quadratics(), sizes)
    np.testing.assert_allclose(trained(strategy, by_hand(sizes), 150), expected, atol=tolerance)


class Halved(fedbatch.Upload):
    """It sends half of what it owes."""

    def init(self, x):
        return {"owed": np.zeros_like(x)}

    def apply(self, message, state, client):
        half = (state["owed"] + message) / 2
        return half, {"owed": half}


@pytest.mark.parametrize(
    "method",
    [
        {"kind": "batched_fl"},
        {"kind": "accelerated", "warmup": 0.3},
        {"kind": "fedavg", "momentum": 0.5, "weight_decay": 0.1},
        {"kind": "fedprox", "prox": 2, "server_optimizer": "nesterov"},
        {"kind": "fedadam", "schedule": {"kind": "inverse", "offset": 3}},
        {"kind": "scaffold"},
        {"kind": "scaffold", "compress": {"kind": "top_k", "k": 2}},
        {"kind": "feddyn", "alpha": 0.3},
        {"kind": "diloco"},
        {"kind": "fednova", "momentum": 0.5},
        {"kind": "batched_fl", "compress": {"kind": "top_k", "k": 1, "feedback": "ef"}},
        {"kind": "fedavg", "compress": {"kind": "sign", "feedback": "ef21"}, "clip": 0.3},
        {"kind": "fedavg", "compress": Halved, "server_clip": 0.1},
        {"kind": "fedavg", "aggregate": "median"},
        {"kind": "batched_fl", "aggregate": {"kind": "trimmed_mean", "f": 1}},
        {"kind": "batched_fl", "aggregate": {"kind": "centered_clip", "radius": 0.2}},
    ],
    ids=str,
)
def test_an_app_gets_the_scenarios_numbers(method):
    method, grid = {"step": STEP, "schedule": "cosine"} | method, helped()
    expected = run(SCENARIO, strategies=[method]).models[0]["x"]
    np.testing.assert_allclose(trained(FlowerStrategy(H=H, **method), grid), expected, rtol=1e-11)


@pytest.mark.parametrize("strategy", [BatchedFL, FedAvg])
def test_flowers_privacy_wrappers_and_mods_clip_what_each_client_moves(strategy):
    _, b = random_quadratics()
    expected = 1e-3 * (b / np.linalg.norm(b, axis=1, keepdims=True)).mean(axis=0)
    on_server = stock.DifferentialPrivacyServerSideFixedClipping
    fixed = stock.DifferentialPrivacyClientSideFixedClipping
    adaptive = stock.DifferentialPrivacyClientSideAdaptiveClipping
    for server, *mods in [
        (on_server(strategy(step=STEP), 0, 1e-3, 4),),
        (fixed(strategy(step=STEP), 0, 1e-3, 4), fixedclipping_mod),
        (adaptive(strategy(step=STEP), 0, 4, 1e-3), adaptiveclipping_mod),
        (strategy(step=STEP), LocalDpMod(1e-3, sensitivity=0, epsilon=1, delta=0.1)),
    ]:
        np.testing.assert_allclose(trained(server, helped(*mods), 1), expected)
    plain = trained(strategy(step=STEP), helped())
    np.testing.assert_allclose(trained(on_server(strategy(step=STEP), 0, 1e9, 4), helped()), plain)
    wide = LocalDpMod(1, sensitivity=0, epsilon=1, delta=0.1)  # though ‖ḡ − x‖ is over 1
    np.testing.assert_allclose(trained(strategy(step=STEP), helped(wide)), plain)


def test_scaffolds_variates_never_get_around_a_wrappers_noise():
    grid = helped()
    private = stock.DifferentialPrivacyServerSideFixedClipping(
        FlowerStrategy("scaffold", step=STEP), 1, 1, 4
    )
    with pytest.raises(RuntimeError, match="Scaffold cannot run .* get around the noise"):
        trained(private, grid)
    assert not grid.asked["train"]

    class Noisy(FlowerStrategy):
        def aggregate_train(self, server_round, replies):
            arrays, metrics = super().aggregate_train(server_round, replies)
            return ArrayRecord([arrays["0"].numpy() + 1]), metrics

    with pytest.raises(RuntimeError, match="get around the noise"):
        trained(Noisy("scaffold", step=STEP), grid)
    assert len(grid.asked["train"]) == 1
    on_nodes = stock.DifferentialPrivacyClientSideFixedClipping
    for kind in ("scaffold", "feddyn"):
        for server, mod in [
            (on_nodes(FlowerStrategy(kind, step=STEP), 1, 1, 4), fixedclipping_mod),
            (FlowerStrategy(kind, step=STEP), LocalDpMod(1, 1, 1, 0.1)),
        ]:
            with pytest.raises(RuntimeError, match="get around the noise"):
                trained(server, helped(mod))


@pytest.mark.parametrize("name", ["BatchedFL", "Minibatch", "FedAvg", "FedProx"])
def test_under_a_wrappers_noise_no_node_moves_the_model_further_than_it_assumes(name):
    def reached(pull):
        b = np.outer([1, 1, 1, pull], [1, 0, 0])
        np.random.seed(0)  # the same noise
        private = stock.DifferentialPrivacyServerSideFixedClipping(
            getattr(fedbatch, name)(step=STEP), 1, 0.5, 4
        )
        return trained(private, quadratic_nodes([np.eye(3)] * 4, b, [1, 1, 1, 100]), 1)

    np.testing.assert_allclose(reached(1e3) - reached(-1e3), [2 * 0.5 / 4, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    "method",
    [
        *({"kind": kind} for kind in ("fedadam", "fedavgm", "accelerated", "fednova")),
        {"kind": "fedavg", "server_step": 2},
        {"kind": "fedavg", "aggregate": "median"},
        {"kind": "fedavg", "compress": {"kind": "sign", "feedback": "ef21"}},
        {"kind": "minibatch", "pooled": True},
    ],
    ids=str,
)
def test_what_a_wrappers_noise_would_not_cover_is_refused_before_the_first_round(method):
    grid = helped()
    for wrapper in (
        stock.DifferentialPrivacyServerSideFixedClipping(
            FlowerStrategy(step=STEP, **method), 1, 1, 4
        ),
        stock.DifferentialPrivacyClientSideAdaptiveClipping(
            FlowerStrategy(step=STEP, **method), 0.1, 4
        ),
    ):
        with pytest.raises(RuntimeError, match="the noise would be too little"):
            trained(wrapper, grid)
    assert not grid.asked["train"]


def ordinary(message, context):
    """Takes steps of its own, and sends the message's other records back."""
    (x,) = message.content["arrays"].to_numpy_ndarrays()
    records = {"arrays": ArrayRecord([0.9 * x + 1]), "metrics": MetricRecord({"num-examples": 5})}
    return Message(RecordDict({**message.content, **records}), reply_to=message)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_app_that_trains_in_its_own_way_is_refused(name, wrapped):
    strategy = getattr(fedbatch, name)(step=STEP, H=H)
    if wrapped:
        strategy = stock.DifferentialPrivacyServerSideFixedClipping(strategy, 0, 1, 4)
    with pytest.raises(RuntimeError, match=f"{name} refuses .* {FIRST_ID}: .* @fedbatch.follow"):
        trained(strategy, Nodes(app_of(ordinary), 4), 1)


@pytest.mark.parametrize("name", ["prox", "momentum", "weight_decay"])
def test_an_app_that_passes_over_a_term_is_told_which(name):
    key = name.replace("_", "-")
    with pytest.raises(RuntimeError, match=f'"{key}" was 0.5, and it does not list that'):
        trained(fedbatch.FedProx(step=STEP, **{"prox": 0, name: 0.5}), by_hand())


def test_a_method_beyond_plain_steps_cannot_be_answered_by_hand():
    with pytest.raises(RuntimeError, match="cannot be answered by hand"):
        trained(FlowerStrategy("scaffold", step=STEP), by_hand())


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
        (changed("", "arrays", ArrayRecord([np.ones((3, 1))])), r"the shape \(3, 1\), and not"),
        (changed("", "arrays", ArrayRecord([np.ones(3)] * 2)), "'1' is none of the model's"),
        (changed("", "arrays", ArrayRecord([np.array(["a"] * 3)])), "holds no real numbers"),
        (changed("", "arrays", None), "one ArrayRecord, and has 0"),
        (changed("", "more", MetricRecord()), "one MetricRecord, and has 2"),
        (changed("metrics", "num-examples", None), '"num-examples" is None'),
        (changed("metrics", "num-examples", -1), '"num-examples" is -1'),
        (changed("metrics", "num-examples", 0), "every node reports 0"),
    ],
)
def test_a_reply_that_does_not_match_its_request_is_refused(mod, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        trained(BatchedFL(step=STEP, H=H), by_hand([1] * 4, mod))


def test_an_earlier_rounds_reply_is_refused():
    first = {}

    def stale(message, context, app):
        return first.setdefault(context.node_id, app(message, context))

    with pytest.raises(RuntimeError, match="it answers another message"):
        trained(BatchedFL(step=STEP, fraction_evaluate=0), helped(stale))


@pytest.mark.parametrize("strategy", [fedbatch.Accelerated, fedbatch.FedAvgM, fedbatch.FedAdam])
def test_batchnorms_statistics_are_averaged_and_never_stepped(strategy):
    def train(message, context):
        client = client_of(context)
        reply = fedbatch.reply(message, lambda arrays: [np.ones(1), np.zeros(1)], 1 + 2 * client)
        reply.content["arrays"]["bn.running_var"] = Array(np.array([0.1 + 0.4 * client]))
        return reply

    start = ArrayRecord({name: Array(np.ones(1)) for name in ("bn.weight", "bn.running_var")})
    result = strategy(step=STEP).start(Nodes(app_of(train), 2), start, 3)
    weight, variance = result.arrays.to_numpy_ndarrays()
    assert weight < 0.9 and variance == pytest.approx([0.4])


def test_the_strategy_goes_on_from_the_arrays_that_it_is_given():
    class Resetting(BatchedFL):
        def aggregate_train(self, server_round, replies):
            arrays, metrics = super().aggregate_train(server_round, replies)
            return ArrayRecord([np.zeros(3)]) if server_round < K else arrays, metrics

    _, b = random_quadratics()
    np.testing.assert_allclose(trained(Resetting(step=STEP), helped()), STEP * b.mean(axis=0))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"kind": "fedac"}, "a reply holds one model"),
        ({"privacy": {"epsilon": 1}, "clip": 1}, "Use Flower's DP wrappers"),
        ({"aggregate": "trimmed_mean"}, "trimmed_mean needs f"),
        ({"kind": "flower", "strategy": "FedAvg"}, "a Flower strategy already"),
        ({"kind": "fedadam", "eta": 0.1}, "eta: that is called server_step here"),
        ({"kind": "batched_fl", "momentum": 0.9}, "its clients take no steps"),
        ({"output": "average"}, "Flower returns the last model"),
        ({"step": 0}, "needs a positive step"),
        ({"H": 0.5}, "H counts samples"),
        ({"weights": "equal"}, "uniform"),
        ({"fraction_fit": 0.5}, "fraction_fit: unknown key"),
    ],
)
def test_what_cannot_run_in_an_app_is_refused(keys, cause):
    with pytest.raises(ValueError, match=cause):
        trained(FlowerStrategy(**{"kind": "fedavg", "step": STEP} | keys), helped())


def test_a_node_says_what_it_lacks():
    class Local(Halved):
        pass

    with pytest.raises(
        RuntimeError, match="cannot import .*Local.* top of one of the app's modules.$"
    ):
        trained(FedAvg(step=STEP, compress=Local), helped())
    without_context = app_of(lambda message, _: fedbatch.reply(message, lambda x: x, 1))
    with pytest.raises(RuntimeError, match="Pass fedbatch.reply the node's `context`"):
        trained(FlowerStrategy("scaffold", step=STEP), Nodes(without_context, 2))
    misshapen = app_of(lambda message, _: fedbatch.reply(message, lambda x: [np.ones(1)], 1))
    with pytest.raises(RuntimeError, match=r"its gradient has the shapes \[\(1,\)\]"):
        trained(BatchedFL(step=STEP), Nodes(misshapen, 2))


def test_the_example_app_runs_on_flowers_simulation(offline):
    with Sandbox() as sandbox:
        process = sandbox.start(
            *offline, "flwr", "run", str(ROOT / "examples/flower_app"), "--stream"
        )
        assert "fitted y = 2.0x -1.0" in process.stdout.read()
