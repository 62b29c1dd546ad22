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
    """`ends` are the seconds from the launch to the end of each round."""

    ends: Sequence[float]
    peak_mb: float

    def per_round(self, last: int | None = None) -> float:
        """The mean from round 2 to round `last`. Round 1 warms up."""
        ends = self.ends[:last]
        return (ends[-1] - ends[0]) / (len(ends) - 1)

    @property
    def start_up(self) -> float:
        """Whatever the first round took beyond a later one."""
        return self.ends[0] - self.per_round()


def time_hero(config: str, keys: Mapping[str, object], out: Path) -> Timing:
    """A round ends when its checkpoint is written."""
    command = [sys.executable, "-m", "hero_flwr", "run", config, *(f"{k}={v}" for k, v in keys.items()), "--out", out]
    launched, written = time.time(), {}

    def look() -> None:
        with suppress(OSError):
            written[(out / "state" / "checkpoint.safetensors").stat().st_mtime - launched] = None

    peak = _watch(psutil.Popen([word for word in command if word], stdout=subprocess.DEVNULL), look)
    rounds = (out / "timing.csv").read_text().count(",server,wall,")
    if len(written) != rounds:
        raise SystemExit(f"The rounds in {out} are too short to be timed from outside.")
    return Timing(list(written)[1:], peak)


def time_peer(command: Sequence[object], round_line: str, cwd: Path, env: Mapping[str, str]) -> Timing:
    """A round ends when the peer prints a line that matches `round_line`."""
    launched, ends = time.time(), []
    process = psutil.Popen(list(map(str, command)), cwd=cwd, env=env, stdout=subprocess.PIPE, text=True)
    reader = threading.Thread(
        target=lambda: ends.extend(time.time() - launched for line in process.stdout if re.match(round_line, line))
    )
    reader.start()
    peak = _watch(process, lambda: None)
    reader.join()
    return Timing(ends, peak)


def _watch(process: psutil.Popen, look: Callable[[], None]) -> float:
    """The peak MiB of the process and its children: their private memory, and the largest shared part once.

    The proportional set size would be more exact, but reading it slows the processes down.
    """
    peak, due = 0, 0.0
    while process.poll() is None:
        look()
        if time.monotonic() > due:
            with suppress(psutil.Error):
                used = [member.memory_info() for member in (process, *process.children(recursive=True))]
                peak = max(peak, sum(one.rss - one.shared for one in used) + max(one.shared for one in used))
            due = time.monotonic() + 1
        time.sleep(0.02)
    look()
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, process.args))} failed.")
    return peak / 2**20
