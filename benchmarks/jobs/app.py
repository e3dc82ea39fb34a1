"""A torch app before and after its three lines, with one epoch's batches in a round on both sides."""

import ctypes
import logging
import re
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fedbatch
from benchmarks.measure import ROOT, in_simulation, row
from fedbatch.runtimes.flower.sandbox import Sandbox

EPOCH, ROUNDS = 12, 100
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
CLOCK = "train_config=config, evaluate_fn=lambda *_: print('at', __import__('time').perf_counter())"


def round_under_flower(side: str) -> float:
    """The mean round of examples/torch_app under `flwr run`, once its workers have started."""
    with Sandbox() as sandbox:
        app = Path(shutil.copytree(ROOT / "examples/torch_app" / side, sandbox.folder / "app"))
        for name, old, new in [
            ("server_app.py", "H=4", f"H={EPOCH}"),
            ("server_app.py", "train_config=config", CLOCK),
            ("pyproject.toml", "rounds = 20", f"rounds = {ROUNDS}"),
        ]:
            (app / name).write_text((app / name).read_text().replace(old, new))
        marks = re.findall(r"^at (\S+)", in_simulation(sandbox, str(app), 4), re.MULTILINE)
    assert len(marks) == ROUNDS + 1
    return (float(marks[-1]) - float(marks[10])) / (ROUNDS - 10)


def lenet() -> nn.Module:
    """A CNN of the size that Flower's quickstart has."""
    blocks = [
        (nn.Conv2d(i, o, 5), nn.BatchNorm2d(o), nn.ReLU(), nn.MaxPool2d(2))
        for i, o in [(3, 6), (6, 16)]
    ]
    dense = nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)
    return nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), *dense)


@fedbatch.follow
def train(message: Message, context: Context) -> Message:
    net = lenet()
    net.load_state_dict(message.content["arrays"].to_torch_state_dict())
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    for images, labels in fedbatch.batches(net, DataLoader(rows, 32, shuffle=True)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()
    content = {
        "arrays": ArrayRecord(net.state_dict()),
        "metrics": MetricRecord({"num-examples": len(rows)}),
    }
    return Message(RecordDict(content), reply_to=message)


class TwoNodes:
    def get_node_ids(self) -> list[int]:
        return [1, 2]


def seconds_of(strategy: Any) -> float:
    """The time of one call of the train function. Under Flower's FedAvg it is the original."""
    message, _ = strategy.configure_train(1, start, ConfigRecord(), TwoNodes())
    began = time.perf_counter()
    train(message, Context(1, 1, {}, RecordDict(), {}))
    return time.perf_counter() - began


def report(job: str, after: float, before: float) -> None:
    row(
        job,
        f"{1000 * after:.0f} ms",
        f"before: {1000 * before:.0f} ms",
        f"{after / before:.2f}× the time",
        "1×",
    )


report(
    "A round of examples/torch_app under `flwr run`", *map(round_under_flower, ("after", "before"))
)
TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
torch.set_num_threads(1)
logging.getLogger("flwr").setLevel(logging.WARNING)
rows, start = (
    TensorDataset(torch.randn(3200, 3, 32, 32), torch.randint(10, (3200,))),
    ArrayRecord(lenet().state_dict()),
)
strategies = {
    "": FedAvg(),
    "Batched FL": fedbatch.BatchedFL(step=0.1, H=100),
    "FedAvg with momentum": fedbatch.FedAvg(step=0.01, H=100, momentum=0.9),
}
for case in ("", ", if malloc keeps its memory"):
    # Otherwise glibc returns pages between batches, more or fewer by the heap's layout.
    if case:
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**25)
    times = zip(*(map(seconds_of, strategies.values()) for _ in range(21)), strict=True)
    before, *after = map(statistics.median, times)
    for name, seconds in zip(list(strategies)[1:], after, strict=True):
        report(f"100 batches of a CNN at a node under {name}{case}", seconds, before)
