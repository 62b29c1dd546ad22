"""Errors whose message is all that a user needs: the cause and the fix."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Self


class HeroError(Exception):
    exit_status = 1
    is_shareable = False

    def shareable(self) -> Self:
        """Marks a message that cannot hold anything of a site's data, so that the site may send it to the server."""
        self.is_shareable = True
        return self


class InputError(HeroError, ValueError):
    """A setting or a file cannot be used."""

    exit_status = 2


class RunError(HeroError, RuntimeError):
    """A run stopped. Its last checkpoint is intact."""


class DamageError(InputError, RunError):
    """A file of a run is not as the run wrote it."""


class HeroWarning(UserWarning):
    """The run can go on, but its result may not be what its settings suggest."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"Did you mean {by_lower[close[0]]}?" if close else f"Choose from: {listing(names, 60)}."


def listing(items: Sequence[object], most: int = 8) -> str:
    """`a, b, c and 5 more`."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
