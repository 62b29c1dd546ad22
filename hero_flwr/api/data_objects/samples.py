"""From whatever was passed as `dataset=` to the settings of the `arrays` or the `dataframe` reader."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr.api.data_objects import arrays, frames, hugging_face
from hero_flwr.api.data_objects.arrays import Arrays
from hero_flwr.api.data_objects.kinds import is_a, is_array, is_frame, is_hugging_face
from hero_flwr.config.reading import Keys
from hero_flwr.datasets.own.table_options import one_or_several
from hero_flwr.datasets.splits import SPLIT_WORDS
from hero_flwr.errors import InputError, listing

EXPECTED = (
    "Pass a name, a torch Dataset with a length, (x, y) arrays, a DataFrame with label=, a Hugging Face dataset, "
    "or a (train, test) pair of these."
)


def as_settings(data: Any, keys: Keys, settings: Keys) -> tuple[Keys, dict[str, list[Any]]]:
    """The overrides `keys` with the data's file, and the training split's columns for a partitioner.

    `settings` are those overrides over the config.
    """
    splits = splits_of(data)
    label, features = settings.get("dataset.label"), one_or_several(settings.get("dataset.features"))
    if label is not None:
        label = list(map(str, label)) if isinstance(label, list | tuple) else str(label)
    first = next(iter(splits.values()))
    if label is None and is_hugging_face(first):
        label = hugging_face.label_of(first)
    elif label is None and _is_pair(first) and is_frame(first[0]):
        label = frames.label_of(first[1])
    converted = [
        _convert(part, f"The {split} split of dataset=" if len(splits) > 1 else "dataset=", label, features, seed)
        for seed, (split, part) in enumerate(splits.items())
    ]
    parts, names = [part for part, _ in converted], arrays.agreed_names([names for _, names in converted])
    train, test = (parts[:-1], parts[-1]) if len(parts) > 1 else (parts, None)
    if all(map(is_frame, parts)):
        path = frames.save(train, test, label, names)
        own: Keys = {"dataset.name": "dataframe", "dataset.path": path, "dataset.label": label}
        if settings.get("dataset.image_column") is not None:  # the table lies in no folder that paths could start at
            own["dataset.image_folder"] = str(Path(settings.get("dataset.image_folder") or "").expanduser().absolute())
        return keys | own, {} if settings.get("dataset.split_column") else frames.partitioner_columns(train)
    if any(map(is_frame, parts)):
        raise InputError("One split of dataset= is a table, and another is not. Pass both in the same form.")
    if names and (is_hugging_face(first) or _names_fit(names, parts)):
        parts[0].class_names = names
    own = {"dataset.name": "arrays", "dataset.path": arrays.save(train, test)}
    implied = {key: value for key, value in parts[0].settings.items() if key not in settings}
    rest = {key: value for key, value in keys.items() if key not in ("dataset.label", "dataset.features")}
    shared = [name for name in train[0].columns if all(name in part.columns for part in train)]
    columns = {name: [value for part in train for value in part.columns[name]] for name in shared}
    name = label if isinstance(label, str) else "label"
    return implied | rest | own, {name: np.concatenate([part.y for part in train]).tolist()} | columns


def splits_of(data: Any) -> dict[str, Any]:
    """In the order train, validation, test. The last of several is for testing, and the others for training."""
    if isinstance(data, Mapping):
        splits = {SPLIT_WORDS.get(str(name).casefold()): part for name, part in data.items()}
        if None in splits or "train" not in splits or len(splits) < len(data):
            raise InputError(
                f"dataset= has the splits {listing(list(data))}. It needs train, and may have validation and test. "
                "Pass the ones that you mean as (train, test)."
            )
        return {name: splits[name] for name in ("train", "validation", "test") if name in splits}
    if _is_pair(data) and not _holds_labels(*data):
        return {"train": data[0], "test": data[1]}
    return {"train": data}


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _holds_labels(x: Any, value: Any) -> bool:
    """Whether this is the y of (x, y), and not a test split: a pair of arrays, or a list of items."""
    if not isinstance(value, tuple | list):
        return is_array(value) or (is_frame(value) and is_frame(x) and frames.share_no_column(x, value))
    if _is_pair(value) and (is_frame(value[0]) or (is_array(value[0]) and value[0].ndim)):
        return False
    if _is_pair(value) and isinstance(value[0], list):
        return False
    return not value or not isinstance(value[0], tuple | Mapping)


def _convert(
    part: Any, origin: str, label: frames.Label, features: Sequence[str] | None, seed: int
) -> tuple[Any, list[str] | None]:
    """Arrays or a DataFrame, and the names that the object has for its classes."""
    kind = type(part).__name__
    if is_frame(part):
        return part, None
    if _is_pair(part) and is_frame(part[0]):
        return frames.with_labels(part[0], part[1], origin, label), None
    if isinstance(label, list):
        if is_hugging_face(part):
            return part.with_format(None).to_pandas(), None
        raise InputError(f"label= lists columns, and {origin} is not a table. Give each sample a row of 0 and 1 as y.")
    if is_hugging_face(part):
        return hugging_face.convert(part, origin, label, features, seed)
    if _is_pair(part) and all(is_array(half) or isinstance(half, list | tuple) for half in part):
        return arrays.from_pair(part[0], part[1], origin), None
    if is_a(part, "torch.utils.data", "DataLoader"):
        raise InputError(f"{origin} is a DataLoader. Pass its .dataset, and set train.batch_size.")
    if is_array(part):
        raise InputError(f"{origin} is one {kind}, without labels. {EXPECTED}")
    is_iterable = is_a(part, "torch.utils.data", "IterableDataset")
    if (
        is_iterable
        or isinstance(part, str | Mapping)
        or not (hasattr(part, "__len__") and hasattr(part, "__getitem__"))
    ):
        raise InputError(f"{origin} is of type {kind}, whose samples cannot be counted and indexed. {EXPECTED}")
    if isinstance(part, tuple | list) and part and not isinstance(part[0], tuple | list | Mapping):
        raise InputError(f"{origin} is a {kind} of {len(part)} that starts with a {type(part[0]).__name__}. {EXPECTED}")
    names = None if getattr(part, "target_transform", None) else getattr(part, "classes", None)
    named = [str(name) for name in names] if isinstance(names, list | tuple) else None
    return arrays.from_items(part, origin, label, features, seed), named


def _names_fit(names: list[str], parts: Sequence[Arrays]) -> bool:
    """Torchvision's `classes` is only a convention, so it counts only if it names exactly the labels that occur."""
    labels = set(np.concatenate([part.y for part in parts]).tolist())
    return labels == set(range(len(names))) and len(set(names)) == len(names)
