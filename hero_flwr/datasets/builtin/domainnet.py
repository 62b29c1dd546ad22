"""DomainNet: 345 kinds of object in six styles, with a list of training and of test images for each style."""

from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.image_sets import HeldOutOptions, absent, image_set
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, Key, look_up
from hero_flwr.datasets.io.text_files import matched_lines
from hero_flwr.datasets.names import numbered
from hero_flwr.errors import InputError

DOMAINS = ("clipart", "infograph", "painting", "quickdraw", "real", "sketch")
_ANY = "|".join(DOMAINS)


def read(source: Source) -> Dataset:
    contents = FileIndex(source)
    contents.require("images in folders such as clipart/apple/", f"({_ANY})/([^/]+)/({IMAGE})")
    by_domain = {name: contents.matching(f"{name}/([^/]+)/({IMAGE})", archives=name) for name in DOMAINS}
    by_domain = {name: found for name, found in by_domain.items() if found}
    notes = absent(DOMAINS, by_domain)
    if not contents.matching(rf"({_ANY})_(train|test)\.txt", archives=f"^(?!{_ANY})"):
        notes.append("There are no lists such as clipart_train.txt, so scores are not those of the official split.")
        paths = [path for found in by_domain.values() for path in found.values()]
        domains = [name for name, found in by_domain.items() for _ in found]
        y, names = numbered([folder for found in by_domain.values() for folder, _ in found])
        return image_set(source, paths, y, _in_words(names), None, notes, domains=domains, centred=False)
    folders: dict[int, str] = {}
    rows = [
        (path, label, split == "test", name)
        for name, found in by_domain.items()
        for split in ("train", "test")
        for path, label in _listed(contents.file(f"{name}_{split}.txt"), found, folders, notes)
    ]
    files, labels, is_test, styles = zip(*rows, strict=True)
    names = _in_words([folders[label] for label in sorted(folders)])
    y = np.searchsorted(sorted(folders), labels)
    return image_set(source, files, y, names, np.array(is_test), notes, domains=styles, centred=False)


def _listed(file: Path, found: dict[Key, str], folders: dict[int, str], notes: list[str]) -> list[tuple[str, int]]:
    """The list's images and their labels. `folders` gains each label's folder. DomainBed deletes duplicates."""
    rows = matched_lines(file, r"[^/]+/([^/]+)/([^/]+?)\s+([0-9]{1,4})", "<domain>/<class>/<image> and a label", notes)
    for folder, _, label in rows:
        if folders.setdefault(int(label), folder) != folder:
            raise InputError(
                f"{file} gives the label {label} to {folder}, which belongs to {folders[int(label)]}. "
                "Take all lists from one copy."
            )
    paths = look_up(found, [row[:2] for row in rows])
    if not any(paths):
        raise InputError(f"None of the images that {file} lists is there. Copy or unpack the dataset again.")
    if None in paths:
        notes.append(f"{paths.count(None):,} of the {len(rows):,} images in {file.name} are missing and left out.")
    return [(path, int(row[2])) for path, row in zip(paths, rows, strict=True) if path]


def _in_words(folders: list[str]) -> list[str]:
    return [folder.replace("_", " ") for folder in folders]


READERS = [
    Reader(
        "domainnet",
        read,
        "586,575 images of 345 classes in 6 styles",
        "image",
        "a folder with each domain's archive or <domain>/<class>/<image>, and with <domain>_train.txt and "
        "<domain>_test.txt. Below http://csr.bu.edu/ftp/visda/2019/multi-source/ the archives are "
        "groundtruth/clipart.zip, groundtruth/painting.zip, infograph.zip, quickdraw.zip, real.zip and sketch.zip, "
        "and the twelve lists are domainnet/txt/<domain>_train.txt and domainnet/txt/<domain>_test.txt",
        options=HeldOutOptions,
        scenario="domain-il",
        tier="portability",
        origin="csr.bu.edu",
    )
]
