"""The cache of prepared datasets: plain .npy files that every worker maps and none copies."""

import dataclasses
import fcntl
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hero_flwr import files
from hero_flwr.datasets.base import Dataset
from hero_flwr.datasets.sources import walk
from hero_flwr.errors import InputError

_ARRAYS = ("x", "y", "domains", "clients")


def cache_folder() -> Path:
    if os.environ.get("HERO_CACHE"):
        return Path(os.environ["HERO_CACHE"]).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hero_flwr"


def cached(name: str, path: Path, key: object, read: Callable[[Path], Dataset]) -> Dataset:
    """The dataset at `path`, read again only if `key` or a file's size or time has changed."""
    stamps = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in walk(path.resolve())]
    folder = cache_folder() / "datasets" / f"{re.sub(r'[^A-Za-z0-9-]', '_', name)}-{files.digest([key, stamps])}"
    try:
        return _open(folder)
    except (InputError, OSError, ValueError, EOFError):
        pass  # absent, or damaged and so made again
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        (folder.parent / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        lock = folder.with_suffix(".lock").open("w")
    except OSError as error:
        raise InputError(
            f"Cannot write the cache in {folder.parent}: {error.strerror}. Set HERO_CACHE to another folder."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return _open(folder)  # another process may have made it while this one waited
        except (InputError, OSError, ValueError, EOFError):
            _build(folder, read)
    return _open(folder)


def _build(folder: Path, read: Callable[[Path], Dataset]) -> None:
    partial = folder.with_suffix(files.PARTIAL)
    for leftover in (partial, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    scratch = partial / "scratch"
    scratch.mkdir(parents=True)
    try:
        dataset = read(scratch)
        fields = {field.name: getattr(dataset, field.name) for field in dataclasses.fields(dataset)}
        for name in _ARRAYS:
            array, target = fields.pop(name), partial / f"{name}.npy"
            if _is_whole_file(array, scratch / target.name):
                array.flush()
                (scratch / target.name).rename(target)
            elif array is not None:
                np.save(target, array, allow_pickle=False)
        plain = {name: np.asarray(value).tolist() for name, value in fields.items()}
        files.write_json(partial / "dataset.json", {**plain, "fingerprint": dataset.fingerprint})
        shutil.rmtree(scratch)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_whole_file(array: object, file: Path) -> bool:
    """Whether this is the very array that `Source.allocate` made, and no view of it."""
    return isinstance(array, np.memmap) and not isinstance(array.base, np.ndarray) and file.exists()


def _open(folder: Path) -> Dataset:
    fields = files.read(folder / "dataset.json")
    fingerprint = fields.pop("fingerprint")
    for name in _ARRAYS:
        if name in ("x", "y") or (folder / f"{name}.npy").exists():
            fields[name] = np.load(folder / f"{name}.npy", mmap_mode="r" if name == "x" else None)
    dataset = Dataset(**fields)
    vars(dataset)["fingerprint"] = fingerprint
    return dataset
