"""The report's tables of bounds."""

from collections.abc import Mapping
from typing import Any

from fedbatch.base.numbers import number, percent, short, times
from fedbatch.report.listing import MAX_ROWS, Listing, text
from fedbatch.results.ranking import all_trials
from fedbatch.results.summary import Bounds, Row, Tail
from fedbatch.results.table import (
    Field,
    best_quantile,
    figure_field,
    least_bound,
    name_fields,
    swept_keys,
)

BOUND_NAMES = {
    "published": "published",
    "sharp": "sharper",
    "moment": "moment",
    "anchored": "anchored",
    "chernoff": "Chernoff",
}


def theory_listings(rows: list[Row]) -> list[Listing]:
    with_population = [row for row in rows if row["stability"]][: MAX_ROWS + 1]
    return [
        _risk(with_population),
        _stability(with_population),
        _convergence([r for r in rows if not r["stability"]][: MAX_ROWS + 1]),
        _laws(rows),
    ]


def _slack(check: dict[str, Any]) -> Field:
    slack = number(check["slack"])
    return Field(times(slack, 2) if 0 < slack < 1e300 else "–", slack)


def _unbounded(row: Row, found: Bounds, keys: list[str], blanks: int) -> list[list[Field]]:
    if not found["fails"]:
        return []
    why = Field("no bound", "no bound", "; ".join(found["fails"]))
    return [[*name_fields(row, keys), why, *[figure_field(None)] * blanks]]


def _convergence(rows: list[Row]) -> Listing:
    keys, body = swept_keys(rows), []
    for row in rows:
        if checks := row["bounds"]["checks"]:
            tails = row["final"][row["bounds"]["metric"]]["tail"]
            body += [[*name_fields(row, keys), *_least(row, tail)] for tail in tails]
        if not any(check["bound"] == "published" for check in checks):
            why = Field(
                "no published bound" if checks else "no bound",
                "",
                "; ".join(row["bounds"]["fails"]),
            )
            body.append([*name_fields(row, keys), why, *[figure_field(None)] * 6])
    headings = [
        "least bound",
        "value",
        "quantile",
        "slack",
        "published bound",
        "violations",
        "finding",
    ]
    caption = (
        "A bound may fail with probability δ, and its slack is its ratio to the quantile. The trials "
        "confirm it if the 95% interval of their violation rate lies below δ, and with too few of "
        "them the finding is inconclusive. σ is certified, not estimated."
    )
    return Listing(
        "bounds", "High-probability bounds", caption, [*keys, "strategy", *headings], body
    )


def _least(row: Row, tail: Tail) -> list[Field]:
    """Return the fields of the least bound at this tail's δ, with the published one beside it."""
    bounds, check = row["bounds"], least_bound(row, tail["delta"])
    assert check
    quantile, basis = best_quantile(tail, row)
    if tail.get("exact") is not None:
        quantile, basis = number(tail["exact"]), "exact"

    def slack(bound: dict[str, Any]) -> Field:
        return _slack({"slack": number(bound["value"]) / quantile if quantile else None})

    others = {c["bound"]: c for c in bounds["checks"] if c["delta"] == tail["delta"]}
    published = others.pop("published", None)
    others.pop(check["bound"], None)
    about = f"on {bounds['metric']}, δ = {short(tail['delta'])}"
    about += f", σ = {short(bounds['sigma'])}" * (bounds["sigma"] is not None)
    interval = ", ".join(percent(float(short(check[end], 2))) for end in ("low", "high"))
    return [
        Field(BOUND_NAMES[check["bound"]], check["bound"], about),
        figure_field(
            check["value"],
            "\n".join(f"{BOUND_NAMES[n]} {short(c['value'])}" for n, c in others.items()),
        ),
        figure_field(quantile, basis),
        slack(check),
        figure_field(published["value"], f"slack {slack(published).text}")
        if published
        else figure_field(None),
        Field(f"{check['violations']:,} of {all_trials(row):,}", check["rate"], f"[{interval}]"),
        text(check["verdict"]),
    ]


def _laws(rows: list[Row]) -> Listing:
    reasons = dict.fromkeys(
        (row["label"], row["exact"]["skipped"]) for row in rows if "exact" in row
    )
    body = [[text(label), text(reason)] for label, reason in reasons if reason]
    caption = "The exact law needs a linear method on quadratic clients with Gaussian noise."
    return Listing("no-exact-law", "Without an exact law", caption, ["strategy", "reason"], body)


def _stability(rows: list[Row]) -> Listing:
    keys, body = swept_keys(rows), []
    for row, bounds in ((row, row["stability"]) for row in rows if row["stability"]):
        body += [
            [
                *name_fields(row, keys),
                Field(check["bound"], check["bound"], f"on {check['metric']}"),
                figure_field(check["value"]),
                _mean(check),
                _slack(check),
                text(check["verdict"]),
            ]
            for check in bounds["checks"]
        ] + _unbounded(row, bounds, keys, 4)
    headings = [*keys, "strategy", "bound", "value", "measured mean", "slack", "finding"]
    caption = (
        "The bounds use the training loss measured along the run, and G at the longest output seen."
    )
    return Listing("stability-bounds", "Stability and risk bounds", caption, headings, body)


def _mean(found: Mapping[str, Any] | None) -> Field:
    if not found:
        return figure_field(None)
    mean, margin = number(found["mean"]), 1.96 * number(found["stderr"])
    return figure_field(
        mean, f"[{short(mean - margin)}, {short(mean + margin)}]" if margin >= 0 else ""
    )


def _risk(rows: list[Row]) -> Listing:
    keys, body = swept_keys(rows), []
    twins = (
        ["stability_l1", "stability_l2"]
        if any("stability_l1" in row["final"] for row in rows)
        else []
    )
    for row in rows:
        final = row["final"]
        least = number(row["least_risk"])
        optimization = final["loss"] | {"mean": number(final["loss"]["mean"]) - least}
        parts = [
            final.get("excess_risk"),
            final["generalization_gap"],
            optimization,
            *map(final.get, twins),
        ]
        body.append([*name_fields(row, keys), *map(_mean, parts)])
    headings = [
        *keys,
        "strategy",
        "excess risk",
        "generalization error",
        "optimization error",
        *twins,
    ]
    caption = (
        "Means, with 95% intervals. Excess risk is the generalization error, risk less training loss, "
        "plus the optimization error, training loss less the least risk. Overfitting makes that negative."
    )
    return Listing("risk", "Excess risk", caption, headings, body)
