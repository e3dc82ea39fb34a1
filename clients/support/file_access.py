"""What a user's code could read, judged by its text. Whatever is not known to be harmless counts."""

import ast
from collections.abc import Collection, Iterator
from enum import IntEnum


class FileAccess(IntEnum):
    """What some code could read.

    Attributes:
        NONE: No file at all.
        TRACED: Only files and folders that Python opens, where an audit hook sees it.
        UNKNOWN: Anything, as through a C library, another process or the environment.
    """

    NONE = 0
    TRACED = 1
    UNKNOWN = 2


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMPUTING = _words(
    "__future__ abc bisect cmath collections contextlib copy dataclasses decimal enum fractions "
    "functools heapq itertools math numbers operator random re statistics string time typing "
    "warnings fedbatch numpy scipy sklearn torch"
)
_FLOWERS_RECORDS_AND_STRATEGIES = ("flwr.app.", "flwr.serverapp.")
_READING = _words("bz2 csv glob gzip io json lzma os pandas pathlib struct zipfile PIL")
_READER_PREFIXES = ("open", "load", "read", "fromfile", "fromregex", "genfromtxt", "memmap")
_NO_READERS = _words("load_state_dict loader loaders")
_UNSEEN_BUILTINS = _words("__import__ __builtins__ compile eval exec globals input vars")
_UNSEEN = _words(
    # whether a file is there, and its size or age
    "access exists getatime getctime getmtime getsize is_dir is_file is_symlink isdir isfile islink "
    "lexists lstat readlink samefile stat "
    # the environment
    "environ environb expanduser expandvars getenv getenvb home "
    # readers and programs outside Python
    "_C cpp_extension ctypeslib DataSource distributed export f2py from_file HDFStore hub jit mminfo "
    "mmread onnx ops package PyTorchFileReader read_clipboard read_feather read_hdf read_html "
    "read_iceberg read_orc read_parquet read_spss read_sql read_sql_query read_sql_table read_xml "
    # names that are worked out as the code runs
    "__dict__ __getattribute__ __globals__ attrgetter methodcaller"
)


def access_of(source: bytes, own: Collection[str]) -> FileAccess:
    """Return what one file's code could read. `own` has the packages whose files are judged beside it."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return FileAccess.UNKNOWN
    return max(
        (access for node in nodes for access in _accesses(node, own)), default=FileAccess.NONE
    )


def _accesses(node: ast.AST, own: Collection[str]) -> Iterator[FileAccess]:
    match node:
        case ast.Import(names):
            yield from (_of_module(alias.name, own) for alias in names)
        case ast.ImportFrom(module, names, level):
            for alias in () if level else names:
                yield _of_module(f"{module}.{alias.name}", own)
                yield (
                    FileAccess.UNKNOWN
                    if alias.name == "*" and module not in own
                    else FileAccess.NONE
                )
        case ast.Call(ast.Name("getattr"), [_, name, *_]):
            yield (
                _of_name(str(name.value)) if isinstance(name, ast.Constant) else FileAccess.UNKNOWN
            )
        case ast.Attribute(ast.Name("fedbatch"), name):
            yield _of_module(f"fedbatch.{name}", own)
        case ast.Attribute(_, name):
            yield _of_name(name)
        case ast.Name("open"):
            yield FileAccess.TRACED
        case ast.Name(name) if name in _UNSEEN_BUILTINS:
            yield FileAccess.UNKNOWN


def _of_module(name: str, own: Collection[str]) -> FileAccess:
    package, *parts = name.split(".")
    if package in own or name.startswith(_FLOWERS_RECORDS_AND_STRATEGIES):
        return FileAccess.NONE
    if package not in _COMPUTING | _READING or name in ("fedbatch.load", "fedbatch.run"):
        return FileAccess.UNKNOWN
    return max(
        [FileAccess.TRACED if package in _READING else FileAccess.NONE, *map(_of_name, parts)]
    )


def _of_name(name: str) -> FileAccess:
    if name in _UNSEEN or name.startswith("fetch_"):
        return FileAccess.UNKNOWN
    reads = name == "io" or (name.startswith(_READER_PREFIXES) and name not in _NO_READERS)
    return FileAccess.TRACED if reads else FileAccess.NONE
