"""A private Ray that another process starts, so that this one can train meanwhile.

A thread would not do: starting Ray changes the environment, and imports modules beside seeded training.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from hero_flwr import files
from hero_flwr.engine.backends import ray_cluster
from hero_flwr.errors import RunError


class Head:
    def __init__(self, process: subprocess.Popen[bytes], scratch: Path, stack: ExitStack) -> None:
        self._process, self._scratch, self._stack = process, scratch, stack

    def is_up(self) -> bool:
        if self._process.poll() is not None:
            said = (self._scratch / "head.log").read_text(errors="replace").strip().splitlines() or ["it was killed"]
            raise RunError(f"Ray did not start ({said[-1]}). Set engine.name=inprocess to run without it")
        return (self._scratch / "address").exists()

    def connect(self) -> None:
        self._stack.enter_context(ray_cluster.on_loopback((self._scratch / "address").read_text()))


@contextmanager
def starting(cpus: int) -> Iterator[Head]:
    """Leaves no process or file behind, however far the start has come."""
    ray_cluster.require_unconnected()
    with ray_cluster.scratch_folder() as scratch, ExitStack() as stack:
        with (scratch / "head.log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(cpus), scratch],
                env=os.environ | ray_cluster.private_variables(scratch),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        stack.enter_context(process)
        stack.callback(_end_session, process.pid)
        yield Head(process, scratch, stack)


def _end_session(leader: int) -> None:
    """All of Ray's processes are in the head's session, whichever of them started which."""
    killed: set[int] = set()
    while members := {pid for pid in psutil.pids() if _session_of(pid) == leader} - killed:
        killed |= members
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _session_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getsid(pid)
    return None


def _serve(cpus: int, scratch: Path) -> None:
    """Its input ends when its parent does, even by a kill."""
    import ray

    with ray_cluster.private(cpus, 0, scratch):
        files.write_bytes(scratch / "address", ray.get_runtime_context().gcs_address.encode(), durable=False)
        sys.stdin.read()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), Path(sys.argv[2]))
