"""Molecules have no single class and no domains. This gives them both, so that they are dealt like any data.

Other multi-label data gets only the class: its rarest positive label.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hero_flwr.config import StreamSettings
from hero_flwr.datasets import Dataset
from hero_flwr.datasets.splits import hold_out, rarest_label
from hero_flwr.errors import InputError
from hero_flwr.streams import dirichlet, scaffolds

DOMAINS = 5
BUCKETS = 10
"""In each domain, this many groups of similar scaffolds stand in for the classes of eq. 7."""
TEST_SHARE = 0.2
NEEDS_CLASSES = "needs one class for each sample, and this data is multi-label"


@dataclass(frozen=True)
class PseudoLabelled:
    """Molecules with the domains and pseudo-classes that a partition by class needs."""

    dataset: Dataset
    """The molecules with their domains, and with buckets for classes."""
    dealt: np.ndarray
    """The molecules that go to clients."""
    is_test: np.ndarray

    def audit(self) -> dict[str, Any]:
        if not self.dataset.graph:
            return {}
        assert self.dataset.domains is not None
        held = self.dataset.graph["scaffolds"][self.dealt]
        parts = [held[members] for members in dirichlet.members(self.dataset.domains[self.dealt])]
        return {"domains": [{"molecules": len(part), "scaffolds": len(np.unique(part))} for part in parts]}


def own_scenario(dataset: Dataset, scenario: str) -> str:
    """The default scenario, given the reader's. Tasks of classes need one class for each sample."""
    return "static" if dataset.inputs.label_matrix and scenario == "class-il" else scenario


def check(settings: StreamSettings, scenario: str) -> None:
    """Refuse the settings that speak of classes. `scenario` is the dataset's own."""
    static = scenario == "static" and not settings.scenario and (settings.tasks or 1) > 1
    for key, is_set, fix in (
        ("scenario=class-il", (settings.scenario or scenario) == "class-il" or static, "Use domain-il or static"),
        (f"partition={settings.partition}", settings.partition in ("pathological", "htfllib-dirichlet"), "Unset it"),
        ("class_order", settings.class_order, "Unset it"),
        ("train_per_class", settings.train_per_class, "Unset it"),
    ):
        if is_set:
            raise InputError(f"stream.{key} {NEEDS_CLASSES}. {fix}.")


def domain_names(dataset: Dataset, settings: StreamSettings) -> list[str]:
    """The data's own domains, or else G = `stream.tasks` groups of scaffolds."""
    if dataset.inputs.label_matrix:
        return list(dataset.domain_names)
    count = 1 if settings.scenario == "static" else settings.tasks or DOMAINS
    return list(dataset.domain_names) or [f"scaffolds {number}" for number in range(count)]


def has_official_split(dataset: Dataset, settings: StreamSettings) -> bool:
    """Whether the data's test split stays whole. It shares no scaffold with the rest, so it fits no domain.

    Clients that the data names keep their own test molecules.
    """
    return dataset.modality == "molecule" and settings.partition == "dirichlet" and dataset.train < len(dataset.y)


def pseudo_label(dataset: Dataset, settings: StreamSettings) -> PseudoLabelled:
    if dataset.inputs.label_matrix:
        everything = np.arange(len(dataset.y))
        labelled = replace(dataset, y=rarest_label(dataset.y), class_names=[*dataset.class_names, ""])
        return PseudoLabelled(labelled, everything, everything >= dataset.train)
    count = dataset.train if has_official_split(dataset, settings) else len(dataset.y)
    held, bits = dataset.graph["scaffolds"][:count], scaffolds.fingerprints(dataset.graph["scaffold_bits"])
    names = domain_names(dataset, settings)
    domains, buckets = np.zeros((2, len(dataset.y)), np.int64)
    if dataset.domains is not None:
        domains[:] = dataset.domains
    elif (distinct := len(np.unique(held))) < len(names):
        raise InputError(
            f"The molecules have {distinct} scaffolds, too few for {len(names)} domains. "
            f"Set stream.tasks to {distinct} or fewer."
        )
    else:
        domains[:count] = scaffolds.group(held, bits, len(names))
    for members in dirichlet.members(domains[:count]):
        buckets[members] = scaffolds.group(held[members], bits, BUCKETS)
    is_test = np.arange(len(dataset.y)) >= dataset.train
    if not is_test[:count].any():
        is_test[:count] = hold_out(TEST_SHARE, [], domains[:count])
    labelled = replace(dataset, y=buckets, class_names=[""] * BUCKETS, domains=domains, domain_names=names)
    return PseudoLabelled(labelled, np.arange(count), is_test)
