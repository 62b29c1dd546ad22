"""Flower's programs, and a site's node, as child processes that phone nobody and outlive nobody.

`python -m hero_flwr.deployment.processes PARENT PROGRAM ARGUMENT...` is how they are started.
"""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module, metadata
from pathlib import Path

import psutil

from hero_flwr import offline

MAX_LOG_BYTES = 20 << 20
WARM_SITE = "site"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Program:
    """One of Flower's programs or `WARM_SITE`, with its files and its log in `work`."""

    def __init__(
        self, name: str, arguments: Sequence[object], work: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self.log = work / f"{name}.log"
        bypass = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
        environment = {
            **os.environ,
            **offline.SWITCHES,
            **(variables or {}),
            "FLWR_HOME": str(work / "flwr"),
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.3",
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
            "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
            "no_proxy": bypass,
        }
        command = [sys.executable, "-m", __spec__.name, str(os.getpid()), name, *map(str, arguments)]
        with self.log.open("ab") as log:
            self._process = psutil.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, start_new_session=True
            )
        self._family: set[psutil.Process] = set()

    def running(self) -> bool:
        """Call this about once a second: it also notes the program's descendants, and bounds its log."""
        with suppress(psutil.Error, OSError):
            self._family = {p for p in self._family if p.is_running()} | set(self._process.children(recursive=True))
            if self.log.stat().st_size > MAX_LOG_BYTES:
                self.log.with_suffix(".old.log").write_bytes(self.log.read_bytes())
                os.truncate(self.log, 0)
        return self._process.poll() is None

    @property
    def status(self) -> int | None:
        """Its exit status, once it has ended."""
        return self._process.poll()

    def last_words(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-12:])

    def stop(self) -> None:
        """SIGTERM lets a node sign off, so that it can come back at once."""
        if self.running():
            self._process.terminate()
        with suppress(psutil.TimeoutExpired):
            self._process.wait(8)
        _kill([self._process, *self._family])
        self._process.wait()


def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            family = process.children(recursive=True)
            process.kill()
            _kill(family)


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGTERM and a closed terminal act like Ctrl-C, so that clean-up runs."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    for number in before:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.3)
    _kill(psutil.Process().children())
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=(int(sys.argv[1]),), daemon=True).start()
    sys.argv = sys.argv[2:]
    if sys.argv[0] == WARM_SITE:
        import_module("hero_flwr.deployment.warm_site").main()
    else:
        metadata.distribution("flwr").entry_points[sys.argv[0]].load()()
