"""The saved state in a run folder, the server's and the clients' together."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hero_flwr import files, trees
from hero_flwr.engine.client.state import prune, require_intact, state_folder, sync
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.server.journal import checkpoint_file, read_checkpoint, read_sites


def require_whole_state(folder: Path) -> None:
    """Check the checkpoint and the clients' state against their checksums, without building what they hold."""
    if not checkpoint_file(folder).exists():
        read_checkpoint(folder)  # raises if the run had one
        return
    trees.require_intact(checkpoint_file(folder))
    saved = trees.peek(checkpoint_file(folder), ["ledger", "sites"])
    read_sites(folder, saved)
    for state, version in _client_states(folder, saved):
        require_intact(state, version)


def prune_states(job: Job, checkpoint: dict[str, Any]) -> None:
    """Of client state in the run folder, a finished run needs only the last version."""
    for state, version in _client_states(job.folder, checkpoint):
        prune(state, [version], below=math.inf)


def state_syncer(job: Job) -> Callable[[int, int], None]:
    """The `Runtime.sync_state` of a server whose clients write on its own machine."""
    return partial(sync, job.folder / "state", job.id)


def _client_states(folder: Path, checkpoint: dict[str, Any]) -> Iterator[tuple[Path, int]]:
    """The folder and the version of each client whose state is in the run folder, and not at a site."""
    run = files.read(folder / "run.json")["id"]
    for client, version in checkpoint["ledger"]["versions"].items():
        if (state := state_folder(folder / "state", run, client)).is_dir():
            yield state, version
