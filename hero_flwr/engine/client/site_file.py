"""site.yaml: what one machine of a deployment decides for itself."""

from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from hero_flwr.carriers.kinds import KINDS
from hero_flwr.config import DatasetSettings, Settings, setting, validate
from hero_flwr.config.privacy import DELTA, Unit
from hero_flwr.config.reading import nest, read
from hero_flwr.errors import InputError, suggest


class Allow(Settings):
    methods: list[str] | None = setting(None, "The methods that may run, by name or as `file.py:METHOD`. Default: any.")
    carriers: list[str] | None = setting(None, "The kinds of carrier that may leave, such as `Weights`. Default: any.")
    code: list[str] | Literal["any"] = setting(
        "any", "The digests of the outside code that may run. A new kit lists none, and `hero deploy approve` adds one."
    )
    min_group: int = setting(1, "The fewest samples on which a figure for a class, category or task may rest.", ge=1)
    class_counts: bool = setting(
        False,
        "Send counts by class of its own data, if the run names a [metric](evaluation.md) that needs them.",
    )
    epsilon: float | None = setting(
        None, "The most [ε](privacy.md#at-a-site) over all runs. It refuses runs without differential privacy.", gt=0
    )
    delta: float = setting(DELTA, "The δ at which the site counts its ε.", ge=1e-12, le=0.1)
    privacy_unit: Unit = setting(
        "record", "What `epsilon` protects. `record` also admits runs that protect the client."
    )
    error_text: bool = setting(False, "Send the server an error's whole text, which may quote the data.")

    @field_validator("carriers")
    @classmethod
    def _are_kinds(cls, names: list[str] | None) -> list[str] | None:
        for name in set(names or ()) - KINDS.keys():
            raise ValueError(f"{name} is no kind of carrier. {suggest(name, KINDS).rstrip('.')}")
        return names


class SiteFile(Settings):
    name: str = setting(..., "The site's name in errors and logs.")
    client: int = setting(..., "The site's number in the federation.", ge=0)
    server: str = setting(..., "The server, as host:port.")
    port: int = setting(0, "A loopback port for a stock SuperNode's own use; 0 takes a free one.", ge=0, le=65_535)
    state: str = setting("state", "The folder of the private model and the replay memory.")
    dataset: dict[str, Any] = setting({}, "The `dataset.*` settings that differ here, above all `path`.")
    model: dict[str, str] = setting({}, "`name` and `weights`, if the site brings its own model.")
    allow: Allow = Allow()

    def dataset_over(self, shared: DatasetSettings) -> DatasetSettings:
        """The experiment's path means nothing here, nor do its options if the site names another reader."""
        same_reader = self.dataset.get("name", shared.name) == shared.name
        inherited = shared.model_dump(exclude={"path"}) if same_reader else {}
        return validate(DatasetSettings, inherited | self.dataset, "dataset.")


def read_site_file(path: Path) -> SiteFile:
    """Relative paths start at the file's own folder."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a site's kit: it has no {path.name}. `hero deploy init` makes one.")
    keys = read(path, anchor=False)
    for key in ("state", "dataset.path", "model.weights", "dataset.name", "model.name", "dataset.tokenizer"):
        value = keys.get(key, "state" if key == "state" else None)
        is_name = key.endswith((".name", ".tokenizer"))
        if value is not None and (not is_name or ".py:" in str(value) or str(value).startswith(("./", "../"))):
            keys[key] = str(path.absolute().parent / Path(str(value)).expanduser())
    if keys.get("allow.code", "any") is None:  # a list whose last entry was deleted
        keys["allow.code"] = []
    try:
        site = validate(SiteFile, nest({k: v for k, v in keys.items() if v is not None or k.startswith("dataset.")}))
        for key in site.model.keys() - {"name", "weights"}:
            raise InputError(f"model.{key} is not a site's setting. Use model.name or model.weights.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return site
