"""Importing a user's files from text that has been read, so that what runs is what a digest describes.

Python would keep a module that has since been edited, and trust a .pyc file after an edit within the same second.
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from hero_flwr.user_code.finding import gather
from hero_flwr.user_code.sources import Code

_FILE_MODULE = "hero_user_"
_pins: list[Code] = []
_folders: list[str] = []
"""What this module has added to `sys.path`, so that a file can import its neighbours."""
_files: dict[str, ModuleType] = {}
"""The module that was last imported from a file, by the file's name."""
_gathered: dict[str, tuple[object, Code]] = {}


def code_of(root: str) -> Code:
    """The code that importing `root` runs now: a pinned one, or else what is on disk."""
    for code in reversed(_pins):
        if root in code.roots:
            return code
    search = [entry for entry in sys.path if entry not in _folders]
    search += [str(Path(root).parent)] if root.endswith(".py") else _folders
    then, code = _gathered.get(root, (None, Code()))
    if not code.texts or then != (search, _on_disk(code)):
        importlib.invalidate_caches()
        code = gather(root, search)
        _gathered[root] = ((search, _on_disk(code)), code)
    return code


def _on_disk(code: Code) -> object:
    """The files' text, and their folders' times, which change when a module is added."""
    try:
        return [(path.read_bytes(), path.parent.stat().st_mtime_ns) for path in code.texts]
    except OSError:
        return None


@contextmanager
def pinned(code: Code) -> Iterator[None]:
    """Inside, these files are imported from `code`, whatever happens to them on disk."""
    finder = _Finder(code)
    _pins.append(code)
    sys.meta_path.insert(0, finder)
    try:
        _drop_stale(code)
        yield
    finally:
        sys.meta_path.remove(finder)
        _pins.remove(code)


def imported(root: str) -> ModuleType | None:
    """The module of an absolute `file.py` or of a module's name. None if there is no such file."""
    code = code_of(root)
    with pinned(code):
        if not root.endswith(".py"):
            return importlib.import_module(root)
        return _import_file(code, code.roots[root]) if root in code.roots else None


def forget(code: Code) -> None:
    """Make the next import run these files again, as a new process would."""
    for name in [*code.modules, *(_FILE_MODULE + stamp for stamp in code.stamps.values())]:
        _drop(name)


def name_of(module: str) -> str:
    """A name of an imported module that is the same in every process, and that `module_named` takes."""
    return Path(str(sys.modules[module].__file__)).name if module.startswith(_FILE_MODULE) else module


def module_named(name: str) -> ModuleType | None:
    """Only a module that has been imported already, since the name may come from a message or a file."""
    return _files.get(name) or sys.modules.get(name)


def _import_file(code: Code, path: Path) -> ModuleType:
    folder, name = str(path.parent), _FILE_MODULE + code.stamps[path]
    if folder in _folders or folder not in sys.path:
        _folders[:] = [folder, *(other for other in _folders if other != folder)]
        sys.path[:] = [*(entry for entry in sys.path if entry not in _folders), *_folders]
    if name not in sys.modules:
        spec = _spec(code, name, path)
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    _files[path.name] = sys.modules[name]
    return sys.modules[name]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: Path, code: Code) -> None:
        super().__init__(name, str(path))
        self.text, self.stamp = code.texts[path], code.stamps[path]

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)


class _Finder(MetaPathFinder):
    def __init__(self, code: Code) -> None:
        self._code = code

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return _spec(self._code, name, self._code.modules[name]) if name in self._code.modules else None


def _spec(code: Code, name: str, path: Path) -> ModuleSpec:
    spec = importlib.util.spec_from_file_location(name, path, loader=_Loader(name, path, code))
    assert spec
    return spec


def _drop_stale(code: Code) -> None:
    for name, path in code.modules.items():
        if name in sys.modules and not _is_current(sys.modules[name], path, code):
            _drop(name)


def _is_current(module: ModuleType, path: Path, code: Code) -> bool:
    """A module that the user's program imported is kept if none of its files has changed since the program began."""
    loader = getattr(module, "__loader__", None)
    if isinstance(loader, _Loader):
        return loader.stamp == code.stamps[path]
    import psutil

    began = psutil.Process().create_time()
    return Path(getattr(module, "__file__", None) or "").resolve() == path and all(
        file.is_file() and file.stat().st_ctime < began and file.read_bytes() == code.texts[file]
        for file in code.reach([path])
    )


def _drop(name: str) -> None:
    for other in [other for other in sys.modules if other == name or other.startswith(f"{name}.")]:
        del sys.modules[other]
    package, _, last = name.rpartition(".")
    if package in sys.modules:
        vars(sys.modules[package]).pop(last, None)
