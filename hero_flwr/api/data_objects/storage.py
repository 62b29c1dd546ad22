"""Files in the cache that are named by their content, and that only their owner can read."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from hero_flwr import files
from hero_flwr.datasets.cache import objects_folder
from hero_flwr.errors import InputError


def store(name: str, suffix: str, write: Callable[[IO[bytes]], object]) -> str:
    """An equal file that is there already stays untouched, so that what was prepared from it stays valid."""
    folder = objects_folder()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(files.PARTIAL, ".", folder) as scratch:
            partial = Path(scratch, name)
            partial.touch(0o600)
            with partial.open("wb") as file:
                write(file)
            digest = _digest(partial)
            path = folder / f"{name}-{digest}{suffix}"
            if not path.exists() or _digest(path) != digest:
                partial.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write the cache in {folder}: {error.strerror}. Set HERO_CACHE to another folder."
        ) from None
    return str(path)


def store_json(name: str, content: Any) -> str:
    return store(name, ".json", lambda file: file.write(json.dumps(content, separators=(",", ":")).encode()))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
