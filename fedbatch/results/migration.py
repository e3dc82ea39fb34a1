"""Folders that earlier releases stored, in the form that this one writes."""

from dataclasses import replace

from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row

_SHARES = ("auc", "f1", "balanced_accuracy", "worst_client_accuracy")
_SHORTFALLS = {f"{rows}_{name}_shortfall" for rows in ("test", "validation") for name in _SHARES}


def migrated(results: ResultData) -> ResultData:
    """Return the results with each ranking metric under its own name, and with its own values.

    Before rows had `held_out_rows`, one that is better higher was stored a second time for ranking:
    a share as 1 less it, named NAME_shortfall, and a user's as its negative, named NAME_negated.
    """
    inverted = {cell: row.metric for cell, row in enumerate(results.rows) if _is_inverted(row)}
    if not inverted:
        return results
    for cell, name in inverted.items():
        _restore(results.rows[cell])
        results.finals[cell].pop(name, None)
    curves = results.curves[results.curves["metric"] != results.curves["cell"].map(inverted)]
    return replace(results.with_summary(slopes=[]), curves=curves.reset_index(drop=True))


def _is_inverted(row: Row) -> bool:
    is_old = "held_out_rows" not in row.model_fields_set
    return is_old and (row.metric in _SHORTFALLS or row.metric.endswith("_negated"))


def _restore(row: Row) -> None:
    stored = row.metric

    def own(value: float) -> float:
        return max(1 - value, 0.0) if stored in _SHORTFALLS else -value

    row.metric, row.score, row.start = stored.rpartition("_")[0], own(row.score), own(row.start)
    row.final.pop(stored, None)
    if row.to_target:
        row.to_target.target = own(row.to_target.target)
    if row.tuning:
        row.tuning.metric = row.tuning.metric.rpartition("_")[0]
        row.tuning.scores = list(map(own, row.tuning.scores))
        for tried in row.tuning.keys.values():
            tried.scores = list(map(own, tried.scores))
