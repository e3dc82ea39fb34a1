"""Opening users' data files."""

import bz2
import gzip
import hashlib
import lzma
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from clients.support.errors import DataError

MAX_BYTES = 2 * 1024**3

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_bytes(path: Path) -> bytes:
    """Return the content, decompressed if the name ends in .gz, .bz2 or .xz."""
    with _opened(path) as file:
        content = file.read() if _opener(path) is open else file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise _too_large(path)
    return content


def _opener(path: Path) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)


def _too_large(path: Path) -> DataError:
    return DataError(f"{path} holds more than the limit of {MAX_BYTES >> 30} GiB")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Yield the decompressed content as a file, unless it is too large even as it is stored."""
    with _reading(path), _opener(path)(path, "rb") as file:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(path)
        yield file


def text_opener(path: Path) -> Callable[[], TextIO]:
    """Return a function that opens the file as text, in the encoding that its bytes have."""
    import ftfy  # only readers of text need it

    content = read_bytes(path)
    with _reading(path):
        encoding = "utf-8" if content.isascii() else ftfy.guess_bytes(content)[1]
    if encoding != "utf-16" and b"\0" in content:
        raise DataError(f"{path} is not a text file. Save it as CSV, in UTF-8.")
    encoding = "utf-8-sig" if encoding.startswith("utf-8") else encoding
    return partial(_opener(path), path, "rt", encoding=encoding, errors="replace")


def first_bytes(path: Path, count: int) -> bytes:
    """Return the start of the decompressed content, which tells most formats apart."""
    with _opened(path) as file:
        return file.read(count)


def read_arrays(path: Path, *names: str) -> list[Any]:
    """Return the named arrays of an .npz file. Nothing is ever unpickled."""
    try:
        with zipfile.ZipFile(path) as zipped, np.load(path, allow_pickle=False) as archive:
            if sum(entry.file_size for entry in zipped.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds more than the limit of {MAX_BYTES >> 30} GiB")
            if missing := [name for name in names if name not in archive]:
                raise ValueError(f"it has no array {missing[0]}, only {', '.join(archive)}")
            return [archive[name] for name in names]
    except (OSError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        wanted = " and ".join(names)
        raise DataError(f"cannot read {path} as an .npz with arrays {wanted}: {error}") from None


def require_moderate(origin: str, name: str, array: Any) -> None:
    """Refuse values that are infinite, or whose squares would overflow."""
    limit = 1e100 if array.dtype.itemsize > 4 else 1e15
    if array.dtype.kind == "f" and float(np.fmax.reduce(np.abs(array), axis=None)) >= limit:
        raise DataError(f"{origin}: {name} must hold finite numbers below {limit:g} in size")


def digest(path: str, key: str | None = None) -> str:
    """Return the SHA-256 of a file's content. An untouched file is not read again."""
    try:
        if not Path(path).is_file():
            raise DataError(f"no such file: {path}{_where_to_get(path)}", key)
        found = Path(path).stat()
        # Time stamps are coarse, so a file that was only just written may change under the same one.
        settled = time.time_ns() - max(found.st_ctime_ns, found.st_mtime_ns) > 2e9
        stamp = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return (_hash if settled else _hash.__wrapped__)(path, stamp)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}", key) from None


@lru_cache(maxsize=4096)
def _hash(path: str, stamp: tuple[int, ...]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changed(digests: Mapping[str, str]) -> list[str]:
    """Return the files that are gone, or no longer have these digests."""
    return [p for p, known in digests.items() if not Path(p).is_file() or digest(p) != known]


def require_unchanged(digests: Mapping[str, str]) -> None:
    """Stop before numbers from a newer file are kept under the hash of the older."""
    if paths := changed(digests):
        raise DataError(f"{paths[0]} changed during the run. Run again, to use it as it is now.")


def _where_to_get(path: str) -> str:
    if "fashion-mnist" not in path:
        return ""
    return (
        ". Get Fashion-MNIST with `apt-get install dataset-fashion-mnist`, or download its four idx "
        "files from https://github.com/zalandoresearch/fashion-mnist and set data.path and data.test."
    )
