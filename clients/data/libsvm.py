"""LIBSVM files: a row a line, as `label index:value index:value ...`."""

import io
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from clients.support.arrays import Floats
from clients.support.errors import DataError, QuotingError


def read_libsvm(path: Path, text: str) -> tuple[sparse.csr_array, Floats]:
    lines = text.splitlines()
    try:
        features, targets = _parse(lines)
    except (ValueError, OverflowError):
        raise _first_fault(path, lines) from None
    if not features.nnz:
        raise DataError(f"{path} holds no rows with features, such as `1 3:0.5 7:1`")
    return features, targets


def _parse(lines: list[str]) -> tuple[sparse.csr_array, Floats]:
    features, targets = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    if not (np.abs(np.concatenate([features.data, targets])) < 1e100).all():
        raise ValueError("a value is not finite, or beyond 1e100")
    return sparse.csr_array(features), targets


def _first_fault(path: Path, lines: list[str]) -> DataError:
    """Return an error with the first bad line. The parser names none, so this finds it by halving."""
    low, high, cause = 0, len(lines), ""
    while not cause:
        middle = max((low + high) // 2, low + 1)
        try:
            _parse(lines[low:middle])
            low = middle
        except (ValueError, OverflowError) as error:
            high, cause = middle, str(error)[:120] if middle == low + 1 else ""
    return QuotingError(
        f"{path}, line {low + 1}, is not a LIBSVM row such as `1 3:0.5 7:1`: ",
        f"{lines[low][:60]!r} ({cause})",
    )
