"""Which settings decide a run's results."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hero_flwr import lookup
from hero_flwr.config.reading import Keys, flatten

ARITHMETIC = {"engine.precision": "fp32", "engine.gpu_fast": False, "engine.cuda_graphs": False}
"""Engine settings that change results, at the values at which they are left unwritten."""


def identity(settings: dict[str, Any]) -> Keys:
    """The settings that decide the results. The others may change when a run resumes."""
    keys = flatten(with_code_files(settings, lambda file: Path(file.name)))
    if keys.get("stream.indices"):
        keys["stream.indices"] = content_name(keys["stream.indices"])
    free = ("engine.", "faults.", "versions.", "dataset.path")
    last_bits = ("engine.threads", "engine.fast", *ARITHMETIC)
    return {key: value for key, value in keys.items() if key in last_bits or not key.startswith(free)}


def file_and_digest(indices: str) -> tuple[str, str]:
    """A run records `stream.indices` as `file#digest`. As the user writes it, it has no digest."""
    recorded = re.fullmatch(r"(.*)#([0-9a-f]{16})", indices, re.DOTALL)
    return (recorded[1], recorded[2]) if recorded else (indices, "")


def content_name(indices: object) -> str:
    """What stands for `stream.indices` wherever its file lies: the digest, once it is known."""
    file, digest = file_and_digest(str(indices))
    return digest or file


def with_code_files(node: Any, change: Callable[[Path], Path]) -> Any:
    """Settings in which the file of every `file.py:object` has gone through `change`."""
    if isinstance(node, dict):
        return {key: with_code_files(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [with_code_files(value, change) for value in node]
    file = lookup.source_file(node) if isinstance(node, str) else None
    return f"{change(file)}:{node.rpartition(':')[2]}" if file else node
