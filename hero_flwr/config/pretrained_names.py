"""The name of a pretrained checkpoint. It has a slash, which no architecture has, and no colon, which names code."""

import re
from dataclasses import dataclass
from pathlib import Path

from hero_flwr.errors import InputError

_NAME = re.compile(r"(?P<source>[^:]*/[^:]*?)(?:#(?P<revision>[\w.-]+))?(?:@(?P<size>\d{1,6}))?")
_ON_THE_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class PretrainedName:
    """`SOURCE#REVISION@SIZE`. The source is `OWNER/NAME` on the Hugging Face hub, or a folder's absolute path."""

    source: str
    revision: str | None = None
    size: int | None = None

    @classmethod
    def read(cls, name: str) -> "PretrainedName | None":
        """None for any other name. What cannot be a name on the hub is a path, so the hub is never asked for it."""
        if name.endswith(".py") or not (found := _NAME.fullmatch(name)):
            return None
        source, path = found["source"], Path(found["source"]).expanduser()
        if path.exists() or not _ON_THE_HUB.fullmatch(source):
            source = str(path.resolve())
            if found["revision"]:
                raise InputError(f"{source} is a folder, which has no revisions. Drop #{found['revision']}.")
        return cls(source, found["revision"], int(found["size"]) if found["size"] else None)

    @property
    def checkpoint(self) -> str:
        return self.source + (f"#{self.revision}" if self.revision else "")

    def __str__(self) -> str:
        return self.checkpoint + ("" if self.size is None else f"@{self.size}")
