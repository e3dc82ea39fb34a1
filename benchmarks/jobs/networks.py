"""Users' own torch models on one core, beside a plain torch loop on the same batches."""

import copy
import time
from typing import Any

from benchmarks.measure import row, use_one_core

use_one_core()

import numpy as np  # noqa: E402
import torch  # noqa: E402
from torch import nn  # noqa: E402

from clients.objectives.neural.dropout import torch_seed  # noqa: E402
from clients.objectives.neural.flat import Flat  # noqa: E402
from clients.objectives.neural.trainer import sample_seed  # noqa: E402
from clients.protocol.requests import Evaluate, Samples  # noqa: E402
from fedbatch.engine.blocks import split_into_blocks  # noqa: E402
from fedbatch.engine.trajectory import Trajectory  # noqa: E402
from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.experiment.problems.cohorts import whole_cohort  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402
from fedbatch.tuning.stages import final_job  # noqa: E402

H, K, STEP = 10, 5, 0.05


def small() -> nn.Module:
    return nn.Sequential(nn.Linear(30, 32), nn.LayerNorm(32), nn.ReLU(), nn.Linear(32, 10))


def regularized() -> nn.Module:
    hidden = nn.Linear(30, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2)
    return nn.Sequential(*hidden, nn.Linear(32, 10))


def wide() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 10))


def convolutional() -> nn.Module:
    layers = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 3), nn.ReLU()
    return nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(400, 10))


def prepare(
    model: Any, shape: tuple[int, ...], rows: int, kind: str, **keys: Any
) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    data = random.normal(size=(rows, *shape)).astype(np.float32), random.integers(10, size=rows)
    keys |= {"H": H, "K": K, "curve_points": 0, "data": data}
    keys |= {
        "objective": {"kind": "torch", "model": model},
        "strategies": {"kind": kind, "step": STEP},
    }
    planned = make_plan(read_source(keys)).planned_cells[0]
    return final_job(planned.cell, planned.info.description, {}), whole_cohort(planned.info.problem)


def plain_round(
    server: nn.Module, worker: nn.Module, kind: str, batches: Any, rows: Any, seeds: Any
) -> None:
    """`seeds` has one for each client's every batch, if the model draws at random."""
    (inputs,), _, labels = rows
    total = [torch.zeros(values.shape) for values in server.state_dict().values()]
    for client, own in enumerate(torch.from_numpy(batches)):
        worker.load_state_dict(server.state_dict())
        optimizer = torch.optim.SGD(worker.parameters(), lr=STEP if kind == "fedavg" else STEP / H)
        for t, batch in enumerate(own):
            if seeds:  # for the same masks as ours. It takes 2 µs.
                torch.default_generator.manual_seed(seeds[client][t])
            nn.functional.cross_entropy(worker(inputs[batch]), labels[batch]).backward()
            if kind == "fedavg" or t == H - 1:
                optimizer.step()
                optimizer.zero_grad()
        for part, values in zip(total, worker.state_dict().values(), strict=True):
            part.add_(values, alpha=1 / len(batches))
    server.load_state_dict(dict(zip(server.state_dict(), total, strict=True)))


def seeds_of(samples: Samples, trial: int, indices: Any) -> list[list[int]]:
    return [[torch_seed(*sample_seed(samples, trial, i, t)) for t in indices] for i in range(16)]


def compare(
    name: str, model: Any, shape: Any, kind: str, target: str, batch: int, trials: int
) -> None:
    job, cohort = prepare(model, shape, 16 * 256, kind, M=16, batch_size=batch, trials=trials)
    trainer, blocks = cohort.trainer, [Trajectory(block) for block in split_into_blocks(job)]
    worker, *servers = (copy.deepcopy(trainer.module) for _ in range(1 + trials))
    samples, times = Samples(job.stream, np.arange(trials), 0), []
    before = cohort.start
    for index in range(K):
        start = time.perf_counter()
        for block in blocks:
            block.advance({key: cohort.answer(asked) for key, asked in block.requests().items()})
        ours, indices = time.perf_counter() - start, index * H + np.arange(H)
        drawn = [trainer.rows(samples, t, np.arange(16)[:, None], indices) for t in range(trials)]
        seeds = [trainer.profile.random and seeds_of(samples, t, indices) for t in range(trials)]
        start = time.perf_counter()
        for server, batches, own in zip(servers, drawn, seeds, strict=True):
            plain_round(server, worker, kind, batches, trainer.examples.whole, own)
        times.append((ours, time.perf_counter() - start))
        after = np.vstack([block.state.arrays["x"] for block in blocks])
        theirs = [nn.utils.parameters_to_vector(s.parameters()).detach().numpy() for s in servers]
        assert np.linalg.norm(theirs - after) < 0.01 * np.linalg.norm(after - before)
        # Each round starts alike, since a CNN's kinks grow one rounding error to 1% in five rounds.
        for server, x in zip(servers, before := after, strict=True):
            nn.utils.vector_to_parameters(torch.tensor(x, dtype=torch.float32), server.parameters())
    for server, buffers in zip(servers, np.vstack([b.state.buffers for b in blocks]), strict=True):
        np.testing.assert_allclose(Flat(server).buffers, buffers, atol=1e-3)
    ours, plain = np.min(times[1:], axis=0)
    job = f"A round of {name}, {kind}, M = 16, {trials} trial{'s' * (trials > 1)}"
    row(
        job,
        f"{ours:.3f} s",
        f"a plain torch loop: {plain:.3f} s",
        f"{plain / ours:.1f}× faster",
        target,
    )


def evaluation(M: int) -> float:
    job, cohort = prepare(small, (30,), 100_000, "fedavg", M=M, batch_size=16)
    asked, times = Evaluate(cohort.start[None], np.full(job.M, 1 / M), buffers=np.zeros((1, 0))), []
    for _ in range(5):
        start = time.perf_counter()
        cohort.answer(asked)
        times.append(time.perf_counter() - start)
    return min(times)


compare("30-32-10 with LayerNorm", small, (30,), "fedavg", "5×", 16, 8)
compare("30-32-10 with LayerNorm", small, (30,), "batched_fl", "10×", 16, 8)
compare("30-32-10 with dropout and BatchNorm", regularized, (30,), "fedavg", "4×", 16, 8)
compare("30-32-10 with dropout and BatchNorm", regularized, (30,), "batched_fl", "4×", 16, 8)
compare("784-200-10", wide, (784,), "batched_fl", "2×", 32, 1)
compare("a small CNN", convolutional, (28, 28), "fedavg", "1×", 32, 1)
compare("a small CNN", convolutional, (28, 28), "batched_fl", "1.3×", 32, 1)
many, one = evaluation(100_000), evaluation(1)
row(
    "Evaluating 100,000 rows of as many clients",
    f"{many:.3f} s",
    f"of one client: {one:.3f} s",
    f"{many / one:.1f}× the time",
    "about 1×",
)
