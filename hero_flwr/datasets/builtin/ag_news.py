"""AG News: a headline and a summary in each row, as word ids."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from hero_flwr.config import Settings, setting
from hero_flwr.datasets.base import Dataset, Download, Reader, Source
from hero_flwr.datasets.io.archives import find
from hero_flwr.datasets.io.text_files import csv_rows, read_text
from hero_flwr.datasets.splits import hold_out, share_setting
from hero_flwr.datasets.tokens import SPECIALS as SPECIALS
from hero_flwr.datasets.tokens import text_set, tokenizer_setting
from hero_flwr.errors import InputError

CLASSES = ("World", "Sports", "Business", "Sci/Tech")
_TOKEN = re.compile(r"['.,()!?]|[^\s'.,()!?;:]+")


class AgNewsOptions(Settings):
    vocabulary: int = setting(32_000, "The number of token ids.", source="PFLlib", ge=4, le=1_000_000)
    length: int = setting(200, "The tokens kept of each text.", source="PFLlib", ge=2, le=1000)
    test_share: float = share_setting()
    tokenizer: str | None = tokenizer_setting()


def tokenize(text: str) -> list[str]:
    """Lower-case words and the marks ' . , ( ) ! ?, as torchtext's `basic_english` gives them."""
    return _TOKEN.findall(text.lower().replace('"', "").replace("<br />", " "))


def read(source: Source) -> Dataset:
    options: AgNewsOptions = source.options
    notes: list[str] = []
    paths = []
    for name in ("train.csv", "test.csv"):
        with suppress(FileNotFoundError):
            paths.append(find(source.path, name, source.scratch, prefer="ag_news_csv"))
    if not paths:
        raise FileNotFoundError(f"There is no train.csv or test.csv in {source.path}")
    parts = [_articles(path, notes) for path in paths]
    texts = [text for part in parts for _, text in part]
    y = np.array([label for part in parts for label, _ in part])
    is_test = np.arange(len(y)) >= len(parts[0])
    if len(parts) == 1:
        notes.append(f"Only {paths[0].name} was found, so scores are not those of the official split.")
        is_test = hold_out(options.test_share, notes, y)
    return text_set(source, texts, y, CLASSES, is_test, notes, tokenize, options.length)


def _articles(path: Path, notes: list[str]) -> list[tuple[int, str]]:
    articles = []
    for number, cells in csv_rows(read_text(path, notes), ",", path):
        if not any(cells) or (number == 1 and cells[0].lower() == "class index"):  # Kaggle's header
            continue
        if len(cells) != 3 or cells[0] not in ("1", "2", "3", "4"):
            raise InputError(
                f"{path}, row {number}, starts with {cells[0][:40]!r} and has {len(cells)} cells. "
                "AG News has "
                "a class from 1 to 4, a title and a description. Use the original file."
            )
        articles.append((int(cells[0]) - 1, f"{cells[1]} {cells[2]}"))
    if not articles:
        raise InputError(f"{path} is empty. Copy or download it again.")
    return articles


_SITE = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv"
READERS = [
    Reader(
        "ag-news",
        read,
        "127,600 news articles in 4 classes",
        "text",
        "a folder with train.csv and test.csv, or with one of them",
        [
            Download(f"{_SITE}/train.csv", "md5:b1a00f826fdfbd249f79597b59e1dc12"),
            Download(f"{_SITE}/test.csv", "md5:d52ea96a97a2d943681189a97654912d"),
        ],
        AgNewsOptions,
        "static",
        tier="htfl",
    )
]
