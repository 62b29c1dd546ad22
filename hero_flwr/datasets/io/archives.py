"""A user's files as they lie: in any subfolder, in any letter case, gzipped, or still in an archive."""

import gzip
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from hero_flwr import files
from hero_flwr.datasets.io.progress import with_progress
from hero_flwr.errors import InputError, listing

UNREADABLE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError)
MAX_FILES = 5_000_000
MAX_READ_BYTES = 8 << 30
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


def walk(path: Path) -> Iterator[Path]:
    """Every file at or below `path`, in a fixed order, less stray files. Links are followed once."""
    return map(Path, walk_names(path))


def walk_names(path: Path) -> Iterator[str]:
    """`walk` in plain strings, which are several times faster and smaller for a million files."""
    pending: list[Path | os.DirEntry[str]] = [path]
    seen, count = set(), 0
    while pending:
        entry = pending.pop()
        if _is_file(entry):
            if (count := count + 1) > MAX_FILES:
                raise InputError(f"{path} holds over {MAX_FILES:,} files. Name the dataset's own folder.")
            yield os.fspath(entry)
            continue
        folder = Path(entry)
        if folder.is_dir() and (real := folder.resolve()) not in seen and (folder == path or not _is_ours(folder)):
            seen.add(real)
            visible = [entry for entry in os.scandir(folder) if files.is_visible(entry.name)]
            pending.extend(sorted(visible, key=lambda e: e.name, reverse=True))


def _is_file(entry: Path | os.DirEntry[str]) -> bool:
    """A directory entry knows its kind without a system call, but raises an error on a loop of links."""
    return (Path(entry) if entry.is_symlink() else entry).is_file()


def _is_ours(folder: Path) -> bool:
    """A run folder or the cache, which change all the time and may lie among the data."""
    return (folder / "CACHEDIR.TAG").exists() or ((folder / "run.json").exists() and (folder / ".lock").exists())


def find(path: Path, name: str, scratch: Path, prefer: str = "") -> Path:
    """The file at or below `path` whose path ends with `name`, perhaps with `.gz` added.

    Archives are unpacked into `scratch` if it is nowhere else. Among several, the one in a folder
    named `prefer` is taken.
    """
    matches = _matches(path, name) or _matches(unpacked(path, scratch), name)
    if not matches:
        raise FileNotFoundError(f"There is no {name} in {path}")
    folders = sorted({match.parent for match in matches})
    if len(folders) > 1:
        folders = [f for f in folders if _squeezed(prefer) in map(_squeezed, f.parts[1:])] or folders
    if len(folders) > 1:
        raise InputError(f"{name} is in several folders: {listing(folders)}. Name one as dataset.path.")
    return next(match for match in matches if match.parent == folders[0])


def _squeezed(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _matches(path: Path, name: str) -> list[Path]:
    endings = (f"/{name.lower()}", f"/{name.lower()}.gz")
    return [file for file in walk(path.absolute()) if file.as_posix().lower().endswith(endings)]


def unpacked(path: Path, scratch: Path) -> Path:
    """A folder in `scratch` with the content of the archives at or below `path`, and of those in them."""
    target = scratch / "unpacked"
    if not target.exists():
        target.mkdir(parents=True)
        for number, archive in enumerate(_archives(path)):
            _unpack(archive, target / f"0-{number}", f"Unpacking {archive.name}")
        inner = _archives(target)
        for number, archive in enumerate(with_progress(inner, "Unpacking inner archives", len(inner))):
            _unpack(archive, target / f"1-{number}")
            archive.unlink()  # our own copy; ImageNet's take 138 GB
    return target


def _archives(path: Path) -> list[Path]:
    return [Path(file) for file in walk_names(path) if file.lower().endswith(ARCHIVES)]


def _unpack(archive: Path, target: Path, title: str = "") -> None:
    """The files get the archive's time, so that a second attempt knows them as the same files."""
    target.mkdir()
    _extract(archive, target, title)
    time = archive.stat().st_mtime_ns
    for file in walk_names(target):
        os.utime(file, ns=(time, time))


def _extract(archive: Path, target: Path, title: str) -> None:
    """Regular files only, and only below `target`."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            _check_room(archive, sum(member.file_size for member in zipped.infolist()), target)
            if any(member.flag_bits & 1 for member in zipped.infolist()):
                raise InputError(f"{archive} is encrypted. Unpack it first.")
            zipped.extractall(target, with_progress(zipped.infolist(), title, len(zipped.infolist())))
        return
    with tarfile.open(archive) as tar:
        for member in with_progress(tar, title, None):
            name = PurePosixPath(member.name)
            if member.isfile() and not name.is_absolute() and ".." not in name.parts:
                _check_room(archive, member.size, target)
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                with tar.extractfile(member) as source, (target / name).open("wb") as copy:  # type: ignore[union-attr]
                    shutil.copyfileobj(source, copy)


def _check_room(archive: Path, size: int, target: Path) -> None:
    if size > shutil.disk_usage(target).free:
        raise InputError(f"{archive} unpacks to more than the cache's disk has free. Set HERO_CACHE elsewhere.")


def read_bytes(path: Path, limit: int = MAX_READ_BYTES) -> bytes:
    """The file's content, gunzipped if it is gzipped, whatever its name says."""
    too_large = InputError(f"{path} holds more than the limit of {limit >> 20:,} MiB. Use a part of it.")
    if path.stat().st_size > limit:
        raise too_large
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path.read_bytes()
    content = bytearray()
    try:
        with gzip.open(path) as zipped:
            while block := zipped.read(1 << 24):
                content += block
                if len(content) > limit:
                    raise too_large
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from None
    return bytes(content)
