"""Data and partitions that are passed as Python objects."""

import json
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import hero_flwr
from hero_flwr import datasets
from hero_flwr.api.data_objects import without_data_objects
from hero_flwr.config import StreamSettings
from hero_flwr.errors import HeroWarning, InputError
from hero_flwr.training.data import FromGiven, Normalize

pytestmark = pytest.mark.usefixtures("no_pages")

SMALL = {"engine.name": "inprocess", "stream.clients": 2, "stream.rounds": 1, "train.epochs": 1}
N = 80
Y = np.arange(N) % 4
X = np.column_stack([np.arange(N), np.random.default_rng(0).normal(Y, 0.1)])
"""The first feature is the row's number."""
PIXELS = np.random.default_rng(0).integers(0, 256, (N, 8, 10, 3), np.uint8)
HALVES = [list(range(30)), list(range(30, N))]


class Items:
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return N

    def __getitem__(self, index):
        return self.item(index)


class Endless(IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)

    def __len__(self):
        return N


def frame(**columns):
    return pd.DataFrame({"step": X[:, 0], "dose": X[:, 1], "kind": Y, **columns}).set_axis(range(500, 500 - N, -1))


def read(dataset, **overrides):
    return datasets.load(hero_flwr.stream(SMALL, dataset=dataset, **overrides).dataset)


def rows_of(stream, client, splits=("train", "test")):
    x, tasks = datasets.load(stream.dataset).x, range(len(stream.plan.tasks))
    return sorted(int(x[i, 0]) for split in splits for task in tasks for i in stream.shards[split].of(client, task))


@pytest.mark.parametrize(
    "dataset",
    [
        (torch.tensor(X, requires_grad=True), torch.tensor(Y)),
        (X.tolist(), Y.tolist()),
        TensorDataset(torch.tensor(X), torch.tensor(Y)),
        Items(lambda i: {"signal": X[i], "label": Y[i]}),
        list(zip(X, Y, strict=True)),
        (pd.DataFrame(X), pd.Series(Y)),
    ],
)
def test_every_form_gives_the_same_samples(dataset):
    assert read(dataset).fingerprint == read((X, Y)).fingerprint


@pytest.mark.parametrize("form", [lambda a, b: (a, b), lambda a, b: {"test": b, "train": a}])
def test_a_pair_keeps_its_split(form):
    data = read(form(TensorDataset(torch.tensor(X[:60]), torch.tensor(Y[:60])), (X[60:], Y[60:])))
    assert data.train == 60
    assert np.array_equal(data.x, X.astype(np.float32))
    tables = read(form(frame()[:60], frame()[60:]), label="kind")
    assert tables.fingerprint == data.fingerprint


def test_palette_images_are_read_as_their_colours():
    images = [Image.fromarray(pixels).quantize(8) for pixels in PIXELS]
    data = read(Items(lambda i: (images[i], "abcd"[Y[i]])))
    assert data.class_names == list("abcd")
    assert np.array_equal(data.x[data.positions[5]], np.asarray(images[5].convert("RGB")).transpose(2, 0, 1))


def test_class_names_are_kept_and_splits_must_agree_on_them():
    train, test = (Items(lambda i: (X[i], Y[i])) for _ in range(2))
    train.classes = test.classes = ["d", "c", "b", "a"]
    assert read((train, test)).class_names == train.classes
    test.classes = ["d", "b", "a"]
    with pytest.raises(InputError, match="number their classes differently"):
        read((train, test))


def test_random_transforms_repeat_and_leave_the_generators_alone():
    noisy = Items(lambda i: (torch.rand(2) + np.random.rand() + random.random(), Y[i]))

    def after(seed, work):
        for start in (torch.manual_seed, np.random.seed, random.seed):
            start(seed)
        return work(), (torch.rand(1).item(), np.random.rand(), random.random())

    first, draws = after(1, lambda: read(noisy).fingerprint)
    assert draws == after(1, list)[1]
    assert first == after(2, lambda: read(noisy).fingerprint)[0]


def test_a_dataset_that_reuses_its_buffer_is_read_whole():
    buffer = torch.zeros(2, dtype=torch.float64)
    assert read(Items(lambda i: (buffer.copy_(torch.tensor(X[i])), Y[i]))).fingerprint == read((X, Y)).fingerprint


def test_a_table_is_read_by_its_types_and_left_unchanged():
    table = frame(
        region=["NA", "EU"] * 40,
        code=pd.Categorical([10, 20] * 40, [10, 20, 30]),
        flag=[True, False] * 40,
        tiny=np.arange(N) * 1.234e-9,
        day=pd.date_range("2020-01-01", periods=N),
    ).assign(kind=np.array(["NA", "None", "total", "#1"])[Y])
    before = table.copy()
    data = read(table, dataset__label="kind", dataset__ignore="day")
    pd.testing.assert_frame_equal(table, before)
    assert data.class_names == ["#1", "NA", "None", "total"]
    names = ["step", "dose", "region=eu", "region=na", "code=10", "code=20", "code=30", "flag", "tiny"]
    assert data.feature_names == names
    assert data.x[data.positions[2]].tolist() == np.float32([2, X[2, 1], 0, 1, 1, 0, 0, 1, 2.468e-9]).tolist()


def test_a_table_takes_the_options_of_the_table_reader():
    table = frame(site=["NA"] * 40 + ["EU"] * 40, gap=[np.nan, -9, *[1.0, 3.0] * 39])
    options = {"label": "kind", "client_column": "site", "missing": "drop", "missing_markers": [-9], "skip_rows": [79]}
    stream = hero_flwr.stream(SMALL, dataset={"name": table, **options})
    assert [rows_of(stream, client) for client in (0, 1)] == [list(range(40, 79)), list(range(2, 40))]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ((pair for pair in zip(X, Y, strict=True)), "generator, whose samples cannot be counted"),
        (Endless(), "cannot be counted"),
        (DataLoader(Items(None)), r"Pass its \.dataset"),
        (X, "without labels"),
        ((X, Y, X, Y), "tuple of 4"),
        ((X, Y.astype(float)), "labels of type float64"),
        ((X, np.eye(4)[Y] * 0.9), "Soft labels"),
        ((X, [None, *Y[1:]]), "labels that are missing"),
        ((X, Y[1:]), "79 labels"),
        ((np.where(X == 7, np.nan, X), Y), "sample 7 has NaN"),
        ((np.ma.masked_equal(X, 7), Y), "no missing value"),
        ((X + 1.7e9, Y), "float32 would blur"),
        ((["some words"] * N, Y), "is text"),
        (Items(lambda i: (np.zeros(2 + i // 9), 0)), r"sample 9 is float64 of shape \(3,\)"),
        (Items(lambda i: (X[i], Y[i], i)), "tuple of 3"),
        (Items(lambda i: {"a": X[i], "b": X[i], "y": 0}), "takes one image or array"),
        (((PIXELS, Y), (PIXELS / 255, Y)), "Prepare both in the same way"),
        ((frame(), (X, Y)), "same form"),
        (frame(), "needs label="),
        ((frame().drop(columns="kind"), pd.Series(Y)), "different indexes"),
        ((frame(), frame()["kind"]), "has the label's column"),
    ],
)
def test_wrong_data_is_refused(dataset, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hero_flwr.run(SMALL, dataset=dataset, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (frame().drop(columns="kind"), "no column kind"),
        (frame(kind=Y / 2), "labels of type float64"),
        (frame(dose=np.where(Y == 3, np.nan, 1)), "row 3, column dose"),
        (frame(dose=np.inf), "is not a number"),
        (frame(day=pd.date_range("2020-01-01", periods=N)), "day holds datetime64 values"),
        (frame(note=[f"seen on day {i}" for i in range(N)]), "free text"),
        (frame(zip=["01234", "1234"] * 40), "numbers as text"),
        (frame(allele=["A", "a"] * 40), "would be one category"),
        (frame(Dose=1), "a name of its own"),
        ((frame(), frame(extra=1)), "Only one split"),
    ],
)
def test_a_wrong_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        read(table, label="kind")


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        ([[0, 1], [1, 2]], "sample 1 to clients 0 and 1"),
        ([[0, -1], [2, 3]], "the index -1"),
        ([[0, 1], [2, N]], "has 80 samples"),
        ([[0, 1], []], "client 1 no samples"),
        ([range(N - 1), [N - 1]], "client 1 no training sample"),
        ([Y < 2, Y >= 2], "the index True"),
        ([[0.0], [1.0]], "the index 0.0"),
        (Y, "one list of sample indices"),
        (iter(HALVES), "of type list_iterator"),
        ({1: [0], 2: [1]}, "Number the clients from 0"),
        ([[0], [1], [2]], "Set stream.clients=3"),
    ],
)
def test_a_wrong_partition_is_refused(partition, message):
    with pytest.raises(InputError, match=message):
        hero_flwr.stream(SMALL, dataset=(X, Y), partition=partition)


@pytest.mark.parametrize(
    "axis",
    [
        {"sweep__dataset": [(X, Y), "digits"]},
        {"sweep": {"stream": {"partition": [HALVES]}}},
        {"sweep.dataset": frame()},
    ],
)
def test_an_object_in_an_axis_is_refused(axis):
    with pytest.raises(InputError, match="what varies in a sweep must be a name"):
        hero_flwr.sweep(SMALL, dry_run=True, **axis)


@pytest.mark.parametrize(
    "overrides",
    [
        {"dataset": (X, Y), "partition": HALVES},
        {"dataset": (X, Y), "stream__partition": [np.arange(30), torch.arange(30, N)]},
        {"dataset": frame(), "label": "kind", "stream": {"partition": dict(enumerate(HALVES)), "tasks": 2}},
    ],
)
def test_indices_name_the_rows_as_they_were_passed(overrides):
    stream = hero_flwr.stream(SMALL, **overrides)
    assert (stream.settings.scenario, stream.settings.tasks) == ("class-il", 2)
    assert [rows_of(stream, client) for client in (0, 1)] == HALVES
    assert stream.shards["train"].sizes.sum(axis=1).tolist() == [22, 37]


def test_rows_that_are_left_out_do_not_shift_the_indices(tmp_path):
    table = frame(zone=[np.nan, *[1.0] * (N - 1)]).rename(columns={"step": "a"})
    table.to_csv(tmp_path / "table.csv", index=False)
    for data in ({"dataset": table}, {"dataset": "table", "dataset__path": tmp_path / "table.csv"}):
        stream = hero_flwr.stream(SMALL, label="kind", dataset__missing="drop", partition=HALVES, **data)
        assert [rows_of(stream, client) for client in (0, 1)] == [HALVES[0][1:], HALVES[1]]


def test_a_test_split_follows_the_training_classes():
    zeros, ones = np.flatnonzero(Y == 0), np.flatnonzero(Y == 1)
    partition = [zeros[:15], [*zeros[15:], *ones]]
    with pytest.warns(HeroWarning, match="40 of the 80 training samples are in no client's list"):
        stream = hero_flwr.stream(SMALL, dataset=((X, Y), (X, Y)), partition=partition)
    assert [rows_of(stream, client, ["train"]) for client in (0, 1)] == [sorted(held) for held in partition]
    tested = [np.bincount(Y[rows_of(stream, client, ["test"])], minlength=4).tolist() for client in (0, 1)]
    assert tested == [[15, 0, 0, 0], [5, 20, 0, 0]]


def test_a_file_of_indices_may_move_but_not_change(tmp_path):
    train = hero_flwr.stream().audit["samples"]["train"]
    lists, file, out = [list(range(600)), list(range(600, train))], tmp_path / "parts.json", tmp_path / "run"
    file.write_text(json.dumps(lists))
    hero_flwr.run(SMALL, stream__indices=file, stream__tasks=2, out=out)
    scores = (out / "scores.csv").read_bytes()
    file = Path(shutil.move(file, tmp_path / "moved.json"))
    for same in ({"stream__indices": file}, {"partition": lists}, {"partition": file, "stream": out / "stream"}):
        hero_flwr.run(SMALL, stream__tasks=2, out=out, **same)
    assert (out / "scores.csv").read_bytes() == scores
    file.write_text(json.dumps(lists[::-1]))
    with pytest.raises(InputError, match=r"stream\.indices was"):
        hero_flwr.run(SMALL, stream__indices=file, stream__tasks=2, out=out)
    assert "indices" not in StreamSettings().model_dump()


@pytest.mark.parametrize(
    ("x", "options"),
    [(PIXELS, {}), (PIXELS[..., 0], {}), (PIXELS[:, 0] / 9, {"modality": "sensor", "channels_last": True})],
)
def test_an_export_takes_samples_as_they_were_passed(x, options, tmp_path):
    dataset = {"name": ((x, Y), (x, Y)), **options}
    result = hero_flwr.run(SMALL, dataset=dataset, stream__clients=1, stream__tasks=1, out=tmp_path / "run")
    out = hero_flwr.export(result.folder, tmp_path / "models")
    predicted = torch.export.load(out / "client-0.pt2").module()(torch.from_numpy(x)).argmax(1).numpy()
    assert json.loads((out / "manifest.json").read_text())["inputs"]["shape"] == list(x.shape[1:])
    assert 100 * (predicted == Y).mean() == pytest.approx(pd.read_csv(result.folder / "results.csv")["afa"].item())
    data = read(dataset)
    assert torch.equal(FromGiven(data)(torch.from_numpy(x)), Normalize(data)(torch.tensor(data.x[:N])))


def test_a_sweep_takes_objects_and_changed_data_is_refused(tmp_path):
    keys = {"label": "kind", "partition": HALVES, "sweep__method": ["fedavg", "local"], "out": tmp_path}
    done = hero_flwr.sweep(SMALL, dataset=frame(), **keys)
    rows = pd.read_csv(tmp_path / "report" / "results.csv")
    assert rows[["dataset", "partition"]].to_numpy().tolist() == [["dataframe", "indices"]] * 2
    assert hero_flwr.sweep(SMALL, dataset=frame(), **keys).jobs == done.jobs
    with pytest.raises(InputError, match="fingerprint"):
        hero_flwr.sweep(SMALL, dataset=frame(dose=Y), **keys)


def test_the_copies_are_private_and_written_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path))
    for _ in range(2):
        hero_flwr.stream(SMALL, dataset=(X, Y), partition=HALVES)
    made = [tmp_path / "objects", *tmp_path.glob("objects/*"), *tmp_path.glob("datasets/arrays-*/")]
    assert [path.stat().st_mode & 0o077 for path in made] == [0] * 4


def test_plain_settings_pass_through_without_heavy_imports():
    plain = {
        "dataset": {"name": "own.py:READER", "train": ["a"]},
        "stream": {"partition": "natural"},
        "per_method.fedavg.sweep.stream.partition": ["natural", "dirichlet"],
    }
    assert without_data_objects(plain, plain) == plain
    code = "import sys, hero_flwr; hero_flwr.stream(partition='pathological'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "pandas", "datasets", "flwr_datasets"} & set(modules)


@pytest.fixture
def hf(monkeypatch):
    """Hugging Face's library, in a process that may open no connection."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    return pytest.importorskip("datasets", minversion="3")


def test_hugging_face_images_arrays_and_tables(hf):
    names = ["zebra", "yak", "wolf", "vole"]

    def labelled(**columns):
        return hf.Dataset.from_dict({**columns, "animal": Y}).cast_column("animal", hf.ClassLabel(names=names))

    images = labelled(image=[Image.fromarray(pixels) for pixels in PIXELS]).with_format("torch")
    data = read(hf.DatasetDict(train=images, test=images.select(range(20))))
    assert (data.class_names, data.train, images.format["type"]) == (names, N, "torch")
    assert np.array_equal(data.x[:N], PIXELS.transpose(0, 3, 1, 2))
    for dataset in (labelled(signal=X), labelled(row=X[:, 0], dose=X[:, 1])):
        data = read(dataset)
        assert (data.class_names, data.fingerprint) == (names, read((X, Y)).fingerprint)
    data = read(labelled(row=X[:, 0]).select(range(N - 1, -1, -1)))
    assert data.x[data.positions[0]].tolist() == [N - 1]
    with pytest.raises(InputError, match="free text"):
        read(labelled(text=[f"sentence {i}" for i in range(N)]))
    with pytest.raises(InputError, match="names no class"):
        read(labelled(signal=X).map(lambda _: {"animal": -1}))
    with pytest.raises(InputError, match="cannot be counted"):
        read(images.to_iterable_dataset())


def test_partitioners_deal_as_they_do_in_flower(hf):
    partitioners = pytest.importorskip("flwr_datasets.partitioner")
    table = hf.Dataset.from_dict({"step": X[:, 0], "label": Y, "site": ["b", "a"] * 40})
    for make in (
        lambda: partitioners.DirichletPartitioner(2, "label", alpha=1),
        lambda: partitioners.ShardPartitioner(2, "label", num_shards_per_partition=2),
        lambda: partitioners.NaturalIdPartitioner("site"),
    ):
        ours, theirs = make(), make()
        theirs.dataset = table
        expected = [sorted(theirs.load_partition(client)["step"]) for client in (0, 1)]
        for dataset in (table, table.to_pandas()):
            stream = hero_flwr.stream(SMALL, dataset=dataset, label="label", partition=ours)
            assert [rows_of(stream, client) for client in (0, 1)] == expected
        assert not ours.is_dataset_assigned()
    assert hero_flwr.stream(SMALL, dataset=table, partition=theirs).hash == stream.hash
    with pytest.raises(InputError, match="already has other data"):
        hero_flwr.stream(SMALL, dataset=(X, Y), partition=theirs)
    with pytest.raises(InputError, match="whose columns are label"):
        hero_flwr.stream(SMALL, partition=partitioners.NaturalIdPartitioner("site"))
    digits = hero_flwr.stream(partition=partitioners.PathologicalPartitioner(5, "label", 2, "first-deterministic"))
    labels = datasets.load(digits.dataset).y
    for split in digits.shards.values():
        assert len({label for task in range(5) for label in labels[split.of(0, task)]}) == 2
