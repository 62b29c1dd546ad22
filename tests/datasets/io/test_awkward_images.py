"""Rotated images, bad metadata, and the memory of decoding threads."""

import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from hero_flwr.datasets.io import images
from hero_flwr.datasets.io.pixel_budget import PixelBudget

UPRIGHT = np.random.default_rng(0).integers(0, 256, (12, 20), dtype=np.uint8)
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].T,
    8: np.rot90(UPRIGHT, -1),
}


def decoded(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return images._pixels(path, 8, 1, 16)[0].tolist()


@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, orientation):
    expected, stored, exif = decoded(tmp_path / "plain.png", UPRIGHT), STORED[orientation], Image.Exif()
    exif[274] = orientation
    assert decoded(tmp_path / "a.png", stored, exif=exif) == expected
    assert decoded(tmp_path / "a.tif", stored, exif=exif) == expected
    assert decoded(tmp_path / "b.tif", stored, exif=exif, compression="tiff_lzw") == expected
    assert decoded(tmp_path / "c.tif", stored.astype(np.uint16) * 257, exif=exif) == expected


@pytest.mark.parametrize("ending", ["png", "jpg", "webp"])
def test_a_bad_tag_stops_no_decode(tmp_path, ending):
    def exif(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
        return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)

    file, turned, text_for_a_number = tmp_path / f"a.{ending}", (274, 3, 1, b"\6"), (282, 2, 4, b"abc")
    expected = decoded(file, STORED[6], exif=exif(turned))
    assert decoded(file, STORED[6], exif=exif(turned, text_for_a_number)) == expected
    assert decoded(file, UPRIGHT, exif=b"Exif\0\0nonsense") == decoded(file, UPRIGHT)


def test_a_tiff_with_a_stray_pointer_is_read(tmp_path):
    expected = decoded(tmp_path / "plain.tif", UPRIGHT)
    assert decoded(tmp_path / "a.tif", STORED[6], tiffinfo={274: 6, 40965: 1 << 30}) == expected


def test_threads_share_one_budget_of_pixels(tmp_path, monkeypatch):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.png")
    held, counts, real = [], [], images._upright

    def slowly(image):
        held.append(image)
        counts.append(len(held))
        time.sleep(0.02)
        held.pop()
        return real(image)

    monkeypatch.setattr(images, "_upright", slowly)
    monkeypatch.setattr(images, "_BUDGET", PixelBudget(2 * UPRIGHT.size))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: images._pixels(tmp_path / "a.png", 8, 1, 16), range(16)))
    assert (len(counts), max(counts)) == (16, 2)


@pytest.mark.parametrize("mode", ["RGBA", "P", "I;16"])
def test_bands_give_the_pixels_of_the_whole(tmp_path, monkeypatch, mode):
    colours = Image.fromarray(np.stack([STORED[n] for n in range(1, 5)], axis=2))
    image = Image.fromarray(UPRIGHT.astype(np.uint16) * 200) if mode == "I;16" else colours.convert(mode)
    image.save(tmp_path / "a.png")
    whole = images._pixels(tmp_path / "a.png", 8, 3, 16)
    monkeypatch.setattr(images, "_BAND_PIXELS", 5 * image.width)
    in_bands = images._pixels(tmp_path / "a.png", 8, 3, 16)
    assert (in_bands[0].tolist(), in_bands[1]) == (whole[0].tolist(), whole[1])


MEASURE = """
import os, sys, psutil
from pathlib import Path
from hero_flwr.datasets.base import Source
from hero_flwr.datasets.io import images

os.cpu_count, folder = lambda: 8, Path(sys.argv[1])
images._BUDGET, plain, used = images.PixelBudget(4000 * 4000), images._plain, []
images._plain = lambda *given: (plain(*given), used.append(psutil.Process().memory_info().rss))[0]
images.decode(Source(folder, None, folder), [folder / "a.png"] * 8, 8, 3, [])
print(max(used) / used[0])
"""


def test_eight_threads_take_the_memory_of_one_large_image(tmp_path):
    Image.new("RGB", (4000, 4000), "teal").save(tmp_path / "a.png", compress_level=1)
    done = subprocess.run([sys.executable, "-c", MEASURE, tmp_path], capture_output=True, text=True, check=True)
    assert float(done.stdout) < 1.5
