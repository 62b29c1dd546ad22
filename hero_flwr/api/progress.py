"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from hero_flwr.engine.link import Runtime

LOG_SECONDS = 10


@contextmanager
def runtime(title: str, show: bool) -> Iterator[Runtime]:
    console = Console(stderr=True, quiet=not show, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TextColumn("rounds"))
    clocks = (TimeElapsedColumn(), TimeRemainingColumn(), TextColumn("{task.fields[score]}"))
    logged = float("-inf")
    with Progress(*columns, *clocks, console=console, disable=not (show and console.is_terminal)) as bar:
        task = bar.add_task(escape(f"{title:10}"), total=None, score="starting")

        def progress(done: int, total: int, accuracy: float | None) -> None:
            nonlocal logged
            score = "" if accuracy is None else f"accuracy {accuracy:.1f}"
            bar.update(task, completed=done, total=total, score=score)
            if not console.is_terminal and (done == total or time.monotonic() - logged > LOG_SECONDS):
                logged = time.monotonic()
                console.print(f"{title}: {done}/{total} rounds {score}".rstrip(), markup=False)

        yield Runtime(note=lambda text: console.print(text, markup=False), progress=progress)
