"""The report: one HTML file that needs no network."""

from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import altair as alt
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedbatch.base.files import user_cache, write_atomically
from fedbatch.base.yaml_text import to_yaml
from fedbatch.report.claim_chart import claim_chart
from fedbatch.report.figures import figures
from fedbatch.report.listing import MAX_ROWS
from fedbatch.report.merging import merge, settings_listing
from fedbatch.report.points import Points
from fedbatch.report.style import colours
from fedbatch.report.tables import listings
from fedbatch.results.data import ResultData
from fedbatch.results.table import measured_note, point_name

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"yaml": to_yaml, "point_name": point_name, "measured_note": measured_note}

VEGA_LITE = ".".join(alt.VEGALITE_VERSION.split(".")[:2])


def render_page(runs: dict[str, ResultData]) -> str:
    """Of one run, or of several compared, by name."""
    results = merge(runs) if len(runs) > 1 else next(iter(runs.values()))
    shown, tables = figures(results), listings(results.summary)
    if len(runs) > 1 and (settings := settings_listing(runs)).rows:
        tables.insert(0, settings)
    leading = 1 + [listing.name for listing in tables].index("results")
    return _TEMPLATES.get_template("report.html").render(
        summary=results.summary,
        runs={name: run.summary for name, run in runs.items()},
        leading_tables=tables[:leading],
        other_tables=tables[leading:],
        cut=len(results.summary["results"]) > MAX_ROWS and MAX_ROWS,
        colours=colours(results),
        points=Points(results).names,
        figures=shown,
        specs={figure.kind: figure.chart().to_dict(validate=False) for figure in shown},
        vega=_vega_script() if shown else "",
    )


def render_claims(findings: dict[str, Any]) -> str:
    specs = {
        claim["name"]: claim_chart(claim["figure"]).to_dict(validate=False)
        for claim in findings["claims"]
    }
    return _TEMPLATES.get_template("claims.html").render(
        findings=findings, specs=specs, vega=_vega_script()
    )


def render_for_notebook(results: ResultData) -> str:
    return _TEMPLATES.get_template("notebook.html").render(
        summary=results.summary, listing=listings(results.summary)[0], colours=colours(results)
    )


def _vega_script() -> str:
    """Vega and Vega-Lite as one script. Bundling takes seconds, so the result is kept."""
    kept = user_cache() / f"vega-lite-{VEGA_LITE}-{metadata.version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    import vl_convert

    bundle: Any = vl_convert.javascript_bundle  # its stub wrongly requires a snippet
    script = bundle(vl_version=VEGA_LITE).replace("</script", r"<\/script")
    with suppress(OSError):
        write_atomically(kept, script)
    return script
