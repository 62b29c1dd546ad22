"""Samples and labels as NumPy arrays, from arrays, tensors, images, and datasets that give one item at a time."""

import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hero_flwr.api.data_objects.kinds import is_a, is_array, is_image
from hero_flwr.api.data_objects.storage import store
from hero_flwr.config.reading import Keys
from hero_flwr.datasets.precision import require_float32
from hero_flwr.errors import HeroWarning, InputError, listing

LABEL_KEYS = ("label", "labels", "y", "target")
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "F")


@dataclass
class Arrays:
    """One split. `settings` are what the samples' types tell the reader, and `columns` are for a partitioner."""

    x: np.ndarray
    y: np.ndarray
    class_names: list[str] | None = None
    settings: Keys = field(default_factory=dict)
    columns: dict[str, list[Any]] = field(default_factory=dict)


def from_pair(x: Any, y: Any, origin: str) -> Arrays:
    samples, settings = (_numbers(x, f"{origin}: x"), {}) if is_array(x) else _stacked([*map(_sample, x)], origin)
    labels = labels_of(y, origin)
    if not samples.ndim or len(samples) != len(labels) or not len(labels):
        raise InputError(
            f"{origin} has x of shape {samples.shape} and {len(labels)} labels. Pass (x, y) with at least one "
            "sample and one label for each, or ((x_train, y_train), (x_test, y_test))."
        )
    if samples.dtype.kind == "f" and not (finite := np.isfinite(samples).reshape(len(samples), -1).all(axis=1)).all():
        raise InputError(f"{origin}: sample {finite.argmin()} has NaN or infinity. Fill or remove it.")
    return Arrays(samples, labels, settings=settings)


def from_items(data: Any, origin: str, label: str | None, features: Sequence[str] | None, seed: int) -> Arrays:
    """Draw every item of a map-style dataset once."""
    samples, labels, keys = [], [], None
    columns: dict[str, list[Any]] = {}
    with _seeded(seed):
        for index in range(len(data)):
            item = data[index]
            if isinstance(item, Mapping):
                keys = keys or _keys(item, origin, label, features)
                if lacking := [key for key in keys if key not in item]:
                    raise InputError(f"{origin}: item {index} has no {lacking[0]}. Give every item the same keys.")
                for key, value in item.items():
                    if isinstance(value, str | int | float):
                        columns.setdefault(key, []).append(value)
                item = [item[key] for key in keys]
            if not isinstance(item, tuple | list) or len(item) != 2:
                length = f" of {len(item)}" if isinstance(item, tuple | list) else ""
                raise InputError(f"{origin}: item {index} is a {type(item).__name__}{length}. Give (x, y) or a dict.")
            samples.append(_sample(item[0]))
            labels.append(_array(item[1]).tolist())
    arrays = from_pair(samples, labels, origin)
    arrays.columns = {key: values for key, values in columns.items() if len(values) == len(labels)}
    if keys and keys[0] == "input_ids":
        arrays.settings["dataset.modality"] = "text"
    return arrays


def labels_of(y: Any, origin: str) -> np.ndarray:
    """One integer or name for each sample, or a row of 1, 0 and NaN."""
    expected = "Give one integer or name for each sample"
    if isinstance(y, list | tuple):
        y = np.fromiter((_array(label).tolist() for label in y), object)
    labels = _array(y)
    if labels.dtype.kind in "OT" and labels.ndim:
        values = labels.ravel().tolist()
        if len({isinstance(value, str) for value in values}) > 1 or any(value is None for value in values):
            raise InputError(f"{origin} has labels that are missing, or that mix names and numbers. {expected}.")
        labels = _array(labels.tolist())
    if labels.ndim > 1 and labels.size != len(labels):
        if labels.ndim == 2 and labels.dtype.kind in "biuf" and (np.isin(labels, (0, 1)) | np.isnan(labels)).all():
            return labels.astype(np.float32)
        raise InputError(
            f"{origin} has labels of shape {labels.shape}. {expected}, or a row of 1, 0 and NaN (unknown). "
            "Soft labels, segmentation and regression are not supported."
        )
    if labels.size and (not labels.ndim or labels.dtype.kind not in "biuUS"):
        fix = ". Regression is not supported; if they are classes, convert them to int or str" * (
            labels.dtype.kind == "f"
        )
        raise InputError(f"{origin} has labels of type {labels.dtype} and shape {labels.shape}. {expected}{fix}.")
    return labels.ravel().astype(np.int64) if labels.dtype.kind in "biu" else labels.ravel().astype(str)


def save(train: Sequence[Arrays], test: Arrays | None) -> str:
    """Write the file that the `arrays` reader takes."""
    first, *others = parts = [*train, *([test] if test else [])]
    for part in others:
        if _form(part.x[0]) != _form(first.x[0]) or part.y.dtype.kind != first.y.dtype.kind:
            one, two = (f"{p.x.dtype} samples of shape {p.x.shape[1:]} and {p.y.dtype} labels" for p in (first, part))
            raise InputError(f"dataset= has {one} in one split, and {two} in another. Prepare both in the same way.")
    x, y = (np.concatenate([getattr(part, name) for part in train]) for name in "xy")
    if x.ndim <= 2 and x.dtype.itemsize >= 4 and x.dtype != np.float32:
        for number, feature in enumerate(x.reshape(len(x), -1).T):
            require_float32(feature, f"dataset=: feature {number}")
    content: dict[str, Any] = {"x": x, "y": y}
    if test:
        content = {"x_train": x, "y_train": y, "x_test": test.x, "y_test": test.y}
    if names := agreed_names([part.class_names for part in parts]):
        content["class_names"] = np.array(names)
    return store("arrays", ".npz", lambda file: np.savez(file, **content))


def agreed_names(given: Sequence[list[str] | None]) -> list[str] | None:
    named = [names for names in given if names]
    for names in named[1:]:
        if names != named[0]:
            raise InputError(
                f"The splits of dataset= number their classes differently: {listing(named[0])} in one, and "
                f"{listing(names)} in another. Give both the same classes."
            )
    return named[0] if named else None


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Random transforms draw the same on every call, and the caller's generators go on where they were."""
    import torch

    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        try:
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def _keys(item: Mapping[str, Any], origin: str, label: str | None, features: Sequence[str] | None) -> list[str]:
    """The key of the sample, and the key of its label."""
    labels = [key for key in ([label] if label else LABEL_KEYS) if key in item]
    if len(labels) != 1:
        raise InputError(f"{origin} has the columns {listing(list(item))}. Name the one with the class as label=.")
    others = [key for key in item if key != labels[0]]
    inputs = features or [key for key in others if is_image(item[key]) or _array(item[key]).ndim] or others
    if len(inputs) != 1 or inputs[0] not in others:
        raise InputError(
            f"{origin} has the columns {listing(others) or 'none'} beside its label, and a model takes one image "
            "or array. Name it as dataset__features=, or pass a table as a DataFrame."
        )
    if not features and (unused := [key for key in others if key != inputs[0]]):
        text = f"{origin}: the model sees only {inputs[0]}, and not {listing(unused)}."
        warnings.warn(text, HeroWarning, stacklevel=1)
    return [inputs[0], labels[0]]


def _sample(value: Any) -> Any:
    """A copy, since a dataset may fill one buffer for every item."""
    if not is_image(value):
        return _array(value).copy()
    return value.copy() if value.mode in _PLAIN_MODES else value.convert("L" if value.mode == "1" else "RGB")


def _stacked(samples: list[Any], origin: str) -> tuple[np.ndarray, Keys]:
    settings: Keys = {}
    if samples and all(map(is_image, samples)):
        settings = {"dataset.modality": "image", "dataset.channels_last": True}
        if {image.mode for image in samples} == {"L", "RGB"}:
            samples = [image.convert("RGB") for image in samples]
    arrays = [_numbers(sample, f"{origin}: sample {index}") for index, sample in enumerate(samples)]
    for index, array in enumerate(arrays):
        if _form(array) != _form(arrays[0]):
            raise InputError(
                f"{origin}: sample {index} is {array.dtype} of shape {array.shape}, but sample 0 is "
                f"{arrays[0].dtype} of shape {arrays[0].shape}. Resize, pad or convert all samples to one form."
            )
    return np.array(arrays), settings


def _form(sample: np.ndarray) -> tuple[tuple[int, ...], bool]:
    """Bytes beside other numbers are pixels on two scales."""
    return sample.shape, sample.dtype == np.uint8


def _numbers(value: Any, origin: str) -> np.ndarray:
    array = _array(value)
    if array.dtype.kind in "UST":
        raise InputError(f"{origin} is text, and a model takes numbers. Turn it into token ids or embeddings first.")
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} holds values of type {array.dtype}. Give a dense array of real numbers, with rows of one "
            "length and no missing value."
        )
    return array


def _array(value: Any) -> np.ndarray:
    """What is ragged or masked becomes an array of objects, which the caller refuses."""
    if is_a(value, "torch", "Tensor"):
        tensor = value.detach().cpu().to_dense()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        return np.array(value.tolist(), object)
    try:
        return np.asarray(value)
    except ValueError:
        return np.fromiter(value, object)
