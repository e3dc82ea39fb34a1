"""The report's tables of bounds."""

from collections.abc import Mapping
from typing import Any

from fedbatch.base.numbers import number, percent, short, times
from fedbatch.report.listing import MAX_ROWS, Listing, text
from fedbatch.results.summary import Bounds, Row
from fedbatch.results.table import Field, figure_field, name_fields, swept_keys


def theory_listings(rows: list[Row]) -> list[Listing]:
    rows = rows[:MAX_ROWS]
    with_population = [row for row in rows if row["stability"]]
    return [
        _risk(with_population),
        _stability(with_population),
        _convergence([r for r in rows if not r["stability"]]),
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
        bounds = row["bounds"]
        for check in bounds["checks"]:
            about = (
                f"on {bounds['metric']}, δ = {short(check['delta'])}, σ = {short(bounds['sigma'])}"
            )
            interval = f"[{percent(float(short(check['low'], 2)))}, {percent(float(short(check['high'], 2)))}]"
            body.append(
                [
                    *name_fields(row, keys),
                    Field(check["bound"], check["bound"], about),
                    figure_field(check["value"]),
                    figure_field(check["quantile"]),
                    _slack(check),
                    Field(f"{check['violations']:,} of {row['trials']:,}", check["rate"], interval),
                    text(check["verdict"]),
                ]
            )
        body += _unbounded(row, bounds, keys, 5)
    headings = [
        *keys,
        "strategy",
        "bound",
        "value",
        "measured quantile",
        "slack",
        "violations",
        "finding",
    ]
    caption = (
        "Each bound may fail with probability δ. The violation rate's 95% interval confirms that if it "
        "lies below δ. Where the slack is large, the bound says little. σ is certified, not estimated."
    )
    return Listing("bounds", "High-probability bounds", caption, headings, body)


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
