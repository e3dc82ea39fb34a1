"""A trial of the dense quadratics in other federated frameworks, which run one trial at a time."""

import contextlib
import io
import time
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.measure import QUADRATIC, best_time, row, trial_in_flower
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source

plan = make_plan(read_source(QUADRATIC))
clients: Any = whole_cohort(plan.planned_cells[0].info.problem)
seconds, (results, _) = best_time(lambda: run_plan(plan, Options(jobs=1)))
ours, losses, scale = (
    seconds / QUADRATIC["trials"],
    results.finals[0]["loss"],
    clients.noise.scale(20),
)


def report(name: str, theirs: float, loss: float) -> None:
    assert losses.min() / 1.5 < loss < 1.5 * losses.max(), loss
    row(
        "A trial of the dense quadratics",
        f"{1000 * ours:.2f} ms",
        f"{name}: {theirs:.1f} s",
        f"{theirs / ours:,.0f}× faster",
        "",
    )


def in_pfl() -> tuple[float, float]:
    import torch
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.data.sampling import get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.model.pytorch import PyTorchModel

    class Quadratic(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.x = torch.nn.Parameter(torch.tensor(clients.start, dtype=torch.float32))

        def loss(self, A: Any, b: Any, eval: bool = False) -> Any:
            return self.x @ A[0] @ self.x / 2 - b[0] @ self.x

        def metrics(self, A: Any, b: Any, eval: bool = False) -> dict[str, Any]:
            return {}

    def samples(client: int) -> Any:
        noisy = clients.b[client] + np.random.default_rng().normal(0, scale, (20, 20))
        return Dataset(
            [
                torch.tensor(clients.A[client]).float().expand(20, -1, -1),
                torch.tensor(noisy).float(),
            ]
        )

    module, data = (
        Quadratic(),
        FederatedDataset(samples, get_user_sampler("minimize_reuse", list(range(16)))),
    )
    model = PyTorchModel(module, torch.optim.SGD, torch.optim.SGD(module.parameters(), 1))
    rounds = NNAlgorithmParams(
        central_num_iterations=50, evaluation_frequency=100, train_cohort_size=16, val_cohort_size=0
    )
    steps = NNTrainHyperParams(local_num_epochs=1, local_learning_rate=0.05, local_batch_size=1)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        FederatedAveraging().run(
            rounds,
            SimulatedBackend(data, data),
            model,
            steps,
            NNEvalHyperParams(local_batch_size=None),
        )
    x = module.x.detach().numpy()
    return time.perf_counter() - start, x @ clients.A.mean(axis=0) @ x / 2


report("Flower's FedAvg", *trial_in_flower(clients))
if find_spec("pfl"):
    report("pfl", *in_pfl())
else:
    row("A trial of the dense quadratics", "skipped", "pfl is not installed", "", "")
