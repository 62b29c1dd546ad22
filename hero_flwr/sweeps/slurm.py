"""The script that runs a sweep as a Slurm job array, one shard to a task."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup
from hero_flwr.config.reading import Keys, Source, parse_overrides, read
from hero_flwr.errors import InputError
from hero_flwr.sweeps.grid import Grid
from hero_flwr.sweeps.manifest import require_own

DEFAULT_SHARDS = 16
_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=hero-sweep
#SBATCH --array=0-{last}
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task={cpus}
{gpus}#SBATCH --requeue
#SBATCH --open-mode=append

# Give sbatch the partition, the time and the memory, as in: sbatch --time=12:00:00 --mem=8G THIS_FILE
# A task that is preempted is requeued, and resumes. After a time limit or a failure, submit this file again.
set -euo pipefail
cd {directory}
{variables}exec {command} \\
    --shard "${{SLURM_ARRAY_TASK_ID:?Submit this file with sbatch}}/{shards}"
"""
"""Users' text stands only below the #SBATCH lines, where the shell's quoting holds."""
_VARIABLES = ("HERO_CACHE", "HERO_OFFLINE", "HF_HOME")


def write_script(grid: Grid, source: Source, overrides: Keys, root: Path, shards: int | None, fresh: bool) -> Path:
    if grid.engine.address:
        raise InputError(
            "With --slurm, each task works on its own node, and not on a Ray cluster. Unset engine.address."
        )
    for job in grid.jobs:
        for name in filter(_is_held, _texts(list(job.settings.values()))):
            raise InputError(f"{name} exists only in this Python process. Put it in a file, and name that for --slurm.")
    count = shards or min(DEFAULT_SHARDS, len(grid.jobs))
    if count > len(grid.jobs):
        raise InputError(f"--shards {count} is more than the sweep's {len(grid.jobs):,} jobs. Lower it.")
    arguments = [_argument(key, value) for key, value in overrides.items()]
    require_own(root)
    if isinstance(source, Mapping):
        files.write_yaml(root / "slurm" / "config.yaml", read(source))
        source = root / "slurm" / "config.yaml"
    named = (
        [str(Path(source).expanduser().absolute() if Path(source).expanduser().is_file() else source)] if source else []
    )
    command = [sys.executable, "-m", "hero_flwr", "sweep", *named, *arguments, "--out", str(root), *["--fresh"] * fresh]
    engine = grid.engine
    text = _SCRIPT.format(
        last=count - 1,
        shards=count,
        cpus=engine.threads * ((engine.name == "ray" and engine.workers) or 1),
        gpus="#SBATCH --gres=gpu:1\n" * (engine.device == "cuda"),
        directory=shlex.quote(str(Path.cwd())),
        variables="".join(
            f"export {name}={shlex.quote(os.environ[name])}\n" for name in _VARIABLES if name in os.environ
        ),
        command=shlex.join(command),
    )
    script = root / "slurm" / "sweep.sbatch"
    files.write_bytes(script, os.fsencode(text))
    return script


def _is_held(name: str) -> bool:
    return lookup.is_object(name) or name.startswith("__main__:")


def _texts(value: Any) -> list[str]:
    return [text for item in value for text in _texts(item)] if isinstance(value, list) else [str(value)]


def _argument(key: str, value: Any) -> str:
    """The plainest KEY=VALUE that is read back as the same value."""
    for text in (str(value), json.dumps(value, ensure_ascii=False, default=str)):
        with suppress(InputError):
            if repr(parse_overrides([f"{key}={text}"])) == repr({key: value}):
                return f"{key}={text}"
    raise InputError(f"{key}={value!r} cannot be written on a command line. Put it in a config file.")
