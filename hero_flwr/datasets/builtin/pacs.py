"""PACS: seven kinds of object as photos, paintings, cartoons and sketches."""

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.image_sets import HeldOutOptions, absent, image_set
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


def read(source: Source) -> Dataset:
    pattern = f"({'|'.join(DOMAINS)})/({'|'.join(CLASSES)})/({IMAGE})"
    found = FileIndex(source).require("images in folders such as photo/dog/", pattern)
    y = np.array([CLASSES.index(label.lower()) for _, label, _ in found])
    domains = [domain.lower() for domain, _, _ in found]
    notes = absent([*DOMAINS, *CLASSES], {*domains, *(CLASSES[label] for label in y)})
    return image_set(source, list(found.values()), y, CLASSES, None, notes, domains=domains)


READERS = [
    Reader(
        "pacs",
        read,
        "9,991 images of 7 classes in 4 styles",
        "image",
        "a folder or archive of <domain>/<class>/<image>, "
        "from https://drive.google.com/uc?id=1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd",
        options=HeldOutOptions,
        scenario="domain-il",
        tier="portability",
        origin="DomainBed's link",
    )
]
