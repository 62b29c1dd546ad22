"""The run folder of scores that other training code produced. It holds nothing that was not measured or stated."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hero_flwr import __version__, datasets, files, integrity, streams
from hero_flwr.config import Config, TrainSettings, validate
from hero_flwr.config.identity import identity
from hero_flwr.config.sections import SitesSettings
from hero_flwr.engine import provenance
from hero_flwr.engine.common.folder import FRESH, locked, set_aside
from hero_flwr.engine.common.job import versions
from hero_flwr.engine.experiment import Experiment
from hero_flwr.engine.server.journal import COLUMNS
from hero_flwr.errors import InputError
from hero_flwr.methods import methods
from hero_flwr.reports import write_run_report
from hero_flwr.streams import Stream


@dataclass(frozen=True)
class Statement:
    """What the user says about the training."""

    method: str
    seed: int
    model: str | None
    train: Mapping[str, Any] | None
    has_rounds: bool
    """Whether the table gave rounds. If not, each score stands at the last round that the stream plans in its stage."""


def write(folder: Path, scores: pd.DataFrame, stream: Stream, stated: Statement, fresh: bool) -> None:
    """Writing the same scores again changes nothing."""
    if "samples" not in scores:
        raise InputError("This stream's sites have their own data, so it has no sizes. Add the column samples.")
    config = _config(stream, stated)
    record = {
        "id": uuid.uuid4().hex,
        "own_data": False,
        "external": {"has_rounds": stated.has_rounds},
        "settings": identity(config),
        "commit": provenance.library_commit(),
        "stream_hash": stream.hash,
    }
    if tier := datasets.reader_for(stream.dataset.name).tier:
        record["tier"] = tier
    table = scores.assign(split="test", model=None)[COLUMNS["scores"]].astype(object)
    rows = table.where(table.notna(), None).to_numpy().tolist()
    logs = {name: files.csv_bytes([head, *(rows if name == "scores" else ())]) for name, head in COLUMNS.items()}
    if fresh:
        set_aside(folder, Experiment(Config(dataset=stream.dataset), frozenset()))
    with locked(folder):
        if _is_written(folder, record, logs["scores"]):
            return
        files.write_json(folder / "run.json", record, indent=2)
        streams.save(stream, folder / "stream")
        files.write_yaml(folder / "method.yaml", _card(config))
        files.write_yaml(folder / "config.yaml", config)
        for name, content in logs.items():
            files.write_bytes(folder / f"{name}.csv", content)
        record["seal"] = integrity.seal(folder, record, also=integrity.LOGS)
        files.write_json(folder / "run.json", record, indent=2)
        write_run_report(folder)


def _is_written(folder: Path, record: Mapping[str, Any], scores: bytes) -> bool:
    """Refuses a folder that holds another run. An attempt that was cut short has no results.csv, and is redone."""
    if not (folder / "run.json").exists():
        return False
    then = files.read(folder / "run.json")
    if "external" not in then:
        difference = "that hero_flwr trained"
    elif not (folder / "results.csv").exists():
        return False
    elif then.get("stream_hash") != record["stream_hash"]:
        difference = "on another stream"
    elif any(then.get(key) != record[key] for key in ("settings", "external")):
        difference = "with another method's name or other settings"
    else:
        integrity.require_intact(folder)
        if sorted((folder / "scores.csv").read_bytes().splitlines()) == sorted(scores.splitlines()):
            return True
        difference = "with other scores"
    raise InputError(f"{folder} holds a run {difference}. Give `out` a new folder. {FRESH}")


def _config(stream: Stream, stated: Statement) -> dict[str, Any]:
    name = _text("method", stated.method)
    if not isinstance(stated.train, Mapping | None):
        raise InputError(f'train={stated.train!r} holds no settings. Pass a dict, such as {{"lr": 0.1}}.')
    train = validate(TrainSettings, dict(stated.train or {}), "train.").model_dump(exclude_unset=True)
    return {
        "seed": stated.seed,
        "dataset": stream.dataset.model_dump(),
        "stream": stream.settings.model_dump(),
        "model": {"name": None if stated.model is None else _text("model", stated.model)},
        "method": {"name": f"{name} (own training)" if name.split()[0].lower() in methods() else name},
        "train": dict.fromkeys(TrainSettings.model_fields) | train,
        "sites": SitesSettings().model_dump(),
        "versions": dict.fromkeys(versions()) | {"hero_flwr": __version__},
    }


def _text(key: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f'{key}={name!r:.60} is not a name. Pass the text that reports should show, as {key}="mine".')
    return " ".join(name.split())


def _card(config: Mapping[str, Any]) -> dict[str, Any]:
    fields = TrainSettings.model_fields
    return {
        "name": config["method"]["name"],
        "description": "Trained and scored by code outside hero_flwr",
        "version": None,
        "fidelity": "undeclared",
        "differences": "",
        "scored": None,
        "assumptions": None,
        "own": True,
        "replay_method": None,
        "hyperparameters": {
            f"train.{name}": {"value": value, "meaning": fields[name].description, "source": "stated by the user"}
            for name, value in config["train"].items()
            if value is not None
        },
    }
