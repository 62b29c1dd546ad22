"""The shared settings, with the sections that have no file of their own.

The defaults are the demo's; None leaves the choice to the data or the machine.
"""

import math
from typing import Any, Literal

from pydantic import ConfigDict, SerializerFunctionWrapHandler, field_validator, model_serializer

from hero_flwr.config.base import Settings, added_setting, setting
from hero_flwr.config.engine import RELEASED_ENGINE as RELEASED_ENGINE
from hero_flwr.config.engine import EngineSettings
from hero_flwr.config.evaluation import EvalSettings
from hero_flwr.config.model import ModelSettings
from hero_flwr.config.privacy import PrivacySettings
from hero_flwr.config.robustness import AggregationSettings, AttackSettings
from hero_flwr.config.train import MAX_FACTOR as MAX_FACTOR
from hero_flwr.config.train import TrainSettings
from hero_flwr.config.transfer import CodecSettings, NetworkSettings

Scenario = Literal["class-il", "domain-il", "static"]
Partition = Literal["dirichlet", "htfllib-dirichlet", "pathological", "feature-shift", "natural", "indices"]
UNEVEN = ("skip", "slowdown")
UNRELIABLE = ("label_noise", "blur", "join_late", "leave_early")
NAMED_SETTINGS: dict[str, tuple[float, float]] = {
    "easy": (100, 0),
    "mild": (10, 0.5),
    "alpha-hard": (0.1, 0),
    "rho-hard": (100, 1),
    "joint-hard": (0.1, 1),
}
"""HERO's (α, ρ) by name (section 4.1 and appendix K)."""
MAX_TASKS = 200


class Named(Settings):
    """A section whose further keys belong to whatever it names."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class DatasetSettings(Named):
    name: str = setting("digits", "A name from `hero list datasets`, or `file.py:READER`.")
    path: str | None = setting(None, "The dataset's file or folder. Unset, a public dataset is downloaded.")


class StreamSettings(Settings):
    scenario: Scenario | None = setting(None, "How the data changes over time. Default: the dataset's own.")
    partition: Partition | None = setting(
        None, "How samples reach clients. Default: `natural` if the data names clients, else `dirichlet`."
    )
    indices: str | None = setting(
        None, "A JSON file with one list of sample indices for each client. It sets the partition and the clients."
    )
    tasks: int | None = setting(
        None,
        "T. Default: 5 for `class-il`, or fewer so that each has two classes; all domains for `domain-il`; else 1.",
        ge=1,
        le=MAX_TASKS,
    )
    class_order: list[int | str] | list[list[int | str]] | None = setting(
        None, "For `class-il`: all classes in order, or a list of tasks, by number or name. Default: shuffled."
    )
    clients: int | None = setting(None, "K. Default: the dataset's own clients, else 10.", ge=1, le=10_000)
    alpha: float = setting(1.0, "α of the Dirichlet split; smaller is more skewed.", ge=0.001, le=1_000_000)
    rho: float = setting(0.0, "ρ, the mismatch between the clients' task orders.", ge=0, le=1)
    participation: float = setting(1.0, "C, the share of clients that trains in a round.", gt=0, le=1)
    rounds: int = setting(5, "R, the rounds in each stage.", ge=1, le=100_000)
    classes_per_client: int = setting(2, "For the `pathological` partition.", ge=1)
    balanced: bool = setting(False, "For `pathological`: give a class's holders equal shares.")
    pooled: bool | None = setting(
        None,
        "Merge the dataset's splits and cut each client's share 3:1. Default: only for HtFLlib's "
        "partitions, and for `natural` clients or `indices` that lack a split.",
    )
    validation: float = setting(0.0, "The share of each training shard held out for tuning.", ge=0, lt=1)
    train_per_class: int | None = setting(None, "Use at most this many training samples of a class.", ge=1)
    min_train: int = setting(2, "The fewest training samples in a `dirichlet` shard.", ge=1)
    min_test: int = setting(1, "The fewest test samples in a `dirichlet` shard.", ge=0)
    skip: float = setting(0.0, "The share of the tasks that a client never sees.", ge=0, lt=1)
    slowdown: float = setting(1.0, "The stages that the slowest client spends on a task; the fastest 1.", ge=1, le=10)
    label_noise: float = added_setting(0.0, "The share of the training labels that are wrong.", ge=0, le=1)
    blur: float = added_setting(0.0, "The share of a task's training samples that come in other tasks.", ge=0, lt=1)
    join_late: float = added_setting(0.0, "The share of the clients that join during the first half.", ge=0, lt=1)
    leave_early: float = added_setting(0.0, "The share of the clients that leave during the second half.", ge=0, lt=1)

    @field_validator("class_order", mode="before")
    @classmethod
    def _lists_classes_or_tasks(cls, value: Any) -> Any:
        if value is None:
            return None
        is_nested = isinstance(value, list) and value and all(isinstance(task, list) for task in value)
        tasks = value if is_nested else [value]
        if len(tasks) > MAX_TASKS:
            raise ValueError(f"it may list at most {MAX_TASKS} tasks")
        for task in tasks:
            if not isinstance(task, list) or not task or any(isinstance(entry, list) for entry in task):
                raise ValueError("it must list classes, as in [2,0,1], or tasks that are not empty, as in [[2,0],[1]]")
            if any(isinstance(entry, bool) or not isinstance(entry, int | float | str) for entry in task):
                raise ValueError("it must hold numbers or names; put names such as yes, no and null in quotes")
        return value

    @property
    def stages(self) -> int:
        """As many as the slowest client needs. 0 while `tasks` is unset."""
        return math.floor((self.tasks or 0) * self.slowdown + 0.5)

    @property
    def uneven(self) -> dict[str, float]:
        """The options beyond HERO's protocol that are on."""
        return {key: value for key in UNEVEN if (value := getattr(self, key)) != type(self).model_fields[key].default}

    @property
    def unreliable(self) -> dict[str, float]:
        """The options of unreliable data and clients that are on."""
        return {key: value for key in UNRELIABLE if (value := getattr(self, key))}

    @model_serializer(mode="wrap")
    def _without_unused_options(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that files, and the folder names hashed from settings, are those of releases that lack the options."""
        unused = {*UNEVEN} - self.uneven.keys() | {k for k in ("indices", "class_order") if getattr(self, k) is None}
        return {key: value for key, value in dump(self).items() if key not in unused}


class MethodChoice(Named):
    name: str = setting("fedavg", "A name from `hero list methods`, or `file.py:METHOD`.")


class FaultSettings(Settings):
    policy: Literal["stop", "wait", "quorum"] = setting("stop", "What a slow, lost or failing site leads to.")
    timeout: float | None = setting(None, "Seconds after which a site is slow. Default: no limit.", gt=0)
    quorum: float = setting(0.5, "For `quorum`: the share of the asked sites that must reply.", gt=0, le=1)
    join_timeout: float = setting(300.0, "Seconds to wait for a site to connect, or to come back.", gt=0)
    max_reply_mb: float = setting(2048.0, "The largest reply that is accepted, in MiB.", gt=0)


class SitesSettings(Settings):
    labels: list[str] = setting([], "The class names, for sites with their own data that lack some class.")
    domains: list[str] = setting([], "The domain names, likewise.")
    scaling: Literal["agreed", "site"] | None = added_setting(
        None,
        "Whether those sites agree on a table's categories, means and deviations, or each uses its own. "
        "Default: `agreed`, or what a stored run began with.",
    )


class Config(Settings):
    seed: int = setting(0, "The origin of every random draw.", ge=0, lt=2**63)
    dataset: DatasetSettings = DatasetSettings()
    stream: StreamSettings = StreamSettings()
    model: ModelSettings = ModelSettings()
    method: MethodChoice = MethodChoice()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    engine: EngineSettings = EngineSettings()
    faults: FaultSettings = FaultSettings()
    sites: SitesSettings = SitesSettings()
    codec: CodecSettings = added_setting(CodecSettings(), "")
    privacy: PrivacySettings = added_setting(PrivacySettings(), "")
    network: NetworkSettings = added_setting(NetworkSettings(), "")
    attack: AttackSettings = added_setting(AttackSettings(), "")
    aggregation: AggregationSettings = added_setting(AggregationSettings(), "")
    mods: list[str] = setting([], "Flower [client mods](flower.md#client-mods), each as `file.py:mod`.")

    @model_serializer(mode="wrap")
    def _without_unused_mods(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that files, and the folder names hashed from settings, are those of releases that lack the setting."""
        return {key: value for key, value in dump(self).items() if key != "mods" or value}
