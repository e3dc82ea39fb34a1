"""Whether federating is worth it, client by client."""

from collections.abc import Iterator

from clients.support.errors import listed
from fedbatch.analysis.judging import Judged, is_relative, means_in_words
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.numbers import counted
from fedbatch.metrics.metric import TEST_LOSS
from fedbatch.results.summary import (
    FEWEST_TRIALS,
    VERDICTS,
    ClientGain,
    Gains,
    Row,
)

_NAMED = 8
_COMMON_ROWS = "On the test rows that all clients share"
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
    means = {role: each.final[metric.name].mean for role, each in rows.items()}
    clients = list[ClientGain]()
    if not alone:
        hint = _NOT_LEFT_IN if cell.planned.scenario.leaves_out else _NO_ALONE
        text = [means_in_words("Over all test rows", means, row, metric), hint]
    elif obstacle := _obstacle(cell, alone, rows):
        where = "Over all test rows" if cell.planned.cell.judged_by else _COMMON_ROWS
        text = [
            f"No client gets a verdict, since {obstacle}.",
            means_in_words(where, means, row, metric),
        ]
    else:
        judged = Judged(cell, alone, rows, metric)
        clients = judged.clients(miss / rivals)
        text = [*_in_words(clients, row, cell), *judged.in_all(), *judged.together()]
    return Gains(
        point=row.point,
        label=row.label,
        metric=metric.name,
        relative=is_relative(metric, cell),
        text=text,
        clients=clients,
    )


def _obstacle(cell: MeasuredCell, alone: MeasuredCell, rows: dict[str, Row]) -> str | None:
    if not cell.planned.cell.judged_by:
        return "none has test rows of its own"
    if any(not each.stage for each in cell.planned.cell.spec.absent):
        return "some missed rounds, in which they did not train alone either"
    if not alone.planned.cell.probes:
        return "the table is too large to fit each client's best model alone"
    if alone.planned.cell.search and not alone.planned.cell.tuned_for.is_held_out:
        return "none can spare validation rows, without which training alone would overfit"
    if failed := [rows[role].label for role in ("federated", "alone") if rows[role].has_failed]:
        return f"{failed[0]} diverged or blew up"
    if rows["alone"].all_trials < FEWEST_TRIALS and not (
        rows["alone"].deterministic and rows["federated"].deterministic
    ):
        return f"it takes at least {FEWEST_TRIALS} trials in all to tell. Raise `trials` or `instances`"
    return None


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
        if ahead := sum(each.gain.value > 0 for each in clients):
            yield f"{ahead:,} of them did better than alone, which may be chance."
    if named := [
        f"{word}: {listed(own, _NAMED)}."
        for word, own in (("Gaining", gaining), ("Losing", losing))
        if own
    ]:
        yield " ".join(named)
    if losing:
        has_own = cell.planned.cell.spec.algorithm().has_own_models
        own = "" if has_own else ", or with a model of its own, as under mr_mtl or Ditto"
        yield f"A client that loses may do better after more rounds{own}."
