"""examples/torch_app, before and after its change, under `flwr run`."""

import ast
import difflib
import re
import runpy
from itertools import cycle, islice

import numpy as np
import pytest
from support import ROOT, command, run

import fedbatch
from fedbatch.runtimes.flower.sandbox import Sandbox

EXAMPLE = ROOT / "examples/torch_app"
ROUNDS = 8


def test_the_client_changes_in_three_lines_and_the_task_in_none():
    def added(name):
        before, after = (
            (EXAMPLE / side / name).read_text().splitlines() for side in ("before", "after")
        )
        return [line for line in difflib.ndiff(before, after) if line.startswith("+ ") and line[2:]]

    counts = {
        name: len(added(name))
        for name in ("client_app.py", "server_app.py", "task.py", "pyproject.toml")
    }
    assert counts == {"client_app.py": 3, "server_app.py": 2, "task.py": 0, "pyproject.toml": 0}


def under_flower(side, offline):
    """Returns the trained state_dict, and the evaluation that the ServerApp printed."""
    torch = pytest.importorskip("torch")
    with Sandbox() as sandbox:
        process = sandbox.start(
            *(*offline, "flwr", "run", str(EXAMPLE / side), "--stream"),
            *("--run-config", f"num-server-rounds={ROUNDS}"),
            *("--federation-config", "num-supernodes=4 client-resources-num-cpus=1"),
        )
        printed = re.search("final evaluation: (.*)", log := process.stdout.read())
        assert printed, log
        return torch.load(sandbox.folder / "final_model.pt"), ast.literal_eval(printed[1])


def plain_loop(train):
    """Returns the model after rounds in which `train(task, net, client)` gives each node's, and its evaluation."""
    import torch

    task = runpy.run_path(str(EXAMPLE / "before/task.py"))
    torch.manual_seed(0)
    model, net, loaders = task["Net"](), task["Net"](), [task["load_data"](c, 4) for c in range(4)]
    sizes, test_sizes = ([len(pair[which].dataset) for pair in loaders] for which in (0, 1))
    for _ in range(ROUNDS):
        mean = dict.fromkeys(model.state_dict(), 0)
        for client, size in enumerate(sizes):
            net.load_state_dict(model.state_dict())
            train(task, net.train(), client)
            mean = {
                name: mean[name] + size / sum(sizes) * v.double()
                for name, v in net.state_dict().items()
            }
        model.load_state_dict(
            mean | {"norm.num_batches_tracked": mean["norm.num_batches_tracked"].round()}
        )
    loss, accuracy = np.average([task["score"](model, test) for _, test in loaders], 0, test_sizes)
    return model.state_dict(), {"eval_loss": loss, "eval_acc": accuracy}


def assert_same(found, expected):
    for name, tensor in expected[0].items():
        np.testing.assert_allclose(found[0][name], tensor, rtol=1e-4, atol=1e-5, err_msg=name)
    assert found[1] == pytest.approx(expected[1], rel=1e-4)


def test_before_it_is_fedavg_with_its_own_epochs(offline):
    def train(task, net, client):
        task["fit"](net, task["load_data"](client, 4)[0], 1, 0.01)

    assert_same(under_flower("before", offline), plain_loop(train))


def test_after_it_reaches_the_numbers_of_batched_fl_and_reports_its_evaluation(offline):
    found, streams = under_flower("after", offline), {}

    def train(task, net, client):
        from torch.nn.functional import cross_entropy

        net.zero_grad()
        for images, labels in islice(
            streams.setdefault(client, cycle(task["load_data"](client, 4)[0])), 4
        ):
            cross_entropy(net(images), labels).backward()
        for parameter in net.parameters():
            parameter.data -= 1.0 * parameter.grad / 4

    assert_same(found, plain_loop(train))


def test_a_load_data_that_requires_a_batch_size_gets_the_scenarios():
    pytest.importorskip("torch")
    task, sizes = runpy.run_path(str(EXAMPLE / "before/task.py")), []

    def load_data(partition_id, num_partitions, batch_size):
        sizes.append(batch_size)
        return task["load_data"](partition_id, num_partitions, batch_size)

    keys = {
        "M": 2,
        "H": 1,
        "K": 1,
        "batch_size": 7,
        "strategies": [{"kind": "fedavg", "step": 0.1}],
    }
    objective = {"kind": "torch", "model": task["Net"], "datasets": load_data}
    run(keys, objective=objective)
    assert sizes[-2:] == [7, 7]
    with pytest.raises(fedbatch.InputError, match="Give the other arguments defaults"):
        run(keys, objective=objective | {"datasets": lambda client, M, name: None})


def test_its_scenario_runs_the_apps_own_model_and_data():
    pytest.importorskip("torch")
    few = (
        "K=2",
        "trials=1",
        "strategies.flower FedAvg.step=0.05",
        "strategies.batched_fl.step=0.5",
    )
    output = command("run", EXAMPLE / "scenario.yaml", *(f"--set={each}" for each in few)).stdout
    assert output.count("flower FedAvg") >= 2
