"""The `eval` section."""

import difflib
import re
from typing import Any, Literal

from pydantic import field_validator

from hero_flwr import lookup
from hero_flwr.config.base import Settings, added_setting, setting

CLASS_METRICS = ("balanced_accuracy", "macro_f1", "auroc")
"""Those that rest on counts by class."""
BUILT_IN_METRICS = ("afa", "af", "b10", "accuracy", "bwt", "aia", *CLASS_METRICS)
_SWITCHED = {"fwt": "eval.future=true", "afa_task_aware": "eval.task_aware=true", "train_flops": "eval.flops=true"}
_TAKEN = re.compile(
    "dataset|scenario|method|seed|alpha|rho|h_stat|psi_.*|metric|model|partition|tasks|clients|participation|rounds"
    "|skip|slowdown|replay|replay_method|fidelity|mods|code|stream_hash|missing_scores|majority_baseline|adaptation"
    "|conditions|ap|official_ap|local_global_gap|skipped_assays|task_aware|future|auroc_error|epsilon|delta|late_share"
    "|label_noise|blur|join_late|leave_early|clipped_values|skipped_sums"
    "|privacy_unit|hero_flwr_commit|global_accuracy|best_accuracy_on_test|validation_.*|.*_(bytes|seconds)(_.*)?"
    f"|.*_(round|version|memory_mb|before|local_model|global_model)|{'|'.join([*BUILT_IN_METRICS, *_SWITCHED])}"
)
"""The names that results.csv and metrics.csv use themselves."""
MAX_METRICS = 32


def metric_name(entry: str) -> str:
    """The column of results.csv for an entry of `eval.metrics`."""
    return entry.rpartition(":")[2]


class EvalSettings(Settings):
    every: int = setting(0, "Rounds between extra evaluations; 0 scores only at a stage's end.", ge=0)
    global_test: bool = setting(False, "Also score every client on all clients' test samples.")
    task_aware: bool = added_setting(False, "Also score with each test sample's task known.")
    future: bool = added_setting(False, "Also score each task just before a client learns it, for `fwt`.")
    models: list[Literal["local", "global"]] = added_setting(
        [], "Also score the clients' `local` models, the `global` one, or both, where they exist."
    )
    metrics: list[str] = added_setting(
        [], "[Further metrics](evaluation.md#your-own-metric), each a built-in name or `file.py:function`."
    )
    flops: bool = added_setting(False, "Count the clients' training FLOPs. The run then takes several times as long.")

    @property
    def own_metrics(self) -> dict[str, str]:
        """The user's functions, by their columns."""
        return {metric_name(entry): entry for entry in self.metrics if lookup.is_reference(entry)}

    @property
    def names_class_metrics(self) -> bool:
        return not set(self.metrics).isdisjoint(CLASS_METRICS)

    @field_validator("models", "metrics", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("models")
    @classmethod
    def _in_one_order(cls, models: list[str]) -> list[str]:
        return sorted(set(models), reverse=True)

    @field_validator("metrics")
    @classmethod
    def _are_known(cls, entries: list[str]) -> list[str]:
        names = [metric_name(entry) for entry in entries]
        if len(entries) > MAX_METRICS:
            raise ValueError(f"it may list at most {MAX_METRICS} metrics")
        for entry, name in zip(entries, names, strict=True):
            if entry in _SWITCHED:
                raise ValueError(f"{entry} is turned on by {_SWITCHED[entry]}")
            if not lookup.is_reference(entry) and entry not in BUILT_IN_METRICS:
                close = difflib.get_close_matches(entry.lower(), BUILT_IN_METRICS, n=1)
                choice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(BUILT_IN_METRICS)}."
                raise ValueError(f"{entry} is no metric. {choice} Name your own as file.py:function")
            if lookup.is_reference(entry) and _TAKEN.fullmatch(name):
                raise ValueError(f"results.csv has a column {name} of its own. Rename the function")
            if names.count(name) > 1:
                raise ValueError(f"two metrics are named {name}. Rename one")
        return [lookup.anchored(entry) for entry in entries]
