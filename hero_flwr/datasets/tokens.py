"""Texts as rows of token ids."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hero_flwr.config import Settings
from hero_flwr.config.base import added_setting
from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.splits import train_first

SPECIALS = ("<pad>", "<unk>", "<cls>")
MANY_REPEATS = 0.05
"""The share of test texts that may also be training texts without a warning."""
_UNKNOWN, _START = 1, 2
_BUCKET = "<hash {}>"
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")


class TextOptions(Settings):
    vocabulary: int = added_setting(10_000, "For texts, the most token ids.", ge=4, le=1_000_000)
    length: int = added_setting(200, "For texts, the most tokens kept of each.", ge=2, le=1000)
    hashed: bool = added_setting(
        False, "For texts, give each token its id by a hash, so that sites with their own files agree."
    )


def words(text: str) -> list[str]:
    """Lower-case words and single marks. In Chinese, Japanese, Thai and Lao, each character is a token."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


def encode(texts: Sequence[str], columns: Sequence[str], length: int) -> np.ndarray:
    """Texts as the ids that a model of a `dataset.text_column` takes. `columns` is the vocabulary in its manifest."""
    x = np.zeros((len(texts), length), np.int32)
    _fill(x, texts, words, columns)
    return x


def hashed_vocabulary(size: int) -> list[str]:
    return [*SPECIALS, *(_BUCKET.format(number) for number in range(size - len(SPECIALS)))]


def free_text_set(
    source: Source,
    texts: Sequence[str],
    y: np.ndarray,
    class_names: Sequence[str],
    is_test: np.ndarray,
    notes: list[str],
    tokenize: Callable[[str], Sequence[str]] = words,
) -> Dataset:
    """A `text_set` with no more ids and no longer rows than the texts need, up to the options' limits.

    With the option `hashed`, neither depends on the texts, so sites with their own files agree on both.
    """
    options, lengths = source.options, np.array([len(tokenize(text)) + 1 for text in texts])
    length = options.length if options.hashed else min(options.length, int(lengths.max()))
    buckets = hashed_vocabulary(options.vocabulary)[len(SPECIALS) :] if options.hashed else []
    dataset = text_set(source, texts, y, class_names, is_test, notes, tokenize, length, buckets)
    size, unknown = len(dataset.feature_names), int((dataset.x == _UNKNOWN).sum())
    if not options.hashed:
        notes.append(f"The vocabulary has {size:,} tokens (dataset.vocabulary). Other tokens occur {unknown:,} times.")
    if cut := int((lengths > length).sum()):
        notes.append(f"{cut:,} texts are cut to {length} tokens (dataset.length).")
    trained, warnings = {texts[index] for index in np.flatnonzero(~is_test).tolist()}, list[str]()
    if repeated := sum(texts[index] in trained for index in np.flatnonzero(is_test).tolist()):
        remark = f"{repeated:,} of the {is_test.sum():,} test texts are also among the training texts."
        if repeated < MANY_REPEATS * is_test.sum():
            notes.append(remark)
        else:
            warnings.append(f"{remark} That flatters the scores, so remove the repeats or keep them on one side.")
    return replace(dataset, vocabulary=size, notes=notes, warnings=warnings)


def text_set(
    source: Source,
    texts: Sequence[str],
    y: np.ndarray,
    class_names: Sequence[str],
    is_test: np.ndarray,
    notes: list[str],
    tokenize: Callable[[str], Sequence[str]],
    length: int,
    known: Sequence[str] = (),
) -> Dataset:
    """Each row is the class token, then the text.

    Ids go to the `known` tokens, or else to the training split's by falling frequency.
    """
    order, train = train_first(is_test)
    vocabulary: int = source.options.vocabulary
    if not known:
        counts = Counter(token for index in order[:train] for token in tokenize(texts[index]))
        known = sorted(counts.keys() - set(SPECIALS), key=lambda word: (-counts[word], word))
    names = [*SPECIALS, *known][:vocabulary]
    x = source.allocate((len(y), length), np.int32)
    _fill(np.asarray(x), [texts[index] for index in order], tokenize, names)
    return Dataset(x, y[order], train, class_names, "text", vocabulary=vocabulary, feature_names=names, notes=notes)


def _fill(x: np.ndarray, texts: Sequence[str], tokenize: Callable[[str], Sequence[str]], names: Sequence[str]) -> None:
    ids = {word: number for number, word in enumerate(names) if word not in SPECIALS}
    is_hashed = _BUCKET.format(0) in ids
    for row, text in zip(x, texts, strict=True):
        tokens = tokenize(text)[: len(row) - 1]
        if is_hashed:
            tokens = [_BUCKET.format(zlib.crc32(token.encode(errors="replace")) % len(ids)) for token in tokens]
        row[: len(tokens) + 1] = [_START, *(ids.get(token, _UNKNOWN) for token in tokens)]
