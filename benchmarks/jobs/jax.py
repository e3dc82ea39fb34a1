"""Sample-by-sample FedAvg on one core, beside the best hand-written JAX. Compiling is not timed."""

from functools import partial
from typing import Any

from benchmarks.measure import (
    A9A,
    DATA,
    QUADRATIC,
    best_in_turns,
    best_time,
    require_same_mean,
    row,
    use_one_core,
)

use_one_core()

from benchmarks import jax_peers  # noqa: E402
from fedbatch.api.pipeline import Options, run_plan  # noqa: E402
from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.experiment.problems.cohorts import whole_cohort  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402


def clients_of(keys: dict[str, Any]) -> Any:
    return whole_cohort(read_source(keys).validate().problem)


def compare(variants: jax_peers.Variants, *jobs: tuple[str, dict[str, Any], float]) -> None:
    """Both sides are timed from loaded data to every trial's final loss."""
    variant = min(variants, key=lambda name: best_time(variants[name], 1)[0])
    runs = [partial(run_plan, make_plan(read_source(keys)), Options()) for _, keys, _ in jobs]
    (theirs, losses), *timed = best_in_turns(variants[variant], *runs)
    for (job, _, target), (ours, (results, _)) in zip(jobs, timed, strict=True):
        require_same_mean(results.finals[0]["loss"], losses)
        beside = f"JAX: {theirs:.2f} s ({variant})"
        row(job, f"{ours:.2f} s", beside, f"{theirs / ours:.1f}× faster", f"{target}×")


clients = clients_of(QUADRATIC)
compare(
    jax_peers.quadratic(
        clients.A, clients.b, clients.start, clients.noise.scale(20), 0.05, 20, 50, 1024
    ),
    ("Dense quadratics, one core", QUADRATIC, 3.5),
    ("The same with `sampling: fast`", QUADRATIC | {"sampling": "fast"}, 20),
)

if (DATA / "a9a").exists():
    shards = clients_of(A9A).shards
    peers = jax_peers.logistic(shards.features, shards.targets, 1e-3, 0.2, 16, 64, 64, 256)
    compare(peers, ("a9a, one core", A9A, 3))
else:
    row("a9a, one core", "skipped", "", "set FEDBATCH_TEST_DATA to a folder with a9a", "")
