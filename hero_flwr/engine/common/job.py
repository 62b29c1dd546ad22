"""What server and clients both know of a run. They read it from a folder, so no message names code."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

import hero_flwr
from hero_flwr import files, integrity, user_code
from hero_flwr.config import Config, Settings, validate
from hero_flwr.config.identity import with_code_files
from hero_flwr.datasets import Dataset
from hero_flwr.engine import provenance
from hero_flwr.engine.experiment import Origin, method_settings
from hero_flwr.errors import InputError
from hero_flwr.methods import Method, method_for
from hero_flwr.models.assignment import MODEL_FORM, ModelSpec


@dataclass(frozen=True)
class Job:
    folder: Path
    id: str
    """Names the clients' state. Unlike Flower's run id, it outlives a restart."""
    own_data: bool
    config: Config
    method: Method
    settings: Settings
    code: user_code.Code = field(default_factory=user_code.Code)
    """The user's files as the run has them. Editing the originals meanwhile changes nothing."""
    model_form: int = MODEL_FORM
    origin: Origin | None = None
    """The earlier run that this one starts from."""

    @classmethod
    def read(cls, folder: Path) -> "Job":
        if not (folder / "run.json").is_file():
            raise InputError(f"{folder} is not a run folder: it has no run.json. Name the --out of a run.")
        record, saved = files.read(folder / "run.json"), files.read(folder / "config.yaml")
        if "external" in record:
            raise InputError(
                f"{folder} holds scores that hero_flwr.score was given, and no models: other code trained them. "
                "Take the models from that code."
            )
        if not str(record.get("id", "")).isalnum() or "own_data" not in record:
            raise InputError(f"{folder / 'run.json'} is damaged: its id is not valid. Restore it from a copy.")
        integrity.require_settings(folder, record, saved)
        saved.pop("versions", None)
        config = validate(Config, with_code_files(saved, lambda file: folder / file))
        with user_code.pinned(provenance.read_copy(folder, record.get("code"))):
            found = provenance.capture(config, inputs=False)
        if changes := found.changes(record.get("code"), shared_only=True):
            raise InputError(f"The code is not the run's: {'; '.join(changes)}. Restore the code that it began with.")
        with found.pinned():
            method = method_for(config.method.name)
        settings, form = method_settings(method, config), model_form(record)
        return cls(
            folder, record["id"], record["own_data"], config, method, settings, found.code, form, Origin.of(record)
        )

    def in_form(self, spec: ModelSpec) -> ModelSpec:
        """The model as this run builds it.

        Clients that share one model and start from different files get their frozen parameters from the server.
        """
        starts = self.config.model.weights
        differ = bool(starts) and (len(starts) != self.config.stream.clients or len(set(starts.values())) > 1)
        is_sent = self.config.model.send_frozen or (differ and "same_model" in self.method.needs)
        return replace(spec, form=self.model_form, send_frozen=is_sent)

    def preprocessed(self, dataset: Dataset) -> Dataset:
        """A dataset that all clients share, encoded and scaled as the run that this one starts from did it."""
        earlier = self.origin and self.origin.preprocessing
        return earlier.applied(dataset) if earlier else dataset

    def record_warnings(self, texts: list[str]) -> list[str]:
        """Add them to run.json, and so to the report. That is possible until the first checkpoint seals it."""
        if texts:
            record = files.read(self.folder / "run.json")
            record["warnings"] = [*dict.fromkeys([*record.get("warnings", ()), *texts])]
            files.write_json(self.folder / "run.json", record, indent=2)
        return texts

    def pinned(self) -> AbstractContextManager[None]:
        """Whatever runs the user's code does so inside this."""
        return user_code.pinned(self.code)


def model_form(record: Mapping[str, Any]) -> int:
    """Of the run whose run.json is `record`."""
    return record.get("model_form", 1)


def members(record: Mapping[str, Any], clients: int) -> list[int]:
    """For each client of the run whose run.json is `record`, the number in its site's kit."""
    return list(record.get("members", range(clients)))


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("flwr", "torch", "numpy")}
    return {"hero_flwr": hero_flwr.__version__, **libraries, "python": python_version()}


def require_same_versions(server: Mapping[str, str]) -> None:
    """At a site. Other versions of torch are allowed: they change last bits, not the protocol."""
    for name in ("hero_flwr", "flwr"):
        if server[name] != versions()[name]:
            raise InputError(
                f"This site has {name} {versions()[name]}, and the server has {server[name]}. "
                "Install the same version on both."
            ).shareable()
