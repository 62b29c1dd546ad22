"""A client's state between messages: immutable, numbered versions in files.

Version n is `n.json`, which names one safetensors file for each entry. An entry that has not changed keeps
its older file. `n.json` has each file's checksum, and a mark that ties it to its run, client and version.
Version 0 is the empty state and has no file.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hero_flwr import files, integrity, trees
from hero_flwr.engine.client.cache import Cache
from hero_flwr.errors import RunError


def state_folder(root: Path, experiment: str, client: int) -> Path:
    return root / experiment / f"client-{client}"


class ClientState(MutableMapping[str, Any]):
    """Entries are read on first use. Changes in place count, as in any dict.

    `cache` holds the bytes of files, under their checksums. Values are always built anew from those.
    """

    def __init__(self, folder: Path, version: int, cache: Cache | None = None) -> None:
        self._folder, self._version, self._cache = folder, version, cache or Cache()
        self._saved, self._checksums = _manifest(folder, version)
        self._written = self._saved
        self._names = dict.fromkeys(self._saved)
        self._values: dict[str, Any] = {}
        self._raw: dict[str, bytes] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._values:
            path = self._folder / self._saved[name]
            checksum = self._checksums.get(path.name)
            held, content = self._cache.get((self._folder, name)) or (None, b"")
            if checksum is None or held != (path.name, checksum):
                content = _content(path, self._checksums)
                self._hold(name, path.name, checksum, content)
            self._raw[name], self._values[name] = content, trees.loads(content, path, verified=checksum is not None)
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

    def sizes(self) -> dict[str, int]:
        """The bytes of each entry's arrays and names, as they were loaded or last saved."""
        sizes = {}
        for name, file in self._written.items():
            with (self._folder / file).open("rb") as stored:  # safetensors: a length, a header, then the arrays
                header = 8 + int.from_bytes(stored.read(8), "little")
                sizes[name] = stored.seek(0, os.SEEK_END) - header
        return sizes

    def _hold(self, name: str, file: str, checksum: int | None, content: bytes) -> None:
        self._cache.put((self._folder, name), ((file, checksum), content), len(content))

    def save(self, version: int, durable: bool = True) -> int:
        """Write `version` if anything has changed. Returns the version that now holds this state.

        Unless it is `durable`, no checkpoint may name it before `sync` has been called.
        """
        entries, checksums = {}, dict(self._checksums)
        for number, name in enumerate(self._names):
            content = trees.dumps(self._values[name], f"state[{name!r}]") if name in self._values else None
            if content is None or content == self._raw.get(name):
                entries[name] = self._saved[name]
            else:
                entries[name] = f"{version}-{number}.safetensors"
                checksums[entries[name]] = zlib.crc32(content)
                files.write_bytes(self._folder / entries[name], content, durable)
                self._hold(name, entries[name], checksums[entries[name]], content)
        self._written = entries
        if entries == self._saved:
            return self._version
        path = self._folder / f"{version}.json"
        manifest = {"entries": entries, "checksums": {file: checksums.get(file) for file in entries.values()}}
        files.write_json(path, manifest | {"mark": _mark(path, manifest)}, durable=durable)
        return version


def sync(root: Path, experiment: str, client: int, version: int) -> None:
    """Wait until the files that `version` added are on the disk. Some may already have been replaced and pruned."""
    for path in state_folder(root, experiment, client).glob(f"{version}[-.]*"):
        with suppress(FileNotFoundError):
            files.sync(path)


def prune(folder: Path, needed: Iterable[int], below: float) -> None:
    """Delete the files that no `needed` version uses. Versions from `below` up may belong to a later message."""
    used = {name for version in needed for name in (f"{version}.json", *_manifest(folder, version)[0].values())}
    for path in folder.iterdir() if folder.is_dir() else ():
        number = re.match(r"\.?(\d+)[-.]", path.name)
        if number and int(number[1]) < below and path.name not in used:
            path.unlink(missing_ok=True)


def require_intact(folder: Path, version: int) -> None:
    entries, checksums = _manifest(folder, version)
    for name in entries.values():
        _content(folder / name, checksums)


def _manifest(folder: Path, version: int) -> tuple[dict[str, str], dict[str, int | None]]:
    """The file of each entry, and each file's checksum. Older state has no checksums."""
    if not version:
        return {}, {}
    path = _existing(folder / f"{version}.json")
    manifest = files.read(path)
    mark = manifest.pop("mark", None)
    if manifest.keys() != {"entries"} and mark != _mark(path, manifest):
        raise integrity.damaged(path, "has been edited, or is another client's")
    return manifest["entries"], manifest.get("checksums", {})


def _mark(path: Path, manifest: Mapping[str, Any]) -> str:
    return files.digest([path.parts[-3:], manifest])


def _content(path: Path, checksums: Mapping[str, int | None]) -> bytes:
    content = _existing(path).read_bytes()
    if checksums.get(path.name) not in (None, zlib.crc32(content)):
        raise integrity.damaged(path, "is damaged, or is another client's")
    return content


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise RunError(f"its saved state {path} is missing. Restore that folder, or start a new run").shareable()
    return path
