"""The streams and datasets that this process has open, since a client asks for them in every round."""

import os
from functools import lru_cache
from pathlib import Path

from hero_flwr import datasets, streams
from hero_flwr.api.arguments import Folder, path
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets import Dataset
from hero_flwr.engine.experiment import require_same_data
from hero_flwr.errors import InputError
from hero_flwr.streams import Stream
from hero_flwr.streams.storage import FILES

MOST_OPEN = 4


def stream_of(source: Folder | Stream) -> Stream:
    """A folder is read again only if one of its files has changed."""
    if isinstance(source, Stream):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"stream is a {type(source).__name__}. Pass a stream's folder, a run's folder, "
            "or what hero_flwr.stream returns."
        )
    folder = path(source).absolute()
    folder = folder / "stream" if (folder / "run.json").is_file() else folder
    found = [(folder / name).stat() for name in FILES if (folder / name).is_file()]
    return _stream(folder, tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in found))


@lru_cache(MOST_OPEN)
def _stream(folder: Path, stamps: object) -> Stream:
    return streams.load(folder)


def dataset_of(stream: Stream, moved_to: Path | None) -> Dataset:
    """The data that `stream` was made from, checked by its fingerprint."""
    if not any(len(part.indices) for part in stream.shards.values()):
        raise InputError("This stream lists no samples, as its sites have their own data. Make one with `hero stream`.")
    settings = stream.dataset
    if moved_to:
        if not datasets.reader_for(settings.name).needs_files:
            raise InputError(f"{settings.name} reads no files. Leave out dataset_path.")
        settings = settings.model_copy(update={"path": str(moved_to.absolute())})
    try:
        dataset = _dataset(settings.model_dump_json(), stream.fingerprint)
        require_same_data(stream, dataset)
    except InputError as error:
        _dataset.cache_clear()  # the user may now put the right files in the same place
        raise InputError(str(error).replace("dataset.path", "dataset_path")) from None
    return dataset


@lru_cache(MOST_OPEN)
def _dataset(settings: str, fingerprint: str) -> Dataset:
    return datasets.load_recorded(DatasetSettings.model_validate_json(settings), fingerprint)
