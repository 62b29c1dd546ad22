"""Large image sets: decoded once, never whole in memory, and on from where an interruption left them."""

import os
import shutil
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from hero_flwr import InputError, datasets, files, streams
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets import cache
from hero_flwr.datasets.io import archives, images, progress

KILLED = """
import os, signal, sys
from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.io import images

def pixels(path, *rest, real=images._pixels):
    if str(path).endswith("/30.png"):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(path, *rest)

images._BATCH, images._pixels = 4, pixels
datasets.load(DatasetSettings(name="folder", path=sys.argv[1], size=8, test_share=0))
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    """40 images in two classes. Image n has the brightness n."""
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(images, "_BATCH", 4)
    for number in range(40):
        (folder := tmp_path / "data" / "ab"[number // 20]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (9, 9), number).save(folder / f"{number}.png")
    return tmp_path / "data"


@pytest.fixture
def opened(monkeypatch):
    """The numbers of the images that are decoded."""
    numbers, real = [], images._pixels
    monkeypatch.setattr(images, "_pixels", lambda path, *rest: (numbers.append(int(path.stem)), real(path, *rest))[1])
    return numbers


def load(path, size=8):
    return datasets.load(DatasetSettings(name="folder", path=str(path), size=size, test_share=0))


def fail_at_30(root, opened):
    (root / "b/30.png").write_text("damaged")
    with pytest.raises(InputError, match=r"30\.png cannot be read"):
        load(root)
    opened.clear()


@pytest.mark.parametrize("packed", [False, True])
def test_a_killed_decode_goes_on_where_it_stopped(root, opened, tmp_path, monkeypatch, packed):
    path = shutil.make_archive(root, "zip", root) if packed else root
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    data = load(path)
    assert sorted(opened) == list(range(28, 40))
    assert data.x[:, 0, 0, 0].tolist() == list(range(40))
    assert not list((tmp_path / "cache").rglob("*.partial"))
    assert load(path).x.filename == data.x.filename and len(opened) == 12
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "fresh"))
    assert load(path).fingerprint == data.fingerprint


def test_mending_the_files_loses_no_work_and_keeps_no_stale_image(root, opened):
    fail_at_30(root, opened)
    for name in ("b/30.png", "a/0.png"):
        (root / name).unlink()
    Image.new("L", (20, 20), 200).save(root / "a/5.png")
    assert load(root).x[:, 0, 0, 0].tolist() == [200 if n == 5 else n for n in range(1, 40) if n != 30]
    assert sorted(opened) == [5, 28, 29, *range(31, 40)]


@pytest.mark.parametrize("name", ["x.npy", "rows.npy"])
def test_a_damaged_leftover_is_decoded_again(root, opened, tmp_path, monkeypatch, name):
    def interrupt(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(datasets.Dataset, "fingerprint", property(interrupt))
        load(root)
    next((tmp_path / "cache").rglob(name)).write_bytes(b"")
    assert load(root).x[:, 0, 0, 0].tolist() == list(range(40))
    assert len(opened) == 80


def test_a_log_shows_progress_from_where_it_stopped(root, opened, monkeypatch, capsys):
    fail_at_30(root, opened)
    (root / "b/30.png").unlink()
    monkeypatch.setattr(progress, "LOG_SECONDS", -1)
    load(root)
    assert capsys.readouterr().err.splitlines() == [f"Decoding images: {count} of 39" for count in range(29, 40)]


def test_only_a_shard_is_ever_in_memory(root):
    load(root)  # imports
    tracemalloc.start()
    try:
        data = load(root, size=512)
        settings = streams.resolve(StreamSettings(clients=4, tasks=2, alpha=100, min_test=0), data, "class-il")
        stream = streams.generate(data, DatasetSettings(), settings, 0)
        shard = streams.ClientStream(data, stream.plan, stream.shards, 0).samples("train", 0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert isinstance(data.x, np.memmap)
    assert 0 < shard.x.nbytes <= peak < data.x.nbytes / 2


def test_caches_of_earlier_releases_keep_their_names(root):
    (root / 'é "quoted".txt').touch()
    os.symlink("loop", root / "loop")
    found = sorted(file for file in root.rglob("*") if file.is_file())
    assert list(archives.walk(root)) == found
    key, stamps = [1, {"b": 2, "a": None}], [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in found]
    assert cache._digest(key, root) == files.digest([key, stamps])
