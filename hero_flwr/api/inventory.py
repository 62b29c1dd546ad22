"""What there is: methods, datasets, models and presets, and what a dataset holds."""

import re
from typing import TYPE_CHECKING, Any

import yaml

from hero_flwr.api.arguments import Folder, dotted, file_errors
from hero_flwr.api.data_objects import without_data_objects
from hero_flwr.config import Config, Settings, validate
from hero_flwr.config.base import source_of
from hero_flwr.config.presets import presets
from hero_flwr.config.reading import nest
from hero_flwr.errors import InputError, suggest

if TYPE_CHECKING:
    from hero_flwr.datasets import Reader


def catalogue(kind: str) -> list[dict[str, Any]]:
    """All `methods`, `datasets`, `models` or `presets`, each with its `name` and `description`."""
    kinds = {"methods": _methods, "datasets": _datasets, "models": _models, "presets": _presets}
    if kind not in kinds:
        raise InputError(f"There is no list of {kind}. {suggest(kind, kinds)}")
    return kinds[kind]()


@file_errors()
def data(name: Any, path: Folder | None = None, **options: Any) -> dict[str, Any]:
    """Prepare a dataset, downloading it if it is public and has no `path`, and describe it.

    `name` may also be any object that `run` takes as `dataset=`, such as a DataFrame with `label=`.
    The result has the sizes of the splits, the `features` and their `encodings`, the `class_counts`, `client_counts`
    and `domain_counts`, the `majority_baseline` in percent, `notes` on what was left out, and `warnings`.
    With settings such as `stream={"clients": 3}`, it describes the samples and `tasks` that a run's clients get.
    """
    from hero_flwr import datasets, streams
    from hero_flwr.api.data_summary import summary
    from hero_flwr.datasets.registry import with_tokenizer

    own = datasets.reader_for(name).options.model_fields if isinstance(name, str) else {}
    sections = {*Config.model_fields, "partition"} - {*own, "dataset"}
    keys = {key: options.pop(key) for key in list(options) if re.split(r"\.|__", key)[0] in sections}
    keys["dataset"] = {**options, "name": name, "path": path}
    config = validate(Config, nest(dotted(without_data_objects(None, keys))))
    settings = datasets.resolve(with_tokenizer(config.dataset, config.model))
    dataset, stream = datasets.load(settings), None
    if config.stream.model_fields_set:
        resolved = streams.resolve(config.stream, dataset, datasets.reader_for(settings.name).scenario)
        stream = streams.generate(dataset, settings, resolved, config.seed)
    return {"name": settings.name, **summary(dataset, stream)}


def _options(kind: type[Settings]) -> dict[str, Any]:
    return {
        name: {
            "default": None if field.is_required() else field.default,
            "meaning": field.description,
            "source": source_of(field),
        }
        for name, field in kind.model_fields.items()
    }


def _methods() -> list[dict[str, Any]]:
    from hero_flwr.methods import methods

    return [{**method.facts(), "settings": _options(method.settings)} for method in methods().values()]


def _datasets() -> list[dict[str, Any]]:
    from hero_flwr.datasets import readers

    return [
        {
            "name": reader.name,
            "description": reader.description,
            "tier": reader.tier,
            "modality": reader.modality,
            "scenario": reader.scenario,
            "metric": reader.metric,
            "obtain": "download" if reader.downloads else "dataset.path" if reader.needs_files else "built in",
            "how_to_obtain": _how_to_obtain(reader),
            "layout": reader.layout,
            "settings": _options(reader.options),
        }
        for reader in readers().values()
    ]


def _how_to_obtain(reader: "Reader") -> str:
    if reader.downloads:
        return "downloaded on first use"
    if not reader.needs_files:
        return "built in"
    return f"dataset.path, from {reader.origin}" if reader.origin else "dataset.path, your own files"


def _models() -> list[dict[str, Any]]:
    from hero_flwr.models import architectures, groups

    single = [
        {"name": name, "kind": "architecture", "description": item.description, "modalities": list(item.modalities)}
        for name, item in architectures().items()
    ]
    return single + [
        {"name": name, "kind": "group", "description": group.description, "members": list(group.members)}
        for name, group in groups().items()
    ]


def _presets() -> list[dict[str, Any]]:
    return [
        {"name": name, "description": yaml.safe_load(file.read_bytes()).get("description", ""), "file": str(file)}
        for name, file in presets().items()
    ]
