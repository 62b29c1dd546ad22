"""From a file or a module's name to the local files that it imports. Nothing is run."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from hero_flwr.errors import InputError
from hero_flwr.user_code.sources import Code, syntax

_LIBRARY = Path(__file__).resolve().parents[1]
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_DEPENDENCIES = ("flwr", "torch", "torchvision")
"""A run records their versions, and survives their upgrades."""
_REFERENCE = re.compile(r"(?P<module>[^\n:]{1,400}\.py|[\w.]{1,200}):[^\W\d]\w*")


def is_local(path: Path) -> bool:
    """Whether the file belongs neither to Python, nor to an installed package, nor to this library."""
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (installed or path.is_relative_to(_STANDARD) or path.is_relative_to(_LIBRARY))


def is_local_module(name: str) -> bool:
    finder = _Finder(sys.path, "")
    return finder.named(name) is not None


def gather(root: str, search: Sequence[str], near: Sequence[str] = ()) -> Code:
    """The code behind `root`, an absolute `file.py` or a module's name. It is empty if there is no such source.

    A package that is named is the user's even if it is installed. Of what it imports, only local files are.
    A module in a folder of `near` beats a local one of its name elsewhere, as a script's neighbours do.
    """
    package = "" if root.endswith(".py") else root.partition(".")[0]
    finder = _Finder(search, "" if package in _DEPENDENCIES else package, near)
    first = finder.named(root)
    if first is None:
        return Code()
    roots, texts, imports, pending = {root: first}, {}, {}, [first]
    while pending:
        path = pending.pop(0)
        if path in texts:
            continue
        try:
            texts[path] = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
        module = next((name for name, file in finder.modules.items() if file == path), "")
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        found = finder.chain(package)
        for name in _mentions(texts[path], package):
            if not name.endswith(".py"):
                found += finder.chain(name)
            elif file := finder.named(name):
                found.append(roots.setdefault(str(file), file))
        imports[path] = frozenset(found)
        pending += found
    return Code(roots, texts, finder.modules, imports)


def extends_the_path_late(text: bytes) -> bool:
    """Whether a function touches `sys.path`. What it then imports cannot be found before it runs."""
    functions = (node for node in ast.walk(syntax(text) or ast.Pass()) if isinstance(node, ast.FunctionDef))
    calls = (node for function in functions for node in ast.walk(function) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func).startswith("sys.path.") for call in calls)


def has_relative_import(text: bytes) -> bool:
    return any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(syntax(text) or ast.Pass()))


class _Finder:
    def __init__(self, search: Sequence[str], package: str, near: Sequence[str] = ()) -> None:
        self.modules: dict[str, Path] = {}
        self._search, self._package, self._near = list(search), package, list(near)
        self._specs: dict[str, ModuleSpec | None] = {}

    def named(self, root: str) -> Path | None:
        if root.endswith(".py"):
            path = Path(root).expanduser().resolve()
            return path if path.is_file() else None
        self.chain(root)
        return self.modules.get(root)

    def chain(self, name: str) -> list[Path]:
        """The user's files that `import name` runs: its packages, and the module."""
        parts, search = name.split("."), None
        names = [".".join(parts[: depth + 1]) for depth in range(len(parts))] if all(parts) else []
        for module in names:
            if module not in self._specs:
                self._specs[module] = self._top(module) if search is None else _spec_in(parts, module, search)
            spec = self._specs[module]
            if spec is None:
                break
            if spec.has_location:
                path = Path(str(spec.origin)).resolve()
                if path.is_relative_to(_LIBRARY) or not (parts[0] == self._package or is_local(path)):
                    break
                if path.suffix == ".py":
                    self.modules[module] = path
            if not (search := list(spec.submodule_search_locations or ())):
                break
        return [self.modules[module] for module in names if module in self.modules]

    def _top(self, name: str) -> ModuleSpec | None:
        if name in ("hero_flwr", "__main__", *sys.builtin_module_names):
            return None
        if spec := PathFinder.find_spec(name, self._search):
            is_users = spec.has_location and is_local(Path(str(spec.origin)).resolve())
            nearer = PathFinder.find_spec(name, self._near) if is_users else None
            return nearer if nearer and nearer.has_location else spec
        others = (finder for finder in sys.meta_path if finder is not PathFinder)  # as of editable installs
        return next(filter(None, (finder.find_spec(name, None) for finder in others)), None)


def _spec_in(parts: Sequence[str], module: str, search: list[str]) -> ModuleSpec | None:
    """By its last name alone, since the spec of a namespace package would look for its parent among the imported."""
    spec = PathFinder.find_spec(parts[module.count(".")], search)
    if spec and not spec.has_location:
        spec.submodule_search_locations = [str(Path(folder, spec.name)) for folder in search]
    return spec


@lru_cache(maxsize=1024)
def _mentions(text: bytes, package: str) -> list[str]:
    """The modules that the text imports anywhere, and the modules and files that it names in a string."""

    def absolute(name: str, level: int) -> str:
        parts = package.split(".")
        return ".".join(filter(None, [*parts[: len(parts) + 1 - level], name])) if level else name

    def of(node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                yield from (f"{absolute(node.module or '', node.level)}.{alias.name}" for alias in node.names)
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ):
                yield absolute(name.lstrip("."), len(name) - len(name.lstrip(".")))
            case ast.Constant(str(value)) if reference := _REFERENCE.fullmatch(value):
                yield reference["module"]

    tree = syntax(text)
    return sorted({name for node in (ast.walk(tree) if tree else ()) for name in of(node)})
