"""Refusing work that cannot fit, before any of it is allocated."""

import psutil

from clients.data.files import DataError


def require_memory(needed: float, what: str, key: str) -> None:
    available = psutil.virtual_memory().available
    if needed > available:
        raise DataError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available",
            key,
        )
