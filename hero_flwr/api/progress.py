"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

if TYPE_CHECKING:
    from hero_flwr.engine.server.link import Runtime
    from hero_flwr.sweeps import schedule

LOG_SECONDS = 10
QUIET_SECONDS = 120
"""Between a sweep's lines while no job ends."""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


@contextmanager
def runtime(title: str, show: bool) -> Iterator["Runtime"]:
    from hero_flwr.engine.server.link import Runtime

    console = Console(stderr=True, quiet=not show, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TextColumn("rounds"))
    clocks = (TimeElapsedColumn(), TimeRemainingColumn(), TextColumn("{task.fields[score]}"))
    logged = float("-inf")
    with Progress(*columns, *clocks, console=console, disable=not (show and console.is_terminal)) as bar:
        task = bar.add_task(escape(f"{title:10}"), total=None, score="starting")

        def progress(done: int, total: int, accuracy: float | None) -> None:
            nonlocal logged
            score = "" if accuracy is None else f"score {accuracy:.1f}"
            bar.update(task, completed=done, total=total, score=score)
            if not console.is_terminal and (done == total or time.monotonic() - logged > LOG_SECONDS):
                logged = time.monotonic()
                console.print(f"{title}: {done}/{total} rounds {score}".rstrip(), markup=False)

        yield Runtime(note=lambda text: console.print(text, markup=False), progress=progress)


@contextmanager
def sweep_watcher(show: bool) -> Iterator["schedule.Watcher"]:
    from hero_flwr.sweeps import schedule

    console = Console(stderr=True, quiet=not show, highlight=False, soft_wrap=True)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    logged, ended = float("-inf"), 0
    with Progress(*columns, console=console, disable=not (show and console.is_terminal)) as bar:
        task = bar.add_task("starting", total=None)

        def progress(now: schedule.Progress) -> None:
            nonlocal logged, ended
            text = f"{now.ended}/{now.jobs} jobs" + f", {now.failed} failed" * bool(now.failed)
            is_last = now.ended == now.jobs
            if now.seconds_left is not None and not is_last:
                text += f", about {timedelta(seconds=round(now.seconds_left))} left"
            bar.update(task, completed=now.share, total=1, description=text)
            pause = QUIET_SECONDS if now.ended == ended else 0 if is_last else LOG_SECONDS
            if not console.is_terminal and time.monotonic() - logged >= pause:
                logged, ended = time.monotonic(), now.ended
                console.print(text, markup=False)

        yield schedule.Watcher(lambda text: console.print(text, markup=False, emoji=False), progress)
