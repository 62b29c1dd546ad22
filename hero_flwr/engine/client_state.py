"""A client's state between messages: immutable, numbered versions in files.

Version n is `n.json`, which names one safetensors file for each entry. An entry that has not changed keeps
its older file. Version 0 is the empty state and has no file.
"""

import re
from collections.abc import Iterable, Iterator, MutableMapping
from pathlib import Path
from typing import Any

from hero_flwr import files, trees
from hero_flwr.errors import RunError


def state_folder(root: Path, experiment: str, client: int) -> Path:
    return root / experiment / f"client-{client}"


class ClientState(MutableMapping[str, Any]):
    """Entries are read on first use. Changes in place count, as in any dict."""

    def __init__(self, folder: Path, version: int) -> None:
        self._folder, self._version = folder, version
        self._saved = _manifest(folder, version)
        self._names = dict.fromkeys(self._saved)
        self._values: dict[str, Any] = {}
        self._raw: dict[str, bytes] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._values:
            path = _existing(self._folder / self._saved[name])
            self._raw[name] = path.read_bytes()
            self._values[name] = trees.loads(self._raw[name], path)
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise RunError(f"a key of `state` must be text, not {name!r}")
        self._names[name], self._values[name] = None, value

    def __delitem__(self, name: str) -> None:
        del self._names[name]
        self._values.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def save(self, version: int) -> int:
        """Write `version` if anything has changed. Returns the version that now holds this state."""
        entries = {}
        for number, name in enumerate(self._names):
            content = trees.dumps(self._values[name]) if name in self._values else None
            if content is None or content == self._raw.get(name):
                entries[name] = self._saved[name]
            else:
                entries[name] = f"{version}-{number}.safetensors"
                files.write_bytes(self._folder / entries[name], content)
        if entries == self._saved:
            return self._version
        files.write_json(self._folder / f"{version}.json", {"entries": entries})
        return version


def prune(folder: Path, needed: Iterable[int], below: float) -> None:
    """Delete the files that no `needed` version uses. Versions from `below` up may belong to a later message."""
    used = {name for version in needed for name in (f"{version}.json", *_manifest(folder, version).values())}
    for path in folder.iterdir() if folder.is_dir() else ():
        number = re.match(r"\.?(\d+)[-.]", path.name)
        if number and int(number[1]) < below and path.name not in used:
            path.unlink(missing_ok=True)


def _manifest(folder: Path, version: int) -> dict[str, str]:
    return files.read(_existing(folder / f"{version}.json"))["entries"] if version else {}


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise RunError(f"its saved state {path} is missing. Restore that folder, or start a new run")
    return path
