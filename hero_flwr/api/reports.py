"""Tables, figures and a page of finished runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hero_flwr.api.arguments import Folder, file_errors, path
from hero_flwr.config.reading import Source
from hero_flwr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@file_errors()
def report(*folders: Folder, out: Folder, tables: Source = None) -> list[dict[str, Any]]:
    """Write one report of the finished runs at or below `folders`. Returns a row for each run.

    `tables` is a YAML file or a dict that names, orders and groups the rows, and chooses the columns. The report
    remembers it, and `tables={}` forgets it.
    """
    from hero_flwr.reports import write_report

    return write_report(_roots(folders), path(out), tables)


@file_errors()
def tables(*folders: Folder, tables: Source = None) -> dict[str, "pd.DataFrame"]:
    """The tables of `report` by name, at full precision. Nothing is written. `folders` may also be one report's folder.

    A frame has the columns of the table's CSV file, and its `attrs` hold the `caption` and the `notes`.
    """
    import pandas as pd

    from hero_flwr.reports.writing import table_rows

    frames = {}
    for name, table in table_rows(_roots(folders), tables).items():
        frame = pd.DataFrame(table["rows"])
        frames[name] = frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))
        frames[name].attrs = {"caption": table["caption"], "notes": table["notes"]}
    return frames


def _roots(folders: Sequence[Folder]) -> list[Path]:
    if not folders:
        raise InputError("Name at least one folder of runs.")
    return [path(folder) for folder in folders]
