"""The run folder: one run at a time, and never two experiments in one."""

import itertools
import time
import uuid
import warnings
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from hero_flwr import datasets, files, integrity, lookup, streams
from hero_flwr.config import Config
from hero_flwr.config.identity import ARITHMETIC, identity
from hero_flwr.config.reading import Keys, flatten
from hero_flwr.datasets import preprocessing
from hero_flwr.engine import provenance
from hero_flwr.engine.common.cautions import run_cautions
from hero_flwr.engine.common.job import Job, model_form, versions
from hero_flwr.engine.common.method_card import method_card
from hero_flwr.engine.experiment import Experiment, method_settings, require_same_data
from hero_flwr.errors import HeroWarning, InputError
from hero_flwr.methods import Method, method_for
from hero_flwr.models.assignment import MODEL_FORM
from hero_flwr.streams.class_counts import ClassCounts

FRESH = "To start again, add --fresh (fresh=True in Python), which sets the old results aside."


def default_folder(experiment: Experiment) -> Path:
    """The same command gives the same folder, and so resumes."""
    config = experiment.config
    earlier = [str(experiment.start_from.resolve())] if experiment.start_from else []
    tag = files.digest([identity(config.model_dump()), experiment.stream and experiment.stream.hash, *earlier])[:8]
    names = (name.rpartition(":")[2] for name in (config.dataset.name, config.method.name))
    return Path("runs") / "-".join([*names, tag])


def locked(folder: Path, patience: float = 0.2) -> AbstractContextManager[None]:
    if not (folder / "run.json").exists():
        files.require_empty(folder, "run")
    busy = f"Another run is using {folder}. Wait for it, or give --out another folder."
    return files.lock(folder / ".lock", busy, patience)


def set_aside(folder: Path, experiment: Experiment, within: Path | None = None) -> Path | None:
    """Move the run in `folder`, if there is one, to the folder set-aside of `within`: by default, of its parent."""
    if not (folder / "run.json").exists():
        return None
    folder, config = folder.resolve(), experiment.config
    code = experiment.provenance.code.texts if experiment.provenance else ()
    for path in (Path.cwd(), *code, *filter(None, [config.dataset.path, *config.model.weights.values()])):
        if Path(path).resolve().is_relative_to(folder):
            raise InputError(f"--fresh moves {folder}, and {path} is inside it. Give --out a new folder.")
    name = (within or folder.parent) / files.SET_ASIDE / f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    targets = itertools.chain([name], (name.with_name(f"{name.name}-{number}") for number in itertools.count(2)))
    with locked(folder):
        try:
            name.parent.mkdir(exist_ok=True)
            moved = folder.rename(next(target for target in targets if not target.exists()))
        except OSError as error:
            raise InputError(f"Cannot move {folder} to {name.parent}: {error.strerror}. Use a new --out.") from None
        folder.mkdir(exist_ok=True)  # a link may lead here
    return moved


def open_run(folder: Path, experiment: Experiment) -> Job:
    """Start a run in the locked folder, or take up the one that is there if it is the same experiment."""
    config, method = experiment.config, method_for(experiment.config.method.name)
    origin = experiment.provenance or provenance.capture(config)
    for leftover in folder.glob(f".*{files.PARTIAL}"):
        leftover.unlink()
    if has_begun(folder):
        require_same(folder, experiment)
        record = files.read(folder / "run.json")
    else:
        record = {
            "id": uuid.uuid4().hex,
            "own_data": experiment.stream is None,
            "settings": identity(config.model_dump()),
            "code": origin.record(),
            "commit": provenance.library_commit(),
            "model_form": model_form_in(Path(experiment.origin.folder)) if experiment.origin else MODEL_FORM,
            "warnings": run_cautions(experiment, method),
        }
        if experiment.dataset:
            record["majority_baseline"] = ClassCounts.of(experiment.dataset, experiment.stream).majority_baseline
        if experiment.stream and (tier := datasets.reader_for(config.dataset.name).tier):
            record["tier"] = tier
        if list(experiment.members) != list(range(len(experiment.members))):
            record["members"] = list(experiment.members)
        if experiment.dataset and config.stream.partition == "natural":
            record["client_names"] = list(experiment.dataset.client_names)
        own = config.eval.own_metrics.items()
        if lower := [name for name, function in own if getattr(lookup.load(function), "lower_is_better", False)]:
            record["lower_is_better"] = lower
        if experiment.origin:
            record["from"] = experiment.origin.model_dump(mode="json")
        files.write_json(folder / "run.json", record, indent=2)
        earlier = experiment.origin and experiment.origin.preprocessing
        if used := earlier or (experiment.dataset and preprocessing.Preprocessing.of(experiment.dataset)):
            used.write(folder / preprocessing.FILE)
        if experiment.stream:
            streams.save(experiment.stream, folder / "stream")
        files.write_yaml(folder / "method.yaml", method_card(method, experiment))
    if (folder / "results.csv").exists():
        settings = method_settings(method, config)
        job = Job(folder, record["id"], record["own_data"], config, method, settings, model_form=model_form(record))
        return replace(job, origin=experiment.origin)
    if "code" in record:  # again on a resume, since the files may have moved, or have other comments
        provenance.save_copy(origin.code, folder)
    files.write_yaml(folder / "config.yaml", {**config.model_dump(), "versions": versions()})
    return Job.read(folder)


def has_begun(folder: Path) -> bool:
    """config.yaml is the last file that a start writes. A run that has lost it must not be taken for a new one."""
    return any((folder / name).exists() for name in ("config.yaml", "scores.csv", integrity.CHECKPOINT))


def is_stored(folder: Path) -> bool:
    """Whether the folder holds a run that has begun, and not someone's other files of the same names."""
    return (folder / "run.json").is_file() and has_begun(folder)


def model_form_in(folder: Path) -> int:
    """The form of the models of the run that is in `folder`, or of one that would start there."""
    return model_form(files.read(folder / "run.json")) if is_stored(folder) else MODEL_FORM


def require_same(folder: Path, experiment: Experiment) -> None:
    integrity.require_intact(folder)
    method, record = method_for(experiment.config.method.name), files.read(folder / "run.json")
    if "external" in record:
        raise InputError(
            f"{folder} holds scores that hero_flwr.score was given, so there is no training to resume. "
            f"Give --out a new folder. {FRESH}"
        )
    then = identity(files.read(folder / "config.yaml"))
    changes = differences(then, identity(experiment.config.model_dump()), method)
    if not changes and (version := files.read(folder / "method.yaml").get("version")) != method.version:
        changes = [f"the method's version was {version} and is now {method.version}"]
    if record.get("own_data") != (experiment.stream is None):
        changes = ["only one of the two runs has sites with their own data"]
    edits = (experiment.provenance or provenance.capture(experiment.config)).changes(record.get("code"))
    if not (folder / "results.csv").exists():  # the checkpoint holds the anchors, so the run can end as it began
        for edit in [edit for edit in edits if "(method.anchors)" in edit]:
            warnings.warn(
                f"{edit}, and the run keeps the anchors that it began with. {FRESH}", HeroWarning, stacklevel=1
            )
            edits.remove(edit)
    if not changes and not edits and experiment.stream and experiment.dataset:
        saved = streams.load(folder / "stream")
        try:
            require_same_data(saved, experiment.dataset)
        except InputError as error:
            raise InputError(f"{error} {FRESH}") from None
        if experiment.stream_is_given and saved.hash != experiment.stream.hash:
            changes = ["--stream names another stream"]
    if changes or edits:
        raise InputError(f"{folder} holds a run with {what_differs(changes, edits, folder)} {FRESH}")


def what_differs(settings: list[str], code: list[str], folder: Path) -> str:
    """The part of a refusal that lists the changes since the run in `folder` began."""
    kinds = " and ".join(["other settings"] * bool(settings) + ["other code"] * bool(code))
    lines = "".join(f"\n  {change}" for change in [*code, *settings])
    copy = f" The run's code is in {folder / provenance.COPIES}." * (
        bool(code) and (folder / provenance.COPIES).exists()
    )
    return f"{kinds}:{lines}\nRestore them to resume, or give --out a new folder.{copy}"


def differences(then: Keys, now: Keys, method: Method) -> list[str]:
    """Between two identities. A setting that is newer than `then` counts as having had its default."""
    if then == now:
        return []
    defaults = (
        identity(Config().model_dump()) | _defaults_of(method) | {k: now[k] for k in now if k.startswith("dataset.")}
    )
    then, now = ARITHMETIC | {key: value for key, value in defaults.items() if key in now} | then, ARITHMETIC | now
    return [
        f"{key} was {then.get(key)} and is now {now.get(key)}" for key in then | now if then.get(key) != now.get(key)
    ]


def _defaults_of(method: Method) -> Keys:
    return flatten({"method": {name: field.default for name, field in method.settings.model_fields.items()}})
