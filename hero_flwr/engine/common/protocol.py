"""The headers that travel beside the carriers, checked on arrival."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from flwr.app import RecordDict
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hero_flwr import files
from hero_flwr.carriers import CarrierError
from hero_flwr.datasets import Inputs
from hero_flwr.datasets.preprocessing import Preprocessing

DESCRIBE, TRAIN, EVAL = "describe", "train", "eval"
MEASURE, INHERIT = "data-statistics", "earlier-state"
"""Exchanges before round 1. A method's own exchanges have no hyphen in their names."""
NOT_THE_METHODS = (EVAL, "pretrain", INHERIT)
GLOBAL_MODEL = "global-model"
"""The carrier that `eval.models` adds to an evaluation of personal models."""
MAX_CELLS = 50_000
"""Of a client's counts by class for one split. With more, it sends none."""
Count = Annotated[int, Field(ge=0, lt=2**53)]
Text = Annotated[str, Field(max_length=1000)]
Percent = Annotated[float, Field(ge=0, le=100)]
Split = Literal["test", "validation", "global"]


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


H = TypeVar("H", bound=Header)


class Request(Header):
    exchange: Text
    site: Text = ""
    """The `site_mark` that the site had when it joined."""
    backbone: Text = ""
    """The frozen backbone that it had then, if any."""
    stage: Count = 0
    round: Count = 0
    repeat: Count = 0
    """How many exchanges of this name came before in the round."""
    load: Count = 0
    save: Count | None = None
    """The version to write, or None if the message may change nothing."""
    keep: Count = 0
    """The version that the last checkpoint needs."""
    begin_task: bool = False
    end_task: bool = False
    private_model: bool = False
    """Score the client's model as it is, without the method's predictor."""
    store: list[Text] = []
    recall: list[Text] = []
    """Carriers to cache, and carriers that were left out because they are cached."""
    agreed: Preprocessing | None = None
    """With `describe`: how all sites are to encode and scale their data."""
    whole_state: bool = False
    """With `earlier-state`: take over more than models, class rows and the replay memory."""


class Answer(Header):
    state: Count = 0
    examples: Count = 0
    metrics: dict[Text, float] = {}
    scores: list[tuple[Split, Count, Count, Count]] = []
    """(split, task, correct, samples)"""
    precisions: list[tuple[Literal[Split, "local", "official"], Count | None, Percent | None, Count]] = []
    """(split, task, AP, samples), in place of `scores` on multi-label data. The split `official` has no task."""
    measures: list[tuple[Split, Literal["local", "global", "untrained"], Text, Count | None, float | None, Count]] = []
    """(split, model, metric, task, value, samples), for what the `eval` section adds."""
    counts: list[tuple[Split, Literal["predicted", "bin"], Count, Count, Count]] = []
    """(split, table, label, column, samples) after the last round. A column is a predicted class or a score's bin."""
    costs: dict[Literal["flops", "stored_bytes", "replay_bytes", "epsilon"], Annotated[float, Field(ge=0)]] = {}

    def percentages(self) -> list[tuple[str, int, float | None, int]]:
        """(split, task, score, samples) as in scores.csv, where no task is −1."""
        accuracies = [(split, task, 100 * right / n if n else None, n) for split, task, right, n in self.scores]
        return [*accuracies, *((split, -1 if task is None else task, ap, n) for split, task, ap, n in self.precisions)]


class Usage(Header):
    seconds: float = Field(ge=0)
    peak_memory_mb: float = Field(ge=0)
    worker: Text


class Failure(Header):
    client: Count | None
    message: str
    bad_input: bool = False


class ModelFacts(Header):
    name: Text
    shapes: Text
    """A hash of all tensors' names and shapes."""
    head: Text
    width: Count
    parameters: Count
    batch_norm: bool
    backbone: Text = ""
    """The fingerprint of a frozen backbone, which `shapes` does not cover."""
    checkpoint: Text = ""
    """Where that backbone came from."""
    no_frozen_vit: bool = False
    """Whether that backbone is one that methods cannot act inside."""
    frozen: Count = 0
    """How many of `parameters` are neither sent nor saved. `shapes` covers their values."""
    form_matters: bool = False


class OwnData(Header):
    """What a site with its own files reveals about them."""

    labels: list[Text]
    domains: list[Text]
    features: Text
    """A hash of a table's column names or of a vocabulary."""
    scenario: Text
    warnings: Count = 0
    """How many warnings the data draws. Their text has class counts, and so stays at the site."""
    scaling: Text = ""
    """A hash of the means and deviations with which it scales its samples."""


class Measurement(Header):
    """The answer to `data-statistics`. The carrier `statistics` comes with it, unless the scaling is a constant."""

    client: Count
    form: Preprocessing | None = None
    samples: Count = 0


class Description(Header):
    client: Count
    site: Text = ""
    versions: dict[Text, Text]
    method_version: int
    fingerprint: Text
    inputs: Inputs
    model: ModelFacts
    samples: Count
    own_data: OwnData | None = None
    code: Text = ""
    """A digest of the model and the reader that a site's own site.yaml names."""
    weights: Text = ""
    """A digest of the initial weights that it names."""


def parse(kind: type[H], content: Any) -> H:
    try:
        return kind.model_validate(dict(content) if isinstance(content, Mapping) else content)
    except ValidationError as error:
        first = error.errors()[0]
        raise CarrierError(
            f"its header is malformed at {'.'.join(map(str, first['loc']))[:80]}: {first['msg']}"
        ) from None


def is_ours(content: RecordDict) -> bool:
    """Whether a message is from our server, and not from one of Flower's own strategies."""
    return "header" in content.config_records.get("config", ())


def site_mark(fingerprint: str, model: str, code: str = "") -> str:
    """Changes when a site's data, model or own code does."""
    return files.digest([fingerprint, model, *filter(None, [code])])[:8]


def label(client: int | None, site: str = "") -> str:
    """How errors name a client."""
    name = "a node" if client is None else f"client {client}"
    return f"{name} (site {site})" if site else name
