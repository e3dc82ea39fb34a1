"""The templates of compose files and of the proxy's configuration."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from fedbatch.deploy import layout

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(layout=layout, **values)
