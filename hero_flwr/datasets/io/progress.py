"""The progress of long preparations on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

LOG_SECONDS = 10
T = TypeVar("T")


def with_progress(items: Iterable[T], title: str, total: int | None, done: int = 0) -> Iterator[T]:
    """`items`, which follow `done` earlier ones. Without a title, nothing is shown."""
    if not title:
        yield from items
        return
    console, logged = Console(stderr=True, highlight=False, soft_wrap=True), time.monotonic()
    columns, has_bar = (*Progress.get_default_columns(), MofNCompleteColumn()), console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not has_bar) as bar:
        task = bar.add_task(escape(title), total=total, completed=done)
        for count, item in enumerate(items, done + 1):
            yield item
            if has_bar:
                bar.update(task, completed=count)
            elif time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                console.print(f"{title}: {count:,}" + (f" of {total:,}" if total else ""), markup=False)
