"""The types of summary.json."""

from typing import Any

Row = dict[str, Any]
