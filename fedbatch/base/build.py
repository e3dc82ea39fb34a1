"""The identity of the running code, which cached work and remote nodes must match."""

import hashlib
from functools import cache

from fedbatch.base import import_guard

__version__ = "0.2.0"


@cache
def build_id() -> str:
    digest = hashlib.sha256()
    for package in ("fedbatch", *import_guard.NAMES):
        for path in sorted((import_guard.ROOT / package).rglob("*.py"), key=lambda p: p.parts):
            digest.update(path.read_text(encoding="utf-8").encode())
    return f"{__version__}+{digest.hexdigest()[:10]}"
