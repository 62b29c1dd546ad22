"""PAMAP2: windows from sensors at the hand, chest and ankle, with one client for each subject."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.listings import files_of_kind
from hero_flwr.datasets.io.text_files import read_matrix
from hero_flwr.datasets.names import numbered
from hero_flwr.errors import InputError, listing

ACTIVITIES = {
    24: "rope jumping",
    1: "lying",
    2: "sitting",
    3: "standing",
    4: "walking",
    5: "running",
    6: "cycling",
    7: "Nordic walking",
    12: "ascending stairs",
    13: "descending stairs",
    16: "vacuum cleaning",
    17: "ironing",
}
"""The protocol's activities by their id in the files, in the order of PFLlib's labels."""
SIGNALS = [f"{sensor}_{axis}" for sensor in ("acc", "gyro", "mag") for axis in "xyz"]
TEST_SUBJECTS = ("105", "106")
WINDOW, STEP = 256, 128
_COLUMNS = np.add.outer([1, 2, 3, 7, 8, 9, 10, 11, 12], [3, 20, 37])
"""The column of each signal at each place. A place's columns start with its temperature."""


def read(source: Source) -> Dataset:
    recordings = defaultdict(list)
    for path in files_of_kind(source, (".dat", ".dat.gz")):
        if match := re.fullmatch(r"subject([0-9]+)\.dat(\.gz)?", path.name.lower()):
            recordings[match[1]].append(path)
    if not recordings:
        raise FileNotFoundError(f"There is no subject101.dat or the like in {source.path}")
    subjects = sorted(recordings, key=lambda subject: (subject in TEST_SUBJECTS, subject))
    parts = {subject: _windows(recordings[subject]) for subject in subjects}
    owners = [subject for subject, (_, labels) in parts.items() for _ in labels]
    if not owners:
        raise InputError(
            f"{source.path} has no {WINDOW} consecutive rows of one of the 12 activities. Use the Protocol folder."
        )
    idle = [subject for subject, (_, labels) in parts.items() if not len(labels)]
    clients, names = numbered(owners)
    x, y = map(np.concatenate, zip(*parts.values(), strict=True))
    return Dataset(
        x,
        y,
        sum(owner not in TEST_SUBJECTS for owner in owners),
        list(ACTIVITIES.values()),
        "sensor",
        clients=clients,
        client_names=names,
        feature_names=SIGNALS,
        notes=[f"Subjects left out, as they have no window of an activity: {listing(idle)}."] if idle else [],
    )


def _windows(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """One subject's windows and labels. The optional recording counts towards the scale, as in PFLlib."""
    if sum(path.parent.name.lower() != "optional" for path in paths) > 1:
        raise InputError(f"A subject has several recordings: {listing(paths)}. Name one copy as dataset.path.")
    label_of = {activity: label for label, activity in enumerate(ACTIVITIES)}
    windows, labels, scale = [], [], np.zeros(_COLUMNS.shape, np.float32)
    for path in paths:
        rows = np.nan_to_num(read_matrix(path, 54), posinf=0, neginf=0)
        signals = rows[:, _COLUMNS]
        scale = np.maximum(scale, np.abs(signals).max(axis=0))
        for start in range(0, len(rows) - WINDOW + 1, STEP):
            activity = int(rows[start : start + WINDOW, 1].min())  # 0, the smallest, is a break
            if activity in label_of:
                windows.append(np.moveaxis(signals[start : start + WINDOW], 0, -1))
                labels.append(label_of[activity])
    x = np.array(windows, np.float32).reshape(-1, *_COLUMNS.shape, WINDOW)
    return x / np.where(scale > 0, scale, 1)[..., None], np.array(labels, np.int64)


READERS = [
    Reader(
        "pamap2",
        read,
        "PAMAP2: 12 activities from three body sensors, 9×3×256, with 9 subjects as clients",
        "sensor",
        "PAMAP2_Dataset.zip or the folder that it unpacks to, from "
        "https://archive.ics.uci.edu/ml/machine-learning-databases/00231/PAMAP2_Dataset.zip",
        scenario="static",
        tier="htfl",
        origin="UCI Machine Learning Repository",
    )
]
