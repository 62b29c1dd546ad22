"""Small tables, and ways to hand one to the product."""

import itertools

import numpy as np
import pandas as pd

import hero_flwr
from hero_flwr import datasets
from hero_flwr.config import DatasetSettings

N = 200
Y = np.arange(N) % 2
NAMES = np.array(["benign", "malignant"])[Y]
A, B = np.random.default_rng(0).normal(2 * Y, 1, (2, N)).round(3)
SMALL = {"engine.name": "inprocess", "stream.scenario": "static", "stream.clients": 2, "stream.rounds": 3}
_numbers = itertools.count()


def clean(**columns):
    return pd.DataFrame({"a": A, "b": B, "label": NAMES, **columns})


def saved(folder, frame, form="csv", **how):
    path = folder / f"table{next(_numbers)}.{form}"
    getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(path, **{"index": False, **how})
    return path


def read_file(path, **options):
    return datasets.load(DatasetSettings(name="table", path=str(path), **{"label": "label", **options}))


def given(folder, frame, form, **options):
    """The arguments of `hero_flwr.run` for the table as a file, or with the form `frame` as a DataFrame."""
    if form == "frame":
        return {"dataset": frame, "label": "label", **{f"dataset.{key}": value for key, value in options.items()}}
    return {"dataset": {"name": "table", "path": str(saved(folder, frame, form)), "label": "label", **options}}


def read(folder, frame, form="csv", **options):
    if form == "frame":
        return datasets.load(hero_flwr.stream(SMALL, **given(folder, frame, form, **options)).dataset)
    return read_file(saved(folder, frame, form), **options)
