"""Writing plain data as YAML."""

import io
from typing import Any

from ruamel.yaml import YAML


def to_yaml(data: Any) -> str:
    """Return YAML in which keys stay in order, and innermost mappings and lists take one line."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 100
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.representer.add_representer(str, _text)
    yaml.dump(data, text)
    return text.getvalue()


def _text(representer: Any, text: str) -> Any:
    """Represent a string, in quotes if it begins with `?` or `:`.

    ruamel leaves a glob such as ?.csv bare in a one-line mapping, where it cannot read it back.
    """
    return representer.represent_scalar(
        "tag:yaml.org,2002:str", text, "'" if text[:1] in "?:" else None
    )
