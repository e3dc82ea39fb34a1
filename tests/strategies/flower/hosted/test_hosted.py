"""`kind: flower`: Flower's strategies and users' own, in a scenario."""

import logging
import random
import threading
from pathlib import Path

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import strategy as stock
from support import (
    SMALL,
    assert_same_numbers,
    command,
    finals,
    random_quadratics,
    run,
    wait_until,
    write_scenario,
)

import fedbatch

FEW = SMALL | {"M": 7, "trials": 3}
EXACT = {"H": 3, "K": 5, "objective": {"kind": "quadratic", "file": "clients.npz"}}
TABLE = {"M": 5, "H": 3, "K": 5, "trials": 2, "objective": "logistic"}
TABLE["data"] = {"name": "breast_cancer", "split": {"kind": "dirichlet", "alpha": 0.5}}


def flower(strategy, step=0.2, **options):
    return {"kind": "flower", "strategy": strategy, "step": step, "options": options}


def assert_agree(results):
    ours, theirs = results.summary["results"]
    np.testing.assert_allclose(*finals(results, "loss"), rtol=1e-10)
    np.testing.assert_allclose(*(model["x"] for model in results.models), rtol=1e-9, atol=1e-12)
    costs = ("rounds", "samples", "bytes_up", "bytes_down")
    assert [ours[name] for name in costs] == [theirs[name] for name in costs]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, flower("FedAvg")),
        ({"kind": "fedprox", "prox": 2}, flower("FedProx", proximal_mu=2)),
        (
            {"kind": "fedavgm", "server_step": 0.7},
            flower("FedAvgM", server_learning_rate=0.7, server_momentum=0.9),
        ),
        ({"kind": "fedadam"}, flower("FedAdam")),
        ({"kind": "fedyogi"}, flower("FedYogi")),
        ({"server_optimizer": "adagrad"}, flower("fedadagrad")),
        ({"aggregate": "median"}, flower("FedMedian")),
        ({"aggregate": {"kind": "trimmed_mean", "f": 2}}, flower("FedTrimmedAvg", beta=0.3)),
        ({"aggregate": {"kind": "krum", "f": 1}}, flower("Krum", num_malicious_nodes=1)),
    ],
    ids=lambda method: method.get("strategy", ""),
)
def test_flowers_strategies_agree_with_ours(ours, theirs):
    assert_agree(run(FEW, strategies=[{"kind": "fedavg", "step": 0.2} | ours, theirs]))


@pytest.mark.parametrize(
    ("scenario", "keys"),
    [
        (TABLE, {}),
        (TABLE | {"participation": 0.6}, {}),
        (TABLE | {"participation": 0.6, "client_sampling": "uniform", "dropout": 0.4}, {}),
        (TABLE | {"weights": "uniform"}, {"output": "average"}),
        (FEW | {"participation": 0.3, "dropout": 0.5}, {"schedule": "cosine", "momentum": 0.5}),
        (FEW | {"faulty": {"kind": "sign_flip", "count": 2}}, {"client_optimizer": "adamw"}),
        (FEW, {"compress": {"kind": "rand_k", "k": 2, "feedback": "ef"}}),
    ],
)
def test_they_agree_under_unequal_absent_and_faulty_clients(scenario, keys):
    methods = [{"kind": "fedavg", "step": 0.2} | keys, flower("FedAvg") | keys]
    assert_agree(run(scenario, strategies=methods))


def test_qfedavg_follows_its_paper():
    (A, b), x, q, step = random_quadratics(), np.zeros(3), 2, 0.1
    best = np.linalg.solve(A, b[..., None])[..., 0]
    for _ in range(EXACT["K"]):
        losses = np.einsum("mi,mij,mj->m", x - best, A, x - best) / 2 + 1e-10
        moves = (
            x
            - best
            - np.einsum("mij,mj->mi", np.linalg.matrix_power(np.eye(3) - step * A, 3), x - best)
        ) / step
        h = q * losses ** (q - 1) * (moves**2).sum(axis=1) + losses**q / step
        x = x - losses**q @ moves / h.sum()
    np.testing.assert_allclose(
        run(EXACT, strategies=[flower("QFedAvg", step, q=q)]).models[0]["x"], x
    )


class Watching(stock.FedAvg):
    seen = None

    def aggregate_train(self, server_round, replies):
        if server_round == 2:  # the last to write is the run itself, and not the try on a toy
            Watching.seen = [copy_of(reply.content) for reply in replies]
        return super().aggregate_train(server_round, replies)


def copy_of(content):
    shapes = {name: array.shape for name, array in content["arrays"].items()}
    return dict(content["metrics"]) | {"shapes": shapes}


@pytest.mark.parametrize(
    "scenario",
    [
        TABLE,
        TABLE | {"objective": {"kind": "torch", "hidden": [4], "l2": 0.1}},
        {
            "M": 3,
            "H": 2,
            "objective": "least_squares",
            "data": {"population": {"kind": "sphere", "n": 30, "dim": 3}},
            "heterogeneity": 0.5,
        },
    ],
    ids=["table", "torch", "population"],
)
def test_clients_report_their_rows_and_their_loss_at_the_servers_model(scenario):
    if "torch" in str(scenario):
        pytest.importorskip("torch")
    scenario = scenario | {"trials": 1, "K": 2}
    results = run(scenario, strategies=[flower(Watching)])
    sizes, losses = (
        [each[name] for each in Watching.seen] for name in ("num-examples", "train_loss")
    )
    before = run(scenario, K=1, strategies=[{"kind": "fedavg", "step": 0.2}])
    assert np.average(losses, 0, sizes) == pytest.approx(finals(before, "loss")[0][0], rel=1e-5)
    assert (
        sizes == (results.summary["problems"][0].get("rows") or [10] * 3) and len(set(losses)) > 1
    )
    layers = list(Watching.seen[0]["shapes"].values())
    assert layers == (
        [(4, 30), (4,), (2, 4), (2,)]
        if "torch" in str(scenario)
        else [(len(results.models[0]["x"]),)]
    )


class Decaying(stock.FedAvg):
    """It halves the clients' step each round, and has a loop of its own that returns the mean model."""

    def __init__(self, decay=0.5, **more):
        super().__init__(**more)
        self.decay = decay

    def start(self, grid, initial_arrays, num_rounds, train_config, evaluate_fn):
        arrays, models = initial_arrays, []
        for round in range(1, num_rounds + 1):
            replies = grid.send_and_receive(self.configure_train(round, arrays, train_config, grid))
            arrays, _ = self.aggregate_train(round, replies)
            models.append(arrays["0"].numpy())
            train_config["lr"] *= self.decay
        return stock.Result(ArrayRecord([np.mean(models, axis=0)]))


def test_a_subclass_with_its_own_loop_and_steps_runs_as_written():
    (A, b), x, models = random_quadratics(), np.zeros(3), []
    for step in 0.2 * 0.7 ** np.arange(EXACT["K"]):
        y = np.tile(x, (4, 1))
        for _ in range(3):
            y = y - step * (np.einsum("mij,mj->mi", A, y) - b)
        models.append(x := y.mean(axis=0))
    results = run(EXACT, strategies=[flower(Decaying, decay=0.7)])
    np.testing.assert_allclose(results.models[0]["x"], np.mean(models, axis=0))
    assert list(results.table["label"]) == ["flower Decaying"]


def test_its_arguments_are_tuned_as_our_keys_are():
    methods = [
        {"kind": "fedadam", "beta1": {"grid": [0, 0.5]}},
        flower("FedAdam", "tune", beta_1={"grid": [0, 0.5]}),
    ]
    results = run(FEW, M=3, K=3, tune={"trials": 2, "budget": 60}, strategies=methods)
    ours, theirs = (row["tuned"] for row in results.summary["results"])
    assert list(theirs) == ["step", "options.eta", "options.beta_1", "options.tau"]
    assert list(theirs.values()) == pytest.approx(list(ours.values()))
    assert_agree(results)


class Preset(stock.FedAvgM):
    def __init__(self, shrink=1.0, rounds=2, **more):
        super().__init__(server_momentum=0.5, **more)
        self.shrink, self.first = shrink, range(rounds)


def test_a_subclass_keeps_what_it_presets_and_its_own_numbers_are_tuned_on_request():
    method = flower(Preset, "tune", rounds={"grid": [1, 3]})
    (row,) = run(FEW, M=2, K=2, tune={"trials": 1, "budget": 30}, strategies=[method]).summary[
        "results"
    ]
    assert set(row["tuned"]) == {"step", "options.rounds"}
    assert row["untuned"] == ["options.shrink"]


class Jittering(stock.FedAvg):
    def __init__(self):
        super().__init__(fraction_train=0.5)
        self.own = np.random.default_rng()

    def aggregate_train(self, server_round, replies):
        arrays, metrics = super().aggregate_train(server_round, replies)
        jitter = self.own.normal() + np.random.normal() + random.random()
        return ArrayRecord([arrays["0"].numpy() + jitter / 10]), metrics


def test_its_random_choices_follow_the_seed_and_the_trial_and_leave_the_process_alone():
    def losses(**keys):
        return finals(run(FEW, M=6, noise="none", strategies=[flower(Jittering)], **keys))[0]

    before, threads = random.getstate(), threading.active_count()
    first = losses()
    assert random.getstate() == before and not logging.getLogger("flwr").disabled
    assert len({*first, *losses(seed=1, problem_seed=0)}) == 6
    np.testing.assert_array_equal(losses(trials=40)[:3], first)
    wait_until(lambda: threading.active_count() <= threads)


def test_a_round_in_which_it_asks_no_one_passes_all_the_same():
    def configure_train(self, server_round, *given):
        return [] if server_round % 2 else stock.FedAvg.configure_train(self, server_round, *given)

    methods = [{"kind": "fedavg", "step": 0.2}, flower(overriding(configure_train=configure_train))]
    curves = run(FEW, noise="none", strategies=methods).curves.query("metric == 'loss'")
    ours, skipping = (curve["mean"].to_numpy() for _, curve in curves.groupby("cell"))
    np.testing.assert_allclose(skipping, ours[[0, 0, 1, 1, 2, 2, 3]])


def test_only_the_nodes_that_it_samples_are_billed():
    (row,) = run(FEW, M=6, strategies=[flower("FedAvg", fraction_train=0.5)]).summary["results"]
    assert (row["samples"], row["bytes"]) == (3 * 3 * 6, 2 * 3 * 5 * 8 * 6)


class Clipping(stock.DifferentialPrivacyServerSideFixedClipping):
    def __init__(self, **more):
        super().__init__(stock.FedAvg(), 0, num_sampled_clients=4, **more)


def test_a_privacy_wrapper_runs_around_a_named_strategy_or_as_a_subclass():
    _, b = random_quadratics()
    keys = {
        "strategy": "FedAvg",
        "noise_multiplier": 0,
        "clipping_norm": 1e-3,
        "num_sampled_clients": 4,
    }
    method = flower("DifferentialPrivacyServerSideFixedClipping") | {"options": keys}
    expected = 1e-3 * (b / np.linalg.norm(b, axis=1, keepdims=True)).mean(axis=0)
    for model in run(
        EXACT, H=1, K=1, strategies=[method, flower(Clipping, clipping_norm=1e-3)]
    ).models:
        np.testing.assert_allclose(model["x"], expected)


def overriding(**methods):
    return type("Mine", (stock.FedAvg,), methods)


def after_aggregating(use):
    def aggregate_train(self, server_round, replies):
        use(replies[0].content)
        return stock.FedAvg.aggregate_train(self, server_round, replies)

    return overriding(aggregate_train=aggregate_train)


def sending(content, kind="train"):
    def configure_train(self, server_round, arrays, config, grid):
        return [
            Message(RecordDict(content(arrays, node)), node, kind) for node in grid.get_node_ids()
        ]

    return overriding(configure_train=configure_train)


def test_an_error_on_a_model_that_has_blown_up_is_divergence():
    strict = after_aggregating(lambda content: np.asarray_chkfinite(content["arrays"]["0"].numpy()))
    methods = [flower(strict, 1e100), {"kind": "fedavg", "step": 1e100}]
    mine, ours = run(FEW, strategies=methods).summary["results"]
    assert mine["diverged"] == 3 and mine["samples"] == ours["samples"]


class Counting(stock.FedAvg):
    calls = 0

    def configure_train(self, server_round, arrays, config, grid):
        Counting.calls += 1
        config["lr"] = 1 / (10 + Counting.calls)
        return super().configure_train(server_round, arrays, config, grid)


class Twice(stock.FedAvg):
    def start(self, num_rounds, **more):
        return super().start(num_rounds=2 * num_rounds, **more)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (flower("FedAvgX"), "strategy: Flower has no 'FedAvgX'. Did you mean FedAvg"),
        ({"kind": "flower"}, "strategy: should name a class"),
        (flower(stock.FedAvg()), "should name a class"),
        (flower(dict), "must be a subclass of flwr"),
        (flower(lambda: 3), "returned int, and no Flower Strategy"),
        (
            flower("FedProx", proximal_nu=1),
            "options.proximal_nu: is no argument of FedProx. Did you mean proximal_mu",
        ),
        (flower("FedAdam", eta="fast"), "options.eta: .*number"),
        (flower("FedAdam", eta_l="tune"), "Flower never uses it"),
        (flower("FedAvg") | {"options": [1]}, "options: should be a mapping"),
        (flower("FedAvg") | {"aggregate": "median"}, "the Flower strategy is the whole server"),
        (flower("FedAvg") | {"privacy": {"epsilon": 1}}, "the Flower strategy is the whole server"),
        (flower("FedAvg") | {"compress": {"kind": "sign", "feedback": "ef21"}}, "Use ef"),
        (flower("DifferentialPrivacyServerSideFixedClipping"), "options.strategy: is required"),
        (flower("FedAvg", weighted_by_key="num-batches"), "num-batches.* Our clients reply with"),
        (flower("QFedAvg", train_loss_key="loss"), 'QFedAvg needs the metric "loss"'),
        (flower("FedXgbBagging"), "FedXgbBagging .*Our clients reply with"),
        (
            flower(after_aggregating(lambda c: c["metrics"].get("accuracy", 1))),
            'needs the metric "accuracy"',
        ),
        (
            flower(after_aggregating(lambda c: c["variates"])),
            "KeyError at .*test_hosted.py, line .*'variates'. Our clients reply",
        ),
        (flower(sending(lambda x, _: {"arrays": x, "c": x})), "sends the records arrays, c"),
        (
            flower(sending(lambda x, _: {"arrays": ArrayRecord({**x, "c": x["0"]})})),
            "'c' is none of the model's",
        ),
        (
            flower(sending(lambda x, _: {"arrays": x, "config": ConfigRecord({"epochs": 2})})),
            'the config "epochs"',
        ),
        (
            flower(sending(lambda x, n: {"arrays": x, "config": ConfigRecord({"lr": n})})),
            "different models or configs",
        ),
        (
            flower(sending(lambda x, n: {"arrays": ArrayRecord([x["0"].numpy() + n])})),
            "different models",
        ),
        (flower(sending(lambda x, _: {"arrays": x}, "query")), 'of the type "query"'),
        (
            flower(overriding(aggregate_evaluate=lambda self, _, replies: list(replies))),
            "fraction_evaluate: 0",
        ),
        (
            flower(overriding(configure_train=lambda self, *given: given[-1].run)),
            "more of the Grid",
        ),
        (
            flower(
                overriding(
                    aggregate_train=lambda self, *given: stock.FedAvg.aggregate_train(self, *given)[
                        1
                    ].get("acc")
                )
            ),
            'needs the metric "acc"',
        ),
        (
            flower(overriding(summary=lambda self: self.save_path)),
            "name a function that returns it",
        ),
        (
            flower("DifferentialPrivacyServerSideAdaptiveClipping")
            | {"options": {"strategy": "QFedAvg", "noise_multiplier": 0, "num_sampled_clients": 7}},
            "QFedAvg needs arguments",
        ),
        (flower("Bulyan", num_malicious_nodes=2), "returns no model .* 11"),
        (flower(Twice), "more than once in a round"),
        (flower(Counting), "keep all that changes in `self`"),
    ],
)
def test_what_cannot_run_gets_a_message_that_says_why(method, cause):
    with pytest.raises((fedbatch.InputError, fedbatch.RunError), match=cause):
        run(FEW, strategies=[method])


def test_a_strategy_that_waits_for_more_nodes_is_not_waited_for(monkeypatch):
    monkeypatch.setattr("strategies.flower.hosted.grid._IDLE_SECONDS", 0.01)
    monkeypatch.setattr(
        "flwr.serverapp.strategy.strategy_utils.sleep", lambda _: threading.Event().wait(0.01)
    )
    with pytest.raises(fedbatch.RunError, match="waits for more nodes than the scenario's 7"):
        run(FEW, strategies=[flower("FedAvg", min_available_nodes=8)])


def test_qfedavg_is_not_said_to_diverge_for_a_loss_below_zero():
    with pytest.raises(fedbatch.RunError, match="losses can be negative"):
        run(FEW, objective="bump", heterogeneity=1, K=40, strategies=[flower("QFedAvg", q=0.5)])


OWN = """
from flwr.serverapp.strategy import FedAvg
class Half(FedAvg):
    def __init__(self, Share: float = 1.0):
        super().__init__(fraction_train=Share)
"""


@pytest.mark.system
def test_a_scenario_with_a_file_is_checked_run_stored_and_rerun():
    Path("own.py").write_text(OWN)
    methods = [
        flower("own.py:Half", Share=0.5),
        flower("FedAdam", eta={"grid": [0.01, 0.1]}),
        flower("FedAdam"),
    ]
    name = write_scenario(FEW | {"strategies": methods})
    checked = command("check", name).stdout
    assert "The scenario is valid" in checked and "not cached" not in checked
    command("run", name, "--out", "out")
    stored = fedbatch.load("out")
    assert_same_numbers(stored, fedbatch.run("out/scenario.yaml"))
    command("run", name, "--out", "out", "--set", "K=8", "--overwrite")
    assert_same_numbers(fedbatch.load("out"), fedbatch.run(name, {"K": 8}))
    assert stored.table["label"][2] == "flower FedAdam (step 0.2)"
    command("deploy", name, "--tuned-from", "out", "--out", "project")
    (written,) = Path("project").rglob("small.yaml")
    np.testing.assert_allclose(
        finals(fedbatch.run(written, {"K": 8})), finals(fedbatch.load("out"))
    )
    assert stored.summary["results"][0]["samples"] == 3 * 3 * 6


def test_flowers_simulation_gives_the_same_numbers(offline):
    Path("own.py").write_text(OWN)
    methods = [
        flower("own.py:Half", Share=0.5),
        flower("QFedAvg"),
        flower("FedProx", proximal_mu={"grid": [0, 1]}),
    ]
    name = write_scenario(FEW | {"strategies": methods, "tune": {"trials": 2}})
    command("run", name, "--runtime", "simulation", "--out", "out", prefix=offline)
    assert_same_numbers(fedbatch.load("out"), fedbatch.run(name))
