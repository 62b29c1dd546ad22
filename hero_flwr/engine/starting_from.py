"""`--from`: which finished run a new one starts from, and which of its clients are which."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hero_flwr import datasets, files, integrity, lookup, streams, trees
from hero_flwr.config import DatasetSettings, validate
from hero_flwr.config.identity import identity
from hero_flwr.config.privacy import PrivacySettings
from hero_flwr.datasets import Dataset, preprocessing
from hero_flwr.datasets.preprocessing import Preprocessing
from hero_flwr.engine.common.folder import FRESH, is_stored
from hero_flwr.engine.common.job import members
from hero_flwr.engine.experiment import Experiment, Origin, require_same_data
from hero_flwr.engine.server.journal import checkpoint_file
from hero_flwr.engine.state_files import require_whole_state
from hero_flwr.errors import InputError


def with_origin(experiment: Experiment, folder: Path, fresh: bool) -> Experiment:
    """A run that has begun in `folder` keeps the origin that it began with, whether or not that is named again."""
    earlier = experiment.start_from and experiment.start_from.resolve()
    if earlier == folder.resolve():
        raise InputError("--from and --out name the same folder. Give --out a new one.")
    if fresh or not is_stored(folder):
        return replace(experiment, origin=_origin(experiment, earlier)) if earlier else experiment
    integrity.require_intact(folder)
    origin = Origin.of(files.read(folder / "run.json"))
    if earlier and not (origin and _is_origin(origin, earlier)):
        if origin and origin.folder == str(earlier):
            raise InputError(
                f"{earlier} has changed since the run in {folder} began from it. To go on with that run, drop --from. "
                "To start from what is there now, give --out a new folder."
            )
        began = f"from {origin.folder}" if origin else "without --from"
        raise InputError(f"{folder} holds a run that began {began}. Give --out a new folder. {FRESH}")
    return replace(experiment, origin=origin)


def _is_origin(origin: Origin, folder: Path) -> bool:
    """The earlier run may have been moved, or deleted."""
    if not checkpoint_file(folder).exists():
        return origin.folder == str(folder)
    found = files.read(folder / "run.json")["id"], trees.peek(checkpoint_file(folder), ["round"])["round"]
    return found == (origin.id, origin.round)


def _origin(experiment: Experiment, folder: Path) -> Origin:
    if not (folder / "results.csv").is_file() or not checkpoint_file(folder).is_file():
        raise InputError(f"--from needs a finished run with its state, and {folder} is none. Finish or restore it.")
    integrity.require_intact(folder)
    require_whole_state(folder)
    record, config = files.read(folder / "run.json"), files.read(folder / "config.yaml")
    then, now = (lookup.portable(name) for name in (config["method"]["name"], experiment.config.method.name))
    if then != now:
        raise InputError(
            f"{folder} ran {then}, and {now} cannot use its state. Set method.name={then}, or export that run and "
            "name its weights as model.weights."
        )
    _require_same_privacy(experiment.config.privacy, validate(PrivacySettings, config.get("privacy", {})), folder)
    stream, saved = streams.load(folder / "stream"), trees.peek(checkpoint_file(folder), ["round", "ledger"])
    used, names = Preprocessing.read(folder / preprocessing.FILE), record.get("client_names")
    if used is None and not record["own_data"]:
        dataset = _earlier_data(config, stream)
        used, names = (
            Preprocessing.of(dataset),
            dataset.client_names if stream.settings.partition == "natural" else None,
        )
    if experiment.stream is None and used and experiment.config.sites.scaling != "agreed":
        raise InputError(f"The model of {folder} needs the scaling that it was trained with. Unset sites.scaling.")
    pairs = _same_clients(experiment, members(record, stream.plan.clients), names)
    return Origin(
        folder=str(folder),
        id=record["id"],
        round=saved["round"],
        settings=files.digest(
            [identity(config) | {"seed": 0}, stream.fingerprint, record.get("from", {}).get("settings")]
        ),
        classes=list(stream.plan.class_names),
        clients={new: (old, saved["ledger"]["versions"].get(old, 0)) for new, old in pairs.items()},
        preprocessing=used,
    )


def _require_same_privacy(now: PrivacySettings, then: PrivacySettings, folder: Path) -> None:
    if now.is_differential and (not then.is_differential or then.unit != now.unit):
        raise InputError(
            f"{folder} did not run under privacy.unit={now.unit}, so no ε would cover what its models hold. If its "
            "data was public, export that run and name its weights as model.weights."
        )


def _earlier_data(config: dict[str, Any], stream: streams.Stream) -> Dataset:
    """For a run that kept no preprocessing.json."""
    try:
        dataset = datasets.load_recorded(validate(DatasetSettings, config["dataset"]), stream.fingerprint)
        require_same_data(stream, dataset)
    except InputError as error:
        raise InputError(
            f"--from needs the earlier run's data, to scale the new data in the same way. {error}"
        ) from None
    return dataset


def _same_clients(experiment: Experiment, earlier: list[int], names: Any) -> dict[int, int]:
    """From each client's new number to its earlier one. Clients go by their names in the data, or by their kits."""
    then: list[Any] = earlier
    now: list[Any] = list(experiment.members or range(experiment.config.stream.clients or 0))
    if names and experiment.dataset and experiment.config.stream.partition == "natural":
        then, now = list(names), list(experiment.dataset.client_names)
    numbers = {key: number for number, key in enumerate(then)}
    return {number: numbers[key] for number, key in enumerate(now) if key in numbers}
