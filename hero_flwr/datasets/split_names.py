"""The split that a folder, a file or an array is named after, however that name is spelt."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hero_flwr.datasets.splits import SPLIT_WORDS

_SPLITS = {
    **SPLIT_WORDS,
    **dict.fromkeys(("trn", "trainval"), "train"),
    **dict.fromkeys(("validate", "validating", "eval", "evaluation", "devel", "development"), "validation"),
    **dict.fromkeys(("tst", "tests", "holdout", "heldout"), "test"),
    **dict.fromkeys(("entrenamiento", "entrainement", "apprentissage", "treino", "treinamento"), "train"),
    **dict.fromkeys(("训练", "训练集", "trainingsdaten"), "train"),
    **dict.fromkeys(("validacion", "validacao", "validierung", "验证", "验证集"), "validation"),
    **dict.fromkeys(("prueba", "pruebas", "teste", "testes", "testdaten", "测试", "测试集"), "test"),
}
_FILLER = "sets?|data|datasets?|images?|imgs?|pics?|pictures?|photos?|files?|folder|dir|splits?|samples?"
_GLUED = re.compile(f"(?:{_FILLER})?({'|'.join(_SPLITS)})(?:{_FILLER})?")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_]+")


class SplitName(NamedTuple):
    split: str
    """`train`, `validation` or `test`."""
    rest: str
    """The name's other words, less those such as `set` and `images`."""


def split_name(name: str) -> SplitName | None:
    """`training_set`, `TrainData`, `seg_train` and `train2017` all name the training split. `trainers` names none."""
    name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    name = re.sub(r"(?i)(hold|held)[\W_]?out", "holdout", name)
    splits, rest = set(), []
    for word in map(str.casefold, _WORD.findall(name)):
        if match := _GLUED.fullmatch(word):
            splits.add(_SPLITS[match[1]])
        elif not re.fullmatch(_FILLER, word):
            rest.append(word)
    if splits == {"train", "validation"}:  # as in train_val
        splits = {"train"}
    return SplitName(splits.pop(), " ".join(rest)) if len(splits) == 1 else None


def split_folders(paths: Iterable[Path | str]) -> list[str]:
    """The folders above `paths` that are named after splits, if they name more than one split."""
    parents = set(map(os.path.abspath, {os.path.dirname(path) for path in paths}))
    shared = len(Path(os.path.commonpath(parents)).parts)
    folders = sorted({part for parent in parents for part in Path(parent).parts[shared:]})
    named = {folder: found.split for folder in folders if (found := split_name(folder))}
    return list(named) if len(set(named.values())) > 1 else []
