"""How far a sweep or a run has come."""

from typing import Any

from hero_flwr.api.arguments import Folder, file_errors, path
from hero_flwr.errors import InputError


@file_errors()
def status(folder: Folder) -> dict[str, Any]:
    """The state of a sweep, of a run, or of a folder of runs. It only reads, so it is safe while they run.

    `state` is that of the whole. `done`, `running`, `failed`, `stopped` and `pending` count the jobs, of `total`.
    `seconds_left` is None while nothing runs or no round has ended. `jobs` and `trials` have a dict for each run,
    with its `status`, its `rounds_done` and the `error` of one that failed. A trial may also have `diverged`.
    """
    from hero_flwr.sweeps.status import survey

    if not path(folder).is_dir():
        raise InputError(f"{folder} is no folder. Name the --out of a sweep or a run.")
    return survey(path(folder).absolute())
