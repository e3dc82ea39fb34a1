"""Folders that earlier releases stored, in the form that this one writes."""

from dataclasses import replace
from typing import Any

from fedbatch.base.numbers import number, strict
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Row

_SHARES = ("auc", "f1", "balanced_accuracy", "worst_client_accuracy")
_SHORTFALLS = {f"{rows}_{name}_shortfall" for rows in ("test", "validation") for name in _SHARES}


def in_own_terms(results: ResultData) -> ResultData:
    """Return the results with each ranking metric under its own name, and with its own values.

    Before rows had `held_out_rows`, one that is better higher was stored a second time for ranking:
    a share as 1 less it, named NAME_shortfall, and a user's as its negative, named NAME_negated.
    """
    rows = results.summary["results"]
    turned = {cell: row["metric"] for cell, row in enumerate(rows) if _is_turned(row)}
    if not turned:
        return results
    summary: Any = results.summary | {
        "results": [_turned_back(row) if cell in turned else row for cell, row in enumerate(rows)],
        "slopes": [],
    }
    finals = [
        {name: values for name, values in final.items() if name != turned.get(cell)}
        for cell, final in enumerate(results._finals)
    ]
    curves = results.curves[results.curves["metric"] != results.curves["cell"].map(turned)]
    return replace(results, summary=summary, curves=curves.reset_index(drop=True), _finals=finals)


def _is_turned(row: Row) -> bool:
    metric = row["metric"]
    return "held_out_rows" not in row and (metric in _SHORTFALLS or metric.endswith("_negated"))


def _turned_back(row: Row) -> dict[str, Any]:
    stored, top = row["metric"], float(row["metric"] in _SHORTFALLS)

    def own(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(own, value))
        return strict(max(top - number(value), 0.0) if top else -number(value))

    found: dict[str, Any] = {**row, "metric": stored.rpartition("_")[0]}
    found |= {"score": own(row["score"]), "start": own(row["start"])}
    found["final"] = {name: values for name, values in row["final"].items() if name != stored}
    if target := row["to_target"]:
        found["to_target"] = target | {"target": own(target["target"])}
    if tuning := row["tuning"]:
        keys = {name: key | {"scores": own(key["scores"])} for name, key in tuning["keys"].items()}
        metric = tuning["metric"].rpartition("_")[0]
        found["tuning"] = tuning | {"scores": own(tuning["scores"]), "keys": keys, "metric": metric}
    return found
