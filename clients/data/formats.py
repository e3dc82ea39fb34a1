"""Reading a data file of any supported format."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from clients.data.files import DataError, as_text, read_arrays, read_bytes
from clients.data.rows import Rows, Wanted

_LIBSVM_LINE = re.compile(r"^[ \t]*[-+.\deE]+([ \t]+\w+:\S+)+[ \t]*(#.*)?$", re.MULTILINE)
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_rows(path: Path, wanted: Wanted) -> Rows:
    """An .npz goes by its name, and the other formats by their content."""
    if path.suffix.lower() == ".npz":
        X, *y = read_arrays(path, *("Xy" if wanted.labelled else "X"))
        return _whole(from_arrays(str(path), X, *y), wanted)
    content = read_bytes(path)
    if content[:2] == b"\0\0" and content[2:3] and content[2] in _IDX_TYPES:
        return _whole(_read_images(path, content, wanted.labelled), wanted)
    if content[:4] in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    text = as_text(path, content)
    if _LIBSVM_LINE.search(text[:100_000].replace("\r", "\n")):
        from clients.data.libsvm import read_libsvm

        return _whole(Rows(str(path), *read_libsvm(path, text)), wanted)
    from clients.data.tables import read_table

    return read_table(path, text, wanted)


def read_bundled(name: str, wanted: Wanted) -> Rows:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    if name == "digits":
        return _whole(from_arrays(name, bunch.images / 16, bunch.target), wanted)
    return _whole(from_arrays(name, bunch.data, bunch.target), wanted)


def from_arrays(origin: str, X: Any, y: Any = None) -> Rows:
    y = np.zeros(len(X)) if y is None else np.squeeze(y, 1) if y.shape[1:] == (1,) else y
    if X.ndim < 2 or y.shape != X.shape[:1] or not X.size:
        raise DataError(f"{origin} needs X [rows, ...] and y [rows], not {X.shape} and {y.shape}")
    if X.dtype.kind not in "biuf" or y.dtype.kind not in "biufUS" or np.isinf(X).any():
        raise DataError(f"{origin}: X must hold finite numbers, and y numbers or text")
    numbers = X.reshape(len(X), -1).astype(
        np.float32 if X.dtype == np.float32 else np.float64, copy=False
    )
    targets = y.astype(str if y.dtype.kind in "US" else np.float64)
    return Rows(origin, numbers, targets, shape=X.shape[1:] if X.ndim > 2 else ())


def labels_beside(images: Path) -> Path:
    """The idx file that holds the labels of an idx file of images."""
    return images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))


def _read_images(path: Path, content: bytes, labelled: bool) -> Rows:
    images, labels = _idx(path, content), labels_beside(path)
    if labelled and (labels == path or not labels.is_file()):
        raise DataError(
            f"{path} needs its labels beside it, named with `labels-idx1` for `images-idx3`"
        )
    scaled = images.astype(np.float32) / (255 if images.dtype == np.uint8 else 1)
    return from_arrays(str(path), scaled, _idx(labels, read_bytes(labels)) if labelled else None)


def _idx(path: Path, content: bytes) -> Any:
    try:
        shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
        values = np.frombuffer(
            content, _IDX_TYPES[content[2]], math.prod(shape), 4 + 4 * len(shape)
        )
        return values.reshape(shape)
    except (LookupError, ValueError, OverflowError):
        raise DataError(f"{path} is not a whole idx file. Download it again.") from None


def _whole(rows: Rows, wanted: Wanted) -> Rows:
    """Only tables have columns to choose among."""
    for key, choice in (
        ("target", wanted.target),
        ("features", wanted.features),
        ("split.name", wanted.group),
    ):
        if choice:
            raise DataError(
                f"has no effect: {rows.origin} is not a table with columns", f"data.{key}"
            )
    return rows
