"""Texts as rows of token ids."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hero_flwr.config import Settings
from hero_flwr.config.base import added_setting
from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.io.pretrained_tokenizers import load_tokenizer
from hero_flwr.datasets.splits import train_first
from hero_flwr.errors import InputError

SPECIALS = ("<pad>", "<unk>", "<cls>")
MANY_REPEATS = 0.05
"""The share of test texts that may also be training texts without a warning."""
_UNKNOWN, _START = 1, 2
_BUCKET = "<hash {}>"
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")


def tokenizer_setting() -> Any:
    return added_setting(
        None, "For texts, the checkpoint whose tokenizer encodes them. Default: that of a pretrained `model.name`."
    )


class TextOptions(Settings):
    vocabulary: int = added_setting(10_000, "For texts, the most token ids.", ge=4, le=1_000_000)
    length: int = added_setting(200, "For texts, the most tokens kept of each.", ge=2, le=1000)
    hashed: bool = added_setting(
        False, "For texts, give each token its id by a hash, so that sites with their own files agree."
    )
    tokenizer: str | None = tokenizer_setting()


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
    options = source.options
    if getattr(options, "tokenizer", None):
        dataset = text_set(source, texts, y, class_names, is_test, notes, tokenize, options.length)
        return replace(dataset, warnings=_repeats(texts, is_test, notes))
    lengths = np.array([len(tokenize(text)) + 1 for text in texts])
    length = options.length if options.hashed else min(options.length, int(lengths.max()))
    buckets = hashed_vocabulary(options.vocabulary)[len(SPECIALS) :] if options.hashed else []
    dataset = text_set(source, texts, y, class_names, is_test, notes, tokenize, length, buckets)
    size, unknown = len(dataset.feature_names), int((dataset.x == _UNKNOWN).sum())
    if not options.hashed:
        notes.append(f"The vocabulary has {size:,} tokens (dataset.vocabulary). Other tokens occur {unknown:,} times.")
    if cut := int((lengths > length).sum()):
        notes.append(f"{cut:,} texts are cut to {length} tokens (dataset.length).")
    return replace(dataset, vocabulary=size, notes=notes, warnings=_repeats(texts, is_test, notes))


def _repeats(texts: Sequence[str], is_test: np.ndarray, notes: list[str]) -> list[str]:
    """A warning if many test texts are training texts too, and a note if a few are."""
    trained, warnings = {texts[index] for index in np.flatnonzero(~is_test).tolist()}, list[str]()
    if repeated := sum(texts[index] in trained for index in np.flatnonzero(is_test).tolist()):
        remark = f"{repeated:,} of the {is_test.sum():,} test texts are also among the training texts."
        if repeated < MANY_REPEATS * is_test.sum():
            notes.append(remark)
        else:
            warnings.append(f"{remark} That flatters the scores, so remove the repeats or keep them on one side.")
    return warnings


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

    Ids go to the `known` tokens, or else to the training split's by falling frequency. With the option `tokenizer`,
    the rows are what that makes of the texts.
    """
    order, train = train_first(is_test)
    if getattr(source.options, "tokenizer", None):
        x, names, definition = _pretrained(source, [texts[index] for index in order], length, notes)
        made = Dataset(x, y[order], train, class_names, "text", vocabulary=len(names), feature_names=names, notes=notes)
        return replace(made, tokenizer=definition)
    vocabulary: int = source.options.vocabulary
    if not known:
        counts = Counter(token for index in order[:train] for token in tokenize(texts[index]))
        known = sorted(counts.keys() - set(SPECIALS), key=lambda word: (-counts[word], word))
    names = [*SPECIALS, *known][:vocabulary]
    x = source.allocate((len(y), length), np.int32)
    _fill(np.asarray(x), [texts[index] for index in order], tokenize, names)
    return Dataset(x, y[order], train, class_names, "text", vocabulary=vocabulary, feature_names=names, notes=notes)


def _pretrained(
    source: Source, texts: Sequence[str], length: int, notes: list[str]
) -> tuple[np.ndarray, list[str], str]:
    """The ids, the vocabulary and the tokenizer. No size depends on the texts, so sites with their own agree."""
    options = source.options
    for key, field in type(options).model_fields.items():
        if key in ("vocabulary", "hashed") and getattr(options, key) != field.default:
            raise InputError(f"dataset.{key} has no effect with the tokenizer of {options.tokenizer}. Unset it.")
    tokenizer = load_tokenizer(options.tokenizer)
    x = source.allocate((len(texts), min(length, tokenizer.limit)), np.int32)
    notes.append(f"The texts are encoded by the tokenizer of {options.tokenizer}.")
    if cut := tokenizer.fill(np.asarray(x), texts):
        notes.append(f"{cut:,} texts are cut to {x.shape[1]} tokens (dataset.length).")
    return x, tokenizer.vocabulary, tokenizer.definition


def _fill(x: np.ndarray, texts: Sequence[str], tokenize: Callable[[str], Sequence[str]], names: Sequence[str]) -> None:
    ids = {word: number for number, word in enumerate(names) if word not in SPECIALS}
    is_hashed = _BUCKET.format(0) in ids
    for row, text in zip(x, texts, strict=True):
        tokens = tokenize(text)[: len(row) - 1]
        if is_hashed:
            tokens = [_BUCKET.format(zlib.crc32(token.encode(errors="replace")) % len(ids)) for token in tokens]
        row[: len(tokens) + 1] = [_START, *(ids.get(token, _UNKNOWN) for token in tokens)]
