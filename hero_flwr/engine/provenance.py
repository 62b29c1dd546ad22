"""What a run's results rest on beside its settings and data: the user's code and files, and the library's commit."""

import hashlib
import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup, user_code
from hero_flwr.config import Config
from hero_flwr.config.reading import flatten
from hero_flwr.errors import InputError
from hero_flwr.methods import Method
from hero_flwr.user_code import Code
from hero_flwr.user_code.finding import extends_the_path_late, is_local

COPIES = "code"
"""The folder of a run that holds a copy of the user's files."""
_SECTIONS = ("method", "model", "dataset")
_INPUTS = ("model.weights.", "method.anchors")
"""The settings that name a file of numbers."""


@dataclass(frozen=True)
class Provenance:
    code: Code = field(default_factory=Code)
    digests: Mapping[str, str] = field(default_factory=dict)
    """Of all that the user brought, by section: `method`, `model` and `dataset`."""
    inputs: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The path and the digest of each file of numbers, by its setting."""

    def pinned(self) -> AbstractContextManager[None]:
        return user_code.pinned(self.code)

    def cautions(self) -> list[str]:
        return [
            f"A function in {path} changes sys.path, so edits to what it then imports cannot be noticed. Move that "
            "line to the top of the file."
            for path, text in self.code.texts.items()
            if extends_the_path_late(text)
        ]

    def record(self) -> dict[str, Any]:
        """As run.json has it, under `code`."""
        inputs = {key: digest for key, (_, digest) in self.inputs.items()}
        return {"digests": dict(self.digests), "files": self.code.digests, "inputs": inputs}

    def changes(self, then: Mapping[str, Any] | None, shared_only: bool = False) -> list[str]:
        """Since `then`, an earlier record. `shared_only` overlooks the files that one of the two lacks."""
        if then is None:
            return []
        paths, now = {name: path for path, name in self.code.names.items()}, self.code.digests
        found = [f"{paths[name]} has changed" for name in now if then["files"].get(name, now[name]) != now[name]]
        if not found and not shared_only:  # an edited import explains the files that came or went with it
            found += [f"{paths[name]} was not part of the run" for name in now if name not in then["files"]]
            found += [f"{name} is missing, or no longer imported" for name in then["files"] if name not in now]
        modules = [root for root, held in self.code.objects.items() if getattr(held.value, "is_module", False)]
        seeded = {f"{self.code.roots[root]} has changed" for root in modules}
        hint = ". Its initial weights count, so seed torch before you create it, or pass a function that makes it"
        return [text + hint * (text in seeded) for text in found] + [
            f"{path} ({key}) has changed"
            for key, (path, digest) in self.inputs.items()
            if then["inputs"].get(key, digest) != digest
        ]


def capture(config: Config, inputs: bool = True) -> Provenance:
    """Read what the settings name. A file that only a deployment's sites have is left out.

    `inputs=False` spares reading the files of numbers, which may be large.
    """
    code, digests = Code(), {}
    numbers: dict[str, tuple[str, str]] = {}
    for section in _SECTIONS:
        keys = flatten({section: getattr(config, section).model_dump(mode="json")})
        if section == "method":
            keys |= {"mods": config.mods, "eval.metrics": config.eval.metrics}
            keys |= flatten({"codec": config.codec.model_dump()}) if config.codec.is_on else {}
        roots = list(dict.fromkeys(_roots(keys)))
        for root in roots:
            code |= user_code.code_of(root)
        own = {
            key: (value, file_digest(Path(value)))
            for key, value in keys.items()
            if inputs and key.startswith(_INPUTS) and isinstance(value, str) and Path(value).is_file()
        }
        if roots or own:
            digests[section] = files.digest([code.digest(roots), [digest for _, digest in own.values()]])
        numbers |= own
    return Provenance(code, digests, numbers)


def _roots(keys: Mapping[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        names_code = key.endswith(".name") or key.startswith(
            ("model.clients.", "model.auxiliary", "mods", "eval.", "codec.")
        )
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and ":" in item and item.rpartition(":")[2].isidentifier():
                yield from _roots_of(item, names_code)


def _roots_of(reference: str, names_code: bool) -> Iterator[str]:
    """Another setting may only look like a reference, so it is never imported, and counts only if it is local."""
    root, found = lookup.root(reference), None
    if names_code:
        with suppress(InputError):  # whatever needs the object will say so
            found = lookup.load(reference)  # its file may extend sys.path, and so lead to more files
    path = user_code.code_of(root).roots.get(root)
    if path and (names_code or root.endswith(".py") or is_local(path)):
        yield root
    for half in (found.strategy, found.client) if isinstance(found, Method) else ():
        yield from _roots_of(half, True) if isinstance(half, str) else ()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def save_copy(code: Code, folder: Path) -> None:
    """The files under their names, and an index of where they were and of how they import each other."""
    names = code.names
    for path, name in names.items():
        files.write_bytes(folder / COPIES / name, code.texts[path])
    if names:
        index = {
            "paths": {name: str(path) for path, name in names.items()},
            "roots": {root: names[path] for root, path in code.roots.items()},
            "modules": {module: names[path] for module, path in code.modules.items()},
            "imports": {names[path]: sorted(map(names.__getitem__, code.imports[path])) for path in names},
        }
        files.write_json(folder / COPIES / "index.json", index, indent=2)


def read_copy(folder: Path, record: Mapping[str, Any] | None) -> Code:
    """Empty unless the copy is whole and is the code of `record`. The user's files then stand in for it."""
    with suppress(InputError, OSError, KeyError, TypeError, AttributeError):
        index = files.read(folder / COPIES / "index.json")
        paths = {name: Path(path) for name, path in index["paths"].items()}
        code = Code(
            {root: paths[name] for root, name in index["roots"].items()},
            {path: (folder / COPIES / name).read_bytes() for name, path in paths.items()},
            {module: paths[name] for module, name in index["modules"].items()},
            {path: frozenset(map(paths.__getitem__, index["imports"][name])) for name, path in paths.items()},
        )
        if record and code.digests == record["files"]:
            return _with_objects(code)
    return Code()


def _with_objects(copy: Code) -> Code:
    """A copy holds only an object's digest, so the object itself takes its place, if this process has it."""
    held = [root for root in copy.roots if root.startswith((user_code.OBJECT, user_code.MAIN))]
    code = replace(copy, roots={root: path for root, path in copy.roots.items() if root not in held})
    for root in held:
        code |= user_code.recalled(root, copy.digests[copy.names[copy.roots[root]]])
    return code


@cache
def library_commit() -> str | None:
    """From the library's checkout, with `-dirty` if its code has edits; else from an installation by git URL."""
    package = Path(__file__).resolve().parents[1]

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "--no-optional-locks", *arguments], cwd=package.parent, text=True)

    with suppress(OSError, subprocess.SubprocessError):
        if (package.parent / ".git").exists():
            return git("rev-parse", "HEAD").strip() + "-dirty" * bool(git("status", "--porcelain", package.name))
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("hero-flwr").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None
