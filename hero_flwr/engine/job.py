"""What server and clients both know of a run. They read it from a folder, so no message names code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

import hero_flwr
from hero_flwr import files, lookup
from hero_flwr.config import Config, Settings, validate
from hero_flwr.engine.experiment import method_settings
from hero_flwr.errors import InputError
from hero_flwr.methods import Method, method_for


@dataclass(frozen=True)
class Job:
    folder: Path
    id: str
    """Names the clients' state. Unlike Flower's run id, it outlives a restart."""
    own_data: bool
    config: Config
    method: Method
    settings: Settings

    @classmethod
    def read(cls, folder: Path) -> "Job":
        if not (folder / "run.json").is_file():
            raise InputError(f"{folder} is not a run folder: it has no run.json. Name the --out of a run.")
        record, saved = files.read(folder / "run.json"), files.read(folder / "config.yaml")
        saved.pop("versions", None)
        config = validate(Config, with_code_files(saved, lambda file: folder / file))
        method = method_for(config.method.name)
        if not str(record["id"]).isalnum():
            raise InputError(f"{folder / 'run.json'} is damaged: its id is not valid. Restore it from a copy.")
        return cls(folder, record["id"], record["own_data"], config, method, method_settings(method, config))


def with_code_files(node: Any, change: Callable[[Path], Path]) -> Any:
    """Settings in which the file of every `file.py:object` has gone through `change`."""
    if isinstance(node, dict):
        return {key: with_code_files(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [with_code_files(value, change) for value in node]
    file = lookup.source_file(node) if isinstance(node, str) else None
    return f"{change(file)}:{node.rpartition(':')[2]}" if file else node


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("flwr", "torch", "numpy")}
    return {"hero_flwr": hero_flwr.__version__, **libraries, "python": python_version()}


def require_same_versions(server: Mapping[str, str]) -> None:
    """At a site. Other versions of torch are allowed: they change last bits, not the protocol."""
    for name in ("hero_flwr", "flwr"):
        if server[name] != versions()[name]:
            raise InputError(
                f"This site has {name} {versions()[name]}, and the server has {server[name]}. "
                "Install the same version on both."
            )
