"""Running a user's Python file, and knowing every file that its behaviour depends on."""

import ast
import hashlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from clients.support.errors import DataError
from clients.support.file_access import FileAccess, access_of
from clients.support.files import changed, digest, read_bytes

_OURS = ("fedbatch", "clients", "strategies")
_IMPORT_CALLS = ("import_module", "__import__")
_loading = threading.RLock()


@dataclass(frozen=True)
class UserFile:
    module: ModuleType
    imports: dict[str, str]
    """The file of each of the user's own modules that it may import, by the module's name."""
    digests: dict[str, str]
    """The SHA-256 of the file, of those modules and of its declared `INPUT_FILES`."""
    access: FileAccess
    """What it and those modules could read."""
    fresh: set[str]
    """The names of those modules that nothing but such files had imported before."""


_loaded: dict[str, UserFile] = {}
_outdated = set[str]()
_allowed: list[list[Path]] = []
"""The lists of folders to which this process has confined the code that it runs."""


class _Neighbours:
    """A finder of modules beside the user's files. It comes last, so it hides no installed package."""

    folders: ClassVar[list[str]] = []

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return None if path else PathFinder.find_spec(name, cls.folders)


def confine_code_to(folders: Iterable[Path]) -> None:
    """Refuse from now on to run a file that lies in none of these folders."""
    _allowed.append([folder.resolve() for folder in folders])


def run_file(path: str) -> UserFile:
    """Return the file as a module. It runs again only if it, or a file that it uses, has changed."""
    if not all(any(map(Path(path).resolve().is_relative_to, folders)) for folders in _allowed):
        raise DataError("this node runs only code in its own folder. Put the file in its data-dir.")
    with _loading:
        _forget(
            [known for known, file in _loaded.items() if known == path and changed(file.digests)]
        )
        _prefer(str(Path(path).parent))
        if path not in _loaded or path in _outdated:
            _forget([known for known, file in _loaded.items() if changed(file.digests)])
            _loaded[path] = _run(path)
            _outdated.discard(path)
        return _loaded[path]


def digests_with_dependencies(paths: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of the Python files among these, and of all that they depend on."""
    digests: dict[str, str] = {}
    imports: dict[str, str] = {}
    for file in (run_file(path) for path in paths if path.endswith(".py")):
        digests |= file.digests
        for name, place in file.imports.items():
            if imports.setdefault(name, place) != place:
                raise DataError(
                    f"both {imports[name]} and {place} are imported as {name}. Rename one."
                )
    return digests


def imports_of(path: str) -> dict[str, str]:
    """Return the file of each of the user's modules that a file may import. Nothing is run."""
    with _loading:
        _prefer(str(Path(path).parent))
        invalidate_caches()
        return _own_modules(set(_imported_by(path, "")))


def access_of_files(path: str, imports: dict[str, str]) -> FileAccess:
    own = {name.partition(".")[0] for name in imports}
    return max(access_of(read_bytes(Path(file)), own) for file in (path, *imports.values()))


def forget_readers() -> None:
    """Have code that may read files run again when it is next used, since it may hold old contents."""
    with _loading:
        for path, file in _loaded.items():
            if file.access is not FileAccess.NONE:
                _outdated.add(path)
                for name in file.fresh:
                    if Path(file.imports[name]).is_relative_to(Path(path).parent):
                        sys.modules.pop(name, None)
                file.fresh.clear()


def user_modules() -> list[ModuleType]:
    """Return the users' modules that are loaded, for a worker that lacks their files."""
    imported = [sys.modules.get(name) for file in _loaded.values() for name in file.imports]
    return [file.module for file in _loaded.values()] + [module for module in imported if module]


def _run(path: str) -> UserFile:
    source, before = read_bytes(Path(path)), set(sys.modules)
    module = ModuleType("fedbatch_plugin_" + hashlib.sha256(path.encode()).hexdigest()[:16])
    module.__file__, sys.modules[module.__name__] = path, module
    # Python trusts cached bytecode if the size and the second of the last edit are the same.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    invalidate_caches()
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        _unload(_own_modules(set(sys.modules) - before))
        raise
    finally:
        sys.dont_write_bytecode = writes_bytecode
    imports = _own_modules(
        (set(sys.modules) - before) - {module.__name__} | set(_imported_by(path, ""))
    )
    modules = [module, *(sys.modules[name] for name in imports if name in sys.modules)]
    inputs = [file for each in modules for file in _declared_files(each)]
    digests = {file: digest(file) for file in (*sorted(imports.values()), *inputs)}
    digests = {path: hashlib.sha256(source).hexdigest()} | digests
    # No one saw what a module held or read if the caller's own program imported it.
    fresh = set(imports) - before.difference(*(file.fresh for file in _loaded.values()))
    seen = fresh == set(imports) and is_users_file(path)
    access = access_of_files(path, imports) if seen else FileAccess.UNKNOWN
    return UserFile(module, imports, digests, access, fresh)


def note_imports(paths: set[str]) -> None:
    """Count these files' modules, whose names were worked out as code ran, among its imports."""
    if not paths:  # spares a pass over every loaded module
        return
    with _loading:
        modules = list(sys.modules.items())
        found = {
            n: f for n, m in modules if (f := getattr(m, "__dict__", {}).get("__file__")) in paths
        }
        for file in _loaded.values():
            if file.access is FileAccess.UNKNOWN:
                file.imports.update(found)
                file.fresh.update(found)


def _declared_files(module: ModuleType) -> list[str]:
    declared = vars(module).get("INPUT_FILES", [])
    declared = [declared] if isinstance(declared, str | os.PathLike) else declared
    return [os.path.normpath(Path(module.__file__ or "").parent / name) for name in declared]


def _prefer(folder: str) -> None:
    """Make the modules in this folder win over those of the same name beside other plugins."""
    if _Neighbours not in sys.meta_path:
        sys.meta_path.append(_Neighbours)
    if _Neighbours.folders[:1] == [folder]:
        return
    _Neighbours.folders = [folder, *(other for other in _Neighbours.folders if other != folder)]
    for file in _loaded.values():
        _unload(
            name
            for name, place in file.imports.items()
            if not Path(place).is_relative_to(folder)
            and PathFinder.find_spec(name.partition(".")[0], [folder])
        )


def _forget(paths: list[str]) -> None:
    for path in paths:
        _unload(_loaded.pop(path).imports)


def _unload(names: Iterable[str]) -> None:
    for name in names:
        if cached := getattr(sys.modules.pop(name, None), "__cached__", None):
            with suppress(OSError):
                Path(cached).unlink()


def _own_modules(names: set[str]) -> dict[str, str]:
    """Return the files of the user's modules among these, and of those that they import."""
    found: dict[str, str] = {}
    waiting, seen = list(names), set(names)
    while waiting:
        spec = _locate(name := waiting.pop())
        if spec and spec.origin and _is_users(spec):
            found[name] = os.path.normpath(Path(spec.origin).absolute())
            more = set(_imported_by(spec.origin, spec.parent or "")) - seen
            waiting += more
            seen |= more
    return found


def _locate(name: str) -> ModuleSpec | None:
    """Find a module without running it or the packages above it."""
    package = name.rpartition(".")[0]
    with suppress(ValueError, ImportError, AttributeError, KeyError):
        if name in sys.modules or not package:
            return find_spec(name)
        if (above := _locate(package)) and above.submodule_search_locations:
            return PathFinder.find_spec(name, list(above.submodule_search_locations))
    return None


def _is_users(spec: ModuleSpec) -> bool:
    path = Path(spec.origin or "")
    ours = spec.name.partition(".")[0] in _OURS
    return not ours and is_users_file(str(path)) and path.is_file()


@lru_cache(maxsize=8192)
def is_our_file(name: str) -> bool:
    return any(Path(name).is_relative_to(Path(__file__).parents[2] / own) for own in _OURS)


@lru_cache(maxsize=8192)
def is_users_file(name: str) -> bool:
    """Return whether source code, in a file or a notebook's cell, belongs to no library."""
    return not (
        {"site-packages", "dist-packages"} & set(Path(name).parts)
        or Path(name).is_relative_to(sysconfig.get_path("stdlib"))
        or is_our_file(name)
        or name.startswith(("<frozen", "<string>"))
    )


def _imported_by(path: str, package: str) -> Iterator[str]:
    """Yield each name that a file's import statements may load, those inside functions too."""
    with suppress(SyntaxError, ValueError):  # it is compiled, or importing it will say so
        for node in ast.walk(ast.parse(read_bytes(Path(path)))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                above = package.rsplit(".", node.level - 1)[0] if getattr(node, "level", 0) else ""  # type: ignore[union-attr]
                for alias in node.names:
                    parts = [*filter(None, [above, getattr(node, "module", ""), alias.name])]
                    yield from _with_packages(".".join(parts))
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORT_CALLS):
                for name in (n for n in node.args[:1] if isinstance(n, ast.Constant)):
                    yield from _with_packages(str(name.value))


def _with_packages(name: str) -> list[str]:
    return list(accumulate(name.split("."), "{}.{}".format))
