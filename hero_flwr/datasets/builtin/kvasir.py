"""KVASIR: endoscopy images of eight landmarks, findings and procedures."""

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.image_sets import HeldOutOptions, absent, image_set
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex

CLASSES = (
    "dyed-lifted-polyps",
    "dyed-resection-margins",
    "esophagitis",
    "normal-cecum",
    "normal-pylorus",
    "normal-z-line",
    "polyps",
    "ulcerative-colitis",
)


def read(source: Source) -> Dataset:
    found = FileIndex(source).require("images in folders such as polyps/", f"({'|'.join(CLASSES)})/({IMAGE})")
    y = np.array([CLASSES.index(label.lower()) for label, _ in found])
    names = [name.replace("-", " ") for name in CLASSES]
    notes = absent(CLASSES, {CLASSES[label] for label in y})
    return image_set(source, list(found.values()), y, names, None, notes, centred=False)


READERS = [
    Reader(
        "kvasir",
        read,
        "8,000 endoscopy images in 8 classes",
        "image",
        "kvasir-dataset-v2.zip or the folder that it unpacks to, "
        "from https://datasets.simula.no/downloads/kvasir/kvasir-dataset-v2.zip",
        options=HeldOutOptions,
        scenario="static",
        tier="htfl",
        origin="datasets.simula.no",
    )
]
