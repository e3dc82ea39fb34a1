"""Settings, sweep points and metrics in words."""

from typing import Any

from fedbatch.base.numbers import short


def setting_text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(
            setting_text(v) if k == "kind" else f"{k} {setting_text(v)}" for k, v in value.items()
        )
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    return str(value).lower() if isinstance(value, bool) else "–" if value is None else str(value)


def tuned_text(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {short(v) if isinstance(v, float) else setting_text(v)}"
        for key, v in values.items()
    )


def point_name(point: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in point.items())


def cell_name(label: str, point: dict[str, Any]) -> str:
    return f"{label} at {point_name(point)}" if point else label


def in_words(metric: str) -> str:
    return metric.replace("_", " ")
