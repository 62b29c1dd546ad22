"""The server's work under `flwr run`, where Flower brings the grid."""

import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from hero_flwr.config.reading import gather, parse_overrides
from hero_flwr.engine.experiment import prepare
from hero_flwr.engine.runner import execute, with_trackers
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.link import Runtime
from hero_flwr.errors import InputError


def run_on_grid(grid: Grid, run_config: Mapping[str, Any], folder: Path) -> None:
    """The ServerApp's work under `flwr run`. Unless the settings or the data say otherwise, each node is a client."""
    keys = gather(run_config["config"], parse_overrides(shlex.split(run_config["overrides"])))
    experiment = prepare(keys, resumes=folder)
    has_clients = experiment.config.stream.partition in ("natural", "feature-shift", "indices")
    if "stream.clients" not in keys and not has_clients:
        clients = _count_nodes(grid, experiment.config.faults.join_timeout)
        experiment = prepare(keys | {"stream.clients": clients}, resumes=folder)
    runtime = Runtime(note=print, progress=lambda done, total, _: print(f"{done} of {total} rounds done"))
    execute(experiment, folder, lambda job: rounds.serve(grid, job, with_trackers(job, runtime)))
    print(f"Report: {folder / 'report.html'}")


def _count_nodes(grid: Grid, patience: float) -> int:
    """Nodes register after the ServerApp has started, so wait until their number holds still."""
    deadline, before = time.monotonic() + patience, 0
    while (count := len(list(grid.get_node_ids()))) != before or not count:
        if time.monotonic() > deadline:
            raise InputError("No node has joined the federation. Start its SuperNodes, or set num-supernodes.")
        before = count
        time.sleep(0.5)
    return count
