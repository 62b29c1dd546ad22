"""The files of a large dataset, listed once. Archives are unpacked only for what lies nowhere else."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from hero_flwr.datasets.base import Source
from hero_flwr.datasets.io.archives import ARCHIVES, unpacked, walk_names
from hero_flwr.datasets.io.images import ENDINGS
from hero_flwr.errors import InputError

IMAGE = f"[^/]+(?:{'|'.join(map(re.escape, ENDINGS))})"
"""The pattern of an image's name."""

Key = tuple[str, ...]


class FileIndex:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._loose = list(walk_names(source.path.absolute()))
        self._closed = dict(enumerate(Path(file) for file in self._loose if file.lower().endswith(ARCHIVES)))
        self._unpacked: list[str] = []

    def matching(self, *patterns: str, archives: str = "") -> dict[Key, str]:
        """The files whose paths end with the first pattern that any does, in any case, sorted by its groups.

        If there are none, the archives whose names contain the pattern `archives` are searched.
        """
        return self._search(self._loose, patterns) or self._search(self._unpack(archives), patterns)

    def require(self, what: str, *patterns: str, archives: str = "") -> dict[Key, str]:
        if not (found := self.matching(*patterns, archives=archives)):
            raise FileNotFoundError(f"There are no {what} in {self._source.path}")
        return found

    def optional(self, name: str, archives: str = "") -> Path | None:
        return next(map(Path, self.matching(re.escape(name), archives=archives).values()), None)

    def file(self, name: str) -> Path:
        if not (path := self.optional(name)):
            raise FileNotFoundError(f"There is no {name} in {self._source.path}")
        return path

    def _search(self, files: Sequence[str], patterns: Sequence[str]) -> dict[Key, str]:
        found: dict[Key, str] = {}
        for pattern in patterns:
            for match in filter(None, map(re.compile(f"/(?:{pattern})$", re.IGNORECASE).search, files)):
                if (first := found.setdefault(match.groups(""), match.string)) != match.string:
                    raise InputError(
                        f"{self._source.path} holds two copies of the data: {first} and {match.string}. "
                        "Name one as dataset.path."
                    )
            if found:
                break
        return {key: found[key] for key in sorted(found)}

    def _unpack(self, pattern: str) -> list[str]:
        for number, archive in list(self._closed.items()):
            if re.search(pattern, archive.name, re.IGNORECASE):
                self._unpacked += walk_names(unpacked(self._closed.pop(number), self._source.scratch / str(number)))
        return self._unpacked


def look_up(found: Mapping[Key, str], keys: Sequence[Key]) -> list[str | None]:
    """The file for each row of a list, whose letter case may differ from the file's."""
    folded = {} if all(key in found for key in keys) else {"/".join(key).lower(): found[key] for key in found}
    return [found.get(key) or folded.get("/".join(key).lower()) for key in keys]


def look_up_all(found: Mapping[Key, str], keys: Sequence[Key], list_file: Path) -> list[str]:
    """`look_up`, for a list whose files must all be there."""
    paths = look_up(found, keys)
    if None in paths:
        raise InputError(
            f"{list_file} lists {len(keys):,} images, but {paths.count(None):,} are missing, such as "
            f"{'/'.join(keys[paths.index(None)])}. Copy or unpack the dataset again."
        )
    return list(filter(None, paths))
