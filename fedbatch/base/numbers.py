"""Numbers in strict JSON, and in words for people."""

import math
from collections.abc import Iterable
from typing import Any


def strict(value: Any) -> Any:
    """Return a value for strict JSON: infinity becomes "inf", and NaN, which is unknown, None."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if hasattr(value, "tolist"):
        return strict(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def short(value: float | None, digits: int = 3) -> str:
    """Return a number to so many digits, or a dash if it is unknown."""
    x = math.nan if value is None else float(value)
    if not math.isfinite(x):
        return "–" if math.isnan(x) else "∞" if x > 0 else "−∞"
    if x == 0 or 0.001 <= abs(x) < 10**digits - 0.5:
        return f"{x:.{digits}g}"
    mantissa, exponent = f"{x:.{digits - 1}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def times(ratio: float, digits: int = 3) -> str:
    rounded = float(f"{ratio:.{digits}g}")
    return f"{rounded:,.0f}×" if 100 <= rounded < 1e6 else f"{short(ratio, digits)}×"


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def byte_size(count: float) -> str:
    power = min(int(math.log10(max(count * 1.0005, 1)) // 3), 5)
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{short(seconds / length, 2 if seconds < 100 * length else 3)} {unit}"
    return f"{short(seconds)} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def counted_any(counts: Iterable[int], noun: str) -> str:
    """Return each distinct count, as in "100 or 1,000 trials"."""
    *fewer, most = sorted(set(counts))
    return " or ".join([*(f"{count:,}" for count in fewer), counted(most, noun)])


def one_in(share: float) -> str:
    """Return the count of which a share is one, as in "100" or "a billion"."""
    count = 1 / share
    for name, size in (("trillion", 1e12), ("billion", 1e9), ("million", 1e6)):
        if count > 0.999 * size:
            return f"a {name}" if (many := f"{count / size:.3g}") == "1" else f"{many} {name}"
    return f"{count:,.0f}" if count > 99.5 else f"{count:.3g}"


def rounded_percent(share: float) -> str:
    """Return a share to three digits, and with no power of ten short of a million percent."""
    return (
        f"{float(f'{100 * share:.3g}'):,.0f}%" if 9 < abs(share) < 1e4 else f"{short(100 * share)}%"
    )
