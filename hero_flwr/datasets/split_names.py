"""The split that a folder, a file or an array is named after, however that name is spelt."""

import re
from typing import NamedTuple

from hero_flwr.datasets.splits import SPLIT_WORDS

_SPLITS = {
    **SPLIT_WORDS,
    **dict.fromkeys(("trn", "trainval"), "train"),
    **dict.fromkeys(("validate", "validating", "eval", "evaluation", "devel", "development"), "validation"),
    **dict.fromkeys(("tst", "tests", "holdout", "heldout"), "test"),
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
