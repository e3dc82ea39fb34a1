"""The facts of a run that its algorithm's parts settle their keys by."""

import numpy as np

from clients.support.sections import KeyFault
from clients.support.setting import Setting
from clients.support.streams import MAX_SAMPLE_INDEX
from fedbatch.base.files import user_cache
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.problems.problem_info import ProblemInfo


def setting_of(spec: RunSpec, info: ProblemInfo, H: int, step: float | None) -> Setting:
    """Return a run's setting, given the scenario's H. A `KeyFault` refuses what no algorithm can run."""
    algorithm, described = spec.algorithm(), info.description
    counts, rows = spec.counts(described), described.rows
    if counts is not None and int(counts.max()) * spec.K > MAX_SAMPLE_INDEX:
        raise KeyFault(
            (), f"the busiest client would draw more than the limit of {MAX_SAMPLE_INDEX:,} samples"
        )
    if algorithm.sampler and spec.sampler.is_independent:
        raise KeyFault(
            (), f"{algorithm.name} has a sampler of its own, so client_sampling has no effect on it"
        )
    if algorithm.has_own_models and spec.problem.population:
        raise KeyFault(
            (), "gives each client a model of its own, and a population has one risk for them all"
        )
    if algorithm.has_own_models and spec.problem.left_out is not None:
        raise KeyFault(
            (), "gives each client a model of its own, and one that is left out has none"
        )
    return Setting(
        M=info.M,
        H=H,
        K=spec.K,
        step=step,
        mu=info.reference.mu or spec.problem.objective.traits.ridge,
        equal_weights=spec.weights != "size" or float(np.ptp(rows)) <= max(1, 0.02 * rows.max()),
        equal_work=counts is None,
        participants=spec.participants,
        participation=spec.participation,
        everyone=spec.everyone,
        fixed_attendance=not (spec.dropout or spec.sampler.is_independent),
        poisson=not algorithm.sampler and spec.sampler.is_poisson(spec.participation),
        faulty=spec.faulty,
        faults_read_messages=bool(spec.fault and spec.fault.reads_honest_messages),
        averages_output=spec.output not in ("last", "best"),
        stops_at_best=spec.output == "best",
        cache=user_cache(),
        clients_keep_state=algorithm.messages_have_memory,
        vectors_sent=len(algorithm.solver.sends),
        described=described,
        clients_stay_at_x=algorithm.solver.sends_gradient and algorithm.solver.traits.plain,
    )
