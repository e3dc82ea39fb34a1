"""Writing plain data as YAML."""

import io
from typing import Any

from ruamel.yaml import YAML


def to_yaml(data: Any) -> str:
    """Keys stay in order, and innermost mappings and lists take one line."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 100
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(data, text)
    return text.getvalue()
