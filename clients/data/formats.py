"""Reading a data file of any supported format."""

import math
import re
from codecs import BOM_UTF8
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clients.data.rows import ReadOptions, Rows
from clients.data.spellings import Spelling
from clients.support.errors import DataError
from clients.support.files import (
    first_bytes,
    read_arrays,
    read_bytes,
    require_moderate,
    text_opener,
)

if TYPE_CHECKING:
    from clients.data.sheets import Sheet

DIGITS_DIVIDED_BY = 16
FORMATS = ("csv", "libsvm", "parquet", "xlsx", "npz", "idx")

_LIBSVM_LINE = re.compile(
    r"\s*[-+]?[.\d]+(?:[eE][-+]?\d+)?(?:[ \t]+(?:qid|\d+):[^\s:,;]+)+\s*(?:#.*)?"
)
_OTHER_FORMATS = {
    "JSON": rb'\s*(?:\{\s*["}]|\[\s*[\[{"])',
    "XML or HTML": rb"\s*<(?:\?xml|!doctype|html|table)",
    "ARFF": rb"(?:\s|%.*\n)*@relation",
    "a PDF": rb"%PDF-",
    "an old workbook": rb"\xd0\xcf\x11\xe0",
    "an archive or a document": rb"PK\x03\x04",
    "an SQLite database": rb"SQLite format",
    "a file of SPSS, Stata or R": rb"\$FL[23]|<stata_dta>|RDX[23]\n",
    "a pickle": rb"\x80[\x02-\x05]",
    "Feather, HDF5 or a single NumPy array": rb"ARROW1|\x89HDF|\x93NUMPY",
}
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_rows(path: Path, options: ReadOptions) -> Rows:
    """Return the rows of a file of any format."""
    kind = format_of(path, options)
    if kind == "npz":
        X, *y = read_arrays(path, *("Xy" if options.labelled else "X"))
        return without_columns(from_arrays(str(path), X, *y), options)
    if kind == "idx":
        return without_columns(_read_images(path, options.labelled), options)
    if kind == "libsvm":
        from clients.data.libsvm import read_libsvm

        with text_opener(path)() as file:
            return without_columns(Rows(str(path), *read_libsvm(path, file.read())), options)
    from clients.data.tables import rows_of

    return rows_of(read_sheet(path, kind, options), options)


def read_sheet(path: Path, kind: str, options: ReadOptions) -> "Sheet":
    """Return the cells of a table, whose format is `kind`."""
    from clients.data import sheets  # pandas is slow to import

    if kind == "parquet":
        return sheets.read_parquet(path)
    if kind == "xlsx":
        return sheets.read_workbook(path, options)
    return sheets.read_delimited(str(path), text_opener(path), options)


def format_of(path: Path, options: ReadOptions) -> str:
    """Return a file's format. Unless `options` says, an .npz goes by its name, the rest by content."""
    if options.format or path.suffix.lower() == ".npz":
        return options.format or "npz"
    start = first_bytes(path, 10_000)
    if start[:2] == b"\0\0" and start[2:3] and start[2] in _IDX_TYPES:
        return "idx"
    if start[:4] == b"PAR1":
        return "parquet"
    if start[:4] == b"PK\3\4" and ".xls" in path.suffix.lower():
        return "xlsx"
    for name, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start.removeprefix(BOM_UTF8), re.IGNORECASE):
            raise DataError(
                f"{path} is {name}, which is not a format that fedbatch reads. "
                "Save it as CSV, .xlsx or Parquet."
            )
    return "csv" if options.separator or _is_table(path) else "libsvm"


def _is_table(path: Path) -> bool:
    """Return whether under half of the first lines with several cells are LIBSVM rows."""
    start = first_bytes(path, 100_000).decode(errors="replace").lstrip("\ufeff")
    lines = [line.strip() for line in start.replace("\0", "").splitlines()]
    telling = [line for line in lines if not line.startswith("#") and re.search(r"[\s,;|]", line)]
    return sum(bool(_LIBSVM_LINE.fullmatch(line)) for line in telling) < max(len(telling) / 2, 1)


def read_bundled(name: str, options: ReadOptions) -> Rows:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    X = bunch.images / DIGITS_DIVIDED_BY if name == "digits" else bunch.data
    return without_columns(from_arrays(name, X, bunch.target), options)


def bundled_features(name: str) -> list[str]:
    from sklearn import datasets

    return list(map(str, getattr(datasets, f"load_{name}")().feature_names))


def bundled_columns(name: str, rows: Rows) -> list[str]:
    """Return the headings of new rows in a bundled set's order, or none if they go by position."""

    def letters(heading: str) -> str:
        return re.sub(r"\(cm\)|[\W_]", "", heading.lower())

    if name == "digits" and (rows.numbers > 2).sum():
        raise DataError(
            f"{rows.origin} has pixels far above 1, and the model knows them from 0 to 1. "
            "Divide scikit-learn's by 16."
        )
    features = {letters(each): each for each in bundled_features(name)}
    found = {letters(heading): heading for heading in rows.names}
    if not (absent := [features[each] for each in features if each not in found]):
        return [found[each] for each in features]
    if any(own in features and own != due for own, due in zip(found, features, strict=False)):
        raise DataError(
            f"{rows.origin} has the columns of {name} in another order, and none named {absent[0]!r}"
        )
    return []


def from_arrays(origin: str, X: Any, y: Any = None) -> Rows:
    y = np.zeros(X.shape[:1]) if y is None else np.squeeze(y, 1) if y.shape[1:] == (1,) else y
    if X.ndim < 2 or y.shape != X.shape[:1] or not X.size:
        raise DataError(f"{origin} needs X [rows, ...] and y [rows], not {X.shape} and {y.shape}")
    if X.dtype.kind not in "biuf" or y.dtype.kind not in "biufUS":
        raise DataError(f"{origin}: X must hold numbers, and y numbers or text")
    for name, array in (("X", X), ("y", y)):
        require_moderate(origin, name, array)
    precision = np.float32 if X.dtype == np.float32 else np.float64
    numbers = X.reshape(len(X), -1).astype(precision, copy=False)
    targets = y.astype(str).astype(object) if y.dtype.kind in "US" else y.astype(np.float64)
    return Rows(origin, numbers, targets, shape=X.shape[1:] if X.ndim > 2 else ())


def labels_beside(images: Path) -> Path:
    """Return the idx file that holds the labels of an idx file of images."""
    return images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))


def _read_images(path: Path, labelled: bool) -> Rows:
    images, labels = _idx(path), labels_beside(path)
    if labelled and (labels == path or not labels.is_file()):
        raise DataError(
            f"{path} needs its labels beside it, named with `labels-idx1` for `images-idx3`"
        )
    scaled = images.astype(np.float32) / (255 if images.dtype == np.uint8 else 1)
    return from_arrays(str(path), scaled, _idx(labels) if labelled else None)


def _idx(path: Path) -> Any:
    content = read_bytes(path)
    try:
        shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
        kind, start = _IDX_TYPES[content[2]], 4 + 4 * len(shape)
        return np.frombuffer(content, kind, math.prod(shape), start).reshape(shape)
    except (LookupError, ValueError, OverflowError):
        raise DataError(f"{path} is not a whole idx file. Download it again.") from None


def without_columns(rows: Rows, options: ReadOptions) -> Rows:
    """Return rows that are no table's, and refuse any key that only a table can follow."""
    for key, choice in (
        ("target", options.target),
        ("features", options.listed_features),
        ("split.name", options.client),
        ("group", not isinstance(options.group, bool)),
        ("exclude", options.exclude),
        ("categorical", options.categorical),
        ("verbatim", not isinstance(options.verbatim, bool) and options.verbatim),
        ("na_values", options.na_values),
        ("header", options.header is not None),
        ("separator", options.separator),
    ):
        if choice:
            raise DataError(
                f"has no effect: {rows.origin} is not a table with columns", f"data.{key}"
            )
    if isinstance(options.verbatim, bool):
        return replace(rows, spelling=Spelling(options.verbatim))
    return rows
