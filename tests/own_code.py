"""A user's folder with a method, a model and a reader, each of which imports a neighbour."""

import contextlib
import textwrap

import pytest
from support import QUICK, rounds_done

from hero_flwr import files

SMALL = QUICK | {"stream.clients": 2, "stream.train_per_class": 12}
FILES = {
    "mine.py": """
        from hero_flwr import Method
        from hero_flwr.clients.fedavg import FedAvgClient
        from hero_flwr.strategies.fedavg import FedAvg

        class Mine(FedAvgClient):
            def loss(self, batch):
                from parts.weights import SCALE
                return SCALE * 1.0 * super().loss(batch)

        METHOD = Method(name="mine", strategy=FedAvg, client=Mine, scored="global")
        """,
    "parts/__init__.py": "",
    "parts/weights.py": "from .deeper import SCALE",
    "parts/deeper.py": "SCALE = 1.0",
    "net.py": """
        from torch import nn
        import widths

        def net(inputs):
            return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.LeakyReLU(widths.SLOPE * 1.0))
        """,
    "widths.py": "SLOPE = 1.0",
    "reader.py": """
        import dataclasses
        import spread
        from hero_flwr import datasets
        from hero_flwr.config import DatasetSettings

        def read(source):
            return dataclasses.replace(datasets.load(DatasetSettings()), std=[spread.STD * 1.0])

        READER = datasets.Reader("own", read)
        """,
    "spread.py": "STD = 1.0",
    "data.txt": "",
}


def write(folder, texts=FILES):
    """Returns the settings that name the folder's method, model and reader."""
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text) + "\n")
    named = {"method.name": "mine.py:METHOD", "model.name": "net.py:net", "dataset.name": "reader.py:READER"}
    return {key: f"{folder}/{name}" for key, name in (named | {"dataset.path": "data.txt"}).items()}


def edit(path, old="1.0", new="0.2"):
    """The file keeps its size, so that within one second Python's own .pyc would still pass for it."""
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@contextlib.contextmanager
def after_round(number, action):
    """Calls `action` when that round's checkpoint has been written."""
    write_bytes = files.write_bytes

    def watched(path, content, *options):
        write_bytes(path, content, *options)
        if path.name == "checkpoint.safetensors" and rounds_done(path.parents[1]) == number:
            action()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "write_bytes", watched)
        yield


@contextlib.contextmanager
def stopped_after(number):
    def stop():
        raise KeyboardInterrupt

    with after_round(number, stop), pytest.raises(KeyboardInterrupt):
        yield


def losses(result):
    return (result.folder / "diagnostics.csv").read_text()
