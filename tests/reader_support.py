"""Small files of images, and a short run on a dataset."""

import numpy as np
import pandas as pd
from PIL import Image

import hero_flwr
from hero_flwr import datasets
from hero_flwr.config import DatasetSettings

SHORT = {"engine.name": "inprocess", "stream.scenario": "static", "stream.clients": 2, "stream.rounds": 4}


def picture(path, shade):
    """An image of one shade, by which a test recognises it after decoding."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), (shade,) * 3).save(path, "PNG")


def shades(data):
    return np.asarray(data.x[:, 0, 0, 0]).tolist()


def load(name, path, **options):
    return datasets.load(DatasetSettings(name=name, path=str(path), **options))


def trained(out, dataset, **overrides):
    """The run's folder and its row of results.csv."""
    result = hero_flwr.run(SHORT, dataset=dataset, out=out, **overrides)
    return result.folder, pd.read_csv(result.folder / "results.csv").iloc[0]
