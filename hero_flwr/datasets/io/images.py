"""Image files of any size and colour mode, decoded once into one array of bytes."""

import math
import os
import shutil
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hero_flwr.datasets.base import KEPT, Source
from hero_flwr.datasets.io.decoded_images import DecodedImages, stamps_of
from hero_flwr.datasets.io.pixel_budget import PixelBudget, whole_blocks
from hero_flwr.datasets.io.progress import with_progress
from hero_flwr.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

ENDINGS = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_PIXELS = 80_000_000
MAX_BYTES = 256 << 30
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # Pillow hands some others to programs
_THREADS = 8
_BATCH = 512
_BAND_PIXELS = 1 << 20
_BUDGET = PixelBudget(MAX_PIXELS)
"""All threads together hold no more pixels than the largest image that is allowed."""


def decode(
    source: Source, paths: Sequence[Path | str], size: int, channels: int, notes: list[str], bit_depth: int = 16
) -> np.ndarray:
    """uint8 [N, channels, size, size], on disk. `bit_depth` is how many bits of a 16-bit image are in use.

    What an interrupted or failed call has decoded is not decoded again.
    """
    shape = (len(paths), channels, size, size)
    if math.prod(shape) > MAX_BYTES:
        raise _no_room(source, shape)
    stamps = stamps_of(paths, (size, channels, bit_depth))
    decoded = DecodedImages.resume(source.scratch / KEPT, stamps, shape)
    missing = decoded.missing()
    if len(missing) * math.prod(shape[1:]) > shutil.disk_usage(source.scratch).free:
        raise _no_room(source, shape)

    def store(index: int) -> int:
        decoded.x[index], peak = _pixels(paths[index], size, channels, bit_depth)
        return peak

    def results(pool: ThreadPoolExecutor) -> Iterator[int]:
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            peaks = list(pool.map(store, batch))
            decoded.finish(batch, stamps, peaks)
            yield from peaks

    with (
        warnings.catch_warnings(action="ignore"),  # Pillow warns of odd metadata, and of sizes refused below
        whole_blocks(MAX_PIXELS),
        ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool,
    ):
        deque(with_progress(results(pool), "Decoding images", len(paths), len(paths) - len(missing)), maxlen=0)
    peak = int(decoded.rows["peak"].max(initial=0))
    if 0 < peak < 2 ** (bit_depth - 2):
        notes.append(
            f"The 16-bit images reach only {peak:,} and come out dark. "
            f"Set dataset.bit_depth={max(8, peak.bit_length())}."
        )
    return decoded.x


def _no_room(source: Source, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"The images in {source.path} decode to {math.prod(shape) / 2**30:,.1f} GiB. "
        f"The limit is {MAX_BYTES >> 30} GiB, and the cache's disk has "
        f"{shutil.disk_usage(source.scratch).free / 2**30:,.1f} GiB free. Lower dataset.size, or move HERO_CACHE."
    )


def _pixels(path: Path | str, size: int, channels: int, bit_depth: int) -> tuple[np.ndarray, int]:
    """The image as [channels, size, size], and its largest value if it has 16 bits, else 0."""
    from PIL import Image

    too_large = InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, with width and height swapped if it is rotated.
        with open(path, "rb") as file, Image.open(file, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            opened.draft(None, (2 * size, 2 * size))  # a large JPEG is decoded at a fraction of its size
            with _BUDGET.holding(opened.width * opened.height), closing(opened):
                image = _upright(opened)
                peak = _peak(image, path, bit_depth)
                image = _plain(image, "RGB" if channels == 3 else "L", bit_depth)
                image = image.resize((size, size), Image.Resampling.BILINEAR)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception as error:  # a damaged image can raise nearly anything
        cause = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be read as an image ({cause}). Replace or remove it.") from None
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), peak


def _upright(image: "Image") -> "Image":
    """Loaded, and turned as its EXIF orientation says. Metadata that cannot be read is passed over.

    `ImageOps.exif_transpose` also writes all tags anew, and so fails on a bad one that has no bearing on the pixels.
    """
    from PIL import ExifTags, TiffTags
    from PIL.Image import Transpose

    turns = {
        2: Transpose.FLIP_LEFT_RIGHT,
        3: Transpose.ROTATE_180,
        4: Transpose.FLIP_TOP_BOTTOM,
        5: Transpose.TRANSPOSE,
        6: Transpose.ROTATE_270,
        7: Transpose.TRANSVERSE,
        8: Transpose.ROTATE_90,
    }
    if image.format == "TIFF":  # as it loads, Pillow follows these tags, turns the image, and drops the orientation
        with suppress(Exception):
            image.getexif()
        for tag in TiffTags.TAGS_V2_GROUPS.keys() & set(image.getexif()):
            del image.getexif()[tag]
        image.info.pop("xmp", None)
    image.load()
    try:
        turn = turns.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata can raise nearly anything
        turn = None
    if turn is None:
        return image
    with closing(image):
        return image.transpose(turn)


def _bands(image: "Image") -> Iterator[tuple[int, "Image"]]:
    """Runs of rows, each with the number of its first. Converting these makes no large copy."""
    rows = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _white(image: "Image", bit_depth: int) -> int | None:
    """The value of white, if the image has more than 8 bits."""
    return 1 if image.mode == "F" else 2**bit_depth - 1 if image.mode.startswith("I") else None


def _peak(image: "Image", path: Path | str, bit_depth: int) -> int:
    if not (white := _white(image, bit_depth)):
        return 0
    ends = np.array([(values.min(), values.max()) for values in (np.asarray(band) for _, band in _bands(image))])
    is_float = image.mode == "F"
    if not 0 <= ends.min() <= ends.max() <= white:
        raise InputError(
            f"{path} has values from {ends.min()} to {ends.max()}, outside 0 to {white}. "
            f"Scale it to that range{'' if is_float else ', or raise dataset.bit_depth'}."
        )
    return 0 if is_float else int(ends.max())


def _plain(image: "Image", mode: str, bit_depth: int) -> "Image":
    """In `mode`, with 8 bits, and on white where it was transparent."""
    from PIL.Image import alpha_composite, fromarray, new

    if image.mode == mode and not image.has_transparency_data:
        return image
    plain, white = new(mode, image.size), _white(image, bit_depth)
    for top, band in _bands(image):
        if white:  # Pillow's own conversion would clip every value above 255 to white
            band = fromarray(np.rint(np.asarray(band) * np.float32(255 / white)).astype(np.uint8))
        if band.has_transparency_data:
            band = alpha_composite(new("RGBA", band.size, "white"), band.convert("RGBA"))
        plain.paste(band.convert(mode), (0, top))
    return plain
