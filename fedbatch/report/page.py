"""The report: one HTML file that needs no network."""

from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import altair as alt
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedbatch.files import user_cache, write_atomically
from fedbatch.report.figures import figures
from fedbatch.report.style import colours
from fedbatch.results import table
from fedbatch.results.results import Results
from fedbatch.yaml_text import to_yaml

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(results: Results) -> str:
    summary, shown = results.summary, figures(results)
    headings, rows = table.display_rows(summary["results"])
    return _TEMPLATES.get_template("report.html").render(
        summary=summary,
        headings=headings,
        rows=rows,
        caption=table.caption(summary["results"]),
        measured=table.measured_note(summary),
        colours=colours(results),
        figures=shown,
        specs={figure.kind: figure.chart().to_dict(validate=False) for figure in shown},
        scenario=to_yaml(summary["scenario"]),
        vega=_vega_script() if shown else "",
    )


def _vega_script() -> str:
    """Vega and Vega-Lite as one script. Bundling takes seconds, so the result is kept."""
    version = ".".join(alt.VEGALITE_VERSION.split(".")[:2])
    kept = user_cache() / f"vega-lite-{version}-{metadata.version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    import vl_convert

    bundle: Any = vl_convert.javascript_bundle  # its stub wrongly requires a snippet
    script = bundle(vl_version=version).replace("</script", r"<\/script")
    with suppress(OSError):
        write_atomically(kept, script)
    return script
