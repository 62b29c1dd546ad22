"""A run from start to finish, whichever engine moves its messages."""

import dataclasses
import math
import shlex
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from hero_flwr import files, streams, trees
from hero_flwr.config.reading import gather, parse_overrides
from hero_flwr.engine import compatibility, inprocess, loop, simulation
from hero_flwr.engine.client_state import prune, state_folder
from hero_flwr.engine.experiment import Experiment, method_settings, prepare
from hero_flwr.engine.folder import locked, open_run
from hero_flwr.engine.job import Job
from hero_flwr.engine.journal import read_checkpoint
from hero_flwr.engine.link import Runtime
from hero_flwr.engine.site import Site
from hero_flwr.errors import InputError
from hero_flwr.methods import method_for
from hero_flwr.models import assign
from hero_flwr.streams import ClientStream


def run(experiment: Experiment, folder: Path, runtime: Runtime) -> None:
    """Run or resume on the engine that the settings name."""
    settings = experiment.config.engine
    if settings.name == "ray" and settings.address is None:
        simulation.local_resources(experiment.config)
    engine = simulation.run if settings.name == "ray" else inprocess.run
    conduct(experiment, folder, lambda job: engine(job, runtime))


def run_on_grid(grid: Grid, run_config: Mapping[str, Any]) -> None:
    """The ServerApp's work under `flwr run`, where Flower has started the nodes."""
    folder = Path(run_config["out"])
    if not folder.is_absolute():
        raise InputError("""Give the run folder as an absolute path: --run-config 'out="/path/to/run"'.""")
    experiment = prepare(gather(run_config["config"], parse_overrides(shlex.split(run_config["overrides"]))))
    runtime = Runtime(note=print, progress=lambda done, total, _: print(f"{done} of {total} rounds done"))
    conduct(experiment, folder, lambda job: loop.serve(grid, job, runtime))
    print(f"Report: {folder / 'report.html'}")


def conduct(experiment: Experiment, folder: Path, engine: Callable[[Job], None]) -> None:
    """Check, lock, let `engine` play the rounds that are left, and write the results."""
    from hero_flwr.reports import write_run_report

    folder = folder.absolute()
    assignment = assign(experiment.config.model, experiment.config.stream.clients or 1)
    experiment = dataclasses.replace(
        experiment, config=experiment.config.model_copy(update={"model": assignment.settings})
    )
    state_bytes = _rehearse(experiment, folder)
    with locked(folder):
        job = open_run(folder, experiment)
        if not is_finished(job):
            if read_checkpoint(folder) is None:
                _require_room(folder, state_bytes)
            engine(job)
        _prune_states(job)
        files.write_json(
            folder / "run.json",
            files.read(folder / "run.json") | {"stream_hash": streams.load(folder / "stream").hash},
            indent=2,
        )
        write_run_report(folder)


def is_finished(job: Job) -> bool:
    checkpoint = read_checkpoint(job.folder)
    if checkpoint is None:
        return False
    settings = files.read(job.folder / "stream" / "config.yaml")["stream"]
    return bool(checkpoint["round"] == settings["tasks"] * settings["rounds"])


def _rehearse(experiment: Experiment, folder: Path) -> int:
    """Refuse what cannot work before a folder is made or Ray starts. Returns the disk that state will need."""
    config, dataset, stream = experiment.config, experiment.dataset, experiment.stream
    method = method_for(config.method.name)
    if dataset is None or stream is None:
        return 0
    job = Job(folder, uuid.uuid4().hex, False, config, method, method_settings(method, config))
    views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
    sites = [Site(job, view, folder).describe() for view in views]
    compatibility.check(job, sites)
    server = len(trees.dumps(loop.make_strategy(job, stream.plan, sites, None)[0].state_dict()))
    private = sum(4 * site.model.parameters for site in sites) if method.client_class().keeps_model else 0
    return 2 * (server + private)  # the checkpoint's version and the next


def _require_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The run's state needs about {needed >> 20:,} MiB, and the disk of {folder} has {free >> 20:,} MiB "
            "free. Free some space, or give --out a folder on another disk."
        )


def _prune_states(job: Job) -> None:
    """Of client state in the run folder, a finished run needs only the last version."""
    checkpoint = read_checkpoint(job.folder)
    for client, version in checkpoint["ledger"]["versions"].items() if checkpoint else ():
        state = state_folder(job.folder / "state", job.id, client)
        if state.is_dir():
            prune(state, [version], below=math.inf)
