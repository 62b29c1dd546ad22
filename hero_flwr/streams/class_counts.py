"""How many samples each class has in each split, and when that makes a score misleading."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hero_flwr.datasets import Dataset
from hero_flwr.errors import listing
from hero_flwr.streams.stream import Stream


def split_samples(dataset: Dataset, stream: Stream | None = None) -> list[np.ndarray]:
    """The indices of the training samples, and those of the test samples."""
    if stream:
        return [stream.shards[split].indices for split in ("train", "test")]
    return np.split(np.arange(len(dataset.y)), [dataset.train])


@dataclass(frozen=True)
class ClassCounts:
    """For multi-label data, the counts are those of each label's positive samples."""

    names: Sequence[str]
    train: np.ndarray
    test: np.ndarray
    multilabel: bool

    @classmethod
    def of(cls, dataset: Dataset, stream: Stream | None = None) -> "ClassCounts":
        """Of the dataset's own splits, or of the samples that `stream` gives to clients."""
        parts = [dataset.y[samples] for samples in split_samples(dataset, stream)]
        names, multilabel = dataset.class_names, dataset.inputs.multilabel
        train, test = ((y == 1).sum(axis=0) if multilabel else np.bincount(y, minlength=len(names)) for y in parts)
        return cls(names, train, test, multilabel)

    @property
    def majority_baseline(self) -> float | None:
        """The accuracy, in percent, of always predicting the commonest class of the test samples."""
        return None if self.multilabel or not self.test.any() else float(100 * self.test.max() / self.test.sum())

    @property
    def is_imbalanced(self) -> bool:
        """Whether one class has half of the test samples, and four times as many as the rarest, or all of them."""
        present = self.test[self.test > 0]
        return (self.majority_baseline or 0) >= 50 and (len(present) == 1 or present.max() >= 4 * present.min())

    def subject(self, chosen: np.ndarray) -> str:
        """The start of a sentence about the chosen classes: `The classes a, b have`."""
        names = [repr(self.names[number]) for number in np.flatnonzero(chosen)]
        one, many = ("label", "labels") if self.multilabel else ("class", "classes")
        return f"The {one} {names[0]} has" if len(names) == 1 else f"The {many} {listing(names, 20)} have"


def data_warnings(dataset: Dataset, stream: Stream | None = None) -> list[str]:
    """The reader's own warnings, and those that follow from the labels. A stream may cut its own splits."""
    counts = ClassCounts.of(dataset, stream)
    found = [*dataset.warnings, *_of_splits(counts)]
    return found + _of_partition(dataset, stream, counts) if stream else found


def _of_splits(counts: ClassCounts) -> list[str]:
    found = []
    if counts.is_imbalanced:
        found.append(
            f"The classes are imbalanced: always predicting {counts.names[counts.test.argmax()]!r} has an accuracy of "
            f"{counts.majority_baseline:.2f}%. Compare scores with this majority baseline."
        )
    if (untrained := (counts.train == 0) & (counts.test > 0)).any():
        found.append(
            f"{counts.subject(untrained)} no {'positive ' * counts.multilabel}training sample, so no model can learn "
            f"what {counts.test[untrained].sum():,} of the test samples ask for. Check the split and the labels."
        )
    if counts.majority_baseline and (untested := (counts.test == 0) & (counts.train > 0)).any():
        found.append(f"{counts.subject(untested)} no test sample, so the scores cover only the other classes.")
    return found


def _of_partition(dataset: Dataset, stream: Stream, dealt: ClassCounts) -> list[str]:
    whole, settings, found = ClassCounts.of(dataset), stream.settings, []
    unused = (whole.train + whole.test > 0) & (dealt.train + dealt.test == 0)
    if unused.any() and not dealt.multilabel:
        fix = " Raise stream.clients or stream.classes_per_client." * (settings.partition == "pathological")
        skipping = f", with stream.skip={settings.skip}," * bool(settings.skip)
        found.append(
            f"The {settings.partition} partition{skipping} leaves {unused.sum():,} of {len(unused):,} classes unused. "
            f"{dealt.subject(unused)} no sample at any client, for training or for testing.{fix}"
        )
    if idle := np.flatnonzero(stream.shards["train"].sizes.sum(axis=1) == 0).tolist():
        found.append(f"These clients have no training sample in any task: {listing(idle)}.")
    return found
