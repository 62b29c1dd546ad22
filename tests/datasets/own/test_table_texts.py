import json

import numpy as np
import pandas as pd
import pytest
import torch
from reader_support import trained
from table_support import NAMES, N, Y, given, read, read_file

from hero_flwr import export
from hero_flwr.datasets.tokens import encode
from hero_flwr.errors import InputError

WORDS = np.array([["good", "fine", "great"], ["bad", "poor", "awful"]])
TEXTS = [f'Visit {at}, "{WORDS[y, at % 3]}";\n{WORDS[y, at // 3 % 3]}' for at, y in enumerate(Y)]
FRAME = pd.DataFrame({"text": TEXTS, "label": NAMES})


def tokens(data, sample):
    return [data.feature_names[token] for token in data.x[sample, 1:] if token]


def test_it_trains_and_the_export_takes_new_texts(tmp_path, no_pages):
    folder, scores = trained(tmp_path / "run", **given(tmp_path, FRAME, "csv", text_column="text"))
    out = export(folder, tmp_path / "models")
    inputs = json.loads((out / "manifest.json").read_text())["inputs"]
    x = encode(["GOOD, really great", "an awful, bad visit"], inputs["columns"], inputs["shape"][0])
    assert scores["afa"] > 95
    assert torch.export.load(out / "client-0.pt2").module()(torch.from_numpy(x)).argmax(1).tolist() == [0, 1]


@pytest.mark.parametrize("form", ["xlsx", "parquet", "frame"])
def test_every_form_gives_the_same_samples(tmp_path, form):
    one, other = (read(tmp_path, FRAME, kind, text_column="text") for kind in ("csv", form))
    assert one.fingerprint == other.fingerprint


def test_texts_keep_their_labels_clients_and_split(tmp_path):
    frame = pd.DataFrame(
        {
            "title": ["Later", "", "NA", "好的"],
            "body": ["unseen word", "", "word", "total"],
            "label": ["a", "a", "b", "a"],
            "site": ["x", "x", "y", "x"],
            "part": ["test", "train", "train", "train"],
            "stars": 5,
        }
    )
    data = read(tmp_path, frame, text_column="title,body", client_column="site", split_column="part")
    assert [tokens(data, at) for at in range(3)] == [["na", "word"], ["好", "的", "total"], ["<unk>", "<unk>", "word"]]
    assert (data.y.tolist(), data.clients.tolist(), data.train) == ([1, 0, 0], [1, 0, 0], 2)
    assert "missing value in title, body: 3." in data.notes[0] and any("image: stars." in note for note in data.notes)


def test_sites_with_other_words_agree_if_hashed(tmp_path):
    frames = (FRAME, FRAME.assign(text=[f"visit again {at}" for at in range(N)]))
    one, other = (read(tmp_path, frame, text_column="text", hashed=True, vocabulary=500) for frame in frames)
    assert (one.inputs, one.feature_names, one.x[0, 1]) == (other.inputs, other.feature_names, other.x[0, 1])


def test_repeated_texts_draw_a_warning_unless_they_are_a_group(tmp_path):
    twice = pd.concat([FRAME, FRAME])
    assert "also among the training texts" in read(tmp_path, twice, text_column="text").warnings[0]
    assert not read(tmp_path, twice, text_column="text", group_column="text").warnings


def test_a_tsv_file_need_not_quote(tmp_path):
    texts = ['"open only', "plain", 'closed only"', '"Hi" she said', 'a "b" c', "last"]
    (tmp_path / "sms.tsv").write_text("".join(f"{'ab'[at % 2]}\t{text}\n" for at, text in enumerate(texts)))
    with pytest.raises(InputError, match=r"dataset\.quotes=false"):
        read_file(tmp_path / "sms.tsv", header=False, label=0, text_column=1)
    data = read_file(tmp_path / "sms.tsv", header=False, label=0, text_column=1, quotes=False, test_share=0)
    assert data.y.tolist() == [0, 1] * 3 and tokens(data, 0) == ['"', "open", "only"]


def test_a_quotation_mark_that_swallows_rows_is_refused(tmp_path):
    (tmp_path / "sms.tsv").write_text('label\ttext\na\t"open only\nb\tplain\na\tclosed only"\nb\tx\na\ty\n')
    with pytest.raises(InputError, match=r"row 2.*dataset\.quotes=false"):
        read_file(tmp_path / "sms.tsv", text_column="text")
    assert len(read_file(tmp_path / "sms.tsv", text_column="text", quotes=False).y) == 5
    assert len(read_file(tmp_path / "sms.tsv", text_column="text", quotes=True).y) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "dataset.text_column=text"),
        ({"text_column": "txet"}, "no such column"),
        ({"text_column": "label"}, "another role"),
        ({"text_column": "text", "features": ["text"]}, "one kind of sample"),
        ({"length": 20}, "no effect without dataset.text_column"),
    ],
)
def test_refusals(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, FRAME, **options)
