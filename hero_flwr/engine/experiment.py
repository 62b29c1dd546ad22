"""From what the user set to a checked experiment, before any folder is touched."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from hero_flwr import datasets, files, lookup, streams, user_code
from hero_flwr.config import Config, Settings, StreamSettings, validate
from hero_flwr.config.identity import content_name
from hero_flwr.config.reading import SWEEP_SECTIONS, Keys, flatten, method_part, nest
from hero_flwr.config.sections import MethodChoice
from hero_flwr.datasets import Dataset
from hero_flwr.datasets.preprocessing import Preprocessing
from hero_flwr.datasets.registry import with_tokenizer
from hero_flwr.engine.provenance import Provenance
from hero_flwr.errors import InputError, suggest
from hero_flwr.methods import Method, method_for, methods
from hero_flwr.streams import Stream, indices


class Origin(BaseModel):
    """The finished run that a new one starts from, as the new one's run.json has it under `from`."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    folder: str
    id: str = Field(pattern=r"^[0-9a-zA-Z]+$")
    round: int
    settings: str
    """A digest of what decided its results, except for the seed."""
    classes: list[str]
    clients: dict[int, tuple[int, int]]
    """For each client that took part in it, the number that it had and the version of its last state."""
    preprocessing: Preprocessing | None = None

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "Origin | None":
        return cls.model_validate(record["from"]) if "from" in record else None


@dataclass(frozen=True)
class Experiment:
    """`dataset` and `stream` are None when each site has its own data."""

    config: Config
    given: frozenset[str]
    """The keys that the user set."""
    dataset: Dataset | None = None
    stream: Stream | None = None
    stream_is_given: bool = False
    tuned: Mapping[str, Any] = field(default_factory=dict)
    """For each key that a sweep chose, how it was chosen."""
    provenance: Provenance | None = None
    """The user's code. If it is None, the run reads it as it starts."""
    members: Sequence[int] = ()
    """In a deployment, the number in each client's kit."""
    start_from: Path | None = None
    """The folder of a finished run whose state this one takes over. The runner makes `origin` of it."""
    origin: Origin | None = None


def method_settings(method: Method, config: Config) -> Settings:
    try:
        return validate(method.settings, config.method.options, "method.", also=["method.name"])
    except InputError as error:
        raise InputError(f"For the method {method.name}: {error}") from None


def resolve_method(keys: Keys) -> Config:
    """The user's keys beat the method's defaults, which beat the shared ones."""
    keys = _without_other_methods(keys)
    for key in keys:
        if key.partition(".")[0] in SWEEP_SECTIONS:
            raise InputError(
                f"{key} belongs to a sweep, and this command takes one experiment. Use `hero sweep`, "
                "or a config without that key."
            )
    name = validate(Config, nest(keys)).method.name
    method = method_for(name)
    config = validate(Config, nest(flatten(method.defaults) | keys))
    name = lookup.anchored(name) if lookup.is_reference(name) else method.name
    choice = MethodChoice(name=name, **method_settings(method, config).model_dump(mode="json"))
    config = config.model_copy(update={"dataset": with_tokenizer(config.dataset, config.model)})
    return config.model_copy(update={"method": choice, "mods": [lookup.anchored(mod) for mod in config.mods]})


def _without_other_methods(keys: Keys) -> Keys:
    """What `gather` leaves of `per_method` is for other methods. A mistyped name there would never apply."""
    others = [key for key in keys if key.partition(".")[0] == "per_method"]
    chosen = lookup.portable(str(keys.get("method.name", "")))
    for key in others:
        name, rest = method_part(key)
        if not rest:
            raise InputError(f"{key} must hold settings by method, as in per_method.fedprox.train.lr=0.1.")
        is_passed = bool(user_code.code_of(user_code.OBJECT + name).objects)
        if not lookup.is_reference(name) and name.lower() not in methods() and not is_passed:
            known = [*methods(), *[chosen] * lookup.is_reference(chosen)]
            own = " An own method goes by its file, as in my_file.py:METHOD." * lookup.is_reference(chosen)
            raise InputError(f"per_method.{name} names no method. {suggest(name, known)}{own}")
        if lookup.is_reference(name) and get_close_matches(lookup.portable(name), [chosen], cutoff=0.8):
            require_own_method(name, [chosen], beside=str(keys["method.name"]))
    return {key: value for key, value in keys.items() if key not in others}


def require_own_method(name: str, known: Sequence[str], beside: str = "") -> None:
    """A `file.py:METHOD` under `per_method` must exist: where it says, or in the folder of the method `beside`."""
    file = lookup.source_file(beside)
    for reference in [name, *([str(file.parent / name)] if file else [])]:
        with suppress(InputError):
            method_for(reference)
            return
    raise InputError(f"per_method.{name} names no method. {suggest(name, known)}")


def prepare(keys: Keys, stream_folder: Path | None = None, resumes: Path | None = None) -> Experiment:
    """Read the dataset and generate the stream, or take the saved one.

    If the folder `resumes` holds a run, the data is read as that run read it.
    """
    saved = streams.load(stream_folder) if stream_folder else None
    config = resolve_method(_over_saved(keys, saved) if saved else keys)
    origin = datasets.resolve(config.dataset)
    if saved and (tokenizer := origin.options.get("tokenizer")) and not saved.dataset.options.get("tokenizer"):
        raise InputError(
            f"The saved stream was made without a pretrained tokenizer. Make it with dataset.tokenizer={tokenizer}, "
            "or drop --stream."
        )
    dataset = datasets.load_recorded(origin, *([saved.fingerprint] if saved else _fingerprints(resumes)))
    if saved:
        require_same_data(saved, dataset)
        stream = saved
    else:
        stream = streams.generate(dataset, origin, stream_settings(config, dataset), config.seed)
    config = config.model_copy(update={"dataset": origin, "stream": stream.settings})
    return Experiment(config, frozenset(keys), dataset, stream, saved is not None)


def _fingerprints(run: Path | None) -> list[str]:
    with suppress(InputError, OSError, KeyError):  # a damaged run is refused as it is opened
        if run and (run / "config.yaml").is_file():
            return [files.read(run / "stream" / "config.yaml")["fingerprint"]]
    return []


def stream_settings(config: Config, dataset: Dataset) -> StreamSettings:
    return streams.resolve(config.stream, dataset, datasets.reader_for(config.dataset.name).scenario)


def prepare_for_own_data(keys: Keys, clients: int, resumes: Path | None = None) -> Experiment:
    """The same settings for sites that each bring their data. The server reads none, so it deals none."""
    config = resolve_method(keys)
    if config.eval.global_test:
        raise InputError("eval.global_test needs everyone's test data, which stays at the sites. Set it to false.")
    if config.stream.train_per_class:
        raise InputError("stream.train_per_class needs a shared dataset; sites train on all of their own. Unset it.")
    if config.stream.indices:
        raise InputError("stream.indices deals a shared dataset, and these sites have their own data. Unset it.")
    stream = config.stream.model_copy(update={"clients": clients, "partition": "natural", "pooled": False})
    origin = config.dataset.model_copy(update={"name": lookup.anchored(config.dataset.name), "path": None})
    scaling = config.sites.scaling or _stored_scaling(resumes)
    sites = config.sites.model_copy(update={"scaling": "agreed" if scaling == "agreed" else None})
    return Experiment(config.model_copy(update={"dataset": origin, "stream": stream, "sites": sites}), frozenset(keys))


def _stored_scaling(run: Path | None) -> str:
    """A run records only `agreed`, since those that were stored before the setting existed scaled by site."""
    if run and (run / "config.yaml").is_file():
        return str(files.read(run / "config.yaml").get("sites", {}).get("scaling", "site"))
    return "agreed"


def _over_saved(keys: Keys, stream: Stream) -> Keys:
    """A saved stream fixes its own settings. The data may lie elsewhere, and training may have another seed."""
    fixed: dict[str, Any] = flatten({"stream": dict(stream.settings)})
    if (given := keys.get("stream.indices")) and stream.settings.indices:
        is_same = content_name(indices.read(str(given))[1]) == content_name(stream.settings.indices)
        keys = keys | {"stream.indices": stream.settings.indices if is_same else given}
    clashes = [key for key in fixed if keys.get(key) not in (None, fixed[key])]
    if clashes:
        details = ", ".join(f"{key} is {fixed[key]} there, not {keys[key]}" for key in clashes)
        raise InputError(f"The saved stream has other settings: {details}. Drop these keys, or drop --stream.")
    same_reader = keys.get("dataset.name", stream.dataset.name) == stream.dataset.name
    origin = flatten({"dataset": stream.dataset.model_dump()}) if same_reader else {}
    return {"seed": stream.seed} | origin | keys | fixed


def require_same_data(stream: Stream, dataset: Dataset) -> None:
    if stream.fingerprint != dataset.fingerprint:
        raise InputError(
            f"The data is not what the stream was made from: its fingerprint is {dataset.fingerprint}, not "
            f"{stream.fingerprint}. Point dataset.path at the same {stream.dataset.name} files."
        ).shareable()
    if any(len(part.indices) and part.indices.max() >= len(dataset.y) for part in stream.shards.values()):
        raise InputError("The stream's client_shards.json names samples that the data lacks. Restore it.")
