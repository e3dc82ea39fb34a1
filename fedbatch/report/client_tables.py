"""The report's tables with a line for each client."""

import math
from collections.abc import Iterator

from fedbatch.base.numbers import rounded_percent, short
from fedbatch.report.listing import MAX_ROWS, Listing, by_cell
from fedbatch.results.settings import in_words, point_name
from fedbatch.results.summary import Interval, Row, Summary
from fedbatch.results.table import Field, count_field, interval_field, number_field, text_field


def gains_listing(summary: Summary) -> Listing:
    swept, body = any(each.point for each in summary.gains), list[list[Field]]()
    for gains in summary.gains:
        for each in gains.clients[: max(MAX_ROWS + 1 - len(body), 0)]:
            scores = (Field(short(v, 4), v) for v in (each.alone, each.federated, each.pooled))
            where = [text_field(point_name(gains.point), gains.label)] * swept
            name = _client_field(each.client)
            body.append(
                [
                    *where,
                    name,
                    count_field(each.test_rows),
                    *scores,
                    _gain_field(each.gain, gains.relative),
                    text_field(each.verdict),
                ]
            )
    labels, metrics = (
        " or ".join(dict.fromkeys(getattr(each, name) for each in summary.gains))
        for name in ("label", "metric")
    )
    caption = (
        f"The mean {in_words(metrics)} over all trials and instances. Federated is {labels}. Alone is the "
        "way of training alone that did best over all clients, though another may suit a single client better. "
        "An interval allows for that, for the chance in the client's test rows, and for the number of clients."
    )
    headings = [
        *["point"] * swept,
        "client",
        "test rows",
        "alone",
        "federated",
        "pooled",
        "gain",
        "verdict",
    ]
    return Listing("gains", "Alone, federated and pooled", caption, headings, body)


def by_client_listing(summary: Summary) -> Listing:
    rows = summary.results
    metrics = [
        name
        for name in dict.fromkeys(n for row in rows for n in row.by_client)
        if name != "test_error"
    ]

    def lines() -> Iterator[tuple[Row, list[Field]]]:
        for row in rows:
            problem = summary.problems[row.problem]
            for client, tested in enumerate(problem.test_rows or () if row.by_client else ()):
                counts = count_field(problem.rows[client]), count_field(tested)
                scores = (
                    number_field(row.by_client[n][client] if n in row.by_client else math.nan)
                    for n in metrics
                )
                yield row, [_client_field(problem.client_name(client)), *counts, *scores]

    headings = ["client", "training rows", "test rows", *map(in_words, metrics)]
    caption = f"{by_client_caption(rows)} A dash is a metric that its rows do not define, as when they have one class."
    return Listing(
        "by-client", "Each client's test metrics", caption, *by_cell(rows, headings, lines())
    )


def by_client_caption(rows: list[Row]) -> str:
    if any(row.leaves_out for row in rows):
        return "On all the client's rows, by a model that was trained without it."
    if any(
        "leaves_out" not in row.model_fields_set for row in rows
    ):  # as earlier releases stored it
        return "Of trial 0's model, on the client's test rows."
    return "The mean over trials and instances, on the client's own test rows."


def _gain_field(gain: Interval, relative: bool) -> Field:
    if not (relative and math.isfinite(gain.value)):
        return interval_field(gain)
    value, low, high = map(rounded_percent, (gain.value, gain.low, gain.high))
    return Field(value, gain.value, "no interval" if math.isnan(gain.low) else f"[{low}, {high}]")


def _client_field(name: str) -> Field:
    return Field(
        name, int(name) if name.isascii() and name.isdecimal() and len(name) < 16 else name
    )
