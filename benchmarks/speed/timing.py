"""Timing a command from outside: its start, its rounds and its memory."""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Timing:
    """Seconds from the launch: `start_up` to the beginning of round 1, and `ends` to the end of each round."""

    start_up: float
    ends: Sequence[float]
    peak_mb: float

    def per_round(self, skip: int = 1, last: int | None = None) -> float:
        """The mean of the rounds after the first `skip`, which warm up, until round `last`."""
        ends = self.ends[skip - 1 : last]
        return (ends[-1] - ends[0]) / (len(ends) - 1)


def time_hero(config: str, keys: Mapping[str, object], out: Path) -> Timing:
    """A round ends when its checkpoint is written. Round 1 begins after the checkpoint of round 0."""
    command = [sys.executable, "-m", "hero_flwr", "run", config, *(f"{k}={v}" for k, v in keys.items()), "--out", out]
    launched, written = time.time(), {}

    def look() -> None:
        with suppress(OSError):
            written[(out / "state" / "checkpoint.safetensors").stat().st_mtime - launched] = None

    peak = _watch(psutil.Popen([word for word in command if word], stdout=subprocess.DEVNULL), look)
    rounds = (out / "timing.csv").read_text().count(",server,wall,")
    if len(written) != rounds:
        raise SystemExit(f"The rounds in {out} are too short to be timed from outside.")
    return Timing(next(iter(written)), list(written)[1:], peak)


def time_peer(command: Sequence[object], start: str, end: str, cwd: Path, env: Mapping[str, str]) -> Timing:
    """Round 1 begins with the first line of output that matches `start`. A round ends with one that matches `end`."""
    launched, lines = time.time(), list[tuple[float, str]]()
    process = psutil.Popen(list(map(str, command)), cwd=cwd, env=env, stdout=subprocess.PIPE, text=True)
    reader = threading.Thread(target=lambda: lines.extend((time.time() - launched, line) for line in process.stdout))
    reader.start()
    peak = _watch(process, lambda: None)
    reader.join()
    starts, ends = ([moment for moment, line in lines if re.match(pattern, line)] for pattern in (start, end))
    return Timing(starts[0], ends, peak)


def _watch(process: psutil.Popen, look: Callable[[], None]) -> float:
    """The peak proportional set size (PSS) of the process and its children, in MiB.

    It is read every two seconds and no more often, because reading it slows the processes down.
    """
    peak, due = 0, 0.0
    while process.poll() is None:
        look()
        if time.monotonic() > due:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(one.memory_full_info().pss for one in (process, *process.children(recursive=True)))
                )
            due = time.monotonic() + 2
        time.sleep(0.02)
    look()
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, process.args))} failed.")
    return peak / 2**20
