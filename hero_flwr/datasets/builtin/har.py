"""UCI HAR: windows of nine signals from a phone at the waist, with one client for each subject."""

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.archives import find
from hero_flwr.datasets.io.text_files import read_matrix
from hero_flwr.datasets.names import numbered
from hero_flwr.errors import InputError

ACTIVITIES = ("walking", "walking upstairs", "walking downstairs", "sitting", "standing", "laying")
SIGNALS = [f"{sensor}_{axis}" for sensor in ("body_acc", "body_gyro", "total_acc") for axis in "xyz"]
WINDOW = 128


def read(source: Source) -> Dataset:
    parts = [_split(source, split) for split in ("train", "test")]
    x, y, subjects = map(np.concatenate, zip(*parts, strict=True))
    clients, names = numbered([f"{subject:g}" for subject in subjects])
    train = len(parts[0][0])
    return Dataset(x, y, train, ACTIVITIES, "sensor", clients=clients, client_names=names, feature_names=SIGNALS)


def _split(source: Source, split: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Windows, labels and subjects."""
    label_file = find(source.path, f"y_{split}.txt", source.scratch, prefer="UCI HAR Dataset")
    labels = read_matrix(label_file, 1)[:, 0]
    if len(bad := np.flatnonzero(~np.isin(labels, range(1, len(ACTIVITIES) + 1)))):
        raise InputError(
            f"{label_file}, row {bad[0] + 1}: {labels[bad[0]]:g} is not an activity from 1 to 6. Use the original file."
        )

    def matrix(name: str, columns: int) -> np.ndarray:
        path = find(label_file.parent, f"{name}_{split}.txt", source.scratch)
        if len(rows := read_matrix(path, columns)) != len(labels):
            raise InputError(
                f"{path} has {len(rows):,} rows, but {label_file.name} has {len(labels):,}. "
                "Take all files from one copy."
            )
        return rows

    windows = np.stack([matrix(signal, WINDOW) for signal in SIGNALS], axis=1)[:, :, None]
    return windows, labels.astype(np.int64) - 1, matrix("subject", 1)[:, 0]


READERS = [
    Reader(
        "har",
        read,
        "UCI HAR: 6 activities from a phone's sensors, 9×1×128, with 30 subjects as clients",
        "sensor",
        "'UCI HAR Dataset.zip' or the folder that it unpacks to, from "
        "https://archive.ics.uci.edu/ml/machine-learning-databases/00240/UCI%20HAR%20Dataset.zip",
        scenario="static",
        tier="htfl",
        origin="UCI Machine Learning Repository",
    )
]
