import json

import numpy as np
import pytest
from reader_support import load, trained

from hero_flwr.errors import InputError


def write(path, **users):
    """Each user is a pair of x and y."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = {user: {"x": x, "y": y} for user, (x, y) in users.items()}
    counts = [len(y) for _, y in users.values()]
    path.write_text(json.dumps({"users": list(users), "num_samples": counts, "user_data": data}))
    return path


def test_users_are_clients_with_their_own_splits(tmp_path):
    write(tmp_path / "data/train/all_data_0.json", u10=([[1], [2]], [0, 1]))
    write(tmp_path / "data/train/all_data_1.json", u2=([[3]], [1.0]))
    write(tmp_path / "data/test/all_data_0.json", u2=([[4]], [0]), u10=([[5]], [1]))
    write(tmp_path / "data/all_data/all_data_0.json", other=([[6]], [1]))
    data = load("leaf", tmp_path)
    found = zip(data.x[:, 0].tolist(), data.y.tolist(), [data.client_names[k] for k in data.clients], strict=True)
    assert list(found) == [(3, 1, "u2"), (1, 0, "u10"), (2, 1, "u10"), (4, 0, "u2"), (5, 1, "u10")]
    assert data.train == 3 and "all_data/all_data_0.json" in data.notes[0]


def test_it_trains_on_natural_clients(tmp_path, no_pages):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    for split in ("train", "test"):
        users = {user: (rng.normal(4 * y[:, None], 1, (40, 8)).tolist(), y.tolist()) for user in "ab"}
        write(tmp_path / "leaf" / f"my{split}.json", **users)
    _, scores = trained(tmp_path / "run", {"name": "leaf", "path": str(tmp_path / "leaf")})
    assert scores["afa"] > 95


def test_femnist_is_images(tmp_path):
    x = np.random.default_rng(0).random((4, 784))
    data = load("leaf", write(tmp_path / "all.json", a=(x.tolist(), [0, 0, 1, 1])), test_share=0)
    assert data.modality == "image" and np.allclose(data.x, x.reshape(4, 1, 28, 28))


@pytest.mark.parametrize(
    ("x", "y", "tokens", "classes"),
    [
        (["to b", "o be"], ["e", " "], list("to b"), [" ", "e"]),
        (
            [["1", "Mon", "NO_QUERY", "a", text, "training"] for text in ("So good", "bad")],
            [1, 0],
            ["so", "good"],
            "01",
        ),
    ],
)
def test_shakespeare_and_sentiment140_are_texts(tmp_path, x, y, tokens, classes):
    data = load("leaf", write(tmp_path / "all.json", a=(x, y)), test_share=0)
    assert [data.feature_names[token] for token in data.x[0, 1:]] == tokens and list(data.class_names) == list(classes)


def test_a_split_by_user_draws_a_warning(tmp_path):
    write(tmp_path / "train/0.json", a=([[1], [2]], [0, 1]))
    write(tmp_path / "test/0.json", b=([[1], [2]], [0, 1]))
    assert "stream.pooled=false" in load("leaf", tmp_path).warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1]", "not LEAF's JSON"),
        ('{"user_data": {"a": {"x": [[1]], "y"', "not LEAF's JSON"),
        ('{"user_data": {"a": {"x": [[1]], "y": [0]}, "a": {"x": [[2]], "y": [1]}}}', "a twice"),
        ('{"user_data": {"a": {"x": [[1]], "y": [0, 1]}}}', "lists of one length"),
        ('{"user_data": {"a": {"x": [[1], [1, 2]], "y": [0, 1]}}}', "same shape"),
        ('{"user_data": {"a": {"x": [[1], [NaN]], "y": [0, 1]}}}', "finite numbers"),
        ('{"user_data": {"a": {"x": [[1], [2]], "y": [0, null]}}}', "the label None"),
        ('{"user_data": {"a": {"x": ["1.jpg", "2.jpg"], "y": [0, 1]}}}', "dataset.image_column"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "all.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load("leaf", tmp_path)
