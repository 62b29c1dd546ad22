"""The text of some source files as it was at one moment, and digests of it that ignore comments and formatting."""

import ast
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from hero_flwr import files
from hero_flwr.errors import InputError

if TYPE_CHECKING:
    from hero_flwr.user_code.objects import Held


@dataclass(frozen=True, eq=False)
class Code:
    roots: Mapping[str, Path] = field(default_factory=dict)
    """The files that were named, by what stands before the colon in `file.py:object` or `module:object`."""
    texts: Mapping[Path, bytes] = field(default_factory=dict)
    modules: Mapping[str, Path] = field(default_factory=dict)
    """The files that are imported by name."""
    imports: Mapping[Path, frozenset[Path]] = field(default_factory=dict)
    objects: Mapping[str, "Held"] = field(default_factory=dict)
    """The roots that are Python objects. Each has a made-up file in `texts`, which holds its digest."""

    def __or__(self, other: "Code") -> "Code":
        for name in self.modules.keys() & other.modules.keys():
            if self.modules[name] != other.modules[name]:
                raise InputError(
                    f"{self.modules[name]} and {other.modules[name]} are both imported as {name}, and one run can "
                    "have only one module of a name. Rename one of them."
                )
        return Code(
            {**self.roots, **other.roots},
            {**self.texts, **other.texts},
            {**self.modules, **other.modules},
            {**self.imports, **other.imports},
            {**self.objects, **other.objects},
        )

    def reach(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and all that they import, directly or not."""
        found, pending = set(), list(paths)
        while pending:
            if (path := pending.pop()) not in found:
                found.add(path)
                pending.extend(self.imports[path])
        return found

    @cached_property
    def names(self) -> dict[Path, str]:
        """A distinct name for each file, which stays the same when the user's folder moves."""
        dotted = {path: name.split(".") for name, path in self.modules.items()}
        names: dict[Path, str] = {}
        for path in self.texts:
            depth = len(dotted.get(path, [""])) + (path.name == "__init__.py")
            name, taken = "/".join(path.parts[-depth:]), set(names.values())
            names[path] = next(n for n in (name, *(f"{k}/{name}" for k in range(2, len(taken) + 2))) if n not in taken)
        return names

    @cached_property
    def digests(self) -> dict[str, str]:
        """By each file's name."""
        return {name: syntax_digest(self.texts[path]) for path, name in self.names.items()}

    def digest(self, roots: Iterable[str]) -> str:
        """Of these roots and what they import."""
        reached = self.reach(self.roots[root] for root in roots)
        return files.digest(sorted((path.name, syntax_digest(self.texts[path])) for path in reached))

    @cached_property
    def stamps(self) -> dict[Path, str]:
        """For each file, a hash that changes with any byte or place of it or of what it imports."""
        own = {path: hashlib.sha256(bytes(path) + text).hexdigest() for path, text in self.texts.items()}
        return {path: files.digest(sorted(own[other] for other in self.reach([path]))) for path in own}


@lru_cache(maxsize=1024)
def syntax(text: bytes) -> ast.Module | None:
    """None for a file that does not compile. Importing it will say why."""
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


@lru_cache(maxsize=1024)
def syntax_digest(text: bytes) -> str:
    """Comments, docstrings, layout and the kind of quotes do not count.

    Empty fields are left out, since each version of Python adds some to its syntax tree.
    """
    tree = syntax(text)
    if tree is None:
        return hashlib.sha256(text).hexdigest()[:16]
    words: list[str] = []
    pending: list[object] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.AST):
            fields = {name: _meaning(value) for name, value in ast.iter_fields(node) if name != "kind"}
            fields = {name: value for name, value in fields.items() if value is not None and value != []}
            words.append(f"{type(node).__name__}({','.join(fields)})")
            pending.extend(fields.values())
        elif isinstance(node, list):
            words.append(f"[{len(node)}]")
            pending.extend(node)
        else:
            words.append(ascii(node))
    return files.digest(words)


def _meaning(value: object) -> object:
    """Without the statements that do nothing: `pass`, `...` and docstrings."""
    if not isinstance(value, list):
        return value
    return [
        item
        for item in value
        if not isinstance(item, ast.Pass) and not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))
    ]
