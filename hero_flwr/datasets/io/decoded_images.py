"""An array of decoded images on disk that knows which rows are done, so that an interrupted decode goes on."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hero_flwr import files

_ROW = np.dtype([("stamp", np.uint64), ("peak", np.int64)])
_COPIED_BYTES = 1 << 26


def stamps_of(paths: Sequence[Path | str], settings: object) -> np.ndarray:
    """A number for each file, never 0, that changes with its path, size or time and with the `settings`."""

    def stamp(path: Path | str) -> int:
        stat = os.stat(path)
        facts = os.fsencode(f"{files.FORMAT} {settings} {stat.st_size} {stat.st_mtime_ns} {path}")
        return int.from_bytes(hashlib.blake2b(facts, digest_size=8).digest()) | 1

    return np.fromiter(map(stamp, paths), np.uint64, len(paths))


@dataclass(frozen=True)
class DecodedImages:
    """`rows` has the stamp of the file in each row of `x`, or 0 before it is there, and that file's peak value."""

    x: np.memmap
    rows: np.memmap

    @classmethod
    def open(cls, folder: Path) -> "DecodedImages | None":
        with suppress(OSError, ValueError, EOFError):
            return cls(np.load(folder / "x.npy", mmap_mode="r+"), np.load(folder / "rows.npy", mmap_mode="r+"))
        return None

    @classmethod
    def resume(cls, root: Path, stamps: np.ndarray, shape: tuple[int, ...]) -> "DecodedImages":
        """The array for these files, with all that earlier attempts decoded, even from other lists of files."""
        folder = root / hashlib.sha256(stamps.data).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        if not (decoded := cls.open(folder)):
            rows = np.lib.format.open_memmap(folder / "rows.npy", "w+", _ROW, shape[:1])
            decoded = cls(np.lib.format.open_memmap(folder / "x.npy", "w+", np.uint8, shape), rows)
        for other in set(root.iterdir()) - {folder}:
            if (earlier := cls.open(other)) and decoded.x.nbytes < shutil.disk_usage(root).free:
                decoded._take_from(earlier, stamps)
            shutil.rmtree(other)
        return decoded

    def missing(self) -> np.ndarray:
        return np.flatnonzero(self.rows["stamp"] == 0)

    def finish(self, indices: np.ndarray, stamps: np.ndarray, peaks: Sequence[int] | np.ndarray) -> None:
        """The pixels reach the disk before their stamps, so not even a power cut leaves a row falsely done."""
        self.x.flush()
        self.rows["peak"][indices] = peaks
        self.rows["stamp"][indices] = stamps[indices]

    def _take_from(self, earlier: "DecodedImages", stamps: np.ndarray) -> None:
        _, here, there = np.intersect1d(stamps, earlier.rows["stamp"], return_indices=True)
        order, step = np.argsort(here), max(1, _COPIED_BYTES // self.x[0].nbytes)
        for start in range(0, len(order), step):
            part = order[start : start + step]
            self.x[here[part]] = earlier.x[there[part]]
            self.finish(here[part], stamps, earlier.rows["peak"][there[part]])
