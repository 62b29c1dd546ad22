"""A lock between processes, which also holds between the hosts of a shared file system.

It has two parts. `flock` ends with its process, but a shared file system may lack it, or may grant it to each host
separately. A lease is a small file that its holder keeps touching, which needs no help from the file system.
"""

import errno
import os
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from hero_flwr.errors import RunError

if TYPE_CHECKING:
    from filelock import LeaseCompromise, SoftFileLease

LEASE_SECONDS = 60.0
"""After so long without a sign of life, a holder on another host counts as dead."""
_BEATS = 20
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_lost: set[Path] = set()
"""The folders whose lease another process took, while this one was suspended or cut off."""


class Lock:
    """The file at `path` stays after release, because it is one of the marks of a run folder."""

    def __init__(self, path: Path) -> None:
        self._path, self._held = path.absolute(), ExitStack()
        self._is_held = False

    def acquire(self, timeout: float = -1) -> Self:
        """Raises TimeoutError if a living holder keeps it for `timeout` seconds. A negative one waits for ever."""
        from filelock import FileLock

        with ExitStack() as held:
            native = FileLock(self._path, thread_local=False, fallback_to_soft=False, preserve_lock_file=True)
            try:
                held.enter_context(native.acquire(timeout=timeout))
            except OSError as error:
                if error.errno not in _NO_FLOCK:
                    raise
                self._path.touch()
            lease = _lease(self._path, has_flock=native.is_locked)
            if native.is_locked and _is_local(lease):  # its holder would have had the flock
                Path(lease.lock_file).unlink(missing_ok=True)
            _take(lease, timeout)
            held.callback(_give_up, lease, os.open(self._path.parent, os.O_RDONLY))
            self._held, self._is_held = held.pop_all(), True
        return self

    def release(self) -> None:
        self._is_held = False
        self._held.close()
        _lost.discard(self._path.parent)

    def __enter__(self) -> Self:
        return self if self._is_held else self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()


def is_held(path: Path) -> bool:
    """It changes nothing, and needs only the right to read."""
    import psutil

    if not path.exists():
        return False
    if has_flock := _is_flocked(path):
        return True
    lease = _lease(path)
    if (owner := lease.owner) is None:
        return False
    if _is_local(lease) and (has_flock is not None or not psutil.pid_exists(owner.pid)):
        return False
    beat = _last_beat(lease)
    return beat is not None and time.time() - beat[1] < LEASE_SECONDS


def require_not_lost(path: Path) -> None:
    for folder in filter(path.absolute().is_relative_to, tuple(_lost)):
        raise RunError(f"This process was paused or cut off for so long that another took over {folder}")


def _is_flocked(path: Path) -> bool | None:
    """None where there is no flock. A shared one lets several processes ask at once."""
    try:
        import fcntl

        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (ImportError, OSError):
        return None
    return False


def _lease(path: Path, has_flock: bool = False) -> "SoftFileLease":
    from filelock import SoftFileLease

    def lose(loss: "LeaseCompromise") -> None:
        if not (has_flock and loss.reason == "refresh-failed"):  # some mounts let nobody set a file's time
            _lost.add(path.parent)

    return SoftFileLease(
        path.with_name(f".{path.name.lstrip('.')}.lease"),
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / _BEATS,
        on_compromise=lose,
        thread_local=False,
    )


def _is_local(lease: "SoftFileLease") -> bool:
    """In a container, a question mark and the namespace follow the host's name."""
    owner = lease.owner
    return owner is not None and owner.hostname.partition("?")[0] == socket.gethostname()


def _last_beat(lease: "SoftFileLease") -> tuple[int, float] | None:
    """The file is opened, since NFS may answer a plain `stat` from its cache."""
    with suppress(OSError), Path(lease.lock_file).open("rb") as file:
        found = os.fstat(file.fileno())
        return found.st_ino, found.st_mtime
    return None


def _take(lease: "SoftFileLease", timeout: float) -> None:
    """A holder that shows no sign of life is waited out, however short `timeout` is."""
    first, deadline = _last_beat(lease), time.monotonic() + timeout
    while True:
        _clear_if_expired(lease)
        try:
            lease.acquire(timeout=0.1)
            return
        except TimeoutError:
            is_alive = _last_beat(lease) != first or time.monotonic() > deadline + 2 * LEASE_SECONDS
            if timeout >= 0 and is_alive and time.monotonic() > deadline:
                raise


def _clear_if_expired(lease: "SoftFileLease") -> None:
    """filelock would watch even an old lease for its whole duration, and a resumed shard meets many.

    Only the process that creates `turn` may clear it, and that file's time is the file system's own clock.
    """
    beat, path = _last_beat(lease), Path(lease.lock_file)
    if beat and time.time() - beat[1] > LEASE_SECONDS:
        turn = path.with_name(f"{path.name}.{beat[0]}-{beat[1]}")
        with suppress(OSError):
            turn.touch(exist_ok=False)
            try:
                if turn.stat().st_mtime - beat[1] > LEASE_SECONDS and _last_beat(lease) == beat:
                    path.unlink()
            finally:
                turn.unlink()


def _give_up(lease: "SoftFileLease", folder: int) -> None:
    """The holder may have moved the folder, and the lease's file with it."""
    path = Path(lease.lock_file)
    try:
        lease.release()
        with suppress(OSError):
            if not path.parent.exists() or not os.path.samestat(os.fstat(folder), path.parent.stat()):
                os.unlink(path.name, dir_fd=folder)
    finally:
        os.close(folder)
