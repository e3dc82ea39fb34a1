"""FedAvg on Fashion-MNIST on one core, beside a plain torch loop and JAX, on the same batches."""

import copy
import time
from typing import Any

from benchmarks.measure import row, use_one_core

use_one_core()

import numpy as np  # noqa: E402
import torch  # noqa: E402

from benchmarks import jax_peers  # noqa: E402
from clients.protocol.requests import Samples  # noqa: E402
from fedbatch.engine.trajectory import Trajectory  # noqa: E402
from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.experiment.problems.cohorts import whole_cohort  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402
from fedbatch.tuning.stages import final_job  # noqa: E402

H, K, STEP = 10, 50, 0.05
planned = make_plan(read_source("fashion_mnist", {"curve_points": 0})).planned_cells[0]
clients: Any = whole_cohort(planned.info.problem)
shares = planned.info.weights
(images,), _, labels = clients.trainer.examples.whole
images = images.flatten(1)
trajectory = Trajectory(final_job(planned.cell, planned.info.description, {"step": STEP}))
server, worker = copy.deepcopy(clients.trainer.module), copy.deepcopy(clients.trainer.module)
weights = [jax_peers.jnp.asarray(p.detach().numpy().T) for p in server.parameters()]
jax_round = jax_peers.mlp_round(images.numpy(), labels.numpy(), STEP)


def ours() -> None:
    trajectory.advance(
        {name: clients.answer(asked) for name, asked in trajectory.requests().items()}
    )


def plain_torch(rows: Any) -> None:
    total = [torch.zeros_like(p) for p in server.parameters()]
    for batches, share in zip(torch.from_numpy(rows), shares, strict=True):
        worker.load_state_dict(server.state_dict())
        optimizer = torch.optim.SGD(worker.parameters(), lr=STEP)
        for batch in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(worker(images[batch]), labels[batch]).backward()
            optimizer.step()
        for part, p in zip(total, worker.parameters(), strict=True):
            part.add_(p.detach(), alpha=share)
    server.load_state_dict(dict(zip(server.state_dict(), total, strict=True)))


times = []
for index in range(K):
    indices = np.arange(index * H, (index + 1) * H)
    samples, everyone = Samples("0/run", np.zeros(1, int), 0), np.arange(len(shares))[:, None]
    rows, marks = clients.trainer.rows(samples, 0, everyone, indices), [time.perf_counter()]
    ours()
    marks.append(time.perf_counter())
    plain_torch(rows)
    marks.append(time.perf_counter())
    weights = jax_round(weights, rows, shares.astype(np.float32))
    times.append(np.diff([*marks, time.perf_counter()]))
ours()

reached = trajectory.outcome.first.x
for theirs in (
    [p.detach().numpy() for p in server.parameters()],
    [np.asarray(w).T for w in weights],
):
    assert np.linalg.norm(
        np.concatenate([w.ravel() for w in theirs]) - reached
    ) < 0.01 * np.linalg.norm(reached)
mine, plain, jax = np.median(times, axis=0)
accuracy = 1 - trajectory.outcome.final["test_error"].item()
job = f"A Fashion-MNIST round ({accuracy:.1%} after 50)"
row(job, f"{mine:.3f} s", f"a plain torch loop: {plain:.3f} s", f"{plain / mine:.2f}× faster", "1×")
row("The same", f"{mine:.3f} s", f"JAX: {jax:.3f} s", f"{jax / mine:.2f}× as fast", "0.9×")
