"""MNIST's and CIFAR's formats, PFLlib's folders, downloads and the cache."""

import dataclasses
import functools
import gzip
import hashlib
import http.server
import os
import pickle
import struct
import tarfile
import threading

import numpy as np
import pytest

import hero_flwr
from hero_flwr import InputError, datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.io.download import fetch

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 3072), dtype=np.uint8)


class Hostile:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def load(name, path):
    return datasets.load(DatasetSettings(name=name, path=str(path)))


def write_idx(folder, spell=str, pack=bytes):
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in (("train", 3), ("t10k", 2)):
        images = struct.pack(">4i", 2051, count, 28, 28) + IMAGES[:count, :784].tobytes()
        (folder / spell(f"{split}-images-idx3-ubyte")).write_bytes(pack(images))
        (folder / spell(f"{split}-labels-idx1-ubyte")).write_bytes(
            pack(struct.pack(">2i", 2049, count) + bytes(range(count)))
        )


def write_cifar10(folder):
    folder.mkdir()
    for number, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        (folder / name).write_bytes(pickle.dumps({b"data": IMAGES[2 * number :][:2], b"labels": [number, 9]}, 2))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}))


def write_pfllib(folder, x, y):
    for split in ("train", "test"):
        (folder / split).mkdir(exist_ok=True)
        for client in range(2):
            np.savez_compressed(folder / split / f"{client}.npz", data={"x": x, "y": y})


@pytest.mark.parametrize(
    ("inside", "spell", "pack"),
    [
        ("", "{}.gz".format, gzip.compress),
        ("MNIST/raw", str, bytes),
        ("", lambda n: n.replace("-idx", ".idx"), bytes),
        ("", "{}.gz".format, bytes),
    ],
)
def test_mnist_however_it_was_unpacked(tmp_path, inside, spell, pack):
    write_idx(tmp_path / inside, spell, pack)
    data = load("mnist", tmp_path)
    assert (data.train, data.y.tolist()) == (3, [0, 1, 2, 0, 1])
    assert np.array_equal(data.x[4].ravel(), IMAGES[1, :784])


def test_a_root_with_both_mnists_gives_the_named_one(tmp_path):
    write_idx(tmp_path / "MNIST/raw")
    write_idx(tmp_path / "FashionMNIST/raw", pack=lambda content: content[:-1])
    assert load("mnist", tmp_path).train == 3
    with pytest.raises(InputError, match=r"FashionMNIST.*not a whole IDX file"):
        load("fashion-mnist", tmp_path)


def test_cifar10_from_a_folder_or_its_archive(tmp_path):
    write_cifar10(tmp_path / "cifar-10-batches-py")
    with tarfile.open(tmp_path / "c.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "cifar-10-batches-py", "cifar-10-batches-py")
    data = load("cifar10", tmp_path / "cifar-10-batches-py")
    assert (data.train, data.y[-2:].tolist()) == (10, [5, 9])
    assert np.array_equal(data.x[3, 1].ravel(), IMAGES[3, 1024:2048])
    assert load("cifar10", tmp_path / "c.tar.gz").fingerprint == data.fingerprint
    with pytest.raises(InputError, match=r"no meta in .*cifar-100-python"):
        load("cifar100", tmp_path)


def test_the_cache_follows_the_files_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    write_idx(tmp_path / "data")
    before = load("mnist", tmp_path / "data")
    assert isinstance(before.x, np.memmap)
    next((tmp_path / "cache").rglob("y.npy")).write_bytes(b"")
    assert load("mnist", tmp_path / "data").y.tolist() == before.y.tolist()
    write_idx(tmp_path / "data", pack=lambda content: content[:-1] + b"\x07")
    assert load("mnist", tmp_path / "data").y[-1] == 7


def test_runs_and_a_cache_among_the_data_do_not_count_as_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    write_idx(tmp_path)
    first = load("mnist", tmp_path)
    (tmp_path / "run").mkdir()
    for name in ("run.json", ".lock", "scores.csv"):
        (tmp_path / "run" / name).touch()
    assert load("mnist", tmp_path).x.filename == first.x.filename


def test_pickles_run_no_code(tmp_path):
    write_cifar10(tmp_path / "cifar")
    (tmp_path / "cifar" / "test_batch").write_bytes(pickle.dumps(Hostile(tmp_path / "owned")))
    write_pfllib(tmp_path, Hostile(tmp_path / "owned"), [0])
    for name in ("cifar10", "pfllib"):
        with pytest.raises(InputError, match=r"refers to \w+\.mkdir"):
            load(name, tmp_path)
    assert not (tmp_path / "owned").exists()


def test_pfllib_text_and_a_missing_client(tmp_path):
    write_pfllib(tmp_path, np.array([([5, 2, 0], 2), ([1, 1, 7], 3)], dtype=object), np.array([0, 1]))
    data = load("pfllib", tmp_path)
    assert (data.modality, data.vocabulary, data.x[1].tolist()) == ("text", 8, [1, 1, 7])
    assert data.clients.tolist() == [0, 0, 1, 1] * 2
    (tmp_path / "test" / "1.npz").unlink()
    with pytest.raises(InputError, match=r"1\.npz is missing"):
        load("pfllib", tmp_path)


def test_downloads_are_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("hero_flwr.datasets.io.download.RETRIES", 0)
    monkeypatch.setenv("HERO_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "file.gz").write_bytes(b"content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def reader(checksum):
            download = datasets.Download(f"http://127.0.0.1:{server.server_port}/file.gz", f"md5:{checksum}")
            return dataclasses.replace(datasets.readers()["mnist"], downloads=[download])

        with pytest.raises(InputError, match="checksum"):
            fetch(reader("0" * 32), tmp_path / "into")
        assert not list((tmp_path / "into").iterdir())
        fetch(reader(hashlib.md5(b"content").hexdigest()), tmp_path / "into")
        server.shutdown()
    assert (tmp_path / "into" / "file.gz").read_bytes() == b"content"


def test_offline_the_error_says_which_files_go_where():
    with pytest.raises(InputError, match=r"(?s)Put these files in .*downloads/mnist.*t10k-labels-idx1-ubyte\.gz"):
        hero_flwr.data("mnist")


def test_the_real_files(samples, fashion):
    sizes = {("cifar100", samples / "cifar100"): (8000, 2000, 100), ("fashion-mnist", fashion): (60_000, 10_000, 10)}
    for (name, path), expected in (sizes | {("pfllib", samples / "pfllib/HAR"): (7715, 2584, 6)}).items():
        facts = hero_flwr.data(name, path)
        assert (facts["train"], facts["test"], facts["classes"]) == expected
    for download in datasets.readers()["mnist"].downloads[2:]:  # the samples have only the test split
        content = (samples / "mnist/MNIST/raw" / download.filename).read_bytes()
        assert download.checksum == f"md5:{hashlib.md5(content).hexdigest()}"
