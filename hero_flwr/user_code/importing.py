"""Importing a user's files from text that has been read, so that what runs is what a digest describes.

Python would keep a module that has since been edited, and trust a .pyc file after an edit within the same second.
"""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from hero_flwr.errors import HeroWarning
from hero_flwr.user_code import import_times
from hero_flwr.user_code.finding import gather, is_local_module
from hero_flwr.user_code.sources import Code, syntax_digest

OBJECT = "object:"
"""How a setting starts that names a Python object."""
MAIN = "__main__:"
MOST_RECALLED = 64
_FILE_MODULE = "hero_user_"
_recent: dict[tuple[str, str], Any] = {}
"""The objects of this process's last runs, by name and digest, so that those runs can be exported."""
_pins: list[Code] = []
_folders: list[str] = []
"""What this module has added to `sys.path`, so that a file can import its neighbours."""
_added: dict[str, list[str]] = {}
"""What the users' files have added to `sys.path`: by root while it is imported, and under "" while it runs."""
_files: dict[str, ModuleType] = {}
"""The module that was last imported from a file, by the file's name."""
_gathered: dict[str, tuple[object, Code]] = {}


def code_of(root: str) -> Code:
    """The code that importing `root` runs now: a pinned one, or else what is on disk."""
    for code in reversed(_pins):
        if root in code.roots:
            return code
    if root.startswith(OBJECT):
        return Code()
    if root.startswith(MAIN):
        value = getattr(sys.modules["__main__"], root.removeprefix(MAIN), None)
        return Code() if value is None else code_of_object(root, value)
    is_file, own = root.endswith(".py"), _added.get(root, [])
    others = {*_folders, *(entry for entries in _added.values() for entry in entries)}
    near = [*own, str(Path(root).parent)] if is_file else own
    search = [*(entry for entry in sys.path if entry not in others), *near, *([] if is_file else _folders)]
    then, code = _gathered.get(root, (None, Code()))
    if not code.texts or then != (search, _on_disk(code)):
        importlib.invalidate_caches()
        code = gather(root, search, near)
        _gathered[root] = ((search, _on_disk(code)), code)
    return code


def code_of_object(reference: str, value: Any) -> Code:
    """The object as it is now, with the local files that its functions import when they are called."""
    from hero_flwr.user_code.objects import Held

    held = Held(reference.partition(":")[2], value)
    code = Code()
    for module in held.imports:
        if is_local_module(module):
            code |= code_of(module)
    path, text = Path(f"{held.name} (object).py"), held.text()
    _recent[reference, syntax_digest(text)] = _recent.pop((reference, syntax_digest(text)), None) or value
    while len(_recent) > MOST_RECALLED:
        del _recent[next(iter(_recent))]
    return Code({reference: path}, {path: text}, {}, {path: frozenset(code.roots.values())}, {reference: held}) | code


def recalled(reference: str, digest: str) -> Code:
    """The object that a stored run had, if this process still has it. The result is empty if not."""
    if reference in (code := code_of(reference)).objects or (reference, digest) not in _recent:
        return code
    return code_of_object(reference, _recent[reference, digest])


def held_class(path: str) -> type | None:
    """A class that came with a pinned object, by `module:name`. A worker has no module in which to find it."""
    found = (held.classes.get(path) for code in reversed(_pins) for held in code.objects.values())
    return next(filter(None, found), None)


def _on_disk(code: Code) -> object:
    """The files' text, and their folders' times, which change when a module is added."""
    try:
        return [(path.read_bytes(), path.parent.stat().st_mtime_ns) for path in code.texts]
    except OSError:
        return None


@contextmanager
def pinned(code: Code) -> Iterator[None]:
    """Inside, these files are imported from `code`, whatever happens to them on disk."""
    finder, before = _Finder(code), {*sys.path}
    _pins.append(code)
    sys.meta_path.insert(0, finder)
    try:
        _drop_stale(code)
        yield
    finally:
        sys.meta_path.remove(finder)
        _pins.remove(code)
        if code.texts:
            known = before.union(_folders, *_added.values())
            _added.setdefault("", []).extend(entry for entry in sys.path if entry not in known)


def imported(root: str) -> ModuleType | None:
    """The module of an absolute `file.py` or of a module's name. None if there is no such file."""
    if not root.endswith(".py") and Path(root.partition(".")[0], "__init__.py").is_file():
        _add_folder(str(Path.cwd()))
    code = code_of(root)
    try:
        module = _import(root, code)
    except Exception:
        if code_of(root).stamps == code.stamps:
            raise
    # A file that extends sys.path leads to more files, for which another's modules may have stood in.
    return module if code_of(root).stamps == code.stamps else _import(root, code_of(root))


def _import(root: str, code: Code) -> ModuleType | None:
    """The file sees no folder that another user's file has added, so that what it adds itself can be told."""
    hidden = [entry for entry in sys.path if any(entry in entries for entries in _added.values())]
    sys.path[:] = before = [entry for entry in sys.path if entry not in hidden]
    with pinned(code):
        try:
            if not root.endswith(".py"):
                return importlib.import_module(root)
            return _import_file(code, code.roots[root]) if root in code.roots else None
        finally:
            if new := [entry for entry in sys.path if entry not in before and entry not in _folders]:
                _added[root] = list(dict.fromkeys(new))
            sys.path.extend(entry for entry in hidden if entry not in sys.path)


def forget(code: Code, only_ours: bool = False) -> None:
    """Make the next import run these files again, as a new process would. `only_ours` spares the program's imports."""
    for name in [*code.modules, *(_FILE_MODULE + stamp for stamp in code.stamps.values())]:
        if not only_ours or isinstance(getattr(sys.modules.get(name), "__loader__", None), _Loader):
            _drop(name)


def name_of(module: str) -> str:
    """A name of an imported module that is the same in every process, and that `module_named` takes."""
    is_file = module.startswith(_FILE_MODULE) and module in sys.modules
    return Path(str(sys.modules[module].__file__)).name if is_file else module


def module_named(name: str) -> ModuleType | None:
    """Only a module that has been imported already, since the name may come from a message or a file."""
    return _files.get(name) or sys.modules.get(name)


def _add_folder(folder: str) -> None:
    if folder in _folders or folder not in sys.path:
        _folders[:] = [folder, *(other for other in _folders if other != folder)]
        sys.path[:] = [*(entry for entry in sys.path if entry not in _folders), *_folders]


def _import_file(code: Code, path: Path) -> ModuleType:
    _add_folder(str(path.parent))
    name = _FILE_MODULE + code.stamps[path]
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
            if not isinstance(getattr(sys.modules[name], "__loader__", None), _Loader):
                text = f"{path} may have changed since your program imported {name}, so the run reads it again."
                warnings.warn(
                    f"{text} Values that you have set on that module are not used.", HeroWarning, stacklevel=1
                )
            _drop(name)


def _is_current(module: ModuleType, path: Path, code: Code) -> bool:
    """A module that the user's program imported is kept if none of its files has changed since then."""
    loader = getattr(module, "__loader__", None)
    if isinstance(loader, _Loader):
        return loader.stamp == code.stamps[path]
    began = import_times.not_before(module.__name__)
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
