"""From `dataset.*` settings to a `Dataset`."""

import functools
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup, user_code
from hero_flwr.config import DatasetSettings, ModelSettings, Settings, validate
from hero_flwr.config.pretrained_names import PretrainedName
from hero_flwr.datasets import cache
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.archives import UNREADABLE
from hero_flwr.datasets.io.download import fetch
from hero_flwr.datasets.io.pretrained_tokenizers import load_tokenizer
from hero_flwr.errors import InputError

MISREAD = (
    "The stored run or stream comes from a release that misread this data, and keeps that reading, so its scores may "
    "mislead. `hero data` shows how the data is read now. To use that, start again with --fresh and without --stream."
)


@functools.cache
def readers() -> dict[str, Reader]:
    packages = (__package__, f"{__package__}.builtin", f"{__package__}.own")
    found = [reader for package in packages for group in lookup.declarations(package, "READERS") for reader in group]
    return {reader.name: reader for reader in sorted(found, key=lambda reader: reader.name)}


def reader_for(name: str) -> Reader:
    if not lookup.is_reference(name):
        return lookup.find("dataset.name", name, readers())
    reader = lookup.load(name)
    if not isinstance(reader, Reader):
        raise InputError(f"dataset.name={name} is a {type(reader).__name__}. Name a hero_flwr.datasets.Reader.")
    return reader


def resolve(settings: DatasetSettings) -> DatasetSettings:
    """The settings with the reader's defaults filled in, and with paths that hold in any process."""
    reader = reader_for(settings.name)
    name = lookup.anchored(settings.name) if lookup.is_reference(settings.name) else reader.name
    if settings.path and not reader.needs_files:
        raise InputError(f"dataset.path is set, but {reader.name} reads no files. Set dataset.name as well.")
    path = str(Path(settings.path).expanduser().absolute()) if settings.path else None
    options = _options(reader, settings).model_dump(mode="json")
    if tokenizer := _pretrained_tokenizer(options):
        options["tokenizer"] = tokenizer.checkpoint
    return DatasetSettings(name=name, path=path, **options)


def _pretrained_tokenizer(options: Mapping[str, Any]) -> PretrainedName | None:
    return PretrainedName.read(name) if isinstance(name := options.get("tokenizer"), str) else None


def with_tokenizer(settings: DatasetSettings, model: ModelSettings) -> DatasetSettings:
    """The settings with the tokenizer of the first pretrained model, if they read texts and name none."""
    if not (pretrained := model.pretrained):
        return settings
    reader, options = reader_for(settings.name), settings.options
    reads_texts = reader.modality == "text" or options.get("text_column")
    if options.get("tokenizer") or not reads_texts or "tokenizer" not in reader.options.model_fields:
        return settings
    return DatasetSettings(**settings.model_dump() | {"tokenizer": pretrained[0].checkpoint})


def load(settings: DatasetSettings) -> Dataset:
    """Read the dataset once, into the cache; later calls map the cached arrays."""
    if not lookup.is_reference(settings.name):
        return _load(settings, None)
    reader_for(settings.name)  # it may extend sys.path, and so lead to more files
    root = lookup.root(settings.name)
    with user_code.pinned(code := user_code.code_of(root)):
        return _load(settings, code.digest(code.roots.keys() & {root}))


def load_recorded(settings: DatasetSettings, *fingerprints: str) -> Dataset:
    """The data of a stored run or stream, even if it was made before its reader was corrected.

    If no reading has one of the `fingerprints`, the result is that of `load`.
    """
    if fingerprints and (earlier := reader_for(settings.name).earlier):
        with suppress(InputError):
            if (dataset := load(settings)).fingerprint in fingerprints:
                return dataset
        with suppress(InputError):
            if (dataset := load(DatasetSettings(**{**earlier, **settings.model_dump()}))).fingerprint in fingerprints:
                dataset.warnings = [MISREAD, *dataset.warnings]
                return dataset
    return load(settings)


def _load(settings: DatasetSettings, code_digest: str | None) -> Dataset:
    reader = reader_for(settings.name)
    options = _options(reader, settings)
    if not reader.needs_files:
        with tempfile.TemporaryDirectory() as scratch:
            return _read(reader, Source(Path(scratch), options, Path(scratch)))
    path = _locate(reader, settings)
    key = [reader.version, options.model_dump(mode="json"), code_digest]
    if tokenizer := _pretrained_tokenizer(options.model_dump()):
        loaded = load_tokenizer(tokenizer.checkpoint)
        key.append(files.digest([loaded.definition, loaded.limit]))
    with _explained(reader, path):
        return cache.cached(reader.name, path, key, lambda scratch: _read(reader, Source(path, options, scratch)))


def _options(reader: Reader, settings: DatasetSettings) -> Settings:
    return validate(reader.options, settings.options, "dataset.", also=["dataset.name", "dataset.path"])


def _locate(reader: Reader, settings: DatasetSettings) -> Path:
    if settings.path is None and reader.downloads:
        return fetch(reader, cache.downloads_folder() / reader.name)
    path = Path(settings.path or "").expanduser()
    if settings.path is None or not path.exists():
        problem = f"dataset.path={path} does not exist" if settings.path else f"{reader.name} needs dataset.path"
        raise InputError(f"{problem}. Point it at {reader.layout or 'the data'}.")
    return path


def _read(reader: Reader, source: Source) -> Dataset:
    dataset = reader.read(source)
    dataset.check(f"{reader.name} at {source.path}" if reader.needs_files else reader.name)
    return dataset


@contextmanager
def _explained(reader: Reader, path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        other = " Any images in class folders are read by dataset.name=folder." * bool(
            reader.tier and reader.modality == "image"
        )
        raise InputError(f"{error}. For {reader.name}, point dataset.path at {reader.layout}.{other}") from None
    except PermissionError as error:
        raise InputError(f"Access to {error.filename} is denied. Check its permissions.") from None
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from None
