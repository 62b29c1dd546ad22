"""THUCNews, Chinese news, in the three forms that go by this name: titles, cnews and the original corpus."""

import unicodedata
from pathlib import Path

import numpy as np

from hero_flwr.config import Settings, setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.file_index import FileIndex, Key
from hero_flwr.datasets.io.progress import with_progress
from hero_flwr.datasets.io.text_files import matched_lines, read_text
from hero_flwr.datasets.names import numbered
from hero_flwr.datasets.splits import hold_out, named_split, share_setting
from hero_flwr.datasets.tokens import text_set, tokenizer_setting
from hero_flwr.errors import InputError

CATEGORIES = {
    "体育": "sports",
    "娱乐": "entertainment",
    "家居": "home",
    "彩票": "lottery",
    "房产": "realty",
    "教育": "education",
    "时尚": "fashion",
    "时政": "politics",
    "星座": "horoscopes",
    "游戏": "game",
    "社会": "society",
    "科技": "science",
    "股票": "stocks",
    "财经": "finance",
}
_SPELLINGS = CATEGORIES | {
    name.encode(encoding).decode("cp437"): english  # as a zip that does not declare its encoding unpacks
    for name, english in CATEGORIES.items()
    for encoding in ("utf-8", "gbk")
}
TITLE_LENGTH, ARTICLE_LENGTH = 34, 200


class ThucNewsOptions(Settings):
    vocabulary: int = setting(6000, "The number of token ids.", source="our choice", ge=4, le=1_000_000)
    length: int | None = setting(
        None, "The tokens kept of each text. Default: 34 for titles, 200 for articles.", ge=2, le=1000
    )
    test_share: float = share_setting()
    tokenizer: str | None = tokenizer_setting()


def characters(text: str, length: int) -> str:
    """The first tokens: single characters, without spaces, and with Ａ, A and a as one."""
    return "".join(unicodedata.normalize("NFKC", "".join(text.split())[:length]).lower().split())[:length]


def _start(text: str, length: int) -> str:
    """As it is written, and with more characters than `length` tokens take."""
    return text.strip()[: 16 * length]


def read(source: Source) -> Dataset:
    options: ThucNewsOptions = source.options
    contents, notes = FileIndex(source), list[str]()
    found = contents.require(
        "THUCNews files",
        r"(cnews\.|)(train|dev|val|test)\.txt",
        rf"({'|'.join(_SPELLINGS)})/([^/]+)\.txt",
    )
    forms = {key[0].lower() if key[0] not in _SPELLINGS else "original" for key in found}
    if len(forms) > 1:
        raise InputError(f"{source.path} holds both cnews and the titles. Name the folder of one as dataset.path.")
    length = options.length or (TITLE_LENGTH if forms == {""} else ARTICLE_LENGTH)
    kept = _start if options.tokenizer else characters
    if forms == {"original"}:
        paths = with_progress(found.values(), "Reading articles", len(found))
        texts = [kept(read_text(Path(path), [], "utf-8"), length) for path in paths]
        (y, names), splits = numbered([_SPELLINGS[category] for category, _ in found]), []
    elif forms == {""}:
        rows = _rows(found, r"(.*?)\t\s*([0-9]{1,4})", "a title, a tab and a class's number")
        texts, splits = [kept(title, length) for title, _, _ in rows], [row[2] for row in rows]
        y, names = _title_labels(contents.file("class.txt"), [int(row[1]) for row in rows])
    else:
        rows = _rows(found, rf"({'|'.join(CATEGORIES)})\s+(.*)", "a category, a tab and an article")
        texts, splits = [kept(article, length) for _, article, _ in rows], [row[2] for row in rows]
        y, names = numbered([CATEGORIES[row[0]] for row in rows])
    is_test = named_split(splits, notes)
    if is_test is None:
        is_test = hold_out(options.test_share, notes, y)
    return text_set(source, texts, y, names, is_test, notes, list, length)


def _rows(found: dict[Key, str], pattern: str, form: str) -> list[tuple[str, ...]]:
    """Each line's two fields, and its file's split."""
    return [(*row, split) for (_, split), path in found.items() for row in matched_lines(Path(path), pattern, form, [])]


def _title_labels(file: Path, labels: list[int]) -> tuple[np.ndarray, list[str]]:
    names = [CATEGORIES.get(name, name) for (name,) in matched_lines(file, "(.+)", "a class's name", [])]
    if max(labels) >= len(names):
        raise InputError(
            f"A title has the label {max(labels)}, but {file} names only the classes 0 to {len(names) - 1}. "
            "Take all files from one copy."
        )
    return np.array(labels), names


READERS = [
    Reader(
        "thucnews",
        read,
        "Chinese news in 10 or 14 categories, by character",
        "text",
        "a folder or archive with class.txt, train.txt, dev.txt and test.txt, or with cnews.train.txt and so on, "
        "or with <category>/<number>.txt from http://thuctc.thunlp.org/",
        options=ThucNewsOptions,
        tier="portability",
        origin="thuctc.thunlp.org",
    )
]
