"""The report's tables of bounds."""

import math
from collections.abc import Iterator

from fedbatch.base.numbers import percent, short, times
from fedbatch.report.listing import Listing, by_cell
from fedbatch.results.summary import MeanCheck, Row, StabilityBounds, Statistics, Tail
from fedbatch.results.table import Field, number_field, text_field

_BOUND_NAMES = {"sharp": "sharper", "chernoff": "Chernoff"}


def theory_listings(rows: list[Row]) -> list[Listing]:
    with_population = [row for row in rows if row.stability]
    others = [row for row in rows if not row.stability]
    return [_risk(with_population), _stability(with_population), _convergence(others), _laws(rows)]


def _convergence(rows: list[Row]) -> Listing:
    def lines(row: Row) -> Iterator[list[Field]]:
        if checks := row.bounds.checks:
            yield from (_least_bound(row, tail) for tail in row.final[row.bounds.metric].tail)
        if not any(check.bound == "published" for check in checks):
            lacking = "no published bound" if checks else "no bound"
            yield [Field(lacking, "", "; ".join(row.bounds.fails))]

    headings = ["least bound", "value", "quantile", "slack", "published bound", "violations"]
    caption = (
        "A bound is a proven limit that all but a share δ of the runs stay below. Its slack is how many times "
        "it exceeds the error that they really stay below, the quantile. A violation is a trial above the bound. "
        "The trials confirm a bound if the 95% interval of their violation rate lies below δ, and with too few "
        "trials the finding is inconclusive. σ is the size of the gradients' noise that the bound assumes. It is "
        "certified: worked out from the noise and the rows as a sure upper limit, and not estimated from runs."
    )
    body = by_cell(rows, [*headings, "finding"], ((r, line) for r in rows for line in lines(r)))
    return Listing("bounds", "High-probability bounds", caption, *body)


def _least_bound(row: Row, tail: Tail) -> list[Field]:
    """Return the fields of the least bound at this tail's δ, with the published one beside it."""
    least, others = row.bounds.least(tail.delta), row.bounds.at(tail.delta)
    assert least
    quantile, basis = (tail.exact, "exact") if tail.has_exact else row.quantile(tail)
    beside = number_field()
    if published := others.pop("published", None):
        slack = _slack(published.value / (quantile or math.nan))
        beside = number_field(published.value, f"slack {slack.text}")
    others.pop(least.bound, None)
    listed = (f"{_BOUND_NAMES.get(name, name)} {short(c.value)}" for name, c in others.items())
    about = f"on {row.bounds.metric}, δ = {short(tail.delta)}"
    about += "" if math.isnan(row.bounds.sigma) else f", σ = {short(row.bounds.sigma)}"
    interval = ", ".join(percent(float(short(end, 2))) for end in (least.low, least.high))
    return [
        Field(_BOUND_NAMES.get(least.bound, least.bound), least.bound, about),
        number_field(least.value, "\n".join(listed)),
        number_field(quantile, basis),
        _slack(least.value / (quantile or math.nan)),
        beside,
        Field(f"{least.violations:,} of {row.all_trials:,}", least.rate, f"[{interval}]"),
        text_field(least.verdict),
    ]


def _laws(rows: list[Row]) -> Listing:
    reasons = dict.fromkeys((row.label, row.exact.skipped) for row in rows if row.exact)
    body = [[text_field(label), text_field(reason)] for label, reason in reasons if reason]
    caption = (
        "The exact law is the distribution of the final error, computed without trials. "
        "It needs a linear method on quadratic clients with Gaussian noise."
    )
    return Listing("no-exact-law", "Without an exact law", caption, ["strategy", "reason"], body)


def _stability(rows: list[Row]) -> Listing:
    def fields(bounds: StabilityBounds) -> Iterator[list[Field]]:
        for check in bounds.checks:
            name, value = text_field(check.bound, f"on {check.metric}"), number_field(check.value)
            yield [name, value, _mean(check), _slack(check.slack), text_field(check.verdict)]
        if bounds.fails:
            yield [text_field("no bound", "; ".join(bounds.fails))]

    lines = ((row, line) for row in rows if row.stability for line in fields(row.stability))
    body = by_cell(rows, ["bound", "value", "measured mean", "slack", "finding"], lines)
    caption = (
        "Stability is how far the output moves when one training example is replaced, and a bound's slack is how "
        "many times it exceeds the measured mean. The bounds use the training loss measured along the run, "
        "and the largest gradient G that the longest output seen can have."
    )
    return Listing("stability-bounds", "Stability and risk bounds", caption, *body)


def _risk(rows: list[Row]) -> Listing:
    twins = ["stability_l1", "stability_l2"] * any("stability_l1" in row.final for row in rows)

    def line(row: Row) -> tuple[Row, list[Field]]:
        final = row.final
        optimization = final["loss"].replace(mean=final["loss"].mean - row.least_risk)
        parts = [final.get("excess_risk"), final["generalization_gap"], optimization]
        return row, list(map(_mean, [*parts, *map(final.get, twins)]))

    headings = ["excess risk", "generalization error", "optimization error", *twins]
    caption = (
        "Means, with 95% intervals. Excess risk is the generalization error, risk less training loss, "
        "plus the optimization error, training loss less the least risk. Overfitting makes that negative."
    )
    return Listing("risk", "Excess risk", caption, *by_cell(rows, headings, map(line, rows)))


def _slack(ratio: float) -> Field:
    return Field(times(ratio, 2) if 0 < ratio < 1e300 else "–", ratio)


def _mean(found: Statistics | MeanCheck | None) -> Field:
    if not found:
        return number_field()
    mean, margin = found.mean, 1.96 * found.stderr
    interval = f"[{short(mean - margin)}, {short(mean + margin)}]"
    return number_field(mean, interval if margin >= 0 else "")
