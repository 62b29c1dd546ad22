"""A Hugging Face dataset as arrays if it has a column of images or arrays, and otherwise as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hero_flwr.api.data_objects.arrays import LABEL_KEYS, Arrays, from_items
from hero_flwr.errors import InputError, listing


def label_of(data: Any) -> str | None:
    """The column that is plainly the label, if there is one."""
    by_type = [name for name, feature in data.features.items() if hasattr(feature, "names")]
    by_name = [name for name in data.features if name in LABEL_KEYS]
    return next((found[0] for found in (by_name, by_type) if len(found) == 1), None)


def convert(
    data: Any, origin: str, label: str | None, features: Sequence[str] | None, seed: int
) -> tuple[Arrays | pd.DataFrame, list[str] | None]:
    """The samples, and the names of the label's ClassLabel."""
    is_transformed = data.format["type"] == "custom"
    if label not in data.features and not is_transformed:
        problem = "needs label=" if label is None else f"has no column {label}"
        raise InputError(f"{origin} {problem}. Name the column of classes, one of: {listing(list(data.features))}.")
    names = getattr(data.features.get(label), "names", None)
    inputs = [data.features.get(name) for name in features or data.features]
    if is_transformed or any(type(feature).__name__ not in ("Value", "ClassLabel", "NoneType") for feature in inputs):
        samples = from_items(data if is_transformed else data.with_format(None), origin, label, features, seed)
        labels = samples.y
    else:
        samples = data.with_format(None).to_pandas()
        labels = samples[label].to_numpy()
        for name, feature in data.features.items():
            if name != label and hasattr(feature, "names"):
                samples[name] = pd.Categorical.from_codes(samples[name].fillna(-1).astype(int), feature.names)
    if names and not (known := np.isin(labels, range(len(names)))).all():
        raise InputError(
            f"{origin}: sample {known.argmin()} has the label {labels[known.argmin()]}, which names no class. "
            "Leave out the samples, or the split, that have no labels."
        )
    return samples, names and list(names)
