"""Sample-by-sample FedAvg on one core, beside the best hand-written JAX. Compiling is not timed."""

from typing import Any

from benchmarks.measure import DATA, QUADRATIC, best_time, require_same_mean, row, use_one_core

use_one_core()

from benchmarks import jax_peers  # noqa: E402
from fedbatch.api.pipeline import Options, run_plan  # noqa: E402
from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.experiment.problems.cohorts import whole_cohort  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402

A9A = {
    "M": 16, "H": 64, "K": 64, "trials": 256, "curve_points": 0,
    "objective": {"kind": "logistic", "l2": 1e-3, "intercept": False},
    "data": {"path": str(DATA / "a9a"), "split": "shared"},
    "strategies": [{"kind": "fedavg", "step": 0.2}],
}  # fmt: skip


def clients_of(keys: dict[str, Any]) -> Any:
    return whole_cohort(read_source(keys).validate().problem)


def fastest(variants: jax_peers.Variants) -> tuple[float, Any, str]:
    name = min(variants, key=lambda name: best_time(variants[name], 1)[0])
    return *best_time(variants[name]), name


def compare(job: str, keys: dict[str, Any], peer: tuple[float, Any, str], target: int) -> None:
    """Both sides are timed from loaded data to every trial's final loss."""
    plan = make_plan(read_source(keys))
    ours, (results, _) = best_time(lambda: run_plan(plan, Options()))
    theirs, losses, variant = peer
    require_same_mean(results.finals[0]["loss"], losses)
    row(
        job,
        f"{ours:.2f} s",
        f"JAX {theirs:.2f} s ({variant})",
        f"{theirs / ours:.1f}× faster",
        f"{target}×",
    )


clients = clients_of(QUADRATIC)
peer = fastest(
    jax_peers.quadratic(
        clients.A, clients.b, clients.start, clients.noise.scale(20), 0.05, 20, 50, 1024
    )
)
compare("Dense quadratics, one core", QUADRATIC, peer, 3)
compare("The same with `sampling: fast`", QUADRATIC | {"sampling": "fast"}, peer, 20)

if (DATA / "a9a").exists():
    shards = clients_of(A9A).shards
    peer = fastest(jax_peers.logistic(shards.features, shards.targets, 1e-3, 0.2, 16, 64, 64, 256))
    compare("a9a, one core", A9A, peer, 3)
else:
    row("a9a, one core", "skipped", "", "set FEDBATCH_TEST_DATA to a folder with a9a", "")
