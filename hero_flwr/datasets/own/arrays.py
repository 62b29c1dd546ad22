"""Arrays that were passed from Python. They are read as `npz` reads them, and the form they came in is kept."""

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.own import npz


def read(source: Source) -> Dataset:
    return npz.read(source, keep_form=True)


READERS = [
    Reader(
        "arrays",
        read,
        "Arrays, tensors or images that you pass as dataset= in Python",
        layout="the .npz file that passing the data in Python writes to the cache",
        options=npz.NpzOptions,
        version=2,
        earlier={"labels_as_written": True},
    )
]
