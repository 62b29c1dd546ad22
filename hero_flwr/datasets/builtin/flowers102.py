"""Oxford's Flowers102. Its files count images and labels from 1."""

from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Download, Reader, Source
from hero_flwr.datasets.builtin.as_class_folders import read_class_folders
from hero_flwr.datasets.image_sets import ImageOptions, image_set
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, look_up_all
from hero_flwr.datasets.io.matlab import read_variable
from hero_flwr.datasets.splits import named_split
from hero_flwr.errors import InputError

_SPLITS = {"trnid": "train", "valid": "val", "tstid": "test"}
_NAMES = """
pink primrose, hard-leaved pocket orchid, canterbury bells, sweet pea, english marigold, tiger lily, moon orchid,
bird of paradise, monkshood, globe thistle, snapdragon, colt's foot, king protea, spear thistle, yellow iris,
globe-flower, purple coneflower, peruvian lily, balloon flower, giant white arum lily, fire lily, pincushion flower,
fritillary, red ginger, grape hyacinth, corn poppy, prince of wales feathers, stemless gentian, artichoke,
sweet william, carnation, garden phlox, love in the mist, mexican aster, alpine sea holly, ruby-lipped cattleya,
cape flower, great masterwort, siam tulip, lenten rose, barbeton daisy, daffodil, sword lily, poinsettia,
bolero deep blue, wallflower, marigold, buttercup, oxeye daisy, common dandelion, petunia, wild pansy, primula,
sunflower, pelargonium, bishop of llandaff, gaura, geranium, orange dahlia, pink-yellow dahlia, cautleya spicata,
japanese anemone, black-eyed susan, silverbush, californian poppy, osteospermum, spring crocus, bearded iris,
windflower, tree poppy, gazania, azalea, water lily, rose, thorn apple, morning glory, passion flower, lotus,
toad lily, anthurium, frangipani, clematis, hibiscus, columbine, desert-rose, tree mallow, magnolia, cyclamen,
watercress, canna lily, hippeastrum, bee balm, ball moss, foxglove, bougainvillea, camellia, mallow,
mexican petunia, bromelia, blanket flower, trumpet creeper, blackberry lily
"""
CLASSES = [name.strip() for name in _NAMES.split(",")]


def read(source: Source) -> Dataset:
    contents, notes = FileIndex(source), list[str]()
    try:
        labels, sets = _numbers(contents.file("imagelabels.mat"), "labels", len(CLASSES)), contents.file("setid.mat")
    except FileNotFoundError as missing:
        return read_class_folders(source, missing, CLASSES, source.options.size, first=1)
    splits = {number: split for key, split in _SPLITS.items() for number in _numbers(sets, key, len(labels))}
    numbers = sorted(splits)
    found = contents.require("images such as image_00001.jpg", rf"(?=(image_[0-9]{{5}})\.){IMAGE}")
    paths = look_up_all(found, [(f"image_{number:05}",) for number in numbers], sets)
    is_test = named_split([splits[number] for number in numbers], notes)
    return image_set(source, paths, labels[np.array(numbers) - 1] - 1, CLASSES, is_test, notes)


def _numbers(file: Path, name: str, most: int) -> np.ndarray:
    values = read_variable(file, name)
    if not len(values) or values.dtype.kind not in "iuf" or not np.isin(values, np.arange(1, most + 1)).all():
        raise InputError(f"In {file}, {name} must hold whole numbers from 1 to {most:,}. Use the original file.")
    return values.astype(np.int64)


_SITE = "https://www.robots.ox.ac.uk/~vgg/data/flowers/102"
_MIRROR = "https://thor.robots.ox.ac.uk/flowers/102"
_CHECKSUMS = {
    "102flowers.tgz": "52808999861908f626f3c1f4e79d11fa",
    "imagelabels.mat": "e0620be6f572b9609742df49c70aed4d",
    "setid.mat": "a5357ecc9cb78c4bef273ce3793fc85c",
}
READERS = [
    Reader(
        "flowers102",
        read,
        "8,189 photos of flowers in 102 classes",
        "image",
        "a folder with imagelabels.mat, setid.mat, and 102flowers.tgz or the folder jpg that it unpacks to",
        [Download(f"{_SITE}/{file}", f"md5:{md5}", (f"{_MIRROR}/{file}",)) for file, md5 in _CHECKSUMS.items()],
        ImageOptions,
        "static",
        tier="htfl",
    )
]
