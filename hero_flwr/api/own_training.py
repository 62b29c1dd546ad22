"""HERO's streams and scores for training code that is not ours."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hero_flwr import seeds
from hero_flwr.api.arguments import Folder, file_errors, path, whole_number
from hero_flwr.api.result import Result
from hero_flwr.errors import InputError, suggest

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

    from hero_flwr.streams import Stream


@dataclass(frozen=True)
class Scores:
    """AFA, AF and B10. Each is both an attribute and an item: `scores.afa`, `scores["afa"]`."""

    afa: float
    af: float
    b10: float

    def __getitem__(self, name: str) -> float:
        return asdict(self)[name]


@file_errors()
def loader(
    stream: "Folder | Stream",
    client: int,
    stage: int,
    split: str = "train",
    batch_size: int = 32,
    *,
    shuffle: bool | None = None,
    seed: int = 0,
    normalize: bool = True,
    dataset_path: Folder | None = None,
) -> "DataLoader[Any]":
    """Batches (x, y) of the task that `client` is on in `stage`. `stream` is a stream's folder, a run's folder or
    a Stream. x is normalised as our models see it, unless `normalize` is false. `Result.model` normalises its own
    input, so give `normalize=False` to exactly one of the two.

    Training data is shuffled by default. The order follows from the stream's seed, `client`, `stage` and `seed`,
    so a program that makes a new loader in every round should pass the round as `seed`.
    `dataset_path` says where the data is, if it has moved since the stream was made. A client that is absent for the
    whole stage has no training batch.
    """
    from hero_flwr.api import open_streams
    from hero_flwr.streams import ClientStream
    from hero_flwr.training.shard_loader import shard_loader

    made = open_streams.stream_of(stream)
    client = whole_number("client", client, 0, made.plan.clients - 1)
    stage = whole_number("stage", stage, 0, made.plan.stages - 1)
    batch_size, seed = whole_number("batch_size", batch_size, 1), whole_number("seed", seed, 0)
    if split not in [*made.shards]:
        fix = "Make one with stream.validation=0.1." if split == "validation" else suggest(str(split), made.shards)
        raise InputError(f"This stream has no split {split!r}. {fix}")
    dataset = open_streams.dataset_of(made, None if dataset_path is None else path(dataset_path))
    if dataset.inputs.is_graph:
        raise InputError(
            f"{made.dataset.name} holds graphs, whose samples do not stack into batches (x, y). "
            "Take their arrays from hero_flwr.streams.ClientStream."
        )
    shard = ClientStream(dataset, made.plan, made.shards, client).samples(split, made.plan.orders[client][stage])
    count = 0 if split == "train" and stage not in made.plan.stages_of(client) else len(shard.y)
    return shard_loader(
        shard.x[:count],
        shard.y[:count],
        dataset if normalize else None,
        batch_size,
        split == "train" if shuffle is None else shuffle,
        seeds.derive(made.seed, "loader", client, stage, seed),
    )


@file_errors()
def score(
    table: Any,
    stream: "Folder | Stream | None" = None,
    *,
    out: Folder | None = None,
    method: str = "own",
    unit: Literal["percent", "fraction"] | None = None,
    seed: int | None = None,
    model: str | None = None,
    train: Mapping[str, Any] | None = None,
    fresh: bool = False,
) -> Scores | Result:
    """AFA, AF and B10 of a DataFrame, a list of dicts or tuples, or a CSV file. The columns are stage, client, task
    and score, and optionally samples and round. With `out`, which needs `stream`, it writes a run folder for
    `report` and returns its Result.

    After each stage, every client needs a score for every task that it has met. `unit="fraction"` turns fractions
    into percent. `method` names the run in reports. `seed` is the seed of the training, by default the stream's.
    `model` and `train`, such as `{"lr": 0.1}`, state how it was trained, and what is not stated stays missing.
    `fresh` sets aside another run that is in the folder.
    """
    from hero_flwr.api import open_streams, score_checks, score_tables
    from hero_flwr.reports import metrics

    if out is not None and stream is None:
        raise InputError("A run folder holds its stream, so out= needs it. Pass the stream's folder as stream=.")
    file = path(table) if isinstance(table, str | os.PathLike) else None
    source = _run_of(file) if stream is None else stream
    made = None if source is None else open_streams.stream_of(source)
    rows = score_tables.read(file or table, unit, needs_unit=out is not None)
    scores = score_checks.completed(rows, made)
    if out is None:
        return Scores(**metrics.continual(score_tables.as_a_run_reads(scores) if file else scores))

    from hero_flwr.engine import external

    assert made
    seed = made.seed if seed is None else whole_number("seed", seed, 0)
    external.write(path(out), scores, made, external.Statement(method, seed, model, train, "round" in rows), fresh)
    return Result(path(out))


def _run_of(file: Path | None) -> Path | None:
    """A run's scores.csv lies beside its stream."""
    is_a_runs = file and file.name == "scores.csv" and (file.parent / "run.json").is_file()
    return file.parent if file and is_a_runs else None
