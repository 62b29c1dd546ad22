"""When each module was imported, so that one whose file has been edited since then can be told from the rest."""

import sys
import time
from functools import cache
from types import ModuleType

_times: dict[str, float] = {}


class _Observer:
    @staticmethod
    def find_spec(name: str, path: object = None, target: ModuleType | None = None) -> None:
        if target is not None or name not in sys.modules:
            _times[name] = time.time()


def observe() -> None:
    sys.meta_path.insert(0, _Observer)


def not_before(name: str) -> float:
    """A time before which the module was not read. If it preceded this library, that is the program's start."""
    return _times.get(name) or _start()


@cache
def _start() -> float:
    import psutil

    return psutil.Process().create_time()
