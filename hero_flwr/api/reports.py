"""Tables, figures and a page of finished runs."""

from typing import Any

from hero_flwr.api.arguments import Folder, file_errors, path
from hero_flwr.errors import InputError


@file_errors()
def report(*folders: Folder, out: Folder) -> list[dict[str, Any]]:
    """Write one report of the finished runs at or below `folders`. Returns a row for each run."""
    from hero_flwr.reports import write_report

    if not folders:
        raise InputError("Name at least one folder of runs.")
    return write_report([path(folder) for folder in folders], path(out))
