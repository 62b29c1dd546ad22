"""MNIST and Fashion-MNIST, from IDX files or from class folders."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Download, Reader, Source
from hero_flwr.datasets.builtin.as_class_folders import read_class_folders
from hero_flwr.datasets.io.archives import find, read_bytes
from hero_flwr.errors import InputError

_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_CLOTHES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")  # noqa: SIM905
CLASSES = {"mnist": list("0123456789"), "fashion-mnist": _CLOTHES}


def read(name: str, class_names: Sequence[str], source: Source) -> Dataset:
    try:
        (train_x, train_y), (test_x, test_y) = read_splits(source, name, "train", "t10k")
    except FileNotFoundError as missing:
        return read_class_folders(source, missing, class_names, 28, channels=1)
    images = np.concatenate([train_x, test_x])[:, None]
    return Dataset(images, np.concatenate([train_y, test_y]), len(train_y), class_names, "image", [0.5], [0.5])


def read_splits(source: Source, name: str, *splits: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """The images and the labels of `train`, of `t10k`, or of both."""
    parts = [
        (_idx(_find(source, images, name), 3), _idx(_find(source, labels, name), 1))
        for images, labels in (_FILES[:2] if split == "train" else _FILES[2:] for split in splits)
    ]
    if any(len(x) != len(y) or x.shape[1:] != parts[0][0].shape[1:] for x, y in parts):
        raise InputError(f"The image and label files in {source.path} do not match. Take all four from one copy.")
    return parts


def _find(source: Source, file: str, dataset: str) -> Path:
    try:
        return find(source.path, file, source.scratch, prefer=dataset)
    except FileNotFoundError as missing:
        try:  # the name that Windows' and Kaggle's unpacking gives
            return find(source.path, file.replace("-idx", ".idx"), source.scratch, prefer=dataset)
        except FileNotFoundError:
            raise missing from None


def _idx(path: Path, axes: int) -> np.ndarray:
    content, header = read_bytes(path), 4 + 4 * axes
    shape = [int.from_bytes(content[start : start + 4], "big") for start in range(4, header, 4)]
    if content[:4] != bytes([0, 0, 8, axes]) or len(content) != header + math.prod(shape):
        raise InputError(f"{path} is not a whole IDX file. Copy or download it again.")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def _reader(name: str, description: str, site: str, mirror: str, checksums: str) -> Reader:
    downloads = [
        Download(f"{site}/{file}.gz", f"md5:{md5}", (f"{mirror}/{file}.gz",))
        for file, md5 in zip(_FILES, checksums.split(), strict=True)
    ]
    layout = f"a folder with {', '.join(_FILES)} (gzipped or not)"
    return Reader(name, partial(read, name, CLASSES[name]), description, "image", layout, downloads, tier="extended")


READERS = [
    _reader(
        "mnist",
        "70,000 handwritten digits, 28×28",
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "https://storage.googleapis.com/cvdf-datasets/mnist",
        """f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432
        9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c""",
    ),
    _reader(
        "fashion-mnist",
        "70,000 pictures of clothes in 10 classes, 28×28",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        """8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe
        bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310""",
    ),
]
