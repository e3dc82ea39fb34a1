"""Checks of how a strategy's parts and the federation's conditions go together."""

from typing import Any

import numpy as np

from clients.protocol.replies import Description
from clients.support.errors import DataError
from clients.support.sections import KeyFault
from fedbatch.experiment import accounting
from fedbatch.experiment.cells import RunSpec
from fedbatch.scenario.conditions import EvenWork
from fedbatch.scenario.schema import MAX_SAMPLE_INDEX, Scenario
from strategies.aggregators import Private, Robust


def check_work(scenario: Scenario, M: int) -> None:
    if isinstance(scenario.work, tuple) and len(scenario.work) != M:
        raise DataError(
            f"lists {len(scenario.work):,} sample counts, and there are {M:,} clients", "work"
        )


def settled(spec: RunSpec, described: Description, scenario: Scenario) -> RunSpec:
    """Return the spec with the keys that its conditions settle. A `KeyFault` says what makes no sense."""
    algorithm, counts = spec.algorithm(), spec.counts(described)
    if counts is not None and int(counts.max()) * spec.K > MAX_SAMPLE_INDEX:
        raise KeyFault(
            (), f"the busiest client would draw more than the limit of {MAX_SAMPLE_INDEX:,} samples"
        )
    if spec.work != EvenWork() and scenario.budget[0] != spec.H:
        raise KeyFault(
            "sync_every", "gives every client the same work, so it cannot go with `work`"
        )
    rule = algorithm.aggregator.parts[0]
    independent = spec.sampler.is_independent
    drawn = spec.work != EvenWork() or spec.dropout or independent
    if spec.options.get("pooled") and (
        drawn or spec.fault or algorithm.uploads or not algorithm.aggregation.sums_suffice(True)
    ):
        raise KeyFault(
            "pooled",
            "stands for data in one place, where no client can lag, fail, compress or be private",
        )
    if algorithm.sampler and independent:
        raise KeyFault(
            (), f"{algorithm.name} has a sampler of its own, so client_sampling has no effect on it"
        )
    if isinstance(rule, Robust):
        _require_equal_weights(spec, described, "aggregate")
        f = spec.faulty if rule.f is None else rule.f
        if spec.participants < (needed := rule.fewest_clients(f)):
            raise KeyFault(
                "aggregate",
                f"needs at least {needed} clients in a round to bear f = {f} faulty ones, and has {spec.participants}",
            )
        return spec.with_values({"aggregate.f" if "aggregate" in spec.options else "f": f})
    if isinstance(rule, Private):
        return spec.with_values(_privacy(spec, rule, described))
    return spec


def _require_equal_weights(spec: RunSpec, described: Description, key: str) -> None:
    if spec.weights == "size" and np.ptp(described.rows) > max(1, 0.02 * described.rows.max()):
        raise KeyFault(
            key, "counts every client alike, and these differ in size. Set `weights: uniform`."
        )


def _privacy(spec: RunSpec, asked: Private, described: Description) -> dict[str, Any]:
    algorithm = spec.algorithm()
    leaks = {
        "needs either epsilon or noise_multiplier": (asked.epsilon is None)
        == (asked.noise_multiplier is None),
        "needs `client_sampling: poisson`, for which alone its accounting holds": bool(
            algorithm.sampler
        )
        or not spec.sampler.is_poisson(spec.participation),
        "cannot cover state that clients keep between rounds, as feedback, AdamW and variates do": bool(
            algorithm.first_client_state(np.zeros((1, len(described.start))))
        ),
        "cannot cover a model's buffers, such as BatchNorm's statistics. Use GroupNorm or LayerNorm": bool(
            described.buffers is not None and described.buffers.size
        ),
        "cannot cover an output that averages the clients' own iterates": spec.output != "last"
        and not (algorithm.solver.sends_gradient and algorithm.solver.traits.plain),
        "cannot cover an averaged output when clients miss rounds, since it weighs rounds by who took part": (
            spec.output != "last" and not spec.everyone
        ),
        "cannot cover faulty clients that forge their messages from the honest ones, since one client "
        "then moves several messages": bool(spec.fault and spec.fault.reads_honest_messages),
    }
    for reason in (reason for reason, applies in leaks.items() if applies):
        raise KeyFault("privacy", reason)
    _require_equal_weights(spec, described, "privacy")
    delta = asked.delta or min(1e-5, 1 / (10 * len(described.rows)))
    q, K = spec.participation, spec.K
    noise = asked.noise_multiplier or accounting.noise_for(asked.epsilon or 0, q, K, delta)
    found = {
        "epsilon": accounting.epsilon_of(noise, q, K, delta),
        "delta": delta,
        "noise_multiplier": noise,
    }
    return {f"privacy.{name}": value for name, value in found.items()}


def warnings(spec: RunSpec, described: Description) -> list[str]:
    found = []
    compress = spec.options.get("compress")
    if (
        isinstance(compress, dict)
        and compress.get("feedback", "none") != "none"
        and spec.algorithm().feeds_back
    ):
        found.append(
            f"The variates of {spec.kind} are its error feedback, so `feedback` adds no other."
        )
    return found
