"""What the benchmarks share."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows appear as they are measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


@contextmanager
def work_folder(keep: Path | None) -> Iterator[Path]:
    """In a folder that is kept, a benchmark resumes."""
    with tempfile.TemporaryDirectory() as scratch:
        yield keep or Path(scratch)


def watch_run(keys: Mapping[str, object], out: Path) -> list[tuple[int, float, float]]:
    """Run `hero run`, and sample (rounds done, MiB of memory over all its processes, MiB of state on disk).

    Memory is the proportional set size, so pages that processes share count once.
    """
    command = [sys.executable, "-m", "hero_flwr", "run", *(f"{k}={v}" for k, v in keys.items()), "--out", str(out)]
    process, samples = psutil.Popen(command, stdout=subprocess.DEVNULL), []
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            memory = sum(member.memory_full_info().pss for member in (process, *process.children(recursive=True)))
            disk = sum(path.stat().st_size for path in (out / "state").rglob("*.safetensors"))
            rounds = (out / "timing.csv").read_text().count(",server,wall,") - 1
            samples.append((rounds, memory / 2**20, disk / 2**20))
        time.sleep(1)
    if process.returncode:
        raise SystemExit(process.returncode)
    return samples
