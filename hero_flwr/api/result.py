"""A finished run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hero_flwr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """Every column of results.csv is an attribute: `result.afa`, `result.accuracy`, `result.method`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        from hero_flwr.reports.runs import Run

        self.folder = Path(folder).absolute()
        if not (self.folder / "report.json").is_file():
            raise InputError(f"{self.folder} holds no finished run: it has no report.json. Name the --out of a run.")
        self.summary: dict[str, Any] = Run(self.folder).recalled["summary"]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("summary", ()):
            raise AttributeError(f"A Result has no attribute {name!r}. Its `summary` lists the columns.")
        return self.summary[name]

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{key}={self.summary[key]!r}' for key in ('method', 'afa', 'af', 'b10'))})"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def scores(self) -> "pd.DataFrame":
        return self.table("scores")

    @property
    def traffic(self) -> "pd.DataFrame":
        return self.table("traffic")

    def table(self, name: str) -> "pd.DataFrame":
        """One of the run's CSV files, such as `timing` or `diagnostics`."""
        from hero_flwr.reports.runs import Run

        return Run(self.folder).table(name)
