"""The report's tables."""

import math
from collections.abc import Callable, Iterator

from fedbatch.base.numbers import byte_size, duration, percent, short, times
from fedbatch.report.client_tables import by_client_listing, gains_listing
from fedbatch.report.listing import MAX_ROWS, Listing, by_cell
from fedbatch.report.theory_tables import theory_listings
from fedbatch.results.columns import explanations, in_display_order, result_columns, subject
from fedbatch.results.settings import in_words, point_name
from fedbatch.results.summary import DOUBTS, ClientShares, Comparison, Row, Slope, Summary, Target
from fedbatch.results.table import Field, count_field, interval_field, number_field, text_field

_TERMS = {
    "[": "Brackets hold a 95% interval.",
    "exact": "An exact value is computed, and has no sampling error.",
    "estimate": "An estimate comes from a search for rare runs, and has the range of its repeats below it.",
    "bound": "A bound is a proven upper limit.",
}
"""What the small print under a result means."""


def results_listing(rows: list[Row]) -> Listing:
    rows = in_display_order(rows)[: MAX_ROWS + 1]
    columns = list(result_columns(rows))
    lines = ((row, [column.fields[n] for column in columns]) for n, row in enumerate(rows))
    headings, body = by_cell(rows, [column.heading for column in columns], lines)
    hidden = (n for n, c in enumerate(columns, len(headings) - len(columns)) if not c.is_main)
    notes = {field.note for column in columns for field in column.fields}
    terms = (text for term, text in _TERMS.items() if any(term in note for note in notes))
    costs = "Samples and bytes are one trial's, over all clients, without tuning."
    caption = " ".join([subject(rows), *explanations(rows, columns), *terms, costs])
    return Listing("results", "Results", caption, headings, body, frozenset(hidden))


def listings(summary: Summary) -> list[Listing]:
    """Return the table of results, and then each other table that has any rows."""
    every = (
        results_listing(summary.results),
        gains_listing(summary),
        _differences(summary),
        _use_of_time(summary.results),
        _to_target(summary.results),
        _slopes(summary.slopes),
        by_client_listing(summary),
        *theory_listings([row for row in summary.results if not row.is_baseline]),
        _heterogeneity(summary),
    )
    return [listing for listing in every if listing.rows]


def _differences(summary: Summary) -> Listing:
    rows = summary.results

    def line(pair: Comparison) -> tuple[Row, list[Field]]:
        p = f"p = {short(pair.p, 2)}" if pair.p > 1e-9 else "p < 1e-9"
        finding = "clear" if pair.is_clear else "not clear"
        return rows[pair.cells[0]], [
            text_field(rows[pair.cells[1]].label),
            Field("–" if math.isnan(pair.ratio) else times(pair.ratio), pair.ratio),
            interval_field(pair.lead) if pair.lead else number_field(),
            interval_field(pair.difference),
            Field(f"{pair.wins:,} to {pair.losses:,}", pair.p, p),
            text_field(finding, DOUBTS.get(pair.verdict, "")),
        ]

    unit = "instance" if any(row.instances > 1 for row in rows) else "trial"
    headings = ["ahead of", "ratio of errors", "mean lead", "median difference", f"{unit}s won"]
    caption = (
        f"Two strategies see the same samples, so they are compared {unit} by {unit}. Brackets hold a 95% "
        f"interval, and p is the chance that equal strategies would split the {unit}s so unevenly. The finding "
        "and the mean lead's interval also allow for skewed errors, and for the luck of which rows were held out."
    )
    body = by_cell(rows, [*headings, "finding"], map(line, summary.comparisons))
    return Listing("differences", "Paired differences", caption, *body)


def _use_of_time(rows: list[Row]) -> Listing:
    def fields(row: Row, clients: ClientShares) -> Iterator[Field]:
        weight, share = clients.of_faster_half
        yield Field("–" if math.isnan(row.seconds) else duration(row.seconds), row.seconds)
        yield count_field(row.rounds)
        yield Field(f"{row.H:,}", row.H, "on average" * ("deadline" in row.options))
        yield Field(f"{row.wasted:.0%}", row.wasted)
        yield number_field(row.staleness)
        yield (
            Field(f"{share:.0%}", share, f"weight {weight:.0%}")
            if weight < 1 - 1e-9
            else number_field()
        )

    lines = ((row, list(fields(row, row.clients))) for row in rows if row.clients)
    headings = [
        "modelled time",
        "updates",
        "samples a turn",
        "wasted",
        "staleness",
        "faster half counts for",
    ]
    caption = (
        "In the mean trial, up to its last update. Samples are wasted if their turn was discarded or its client "
        "dropped out. Staleness is the mean number of updates between a download and the use of its message."
    )
    return Listing("time", "Use of the time", caption, *by_cell(rows, headings, lines))


def _to_target(rows: list[Row]) -> Listing:
    whole = "{:,.0f}".format
    units: dict[str, Callable[[float], str]] = {
        "rounds": whole,
        "samples": whole,
        "bytes": byte_size,
    }
    if any(row.to_target and not math.isnan(row.seconds) for row in rows):
        units["seconds"] = duration

    def written(cost: float, unit: str) -> str:
        return "–" if math.isnan(cost) else "never" if cost == math.inf else units[unit](cost)

    def fields(row: Row, reached: Target) -> Iterator[Field]:
        yield number_field(reached.target, in_words(row.metric))
        known = [tail for tail in reached.tail if not math.isnan(tail.rounds)]
        for unit in units:
            median = getattr(reached.median, unit)
            notes = (f"{percent(1 - t.delta)}: {written(getattr(t, unit), unit)}" for t in known)
            yield Field(written(median, unit), median, "\n".join(notes))

    lines = ((row, list(fields(row, row.to_target))) for row in rows if row.to_target)
    headings = ["target", *(unit.replace("seconds", "modelled time") for unit in units)]
    caption = (
        "What the median trial spends until the first recorded round that reaches the target. The small "
        "print has what is enough for that share of the trials. Steps were tuned for the last round, not for this."
    )
    body = by_cell(rows, headings, lines)
    return Listing("to-target", "Cost of reaching a target", caption, *body)


def _slopes(slopes: list[Slope]) -> Listing:
    body = []
    for fit in slopes[: MAX_ROWS + 1]:
        error = "" if math.isnan(fit.stderr) else f"± {fit.stderr:.2f}"
        names = text_field(fit.label), text_field(fit.key, point_name(fit.fixed))
        body.append([*names, Field(f"{fit.slope:.2f}", fit.slope, error), count_field(fit.points)])
    headings = ["strategy", "along", "slope", "points"]
    caption = (
        "The power of the swept key that the error follows, from a straight line on log-log axes. "
        "A slope of −1 along M is linear speedup: twice the clients halve the error."
    )
    return Listing("slopes", "Fitted slopes", caption, headings, body)


def _heterogeneity(summary: Summary) -> Listing:
    first_rows, body = {row.problem: row for row in reversed(summary.results)}, []
    for index, row in sorted(first_rows.items()):
        if (problem := summary.problems[index]).clients:
            figures = [row.mu, row.L, problem.zeta, problem.dissimilarity, *problem.eigenvalues]
            name = " ".join(filter(None, [row.run_name, row.point_name]))
            body.append([text_field(name or "all"), *map(number_field, figures)])
    headings = ["point", "μ", "L", "ζ*", "Hessian dissimilarity"]
    headings += ["lowest local eigenvalue", "highest local eigenvalue"]
    caption = (
        "How the clients differ at the optimum. μ and L are the least and the largest curvature of the global "
        "objective. ζ* is the root mean square of the clients' gradients there, and is 0 if they share the optimum. "
        "The dissimilarity is the largest norm of a client's Hessian less the global one."
    )
    return Listing("heterogeneity", "Heterogeneity", caption, headings, body)
