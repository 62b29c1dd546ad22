"""A finished run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hero_flwr.api.arguments import file_errors, whole_number
from hero_flwr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn


class Result:
    """Every column of results.csv is an attribute and an item: `result.afa`, `result["accuracy"]`."""

    __iter__ = None  # or Python would iterate by asking for the items 0, 1 and so on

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

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]

    def __contains__(self, name: object) -> bool:
        return name in self.summary

    def _repr_html_(self) -> str:
        from hero_flwr.reports import page
        from hero_flwr.reports.runs import Run

        return page.excerpt(Run(self.folder))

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

    @property
    def epsilons(self) -> "pd.Series":
        """Each client's ε under [differential privacy](privacy.md). `privacy_notes` says what lies outside it."""
        from hero_flwr.reports.runs import Run

        return Run(self.folder).epsilons

    @property
    def privacy_notes(self) -> list[str]:
        from hero_flwr.reports.runs import Run

        return Run(self.folder).privacy_notes

    def table(self, name: str) -> "pd.DataFrame":
        """One of the run's CSV files, such as `timing` or `diagnostics`."""
        from hero_flwr.reports.runs import Run

        return Run(self.folder).table(name)

    @property
    def model(self) -> "ModelColumn":
        """`result.model(client=0, normalize=True)` is the client's final predictor, on the CPU and in eval mode.
        Like an export, it takes inputs as the dataset stores them, gives −∞ to classes that the client has not seen,
        and reproduces the logged scores. `normalize=False` is for the batches of `loader`, which are normalised
        already. A table's column that is stored less an offset is given whole, in float64.
        Without a call, `result.model` is the column of that name.
        """
        column = ModelColumn(self.summary["model"] or "")
        column.result = self
        return column


class ModelColumn(str):
    """The architecture's name. Calling it gives a client's trained model."""

    result: Result

    @file_errors()
    def __call__(self, client: int = 0, *, normalize: bool = True) -> "nn.Module":
        from hero_flwr.engine.export import final_predictor

        client = whole_number("client", client, 0, self.result.clients - 1)
        return final_predictor(self.result.folder, client, normalize)
