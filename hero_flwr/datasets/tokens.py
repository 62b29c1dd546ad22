"""Texts as rows of token ids."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.splits import train_first

SPECIALS = ("<pad>", "<unk>", "<cls>")
_UNKNOWN, _START = 1, 2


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
    words = sorted(counts.keys() - set(SPECIALS), key=lambda word: (-counts[word], word))
    words = words[: vocabulary - len(SPECIALS)]
    ids = {word: number for number, word in enumerate(words, len(SPECIALS))}
    x = source.allocate((len(y), length), np.int32)
    for row, index in zip(np.asarray(x), order, strict=True):
        tokens = [_START, *(ids.get(token, _UNKNOWN) for token in tokenize(texts[index]))][:length]
        row[: len(tokens)] = tokens
    names = [*SPECIALS, *words]
    return Dataset(x, y[order], train, class_names, "text", vocabulary=vocabulary, feature_names=names, notes=notes)
