"""A run from start to finish, whichever engine moves its messages."""

import dataclasses
import math
import shlex
import shutil
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from hero_flwr import files, integrity, streams, trees
from hero_flwr.config import StreamSettings, validate
from hero_flwr.config.reading import gather, parse_overrides
from hero_flwr.engine import client_state, compatibility, inprocess, loop, provenance, simulation
from hero_flwr.engine.board import Board, require_tensorboard
from hero_flwr.engine.cautions import cautions
from hero_flwr.engine.client_state import prune, state_folder
from hero_flwr.engine.experiment import Experiment, method_settings, prepare
from hero_flwr.engine.failures import too_large
from hero_flwr.engine.folder import FRESH, locked, open_run, require_same, set_aside
from hero_flwr.engine.job import Job
from hero_flwr.engine.journal import checkpoint_file, read_checkpoint, read_sites
from hero_flwr.engine.link import Runtime
from hero_flwr.engine.protocol import Description
from hero_flwr.engine.site import Site
from hero_flwr.errors import HeroWarning, InputError
from hero_flwr.methods import method_for
from hero_flwr.models import assign
from hero_flwr.streams import ClientStream

Note = Callable[[str], None]
UNRECORDED = "is from a release that kept no record of your code, so an edit since then cannot be noticed."


def run(experiment: Experiment, folder: Path, runtime: Runtime, fresh: bool = False) -> None:
    """Run or resume on the engine that the settings name."""
    settings = experiment.config.engine
    if settings.name == "ray" and settings.address is None:
        simulation.local_resources(experiment.config)
    engine = simulation.run if settings.name == "ray" else inprocess.run
    conduct(experiment, folder, lambda job: engine(job, _with_board(job, runtime)), fresh, runtime.note)


def run_on_grid(grid: Grid, run_config: Mapping[str, Any], folder: Path) -> None:
    """The ServerApp's work under `flwr run`. Unless the settings or the data say otherwise, each node is a client."""
    keys = gather(run_config["config"], parse_overrides(shlex.split(run_config["overrides"])))
    experiment = prepare(keys)
    if "stream.clients" not in keys and experiment.config.stream.partition not in ("natural", "feature-shift"):
        experiment = prepare(keys | {"stream.clients": _count_nodes(grid, experiment.config.faults.join_timeout)})
    runtime = Runtime(note=print, progress=lambda done, total, _: print(f"{done} of {total} rounds done"))
    conduct(experiment, folder, lambda job: loop.serve(grid, job, _with_board(job, runtime)))
    print(f"Report: {folder / 'report.html'}")


def _with_board(job: Job, runtime: Runtime) -> Runtime:
    """Progress is told between rounds, when the logs hold committed rows alone."""
    if not job.config.engine.tensorboard:
        return runtime
    board = Board(job.folder)

    def progress(done: int, total: int, accuracy: float | None) -> None:
        board.update()
        runtime.progress(done, total, accuracy)

    return dataclasses.replace(runtime, progress=progress)


def _count_nodes(grid: Grid, patience: float) -> int:
    """Nodes register after the ServerApp has started, so wait until their number holds still."""
    deadline, before = time.monotonic() + patience, 0
    while (count := len(list(grid.get_node_ids()))) != before or not count:
        if time.monotonic() > deadline:
            raise InputError("No node has joined the federation. Start its SuperNodes, or set num-supernodes.")
        before = count
        time.sleep(0.5)
    return count


def conduct(
    experiment: Experiment, folder: Path, engine: Callable[[Job], None], fresh: bool = False, note: Note = print
) -> None:
    """Let `engine` play the rounds that are left, and write the results."""
    with opened(experiment, folder.absolute(), fresh, note) as job:
        if not is_finished(job):
            engine(job)
        conclude(job)


@contextmanager
def opened(experiment: Experiment, folder: Path, fresh: bool = False, note: Note = print) -> Iterator[Job]:
    """Check the experiment, then lock its folder and start or take up the run there.

    With `fresh`, a run that is there is set aside first, but only once the new one has passed its checks.
    """
    require_tensorboard(experiment.config.engine)
    experiment = _completed(experiment)
    assert experiment.provenance
    with experiment.provenance.pinned():
        sites, state_bytes = _dry_run(experiment, folder)
        for text in cautions(experiment.config, method_for(experiment.config.method.name)):
            warnings.warn(text, HeroWarning, stacklevel=1)
        if fresh and (moved := set_aside(folder, experiment)):
            note(f"The earlier run is now in {moved}.")
        with locked(folder):
            has_checkpoint = checkpoint_file(folder).exists()
            if not has_checkpoint:
                _require_room(folder, state_bytes)
            job = open_run(folder, experiment)
            require_whole_state(folder)
            if has_checkpoint:
                _require_same_backbones(sites, read_sites(folder, trees.peek(checkpoint_file(folder), ["sites"])))
            if experiment.provenance.digests and "code" not in files.read(folder / "run.json"):
                warnings.warn(f"{folder} {UNRECORDED} {FRESH}", HeroWarning, stacklevel=1)
            yield job


def require_same_run(experiment: Experiment, folder: Path) -> None:
    require_same(folder, _completed(experiment))


def conclude(job: Job) -> None:
    from hero_flwr.reports import write_run_report
    from hero_flwr.reports.runs import Run

    Run(job.folder).require_intact(trust_record=False)
    checkpoint = trees.peek(checkpoint_file(job.folder), ["ledger", "sites"])
    _prune_states(job, checkpoint)
    record = files.read(job.folder / "run.json") | {"stream_hash": streams.load(job.folder / "stream").hash}
    models = [site["model"] for site in read_sites(job.folder, checkpoint)]
    if backbones := {model["checkpoint"]: model["backbone"] for model in models if "backbone" in model}:
        record["backbones"] = backbones
    record["seal"] = integrity.seal(job.folder, record, also=(*integrity.LOGS, "wire.csv"))
    files.write_json(job.folder / "run.json", record, indent=2)
    if job.config.engine.tensorboard:
        Board(job.folder).update()
    write_run_report(job.folder)


def _completed(experiment: Experiment) -> Experiment:
    """With the models' names resolved, and the user's code read."""
    models = assign(experiment.config.model, experiment.config.stream.clients or 1).settings
    config = experiment.config.model_copy(update={"model": models})
    return dataclasses.replace(
        experiment, config=config, provenance=experiment.provenance or provenance.capture(config)
    )


def require_whole_state(folder: Path) -> None:
    """Check the checkpoint and the clients' state against their checksums, without building what they hold."""
    if not checkpoint_file(folder).exists():
        read_checkpoint(folder)  # raises if the run had one
        return
    trees.require_intact(checkpoint_file(folder))
    saved = trees.peek(checkpoint_file(folder), ["ledger", "sites"])
    read_sites(folder, saved)
    for state, version in _client_states(folder, saved):
        client_state.require_intact(state, version)


def _require_same_backbones(sites: Sequence[Description], before: Sequence[Mapping[str, Any]]) -> None:
    """A finished run asks no site again, yet a checkpoint of the same name may now have other weights."""
    for site, old in zip(sites, before, strict=False):
        if not old.get("site") and site.model.backbone != old["model"].get("backbone", ""):
            raise InputError(
                f"client {site.client} has another model than when the run began: its frozen backbone, "
                f"{site.model.checkpoint}, has other weights. Restore them to resume. {FRESH}"
            )


def is_finished(job: Job) -> bool:
    if not checkpoint_file(job.folder).exists():
        return False
    checkpoint = trees.peek(checkpoint_file(job.folder), ["round"])
    settings = validate(StreamSettings, files.read(job.folder / "stream" / "config.yaml")["stream"], "stream.")
    return bool(checkpoint["round"] == settings.stages * settings.rounds)


def rehearse(experiment: Experiment, folder: Path) -> int:
    """Refuse what cannot work before a folder is made or Ray starts. Returns the disk that state will need."""
    return _dry_run(experiment, folder)[1]


def _dry_run(experiment: Experiment, folder: Path) -> tuple[list[Description], int]:
    config, dataset, stream = experiment.config, experiment.dataset, experiment.stream
    method = method_for(config.method.name)
    if dataset is None or stream is None:
        return [], 0
    job = Job(folder, uuid.uuid4().hex, False, config, method, method_settings(method, config))
    views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
    try:
        sites = [Site(job, view, folder).describe() for view in views]
        compatibility.check(job, sites)
        strategy = loop.make_strategy(job, stream.plan, sites, None)[0]
    except Exception as error:
        if cause := too_large(error, config):
            raise InputError(f"The run cannot start: {cause}.") from None
        raise
    server = len(trees.dumps(strategy.state_dict(), type(strategy).__name__, shared=True))
    private = sum(4 * site.model.parameters for site in sites) if method.client_class().keeps_model else 0
    return sites, 2 * (server + private)  # the checkpoint's version and the next


def _require_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The run's state needs about {needed >> 20:,} MiB, and the disk of {folder} has {free >> 20:,} MiB "
            "free. Free some space, or give --out a folder on another disk."
        )


def _prune_states(job: Job, checkpoint: dict[str, Any]) -> None:
    """Of client state in the run folder, a finished run needs only the last version."""
    for state, version in _client_states(job.folder, checkpoint):
        prune(state, [version], below=math.inf)


def _client_states(folder: Path, checkpoint: dict[str, Any]) -> Iterator[tuple[Path, int]]:
    """The folder and the version of each client whose state is in the run folder, and not at a site."""
    run = files.read(folder / "run.json")["id"]
    for client, version in checkpoint["ledger"]["versions"].items():
        if (state := state_folder(folder / "state", run, client)).is_dir():
            yield state, version
