"""TinyImageNet. Its test images have no labels, so the validation images are the test split."""

from hero_flwr.datasets.base import Dataset, Download, Reader, Source
from hero_flwr.datasets.builtin.synsets import WNID, in_split_folders, read_words, synset_images
from hero_flwr.datasets.image_sets import ImageOptions
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, Key, look_up_all
from hero_flwr.datasets.io.text_files import matched_lines

_IN_CLASS = f"({WNID})/(?:images/)?({IMAGE})"


def read(source: Source) -> Dataset:
    contents, notes = FileIndex(source), list[str]()
    try:
        train, test = contents.require("images in train/<id>/", f"train/{_IN_CLASS}"), _validation(contents)
    except FileNotFoundError as missing:
        train, test = in_split_folders(source, contents, missing, notes)
    words = contents.optional("words.txt")
    return synset_images(source, train, test, read_words(words) if words else {}, 200, notes)


def _validation(contents: FileIndex) -> dict[Key, str]:
    """As published, or as many users have sorted it into class folders."""
    found = contents.require("images in val/", f"val/(?:images/)?{_IN_CLASS}", f"val/(?:images/)?({IMAGE})")
    if len(next(iter(found))) == 2:
        return found
    file = contents.file("val_annotations.txt")
    rows = matched_lines(file, rf"(\S+)\s+({WNID})(?:\s.*)?", "a file's name, a class's id and a box", [])
    paths = look_up_all(found, [(name,) for name, _ in rows], file)
    return {(wnid, name): path for (name, wnid), path in zip(rows, paths, strict=True)}


READERS = [
    Reader(
        "tinyimagenet",
        read,
        "110,000 colour images in 200 classes, 64×64",
        "image",
        "tiny-imagenet-200.zip, or the folder with train/, val/ and words.txt that it unpacks to",
        [Download("http://cs231n.stanford.edu/tiny-imagenet-200.zip", "md5:90528d7ca1a48142e341f4ef8d21d0de")],
        ImageOptions,
        tier="core",
    )
]
