"""The cache of prepared datasets: plain .npy files that every worker maps and none copies."""

import dataclasses
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from hero_flwr import files
from hero_flwr.datasets.base import KEPT, Dataset
from hero_flwr.datasets.graphs import ARRAYS
from hero_flwr.datasets.io import listed_files
from hero_flwr.datasets.io.archives import walk_names
from hero_flwr.errors import InputError

_ARRAYS = ("x", "y", "domains", "clients", "positions", "groups", "filled")


def cache_folder() -> Path:
    if os.environ.get("HERO_CACHE"):
        return Path(os.environ["HERO_CACHE"]).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hero_flwr"


def objects_folder() -> Path:
    """Where data that was passed from Python is kept. It, and what is prepared from it, is its owner's alone."""
    return cache_folder() / "objects"


def downloads_folder() -> Path:
    """Where public files are kept. What is prepared from any other place can be read by its owner alone."""
    return cache_folder() / "downloads"


def cached(name: str, path: Path, key: object, read: Callable[[Path], Dataset]) -> Dataset:
    """The dataset at `path`, read again only if `key` or a file's size or time has changed."""
    name, path = re.sub(r"[^A-Za-z0-9-]", "_", name), path.resolve()
    folder = cache_folder() / "datasets" / f"{name}-{_digest(key, path)}"
    partial = folder.with_name(f"{name}-{files.digest([key, str(path)])}{files.PARTIAL}")  # also after a file is mended
    is_private = not path.is_relative_to(downloads_folder().resolve())
    if is_private:
        _restrict(folder)  # an earlier release may have left it open to others
    try:
        return _open(folder)
    except (InputError, OSError, ValueError, EOFError):
        pass  # absent, or damaged and so made again
    if any(os.path.exists(entry) and not os.access(entry, os.R_OK) for entry in (folder, partial)):
        raise InputError(f"{folder.parent} holds another user's copy of {path}. Set HERO_CACHE to a folder of yours.")
    _restrict_earlier(folder.parent)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        (folder.parent / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        lock = files.file_lock(partial.with_suffix(".lock")).acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write the cache in {folder.parent}: {error.strerror}. Set HERO_CACHE to another folder."
        ) from None
    with lock:
        try:
            return _open(folder)  # another process may have made it while this one waited
        except (InputError, OSError, ValueError, EOFError):
            _build(folder, partial, read, is_private)
    return _open(folder)


def _digest(key: object, path: Path) -> str:
    """`files.digest` of the key and each file's path, size and time, without holding a million of them."""
    total, comma = hashlib.sha256(f"[{json.dumps(key, sort_keys=True)}, [".encode()), ""
    for file in walk_names(path):
        stat = os.stat(file)
        total.update(f"{comma}[{json.dumps(file)}, {stat.st_size}, {stat.st_mtime_ns}]".encode())
        comma = ", "
    total.update(b"]]")
    return total.hexdigest()[:16]


def _build(folder: Path, partial: Path, read: Callable[[Path], Dataset], is_private: bool) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _clear(partial)
    scratch = partial / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    if is_private:
        partial.chmod(0o700)
    try:
        dataset = read(scratch)
        fingerprint = dataset.fingerprint  # slow, so it is taken while an interruption still loses nothing
        fields = {field.name: getattr(dataset, field.name) for field in dataclasses.fields(dataset)}
        for name in _ARRAYS:
            array, target = fields.pop(name), partial / f"{name}.npy"
            if _is_whole_file(array, scratch):
                array.flush()
                Path(array.filename).rename(target)
            elif array is not None:
                np.save(target, array, allow_pickle=False)
        for name, array in fields.pop("graph").items():
            np.save(partial / f"graph-{name}.npy", array, allow_pickle=False)
        plain = {name: np.asarray(value).tolist() for name, value in fields.items() if value is not None}
        files.write_json(partial / "dataset.json", {**plain, "fingerprint": fingerprint})
        listed_files.keep(scratch, partial)
        shutil.rmtree(scratch)
        if is_private:
            _restrict(partial)
        partial.rename(folder)
    finally:
        _clear(partial)


def _restrict(folder: Path) -> None:
    with suppress(OSError):  # it is absent, or not ours to change
        for path in (folder, *folder.iterdir()):
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)


def _restrict_earlier(parent: Path) -> None:
    """Close what an earlier release left open, unless it may come from a download. No later call need open it."""
    for folder in parent.glob("*/"):
        ours = re.fullmatch(rf"(.+)-[0-9a-f]{{16}}({re.escape(files.PARTIAL)})?", folder.name)
        if ours and not os.path.exists(downloads_folder() / ours[1]):
            _restrict(folder)


def _clear(partial: Path) -> None:
    """Remove all but what the reader has kept for its next attempt."""
    kept = partial / "scratch" / KEPT
    for entry in [*partial.glob("*"), *kept.parent.glob("*")] if kept.exists() else [partial]:
        if not entry.is_dir():
            entry.unlink(missing_ok=True)
        elif entry not in (kept, kept.parent):
            shutil.rmtree(entry, ignore_errors=True)


def _is_whole_file(array: object, scratch: Path) -> bool:
    """Whether this is the very array of an x.npy in the scratch folder, and no view of it."""
    if not isinstance(array, np.memmap) or isinstance(array.base, np.ndarray):
        return False
    file = Path(array.filename or "").resolve()
    return file.name == "x.npy" and file.is_relative_to(scratch.resolve()) and file.exists()


def _open(folder: Path) -> Dataset:
    fields = files.read(folder / "dataset.json")
    listed_files.require_unchanged(folder)
    fingerprint = fields.pop("fingerprint")
    for name in _ARRAYS:
        if name in ("x", "y") or (folder / f"{name}.npy").exists():
            fields[name] = np.load(folder / f"{name}.npy", mmap_mode="r" if name == "x" else None)
    graph = {name: np.load(folder / f"graph-{name}.npy", mmap_mode="r") for name in ARRAYS.get(fields["modality"], ())}
    dataset = Dataset(**fields, graph=graph)
    vars(dataset)["fingerprint"] = fingerprint
    return dataset
