"""LEAF's Shakespeare: the character that follows 80 others, with one client for each speaking role."""

import json
import re
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.listings import files_of_kind
from hero_flwr.datasets.io.text_files import read_text
from hero_flwr.errors import InputError, listing

ALPHABET = "\n !\"&'(),-.0123456789:;>?ABCDEFGHIJKLMNOPQRSTUVWXYZ[]abcdefghijklmnopqrstuvwxyz}"
WINDOW = 80
_SPACE = ALPHABET.index(" ")
_IDS = np.array([max(0, ALPHABET.find(chr(byte))) for byte in range(256)], np.uint8)

Roles = dict[str, np.ndarray]
"""For each role, rows of a window's ids and the next character's. 0 is a character outside the alphabet."""


def read(source: Source) -> Dataset:
    notes: list[str] = []
    found = files_of_kind(source, (".json", ".json.gz"))
    train, test = (_split(source, found, split) for split in ("train", "test"))
    # A role without both splits would make the stream pool and shuffle windows that overlap.
    roles = sorted(train.keys() & test.keys(), key=lambda role: (len(train[role]), role))
    if not roles:
        raise InputError(
            f"No role in {source.path} has both training and test samples. "
            "Run LEAF's preprocess.sh with -t sample, not -t user."
        )
    if partial := sorted(train.keys() ^ test.keys()):
        notes.append(f"Roles left out, as they lack training or test samples: {listing(partial)}.")
    parts = [split[role] for split in (train, test) for role in roles]
    sizes = [len(part) for part in parts]
    if replaced := sum(int((part == 0).sum()) for part in parts):
        notes.append(f"{replaced:,} newlines or characters outside LEAF's alphabet are read as spaces.")
    x = source.allocate((sum(sizes), WINDOW), np.int32)
    for part, end in zip(parts, np.cumsum(sizes), strict=True):
        part[part == 0] = _SPACE
        x[end - len(part) : end] = part[:, :WINDOW]
    return Dataset(
        x,
        np.concatenate([part[:, WINDOW] for part in parts]),
        sum(sizes[: len(roles)]),
        list(ALPHABET),
        "text",
        vocabulary=len(ALPHABET),
        clients=np.repeat(np.tile(np.arange(len(roles)), 2), sizes),
        client_names=roles,
        feature_names=list(ALPHABET),
        notes=notes,
    )


def _split(source: Source, found: dict[Path, Path], split: str) -> Roles:
    paths = [
        path
        for path, name in found.items()
        if name.parent.name.lower() == split or split in re.split(r"[_.-]", name.name.lower())
    ]
    if not paths:
        raise FileNotFoundError(f"There is no {split}/*.json in {source.path}")
    roles: Roles = {}
    for path in paths:
        more = _roles(path)
        if repeated := roles.keys() & more.keys():
            raise InputError(
                f"The role {min(repeated)} is in {path} and in another {split} file. "
                "Keep the files of one run of LEAF only."
            )
        roles |= more
    return roles


def _roles(path: Path) -> Roles:
    text, roles = read_text(path, []), {}
    try:
        for role, samples in json.loads(text)["user_data"].items():
            pairs = list(zip(samples["x"], samples["y"], strict=True))
            if any(len(window) != WINDOW or len(following) != 1 for window, following in pairs):
                raise ValueError(f"{role} has an x that is not {WINDOW} characters, or a y that is not one")
            if pairs:
                codes = np.frombuffer("".join(map("".join, pairs)).encode("utf-32-le"), "<u4")
                roles[role] = _IDS[codes.clip(max=255)].reshape(-1, WINDOW + 1)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not LEAF's Shakespeare ({type(error).__name__}: {error}). Generate or copy it again."
        ) from None
    return roles


READERS = [
    Reader(
        "shakespeare",
        read,
        "The next character of a play, with one client for each role",
        "text",
        "the folder with train/*.json and test/*.json that data/shakespeare/preprocess.sh writes "
        "in https://github.com/TalwalkarLab/leaf",
        scenario="static",
        tier="htfl",
        origin="LEAF's scripts",
    )
]
