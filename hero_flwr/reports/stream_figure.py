"""A stream as a picture: who holds which classes, and who meets which task when."""

from contextlib import suppress
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hero_flwr import datasets, files
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.cache import cache_folder
from hero_flwr.errors import InputError
from hero_flwr.reports import canvas
from hero_flwr.reports.runs import Run
from hero_flwr.reports.tables import NotApplicable


def draw(run: Run) -> tuple[Figure, str]:
    """The figure and its caption."""
    folder = run.folder / "stream"
    shards, orders = files.read(folder / "client_shards.json")["train"], files.read(folder / "orders.json")["orders"]
    counts, unit = np.array([[len(shard) for shard in client] for client in shards]), "task"
    if not counts.any():
        raise NotApplicable("the sites have their own data, of which the server knows no counts.")
    ordered, labels = len(orders[0]) > 1, _labels(run)
    if labels is not None:
        tasks = files.read(folder / "tasks.json")["tasks"]
        classes = list(dict.fromkeys(label for task in tasks for label in task["classes"]))
        held = ([index for shard in client for index in shard] for client in shards)
        counts, unit = (
            np.array([np.bincount(labels[own], minlength=max(classes) + 1)[classes] for own in held]),
            "class",
        )
    titles = [f"{unit.capitalize()} shares", *["Task orders"] * ordered]
    figure, grid = canvas.panels(titles, "", "Client", side=3.6)
    shares = 100 * counts / np.maximum(1, counts.sum(axis=0))
    across = "Task" if labels is None else "Class, in the order of tasks" if ordered else "Class"
    _image(grid[0], shares, across, f"Share of the {unit} (%)", cmap="Blues", vmin=0)
    if ordered:
        tasks = int(np.max(orders)) + 1
        colours = matplotlib.colormaps["viridis"].resampled(tasks)
        bar = _image(grid[1], np.array(orders), "Stage", "Task", cmap=colours, vmin=-0.5, vmax=tasks - 0.5)
        canvas.whole_ticks(bar.ax.yaxis)
    caption = f"each client's share of the training samples of each {unit}" + ", and its order of tasks" * ordered
    unknown = " Classes are not shown: that needs one label a sample, and the data in this machine's cache."
    return figure, f"{caption}." + unknown * (labels is None)


def _image(axes: Any, cells: np.ndarray, x: str, meaning: str, **look: Any) -> Any:
    image = axes.imshow(cells, aspect="auto", interpolation="none", **look)
    axes.set_xlabel(x)
    axes.spines[:].set_visible(True)
    canvas.whole_ticks(axes.xaxis, axes.yaxis)
    return axes.figure.colorbar(image, ax=axes, label=meaning)


def _labels(run: Run) -> np.ndarray | None:
    """A stream holds only indices, so labels come from data that is at hand. Nothing is downloaded or run."""
    name, fingerprint, labels = run.stream["dataset"]["name"], run.stream["fingerprint"], None
    reader = datasets.readers().get(name)
    with suppress(InputError, OSError, ValueError, EOFError):
        if reader and not reader.needs_files:
            dataset = datasets.load(DatasetSettings(**run.stream["dataset"]))
            labels = dataset.y if dataset.fingerprint == fingerprint else None
        for path in cache_folder().glob("datasets/*/dataset.json"):
            if labels is None and fingerprint.encode() in path.read_bytes():
                labels = np.load(path.with_name("y.npy"))
    return labels if labels is not None and labels.ndim == 1 else None
