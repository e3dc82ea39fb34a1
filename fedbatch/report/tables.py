"""The report's tables."""

import math
from collections.abc import Iterator
from typing import Any

from fedbatch.base.numbers import byte_size, duration, number, percent, short, times
from fedbatch.report.listing import MAX_ROWS, Listing, text
from fedbatch.report.style import in_words
from fedbatch.report.theory_tables import theory_listings
from fedbatch.results import table
from fedbatch.results.ranking import DOUBTS
from fedbatch.results.summary import Interval, Row, Summary, Target
from fedbatch.results.table import Field, figure_field, name_fields, point_name, swept_keys


def listings(summary: Summary) -> list[Listing]:
    rows = summary["results"]
    main = Listing(
        "results", "Results", table.caption(rows), *table.display_rows(rows[: MAX_ROWS + 1])
    )
    others = (
        _differences(summary),
        _to_target(rows),
        _slopes(summary),
        _by_client(summary),
        *theory_listings(rows),
        _clients(summary),
    )
    return [main, *(listing for listing in others if listing.rows)]


def _differences(summary: Summary) -> Listing:
    rows, keys, body = summary["results"], swept_keys(summary["results"]), []
    for pair in summary["comparisons"][: MAX_ROWS + 1]:
        ahead, behind = (rows[cell] for cell in pair["cells"])
        ratio = number(pair["ratio"])
        finding = "clear" if pair["verdict"] == "clear" else "no clear difference"
        body.append(
            [
                *name_fields(ahead, keys),
                text(behind["label"]),
                Field(times(ratio) if not math.isnan(ratio) else "–", ratio),
                _with_interval(pair.get("lead")),
                _with_interval(pair["difference"]),
                Field(
                    f"{pair['wins']:,} to {pair['losses']:,}",
                    pair["p"],
                    f"p = {short(pair['p'], 2)}" if pair["p"] > 1e-9 else "p < 1e-9",
                ),
                Field(finding, finding, DOUBTS.get(pair["verdict"], "")),
            ]
        )
    figures = ["ratio of errors", "mean lead", "median difference", "trials won"]
    headings = [*keys, "strategy", "ahead of", *figures, "finding"]
    caption = (
        "Trial by trial, on the same samples, with 95% intervals and the sign test. The finding and "
        "the mean lead's interval also allow for skew, and for the chance in which rows were held out."
    )
    if any(row.get("instances", 1) > 1 for row in rows):
        headings[-2], caption = (
            "instances won",
            caption.replace("Trial by trial", "Instance by instance"),
        )
    return Listing("differences", "Paired differences", caption, headings, body)


def _with_interval(found: Interval | None) -> Field:
    if not found:
        return figure_field(None)
    interval = f"[{short(found['low'])}, {short(found['high'])}]"
    return figure_field(found["value"], "no interval" if found["low"] is None else interval)


def _to_target(rows: list[Row]) -> Listing:
    keys, reaching = swept_keys(rows), [row for row in rows if row["to_target"]][: MAX_ROWS + 1]
    units: dict[str, Any] = {
        "rounds": "{:,.0f}".format,
        "samples": "{:,.0f}".format,
        "bytes": byte_size,
    }
    if any(row["seconds"] is not None for row in reaching):
        units["seconds"] = duration

    def fields(reach: Target) -> Iterator[Field]:
        for name, written in units.items():
            tails = [
                f"{percent(1 - number(t['delta']))}: {_cost(t[name], written)}"
                for t in reach["tail"]
                if t["rounds"] is not None
            ]
            yield Field(
                _cost(reach["median"][name], written),
                number(reach["median"][name]),
                "\n".join(tails),
            )

    body = [
        [
            *name_fields(row, keys),
            figure_field(reach["target"], in_words(row["metric"])),
            *fields(reach),
        ]
        for row in reaching
        if (reach := row["to_target"])
    ]
    headings = [
        *keys,
        "strategy",
        "target",
        *(name.replace("seconds", "modelled time") for name in units),
    ]
    caption = (
        "Up to the first recorded round that reaches the target, in the median trial and at the tail "
        "quantiles, over the trials on the curves. Steps were tuned for the last round, not for this."
    )
    return Listing("to-target", "Cost of reaching a target", caption, headings, body)


def _cost(value: float | str | None, written: Any) -> str:
    return "–" if value is None else "never" if value == "inf" else written(value)


def _slopes(summary: Summary) -> Listing:
    body = [
        [
            text(fit["label"]),
            Field(fit["key"], fit["key"], point_name(fit["fixed"])),
            Field(
                f"{fit['slope']:.2f}",
                fit["slope"],
                "" if fit["stderr"] is None else f"± {fit['stderr']:.2f}",
            ),
            Field(str(fit["points"]), fit["points"]),
        ]
        for fit in summary["slopes"][: MAX_ROWS + 1]
    ]
    caption = "Log error against the log of the key, where that is positive. −1 along M is linear speedup."
    return Listing(
        "slopes", "Fitted slopes", caption, ["strategy", "along", "slope", "points"], body
    )


def _by_client(summary: Summary) -> Listing:
    keys, body = swept_keys(summary["results"]), list[list[Field]]()
    for row in summary["results"]:
        problem, tested = summary["problems"][row["problem"]], row["by_client"]
        for client, loss in enumerate(tested.get("test_loss", [])[: MAX_ROWS + 1 - len(body)]):
            name = (
                text(problem["names"][client]) if problem["names"] else Field(str(client), client)
            )
            counts = [
                Field(f"{problem[key][client]:,.0f}", problem[key][client])
                for key in ("rows", "test_rows")
            ]
            accuracy = tested["test_accuracy"][client] if "test_accuracy" in tested else None
            body.append(
                [*name_fields(row, keys), name, *counts, figure_field(loss), figure_field(accuracy)]
            )
    headings = [
        *keys,
        "strategy",
        "client",
        "training rows",
        "test rows",
        "test loss",
        "test accuracy",
    ]
    return Listing(
        "by-client",
        "Each client's test metrics",
        "Of trial 0's model, on the client's own test rows.",
        headings,
        body,
    )


def _clients(summary: Summary) -> Listing:
    first_rows = {row["problem"]: row for row in reversed(summary["results"])}
    body = []
    for index, row in sorted(first_rows.items()):
        problem = summary["problems"][index]
        if "zeta" in problem:
            figures = [
                row["mu"],
                row["L"],
                problem["zeta"],
                problem.get("dissimilarity"),
                *problem.get("eigenvalues", [None, None]),
            ]
            name = " ".join(filter(None, [row.get("run_name"), point_name(row["point"])]))
            body.append([text(name or "all"), *map(figure_field, figures)])
    headings = [
        "point",
        "μ",
        "L",
        "ζ*",
        "Hessian dissimilarity",
        "lowest local eigenvalue",
        "highest local eigenvalue",
    ]
    caption = (
        "At the optimum. ζ* is the root mean square of the clients' gradients, and the dissimilarity "
        "is the largest norm of a client's Hessian less the global one."
    )
    return Listing("heterogeneity", "Heterogeneity", caption, headings, body)
