"""The facts of a run that its algorithm's parts settle their keys by."""

import numpy as np

from clients.support.sections import KeyFault
from clients.support.setting import Setting
from fedbatch.base.files import user_cache
from fedbatch.experiment.budgets import require_drawable
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.problems.problem_info import ProblemInfo
from strategies.algorithm import Algorithm
from strategies.minibatch import Minibatch


def setting_of(spec: RunSpec, info: ProblemInfo, H: int, step: float | None) -> Setting:
    """Return a run's setting, given the scenario's H. A `KeyFault` refuses what no algorithm can run."""
    algorithm, described = spec.algorithm(), info.description
    counts, rows, timing = spec.counts(described), described.rows, spec.timing
    scheduler, hides_clients = algorithm.round_scheduler, bool(algorithm.aggregator.privacy_keys)
    if timing.is_watched and type(algorithm).allot not in (Algorithm.allot, Minibatch.allot):
        raise KeyFault(
            (), "shares out a round's samples itself, so no clock can know how long a turn takes"
        )
    is_even = bool(scheduler.fixed_seconds) or not (
        timing.is_open_ended or timing.availability.online_share < 1
    )
    if counts is not None:
        require_drawable(counts, spec.K)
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
        messages=scheduler.messages_a_round(spec.participants),
        has_own_sampling=bool(algorithm.sampler) or spec.sampler.is_independent,
        watches_clock=timing.is_watched,
        knows_rounds=not timing.is_open_ended,
        clock_hides_attendance=is_even,
        is_private=algorithm.is_private,
        hides_clients=hides_clients,
        keeps_totals=bool(algorithm.totals),
        messages_outlast_round=any(upload.outlasts_round for upload in algorithm.all_uploads),
        everyone=spec.all_count,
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
