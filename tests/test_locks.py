"""Locks exclude other processes, those of release 0.1.0 among them, and end with their holder."""

import fcntl
import subprocess
import sys

import pytest

from hero_flwr import files
from hero_flwr.errors import InputError

HOLDER = """
import pathlib, sys
from hero_flwr import files
with files.lock(pathlib.Path(sys.argv[1]), ""):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_killed_holder_frees_the_lock(tmp_path):
    path = tmp_path / "run" / ".lock"
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert files.is_locked(path)
        with pytest.raises(InputError, match="In use"), files.lock(path, "In use"):
            pass
        holder.kill()
    assert not files.is_locked(path)
    with files.lock(path, "In use"):
        assert files.is_locked(path)


def test_a_lock_and_a_plain_flock_exclude_each_other(tmp_path):
    path = tmp_path / ".lock"
    with path.open("a") as file:
        with files.lock(path, "In use"), pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert files.is_locked(path)
        with pytest.raises(InputError, match="In use"), files.lock(path, "In use", patience=0):
            pass


def test_the_file_stays_as_it_was(tmp_path):
    path = tmp_path / ".lock"
    path.write_text("kept")
    with files.lock(path, ""):
        pass
    assert not files.is_locked(path)
    assert path.read_text() == "kept"


def test_asking_creates_nothing(tmp_path):
    assert not files.is_locked(tmp_path / ".lock")
    assert not files.is_locked(tmp_path / "run" / ".lock")
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write in .*Use another folder"), files.lock(tmp_path / "file/a", ""):
        pass


def test_a_timeout_of_the_holders_own_is_not_taken_for_a_busy_lock(tmp_path):
    with pytest.raises(TimeoutError), files.lock(tmp_path / ".lock", "In use"):
        raise TimeoutError
    assert not files.is_locked(tmp_path / ".lock")
