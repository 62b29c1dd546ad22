"""From lists of indices, or a partitioner of flwr-datasets, to the file of `stream.indices`."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from hero_flwr import datasets
from hero_flwr.api.data_objects.kinds import is_a, is_array
from hero_flwr.api.data_objects.storage import store_json
from hero_flwr.config import DatasetSettings, validate
from hero_flwr.config.reading import Keys, nest
from hero_flwr.errors import InputError, listing
from hero_flwr.streams import indices
from hero_flwr.sweeps.axes import listed

_INDEX = "hero_flwr_index"


def as_file(partition: Any, settings: Keys, columns: Mapping[str, list[Any]], data: Any) -> str:
    """`data` is the object that was passed as the dataset, if any, and `columns` are those of its training split."""
    if is_a(partition, "flwr_datasets.partitioner", "Partitioner"):
        partition = _partitioned(partition, _table(settings, columns), data)
    if isinstance(partition, Mapping):
        if set(partition) != set(range(len(partition))):
            raise InputError(f"partition= has the keys {listing(list(partition))}. Number the clients from 0.")
        partition = [partition[client] for client in range(len(partition))]
    lists = _listed(partition)
    if not isinstance(lists, list):
        raise InputError(
            f"partition= is of type {type(partition).__name__}. "
            f"Pass a name, a partitioner of flwr-datasets, or {indices.EXPECTED}."
        )
    indices.check(lists, "partition=")
    return store_json("partition", lists)


def _listed(value: Any) -> Any:
    """Booleans and floats stay what they are, to be refused."""
    if is_array(value) or isinstance(value, np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range | set):
        return [item if type(item) is int else _listed(item) for item in value]
    return value


def _table(settings: Keys, columns: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """A row for each sample that an index may name, with its label and whatever else is known about it."""
    own = nest({key: value for key, value in settings.items() if key.startswith("dataset.")}).get("dataset", {})
    for key, value in settings.items():
        is_choice = key in ("preset", "sweep.preset") and "name" not in own
        if is_choice or (key in ("sweep.dataset.name", "sweep.dataset.path") and len(listed(value)) > 1):
            raise InputError(f"A partitioner deals one dataset, and {key} chooses the data. Name it as dataset=.")
        if key in ("sweep.dataset.name", "sweep.dataset.path") and value:
            own[key.rpartition(".")[2]] = listed(value)[0]
    dataset = datasets.load(datasets.resolve(validate(DatasetSettings, own, "dataset.")))
    samples = indices.samples_of(dataset)
    rows = np.flatnonzero(samples >= 0)
    table = {_INDEX: rows.tolist()}
    for name, ids, role in (
        ("label", dataset.y, "label"),
        ("client", dataset.clients, "client_column"),
        ("domain", dataset.domains, "domain_column"),
    ):
        if ids is not None:
            table[name] = table[str(own.get(role) or name)] = ids[samples[rows]].tolist()
    for name, values in columns.items():
        if len({type(value) for value in values} - {type(None)}) == 1:
            table[name] = [values[row] for row in rows]
    return table


def _partitioned(partitioner: Any, table: dict[str, list[Any]], data: Any) -> list[list[int]]:
    """A copy of the partitioner deals a table that has each sample's index in a column."""
    from datasets import Dataset

    name, own = type(partitioner).__name__, copy.copy(partitioner)
    if partitioner.is_dataset_assigned():
        train = data.get("train") if isinstance(data, Mapping) else data[0] if isinstance(data, tuple | list) else data
        if partitioner.dataset is not train or len(train) != len(table[_INDEX]):
            raise InputError(f"The {name} already has other data than dataset=. Pass a new one that has none.")
        own._dataset = None  # its setter takes a dataset only once
    own = copy.deepcopy(own)
    own.dataset = Dataset.from_dict(table)
    try:
        return [list(own.load_partition(client)[_INDEX]) for client in range(own.num_partitions)]
    except (ValueError, KeyError, TypeError) as error:
        known = listing([column for column in table if column != _INDEX], 30)
        raise InputError(f"The {name} cannot deal this data, whose columns are {known}: {error}") from None
