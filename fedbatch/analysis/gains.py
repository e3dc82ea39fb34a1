"""Whether federating is worth it, client by client."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from clients.support.arrays import Floats
from clients.support.errors import listed
from clients.support.sections import is_plugin
from fedbatch.analysis.client_intervals import Chance, Gain, ends_for_all
from fedbatch.analysis.client_scores import ClientScores, mean_where_known
from fedbatch.analysis.comparisons import compare
from fedbatch.analysis.costs import whole
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.numbers import counted, short
from fedbatch.base.statistics import MISS
from fedbatch.metrics.metric import TEST_LOSS, Metric
from fedbatch.results.summary import (
    FEWEST_TRIALS,
    LEAST_LEAD,
    VERDICTS,
    ClientGain,
    Gains,
    Interval,
    Row,
)
from fedbatch.tuning.scoring import one_rows_worth

_NAMED = 8
_NO_ALONE = "For each client's verdict, set `baselines: [alone, pooled]`."
_NOT_LEFT_IN = (
    "That is at clients that took no part. For what each gains by taking part, use data.test."
)


def gains_of(
    leader: tuple[Row, MeasuredCell],
    rivals: int,
    baselines: list[tuple[Row, MeasuredCell]],
    miss: float,
) -> Gains | None:
    """Return how the best of so many rivals compares with one point's baselines, if it has test rows.

    On average, at most a share `miss` of its findings about clients is false.
    """
    row, cell = leader
    if not (baselines and "test" in cell.planned.info.description.held_out):
        return None
    metric = cell.planned.cell.judged_by or (
        cell.planned.metric if row.measured_on == "test" else TEST_LOSS
    )
    rows = {"federated": row} | {own.planned.baseline: each for each, own in baselines}
    alone = next((own for _, own in baselines if own.planned.baseline == "alone"), None)
    clients, text = [], [_in_all(rows, metric, cell)]
    if alone and (obstacle := _obstacle(cell, alone, rows)):
        text = [f"No client gets a verdict, since {obstacle}.", *text]
    elif alone:
        clients = _clients(cell, alone, rows, metric, miss / rivals)
        text = [*_in_words(clients, row, cell), *text, *_together(cell, alone, metric)]
    else:
        text.append(_NOT_LEFT_IN if cell.planned.scenario.leaves_out else _NO_ALONE)
    return Gains(
        point=row.point,
        label=row.label,
        metric=metric.name,
        relative=_is_relative(metric, cell),
        text=text,
        clients=clients,
    )


def _is_relative(metric: Metric, cell: MeasuredCell) -> bool:
    """Return whether gains are shares of the error alone, as they are for a built-in regression loss."""
    objective = cell.planned.scenario.objective
    is_own = is_plugin(getattr(objective, "loss", ""))  # which could be negative
    return metric == TEST_LOSS and not (objective.traits.classifies or is_own)


def _obstacle(cell: MeasuredCell, alone: MeasuredCell, rows: dict[str, Row]) -> str | None:
    if not cell.planned.cell.judged_by:
        return "none has test rows of its own"
    if alone.planned.cell.search and not alone.planned.cell.tuned_for.is_held_out:
        return "none can spare validation rows, without which training alone would overfit"
    if failed := [rows[role].label for role in ("federated", "alone") if rows[role].has_failed]:
        return f"{failed[0]} diverged or blew up"
    if rows["alone"].all_trials < FEWEST_TRIALS and not (
        rows["alone"].deterministic and rows["federated"].deterministic
    ):
        return f"it takes at least {FEWEST_TRIALS} trials to tell. Set `trials: {FEWEST_TRIALS}` or more"
    return None


@np.errstate(all="ignore")
def _clients(
    cell: MeasuredCell, alone: MeasuredCell, rows: dict[str, Row], metric: Metric, miss: float
) -> list[ClientGain]:
    infos, data = cell.planned.infos, cell.planned.scenario.data
    tested, trained = np.mean(
        [(i.description.held_out["test"], i.description.rows) for i in infos], axis=0
    )
    ours, theirs = (ClientScores.of(each.done.outcomes, metric) for each in (cell, alone))
    chance = Chance(
        tested,
        tested / trained if data is not None and isinstance(data.test, float) else None,
        one_rows_worth(metric, infos[0].description, cell.start["loss"]) * tested.sum(),
        metric == TEST_LOSS and bool(infos[0].description.classes),
        _is_relative(metric, cell),
    )
    gain = Gain.of(ours, theirs, chance)
    others = [Gain.of(ours, scores, chance) for scores in _probed(alone, metric)]
    # A client may do better alone at another step than the one that suits them all, or for longer.
    values = np.array([each.value + 0 * each.error for each in others])
    values = np.where(values < gain.value, values, np.inf)

    def lower_end(miss: float) -> Floats:
        closest = np.choose(values.argmin(axis=0), [each.end(-1, miss) for each in others])
        return np.minimum(
            gain.end(-1, miss), np.where(np.isfinite(values.min(axis=0)), closest, np.inf)
        )

    found = (
        gain.value,
        ends_for_all(lower_end, -1, miss),
        ends_for_all(partial(gain.end, 1), 1, miss),
    )
    value, low, high = (-np.expm1(-each) if chance.by_ratio else each for each in found)
    names = infos[0].client_names or list(map(str, range(len(value))))
    scores = {role: row.by_client[metric.name] for role, row in rows.items()}
    return [
        ClientGain(
            client=names[i],
            test_rows=whole(tested[i]),
            **{"pooled": math.nan} | {role: values[i] for role, values in scores.items()},
            gain=Interval(value=value[i], low=low[i], high=high[i]),
            verdict="gains" if low[i] > 0 else "loses" if high[i] < 0 else "cannot tell",
        )
        for i in np.flatnonzero(infos[0].weights)
    ]


def _probed(alone: MeasuredCell, metric: Metric) -> list[ClientScores]:
    return [
        ClientScores.of(outcomes, metric, configuration)
        for probe, outcomes in zip(alone.planned.cell.probes, alone.done.probed, strict=True)
        for configuration in range(len(probe.factors))
    ]


def _in_words(clients: list[ClientGain], row: Row, cell: MeasuredCell) -> Iterator[str]:
    gaining, losing, open_ = (
        [each.client for each in clients if each.verdict == verdict] for verdict in VERDICTS
    )

    def some(names: list[str], verb: str) -> str:
        return (
            f"{len(names):,} {verb}{'s' * (len(names) == 1)}" if names else f"none clearly {verb}s"
        )

    count, gain = counted(len(clients), "client"), f"from {row.label} over training alone"
    if gaining or losing:
        untold = f", and for {len(open_):,} the test rows cannot tell" if open_ else ""
        yield f"Of {count}, {some(gaining, 'gain')} {gain}{', ' if untold else ', and '}{some(losing, 'lose')}{untold}."
    else:
        yield f"Of {count}, none clearly gains {gain}, and none clearly loses."
        yield f"The estimate is a gain for {sum(each.gain.value > 0 for each in clients):,} of them."
    if named := [
        f"{word}: {listed(own, _NAMED)}."
        for word, own in (("Gaining", gaining), ("Losing", losing))
        if own
    ]:
        yield " ".join(named)
    if losing and not cell.planned.cell.spec.algorithm().has_own_models:
        yield "A client that loses may do better with a model of its own, as under mr_mtl or Ditto."


@np.errstate(all="ignore")
def _together(cell: MeasuredCell, alone: MeasuredCell, metric: Metric) -> Iterator[str]:
    """Yield the gain on all the clients' rows, which far fewer rows can show than one client's."""
    if metric != cell.planned.metric or not _is_mean_of_rows(metric):
        return
    lead = compare(cell.trial_errors(metric), alone.trial_errors(metric), MISS).lead
    if not (lead and math.isfinite(lead.low)):
        return
    rows = np.array([i.description.held_out["test"] * (i.weights > 0) for i in cell.planned.infos])
    tuned, *probed = (
        np.where(rows > 0, rows * scores.mean, 0).sum() / rows.sum()
        for scores in (ClientScores.of(alone.done.outcomes, metric), *_probed(alone, metric))
    )
    made_up = tuned - np.nanmin([tuned, *probed])
    way = "gain" if lead.low > 0 else "lose" if lead.high < 0 else ""
    if not way:
        way = "neither clearly gain nor lose"
    elif abs(lead.value) < LEAST_LEAD * abs(tuned) or 0 < lead.low <= made_up:
        way += " too little to count"
    yield (
        f"Taken together they {way}: the difference in {metric.name} is {short(lead.value)}, "
        f"with the 95% interval [{short(lead.low)}, {short(lead.high)}]."
    )
    if 0 < lead.low <= made_up:
        yield f"Alone, more samples or another step would make up {short(made_up)}."


def _is_mean_of_rows(metric: Metric) -> bool:
    """Others, such as the AUC of all rows, also reward telling one client's rows from another's."""
    return metric.measure.needs == "sums"


def _in_all(rows: dict[str, Row], metric: Metric, cell: MeasuredCell) -> str:
    where, scores = (
        "Over all test rows",
        {r: row.final[metric.name].mean for r, row in rows.items()},
    )
    if cell.planned.cell.judged_by and not _is_mean_of_rows(metric):
        where = "Over the clients"
        scores = {
            role: float(mean_where_known(np.array(row.by_client[metric.name], float)))
            for role, row in rows.items()
        }
    elif "alone" in rows and not cell.planned.cell.judged_by:
        where = "On the test rows that all clients share"
    order = [role for role in ("alone", "federated", "pooled") if role in rows]
    each = (
        f"{short(scores[role], 4)} {f'with {rows[role].label}' if role == 'federated' else role}"
        for role in order
    )
    return f"{where}, the mean {metric.name} is {', '.join(each)}."
