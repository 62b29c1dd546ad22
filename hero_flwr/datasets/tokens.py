"""Texts as rows of token ids."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.splits import train_first

SPECIALS = ("<pad>", "<unk>", "<cls>")
_UNKNOWN, _START = 1, 2
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")


def words(text: str) -> list[str]:
    """Lower-case words and single marks. In Chinese, Japanese, Thai and Lao, each character is a token."""
    return _WORD.findall(text.casefold())


def free_text_set(
    source: Source,
    texts: Sequence[str],
    y: np.ndarray,
    class_names: Sequence[str],
    is_test: np.ndarray,
    notes: list[str],
    tokenize: Callable[[str], Sequence[str]] = words,
) -> Dataset:
    """A `text_set` with no more ids and no longer rows than the texts need, up to the options' limits."""
    lengths = np.array([len(tokenize(text)) + 1 for text in texts])
    length = min(source.options.length, int(lengths.max()))
    dataset = text_set(source, texts, y, class_names, is_test, notes, tokenize, length)
    size, unknown = len(dataset.feature_names), int((dataset.x == _UNKNOWN).sum())
    notes.append(f"The vocabulary has {size:,} tokens (dataset.vocabulary). Other tokens occur {unknown:,} times.")
    if cut := int((lengths > length).sum()):
        notes.append(f"{cut:,} texts are cut to {length} tokens (dataset.length).")
    trained = {texts[index] for index in np.flatnonzero(~is_test)}
    if repeated := sum(texts[index] in trained for index in np.flatnonzero(is_test)):
        notes.append(f"{repeated:,} of the {is_test.sum():,} test texts are also among the training texts.")
    return replace(dataset, vocabulary=size, notes=notes)


def text_set(
    source: Source,
    texts: Sequence[str],
    y: np.ndarray,
    class_names: Sequence[str],
    is_test: np.ndarray,
    notes: list[str],
    tokenize: Callable[[str], Sequence[str]],
    length: int,
) -> Dataset:
    """Each row is the class token, then the text. Ids go to the training split's tokens by falling frequency."""
    order, train = train_first(is_test)
    vocabulary: int = source.options.vocabulary
    counts = Counter(token for index in order[:train] for token in tokenize(texts[index]))
    known = sorted(counts.keys() - set(SPECIALS), key=lambda word: (-counts[word], word))
    known = known[: vocabulary - len(SPECIALS)]
    ids = {word: number for number, word in enumerate(known, len(SPECIALS))}
    x = source.allocate((len(y), length), np.int32)
    for row, index in zip(np.asarray(x), order, strict=True):
        tokens = [_START, *(ids.get(token, _UNKNOWN) for token in tokenize(texts[index]))][:length]
        row[: len(tokens)] = tokens
    names = [*SPECIALS, *known]
    return Dataset(x, y[order], train, class_names, "text", vocabulary=vocabulary, feature_names=names, notes=notes)
