"""Who may read the cache."""

import os

import numpy as np
import pytest

from hero_flwr import InputError
from hero_flwr.datasets import Dataset, cache


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path_factory.mktemp("cache")))
    before = os.umask(0o022)
    yield
    os.umask(before)


def read(scratch):
    return Dataset(np.zeros((2, 1), np.float32), np.arange(2), 1, ["a", "b"], "table")


def open_to_others(name):
    folders = cache.cache_folder().glob(f"datasets/{name}-*/")
    return [path for folder in folders for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077]


def test_only_its_owner_can_read_a_users_data_even_while_it_is_prepared(tmp_path):
    def checking(scratch):
        assert scratch.parent.stat().st_mode & 0o077 == 0
        return read(scratch)

    cache.cached("mine", tmp_path, 1, checking)
    assert not open_to_others("mine")


@pytest.mark.parametrize(("next_name", "next_key"), [("mine", 1), ("mine", 2), ("other", 1)])
def test_what_an_earlier_release_left_open_is_closed(tmp_path, next_name, next_key):
    cache.cached("mine", tmp_path, 1, read)
    next(cache.cache_folder().glob("datasets/mine-*/")).chmod(0o755)
    cache.cached(next_name, tmp_path, next_key, read)
    assert not open_to_others("mine")


def test_downloaded_data_and_foreign_folders_stay_shared(tmp_path):
    (cache.downloads_folder() / "public").mkdir(parents=True)
    cache.cached("public", cache.downloads_folder() / "public", 1, read)
    (cache.cache_folder() / "datasets" / "foreign-data").mkdir()
    cache.cached("public", tmp_path, 2, read)
    assert (len(open_to_others("public")), len(open_to_others("foreign"))) == (4, 1)


def test_another_users_copy_is_named(tmp_path, monkeypatch):
    cache.cached("mine", tmp_path, 1, read)
    next(cache.cache_folder().glob("datasets/mine-*/dataset.json")).unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(InputError, match=r"another user's copy.*HERO_CACHE"):
        cache.cached("mine", tmp_path, 1, read)
