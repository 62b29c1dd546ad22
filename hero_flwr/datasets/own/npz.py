"""A user's arrays in one .npz file. Nothing in it is unpickled."""

import zipfile
from pathlib import Path

import numpy as np

from hero_flwr.config import Settings, setting
from hero_flwr.datasets.base import Dataset, Modality, Reader, Source
from hero_flwr.datasets.io.archives import MAX_READ_BYTES
from hero_flwr.datasets.io.listings import only_file
from hero_flwr.datasets.names import numbered
from hero_flwr.datasets.own.array_labels import as_written_setting, names_in, read_labels
from hero_flwr.datasets.split_names import split_name
from hero_flwr.datasets.splits import hold_out, moments, rarest_label, share_setting, train_first
from hero_flwr.errors import InputError, listing

MAX_VOCABULARY = 1_000_000
_PER_SAMPLE = ("x", "y", "clients", "domains")
_KNOWN = {"class_names", *(f"{name}{split}" for name in _PER_SAMPLE for split in ("", "_train", "_test"))}
_CHANNELS = (1, 3, 4)
_ROLES = {
    **dict.fromkeys(("", "x", "images", "data", "features", "inputs"), "x"),
    **dict.fromkeys(("y", "label", "labels", "lbls", "target", "targets"), "y"),
    "clients": "clients",
    "domains": "domains",
}
_ENDS = {"train": "_train", "validation": "_val", "test": "_test"}

Arrays = dict[str, np.ndarray]


class NpzOptions(Settings):
    modality: Modality | None = setting(None, "What the samples are. Default: judged by their shape.")
    channels_last: bool | None = setting(
        None, "Whether samples are H×W×C images or T×C signals. Default: judged by an image's shape."
    )
    vocabulary: int | None = setting(
        None, "For text, the number of token ids. Default: the largest id plus one.", ge=2, le=MAX_VOCABULARY
    )
    test_share: float = share_setting()
    labels_as_written: bool = as_written_setting()


def read(source: Source, keep_form: bool = False) -> Dataset:
    """With `keep_form`, an exported model takes samples in the shape that they have in the file."""
    options: NpzOptions = source.options
    notes: list[str] = []
    path = only_file(source, (".npz",))
    arrays = _with_validation(path, _arrays(path, notes), notes)
    parts, is_test = _joined(path, arrays)
    parts |= {key: arrays[key] for key in arrays.keys() & {"class_names"}}
    return from_arrays(path, parts, is_test, options, notes, keep_form)


def from_arrays(
    path: Path,
    parts: Arrays,
    is_test: np.ndarray | None,
    options: NpzOptions,
    notes: list[str],
    keep_form: bool = False,
) -> Dataset:
    """`parts` holds `x` and `y`, and perhaps `clients`, `domains` and `class_names`."""
    is_table = parts["x"].ndim <= 2 and options.modality in (None, "table") and not options.vocabulary
    y, class_names, warnings = read_labels(
        path, parts["y"], parts.get("class_names"), options.labels_as_written, is_table, notes
    )
    (clients, client_names), (domains, domain_names) = (
        numbered(names_in(path, key, parts[key])) if key in parts else (None, []) for key in _PER_SAMPLE[2:]
    )
    has_split = is_test is not None
    if is_test is None:
        is_test = hold_out(options.test_share, notes, y if y.ndim == 1 else rarest_label(y), clients, domains)
    order, train = train_first(is_test)
    modality = options.modality or _modality(path, parts["x"], options)
    x = _samples(path, parts["x"], modality, options)[order]
    notes.append(f"The samples are read as {modality} data of shape {x.shape[1:]} (dataset.modality).")
    if modality == "image" and _is_volume(parts["x"]):
        notes.append("Each sample is a volume. Its slices are the channels of a flat image.")
    is_moved = modality == "sensor" and bool(options.channels_last)
    is_moved |= modality == "image" and parts["x"].ndim == 4 and _has_channels_last(path, parts["x"], options)
    mean, std = [0.0], [1.0]
    if modality != "text":
        mean, std = ([0.5], [0.5]) if x.dtype == np.uint8 else moments(x[:train])
    return Dataset(
        x,
        y[order],
        train,
        class_names,
        modality,
        mean,
        std,
        vocabulary=(options.vocabulary or int(x.max()) + 1) if modality == "text" else 0,
        domains=None if domains is None else domains[order],
        domain_names=domain_names,
        clients=None if clients is None else clients[order],
        client_names=client_names,
        notes=notes,
        warnings=warnings,
        positions=np.argsort(order)[: train if has_split else None],
        given_shape=parts["x"].shape[1:] if keep_form else None,
        given_channels_last=is_moved if keep_form else None,
    )


def _arrays(path: Path, notes: list[str]) -> Arrays:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .npz file. Write it with numpy.savez(file, x=x, y=y).")
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_READ_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {MAX_READ_BYTES >> 30} GiB. Use a part of it.")
        members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
        known = _KNOWN
        if not _has_samples(members):
            members, known = _renamed(path, members), _KNOWN | {f"{key}_val" for key in _PER_SAMPLE}
        if not _has_samples(members):
            raise InputError(
                f"{path} holds {listing([name.removesuffix('.npy') for name in members.values()]) or 'nothing'}. "
                "It needs x and y, or x_train, y_train, x_test and y_test, or MedMNIST's keys. "
                "For the files that PFLlib writes, set dataset.name=pfllib."
            )
        for key in sorted(members.keys() & known):
            try:
                with archive.open(members[key]) as file:
                    arrays[key] = np.atleast_1d(np.lib.format.read_array(file, allow_pickle=False))
            except (ValueError, MemoryError, RuntimeError) as error:
                raise InputError(
                    f"{path}: {key} is not a plain array ({error}). "
                    "Save it again, after astype(float) for numbers or astype(str) for names."
                ) from None
    if unused := sorted(members.keys() - known):
        notes.append(f"Arrays left out: {listing(unused)}.")
    return arrays


def _has_samples(members: dict[str, str]) -> bool:
    return {"x", "y"} <= members.keys() or {"x_train", "y_train"} <= members.keys()


def _renamed(path: Path, members: dict[str, str]) -> dict[str, str]:
    """Under our keys: MedMNIST's `train_images` is `x_train`, and its `val_labels` is `y_val`."""
    renamed: dict[str, str] = {}
    for key, member in members.items():
        named = split_name(member.removesuffix(".npy"))
        # `split_name` drops words such as `images` and `data`, so nothing is left of the samples' name.
        if role := _ROLES.get(named.rest if named else key):
            key = role + (_ENDS[named.split] if named else "")
        if renamed.setdefault(key, member) != member:
            raise InputError(f"{path} holds {renamed[key]} and {member}, and either could be {key}. Keep one.")
    return renamed


def _with_validation(path: Path, arrays: Arrays, notes: list[str]) -> Arrays:
    """Validation samples join the training split, or are the test split if there is no other."""
    given = {key.removesuffix("_val"): arrays.pop(key) for key in list(arrays) if key.endswith("_val")}
    if not given:
        return arrays
    as_test = {f"{key}_test": array for key, array in given.items()}
    is_test = "x_test" not in arrays
    try:
        joined, _ = _joined(path, {key: array for key, array in arrays.items() if key.endswith("_train")} | as_test)
    except InputError as error:
        raise InputError(str(error).replace("_test", "_val")) from None
    notes.append(f"The {len(given['x']):,} validation samples are used for {'testing' if is_test else 'training'}.")
    return arrays | (as_test if is_test else {f"{key}_train": array for key, array in joined.items()})


def _joined(path: Path, arrays: Arrays) -> tuple[Arrays, np.ndarray | None]:
    """One array for each of x, y, clients and domains that is given, and the test mask if there is one."""
    splits = [end for end in ("", "_train", "_test") if any(f"{key}{end}" in arrays for key in _PER_SAMPLE)]
    if "" in splits and len(splits) > 1:
        raise InputError(
            f"{path} holds {listing(list(arrays), 13)}. End the name of every array of samples, labels, "
            "clients or domains in _train or _test, or of none."
        )
    parts = {}
    for key in _PER_SAMPLE:
        names = [f"{key}{end}" for end in splits]
        if key not in ("x", "y") and not arrays.keys() & names:
            continue
        for name, end in zip(names, splits, strict=True):
            if name not in arrays:
                raise InputError(f"{path} holds {listing(list(arrays), 13)}, but no {name}. Add it.")
            array, first, count = arrays[name], arrays[names[0]], len(arrays[f"x{end}"])
            if not array.size or len(array) != count:
                raise InputError(
                    f"{path}: {name} has the shape {array.shape}, and x{end} has {count} samples. "
                    "Give at least one sample, and one entry for each."
                )
            if array.shape[1:] != first.shape[1:] or _kind(key, array) != _kind(key, first):
                raise InputError(
                    f"{path}: {name} is {array.dtype} of shape {array.shape}, "
                    f"but {names[0]} is {first.dtype} "
                    f"of shape {first.shape}. Save both in the same way."
                )
        parts[key] = np.concatenate([arrays[name] for name in names]) if len(names) > 1 else arrays[names[0]]
    return parts, np.arange(len(parts["x"])) >= len(arrays["x_train"]) if len(splits) > 1 else None


def _kind(key: str, array: np.ndarray) -> object:
    """Arrays of one kind can be joined. Bytes beside other numbers are pixels on two scales."""
    return (key == "x" and array.dtype == np.uint8) if array.dtype.kind in "biuf" else array.dtype.kind


def _modality(path: Path, x: np.ndarray, options: NpzOptions) -> Modality:
    if x.ndim <= 2:
        return "text" if options.vocabulary else "table"
    if x.ndim == 3 and (x.dtype == np.uint8 or x.shape[1] == x.shape[2]):
        return "image"
    if x.ndim == 4 and (x.shape[1] in _CHANNELS or x.shape[3] in _CHANNELS) and x.shape[2] >= 8:
        return "image"
    if _is_volume(x):
        return "image"
    raise InputError(
        f"{path}: samples of shape {x.shape[1:]} may be images or signals. "
        "Set dataset.modality to image, sensor or table."
    )


def _is_volume(x: np.ndarray) -> bool:
    """Whether the samples are cubes of bytes, as those of MedMNIST's 3D sets are."""
    return x.ndim == 4 and x.dtype == np.uint8 and x.shape[1] == x.shape[2] == x.shape[3] >= 8


def _samples(path: Path, x: np.ndarray, modality: Modality, options: NpzOptions) -> np.ndarray:
    """`x` in the shape and type that models of its modality take."""
    if x.dtype.kind not in "biuf":
        raise InputError(f"{path}: x holds {x.dtype}. It must hold numbers; turn text into token ids first.")
    if modality == "text":
        limit = options.vocabulary or MAX_VOCABULARY
        if x.ndim != 2 or x.dtype.kind not in "iu" or x.min() < 0 or x.max() >= limit:
            raise InputError(
                f"{path}: x is {x.dtype} of shape {x.shape}, from {x.min()} to {x.max()}. "
                f"Text must be rows of integer token ids from 0 to {limit - 1:,} (dataset.vocabulary)."
            )
        return x.astype(np.int32)
    if modality == "table":
        x = x.reshape(len(x), -1)
    elif x.ndim > 4 or x.ndim < (3 if modality == "image" else 2):
        raise InputError(f"{path}: samples of shape {x.shape[1:]} are no {modality} data. Check dataset.modality.")
    elif modality == "sensor":
        x = np.moveaxis(x, -1, 1) if options.channels_last else x
        x = x if x.ndim == 4 else x.reshape(len(x), -1, 1, x.shape[-1])
    elif x.ndim == 3:
        x = x[:, None]
    elif _has_channels_last(path, x, options):
        x = np.moveaxis(x, -1, 1)
    if modality == "image" and x.dtype == np.uint8:
        return np.ascontiguousarray(x)
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(x).reshape(len(x), -1).all(axis=1))):
        raise InputError(f"{path}: sample {bad[0]} has NaN, infinity or a value beyond float32. Fill or remove it.")
    return x


def _has_channels_last(path: Path, x: np.ndarray, options: NpzOptions) -> bool:
    if options.channels_last is not None:
        return options.channels_last
    if _is_volume(x):
        return False
    if (x.shape[1] in _CHANNELS) == (x.shape[3] in _CHANNELS):
        raise InputError(
            f"{path}: images of shape {x.shape[1:]} may have their channels first or last. "
            "Set dataset.channels_last to true or false."
        )
    return x.shape[3] in _CHANNELS


READERS = [
    Reader(
        "npz",
        read,
        "Your own arrays in a NumPy .npz file",
        layout="an .npz file with x and y, or with x_train, y_train, x_test and y_test, or one of MedMNIST",
        options=NpzOptions,
        version=3,
        earlier={"labels_as_written": True},
    )
]
