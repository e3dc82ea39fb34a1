"""The report: one HTML file that needs no network."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from fedbatch.base.yaml_text import to_yaml
from fedbatch.report.claim_chart import claim_chart
from fedbatch.report.figures import Drawing, Figure, figures, plain_rows
from fedbatch.report.merging import merge, settings_listing
from fedbatch.report.points import Points
from fedbatch.report.recipe import recipe
from fedbatch.report.style import for_vega, looks, theme
from fedbatch.report.tables import listings, results_listing
from fedbatch.report.vega_lite import top_level
from fedbatch.results.data import ResultData
from fedbatch.results.findings import Findings
from fedbatch.results.settings import in_words, point_name
from fedbatch.results.table import gains_text, measured_note


@pass_context
def _prose(context: Context, text: str) -> Markup:
    """Return a sentence with its `keys` as code, unless a backtick could be part of a user's label."""
    safe = escape(text)
    if any("`" in label for label in context["looks"]):
        return safe
    return Markup(re.sub(r"(?<![^ (])`([\w.:\[\], =-]+)`(?!\w)", r"<code>\1</code>", str(safe)))


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    optimized=False,  # a template is rendered once, so that would cost more than it saves
)
_TEMPLATES.filters |= {
    "yaml": to_yaml,
    "point_name": point_name,
    "measured_note": measured_note,
    "in_words": in_words,
    "recipe": recipe,
    "prose": _prose,
}


def render_page(runs: dict[str, ResultData], point: int = 0) -> str:
    """Return the page of one run, or of several compared, by name. It opens at this point of the sweep."""
    results = merge({name: run.with_baselines() for name, run in runs.items()})
    points, tables, by_label = Points(results, point), listings(results.summary), looks(results)
    shown = figures(points)
    settings = [settings_listing(runs)] if len(runs) > 1 else []
    return _TEMPLATES.get_template("report.html").render(
        summary=results.summary,
        runs={name: run.summary for name, run in runs.items()},
        settings=[listing for listing in settings if listing.rows],
        tables=tables,
        looks=by_label,
        has_rivals=len({row.label for row in results.rows if not row.is_baseline}) > 1,
        points=points,
        in_server_app=[
            verdict
            for verdict in results.summary.verdicts
            if verdict.server_app and point_name(verdict.point) in points.names.values()
        ],
        sweep_figures=[figure for figure in shown if figure.shows_sweep],
        figures=[figure for figure in shown if not figure.shows_sweep and figure.kind != "gains"],
        gains_figures=[figure for figure in shown if figure.kind == "gains"],
        content={
            "point": point,
            "strategies": [
                {"label": for_vega(label), **look._asdict()} for label, look in by_label.items()
            ],
            "charts": {figure.kind: _chart(figure) for figure in shown},
            "theme": theme(),
        },
        vega=_vega_script() if shown else "",
    )


def render_claims(findings: Findings) -> str:
    charts = {
        claim.name: {"views": {"": _view(claim_chart(claim.figure))}} for claim in findings.claims
    }
    content = {"point": 0, "strategies": [], "charts": charts, "theme": theme()}
    return _TEMPLATES.get_template("claims.html").render(
        findings=findings, content=content, vega=_vega_script()
    )


def render_for_notebook(results: ResultData) -> str:
    return _TEMPLATES.get_template("notebook.html").render(
        summary=results.summary,
        gains=gains_text(results.summary),
        listing=results_listing(results.with_baselines().rows),
        looks=looks(results.with_baselines()),
    )


def _chart(figure: Figure) -> dict[str, Any]:
    """Return what charts.js needs to draw a figure at any point, metric and x axis."""
    return {
        "views": {
            name: _view(draw()) for name, draw in (figure.metrics or {"": figure.draw}).items()
        },
        "slices": figure.slices and vars(figure.slices),
        "dashed": figure.dashed,
    }


def _view(drawing: Drawing) -> dict[str, Any]:
    return {
        "spec": top_level(drawing.chart),
        "axes": {kind: drawing.x_axis(kind) for kind in drawing.x_axes},
        "columns": list(drawing.frame.columns),
        "rows": plain_rows(drawing.frame),
    }


def _vega_script() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script."""
    return "\n".join(
        (Path(__file__).parent / "vendor" / f"{name}.min.js").read_text(encoding="utf-8")
        for name in ("vega", "vega-lite", "vega-embed")
    )
