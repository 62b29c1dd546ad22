"""A folder that one of PFLlib's generators wrote, with its clients and their splits as they are."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import MAX_CLASSES, Dataset, Modality, Reader, Source
from hero_flwr.datasets.io.archives import MAX_READ_BYTES, UNREADABLE, find
from hero_flwr.datasets.io.pickles import unpickle
from hero_flwr.errors import InputError


def read(source: Source) -> Dataset:
    root = find(source.path, "train/0.npz", source.scratch).parents[1]
    clients = 1 + max(int(file.stem) for file in root.glob("t*/*.npz") if file.stem.isdecimal())
    paths = (root / split / f"{client}.npz" for split in ("train", "test") for client in range(clients))
    parts = [(path, *_client_file(path)) for path in paths]
    filled = [part for part in parts if len(part[2])]
    if not filled:
        raise InputError(f"The files in {root} hold no samples. Generate them again.")
    first = filled[0][1]
    for path, x, _ in filled:
        if x.shape[1:] != first.shape[1:]:
            raise InputError(
                f"{path} has samples of shape {x.shape[1:]}, but {filled[0][0]} has {first.shape[1:]}. "
                "Generate all clients' files together."
            )
    modality = _modality(first)
    x = np.concatenate([part[1] for part in filled], dtype=np.int32 if modality == "text" else np.float32)
    y = np.concatenate([part[2] for part in filled])
    sizes = [len(part[2]) for part in parts]
    classes = min(max(_declared_classes(root), int(y.max()) + 1), MAX_CLASSES + 1)
    return Dataset(
        x.clip(min=0) if modality == "text" else x,  # PFLlib codes a character outside its alphabet as -1
        y,
        sum(sizes[:clients]),
        [str(label) for label in range(classes)],
        modality,
        vocabulary=int(x.max()) + 1 if modality == "text" else 0,
        clients=np.repeat(np.tile(np.arange(clients), 2), sizes),
        client_names=[str(client) for client in range(clients)],
    )


def _modality(x: np.ndarray) -> Modality:
    if x.ndim == 2:
        return "text" if x.dtype.kind in "iu" else "table"
    return "image" if x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[2] >= 8 else "sensor"


def _declared_classes(root: Path) -> int:
    path = root / "config.json"
    try:
        return int(json.loads(path.read_bytes()).get("num_classes", 0)) if path.exists() else 0
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{path} is not PFLlib's config ({error}). Restore it or remove it.") from None


def _client_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The file holds `data`: a pickled dict of `x` and `y`, inside an array of no axes."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo("data.npy").file_size > MAX_READ_BYTES:
                raise ValueError(f"it unpacks to over {MAX_READ_BYTES >> 30} GiB")
            stream = io.BytesIO(archive.read("data.npy"))
        np.lib.format.read_magic(stream)
        np.lib.format.read_array_header_1_0(stream)
        content = unpickle(stream.read(), path).item()
        x, y = content["x"], np.asarray(content["y"])
        if len(x) and np.asarray(x[0], dtype=object).shape == (2,) and np.ndim(x[0][0]) == 1:
            x = [tokens for tokens, _ in x]  # text comes as (tokens, length)
        x = np.asarray(x)
        if len(x) != len(y) or x.dtype.kind not in "biuf" or y.ndim != 1:
            raise ValueError("it needs numeric samples, and one whole-number label for each")
        if (odd := y[y != y.astype(np.int64)]).size:
            raise InputError(f"{path} has the label {odd[0]}, and regression is not supported. Number the classes.")
    except InputError:
        raise
    except (*UNREADABLE, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a PFLlib client file ({error}). Generate it again.") from None
    return x, y.astype(np.int64)


READERS = [
    Reader(
        "pfllib",
        read,
        "Any dataset as PFLlib or HtFLlib stores it, with its clients",
        layout="a folder with train/0.npz, test/0.npz and so on for each client",
        scenario="static",
        tier="htfl",
        origin="PFLlib's generators",
    )
]
