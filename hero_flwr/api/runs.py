"""Making streams, runs, reports and exports."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hero_flwr import files
from hero_flwr.api.arguments import Folder, dotted, file_errors, path, settings, starting_from, taking_objects
from hero_flwr.api.reports import report
from hero_flwr.api.result import Result
from hero_flwr.config.reading import Source
from hero_flwr.errors import HeroWarning, InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from hero_flwr.streams import Stream

DEMO_RUNS: dict[str, dict[str, Any]] = {
    "local": {"method.name": "local"},
    "fedavg": {"method.name": "fedavg"},
    "replay": {"method.name": "fedavg", "train.replay": 20},
    "fedproto": {"method.name": "fedproto"},
}


@file_errors()
@taking_objects
def run(
    config: Source = None,
    *,
    out: Folder | None = None,
    progress: bool = False,
    fresh: bool = False,
    start_from: Folder | None = None,
    **overrides: Any,
) -> Result:
    """Train and score one experiment, or resume it if `out` holds its beginning.

    `config` is a YAML file, a preset's name or a dict. Overrides may be written `train={"lr": 0.1}`,
    `train__lr=0.1` or `**{"train.lr": 0.1}`. `stream=FOLDER` reuses a saved stream.
    `fresh` sets aside a run that is in the folder, and starts again.
    `start_from` is a finished run, whose server and client state the new one takes over.

    `method` may be a `Method` or a Flower strategy, and `model` a module, a function that makes one, or a list.
    """
    from hero_flwr.engine.experiment import prepare

    resumes = None if fresh or out is None else path(out)
    experiment = prepare(*settings(config, overrides), resumes)  # before torch is imported, so that typos fail fast
    experiment = starting_from(experiment, start_from)

    from hero_flwr.api.progress import runtime
    from hero_flwr.engine import runner
    from hero_flwr.engine.common.folder import default_folder

    folder = default_folder(experiment) if out is None else path(out)
    with runtime(folder.name if out else experiment.config.method.name.rpartition(":")[2], progress) as watcher:
        for note in experiment.dataset.notes if experiment.dataset else ():
            watcher.note(note)
        runner.run(experiment, folder, watcher, fresh)
    return Result(folder)


@file_errors()
@taking_objects
def stream(config: Source = None, *, out: Folder | None = None, **overrides: Any) -> "Stream":
    """Generate a stream, and save it in `out` if that is given. Its checks are in `.audit`."""
    from hero_flwr import streams
    from hero_flwr.engine.experiment import prepare
    from hero_flwr.streams.class_counts import data_warnings
    from hero_flwr.streams.storage import FILES

    experiment = prepare(*settings(config, overrides))
    made = experiment.stream
    assert made and experiment.dataset
    for text in data_warnings(experiment.dataset, made):
        warnings.warn(text, HeroWarning, stacklevel=1)
    if out is not None:
        folder = path(out)
        held = {entry.name for entry in files.visible_entries(folder)} if folder.is_dir() else set()
        if held >= set(FILES) and streams.load(folder).hash != made.hash:
            raise InputError(f"{folder} holds another stream. Give --out a new folder.")
        if not held >= set(FILES):
            if not held <= set(FILES) - {"config.yaml"} or not held:  # else an attempt that was cut short
                files.require_empty(folder, "stream")
            streams.save(made, folder)
    return made


@file_errors()
def export(run_dir: Folder, out: Folder, *, site: Folder | None = None) -> Path:
    """Write each client's final model for plain PyTorch. `site` is a deployed site's kit.

    Where sites have their own data, the server can export the global model without `site`.
    """
    from hero_flwr.engine.export import export as export_models

    export_models(path(run_dir), path(out), None if site is None else path(site))
    return path(out)


@file_errors()
def predict(
    export_dir: Folder, samples: Any, *, out: Folder | None = None, client: int | None = None, **overrides: Any
) -> "DataFrame":
    """A row for each sample, with its `prediction` and each class's probability. `out` is a CSV file for them.

    `samples` is a raw table, a folder of images or a file of arrays, or else a DataFrame or an array. `client` chooses
    among an export's models. Overrides such as `dataset__delimiter=";"` say how a file is read.
    """
    from hero_flwr.engine.prediction import predict as predict_samples

    return predict_samples(path(export_dir), samples, None if out is None else path(out), client, dotted(overrides))


def demo(*, out: Folder = "runs/demo", progress: bool = False, **overrides: Any) -> list[Result]:
    """Compare a few methods on one stream of digits, and write their report to `out/report`."""
    results = [
        run("demo", out=path(out) / name, progress=progress, **overrides | keys) for name, keys in DEMO_RUNS.items()
    ]
    report(*(result.folder for result in results), out=path(out) / "report")
    return results
