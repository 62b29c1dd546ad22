"""The files of one kind in a user's folder or archive, whatever they are called."""

from pathlib import Path

from hero_flwr.datasets.base import Source
from hero_flwr.datasets.io.archives import unpacked, walk
from hero_flwr.errors import InputError, listing


def files_of_kind(source: Source, endings: tuple[str, ...]) -> dict[Path, Path]:
    """Each file whose name has one of the `endings`, and its path below `dataset.path` or in its archive.

    Archives are opened only if there is no such file outside them.
    """
    found = [file for file in walk(source.path) if file.name.lower().endswith(endings)]
    if found:
        root = source.path if source.path.is_dir() else source.path.parent
        return {file: file.relative_to(root) for file in found}
    root = unpacked(source.path, source.scratch)
    found = [file for file in walk(root) if file.name.lower().endswith(endings)]
    return {file: Path(*file.relative_to(root).parts[1:]) for file in found}


def only_file(source: Source, endings: tuple[str, ...]) -> Path:
    """`dataset.path` itself, or the one file with one of the `endings` in that folder or archive."""
    found = files_of_kind(source, endings)
    if len(found) > 1:
        raise InputError(f"{source.path} holds {listing(list(found.values()))}. Name one file as dataset.path.")
    if not found and not source.path.is_file():
        raise FileNotFoundError(f"There is no {endings[0]} file in {source.path}")
    return next(iter(found), source.path)
