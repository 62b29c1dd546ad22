"""Continuing a finished run of one task, when the same command asks for more rounds."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hero_flwr import files, integrity, streams, trees
from hero_flwr.config.identity import identity
from hero_flwr.engine.common.folder import FRESH, differences, locked, require_same, set_aside
from hero_flwr.engine.common.task_hooks import follows_tasks
from hero_flwr.engine.experiment import Experiment
from hero_flwr.engine.server.journal import checkpoint_file, read_checkpoint
from hero_flwr.engine.state_files import require_whole_state
from hero_flwr.errors import InputError
from hero_flwr.methods import method_for
from hero_flwr.streams.generation import make_plan

_RESULTS = ("results.csv", "report.html", "report.json", "status.json")


def allow_more_rounds(experiment: Experiment, folder: Path, check: Callable[[], None]) -> Path | None:
    """If that is all that has changed, put an unfinished copy in the run's place. Returns where the run now is.

    `check` may refuse while the finished run is still untouched.
    """
    config, method = experiment.config, method_for(experiment.config.method.name)
    if not (folder / "results.csv").exists() or not checkpoint_file(folder).exists() or experiment.stream_is_given:
        return None
    integrity.require_intact(folder)
    then = identity(files.read(folder / "config.yaml"))
    rounds = then["stream.rounds"]
    shorter = config.model_copy(update={"stream": config.stream.model_copy(update={"rounds": rounds})})
    if config.stream.rounds <= rounds or differences(then, identity(shorter.model_dump()), method):
        return None
    stream = streams.load(folder / "stream")
    if stream.plan.stages != 1 or stream.plan.presence:
        return None
    require_same(folder, replace(experiment, config=shorter))
    if config.privacy.epsilon:
        raise InputError(
            f"The run in {folder} has spent its privacy.epsilon, so stream.rounds cannot be raised. Start a new run "
            f"from it, with --from and a new --out, and its ε will cover both. {FRESH}"
        )
    if config.train.has_replay or follows_tasks(method):
        cause = "filled its replay memory" if config.train.has_replay else f"let {method.name} close its task"
        raise InputError(
            f"The run in {folder} has {cause}, so stream.rounds cannot be raised. "
            f"Start a new run from it, with --from and a new --out. {FRESH}"
        )
    folder = folder.resolve()
    with tempfile.TemporaryDirectory(prefix=".continued-", dir=folder.parent) as scratch:
        with locked(folder):
            require_whole_state(folder)
            check()
            copy = Path(
                shutil.copytree(
                    folder, Path(scratch, "run"), symlinks=True, ignore=lambda *_: (*_RESULTS, ".lock.lease")
                )
            )
        _lengthen(copy, stream, config.stream.rounds)
        moved = set_aside(folder, experiment)
        copy.rename(folder)
    return moved


def _lengthen(folder: Path, stream: streams.Stream, rounds: int) -> None:
    """The next checkpoint seals the files anew."""
    plan, settings = stream.plan, stream.settings.model_copy(update={"rounds": rounds})
    later = make_plan(settings, list(plan.class_names), list(plan.domain_names), stream.seed).participation[0]
    trace = [[*plan.participation[0], *later[plan.rounds :]]]
    streams.save(replace(stream, settings=settings, plan=replace(plan, participation=trace)), folder / "stream")
    config, record = files.read(folder / "config.yaml"), files.read(folder / "run.json")
    config["stream"]["rounds"] = rounds
    files.write_yaml(folder / "config.yaml", config)
    warning = (
        f"The run was continued from {plan.rounds} rounds to {rounds}. If its learning rate or its method follows the "
        f"number of rounds, it differs from a run that had {rounds} from the start."
    )
    record = {key: value for key, value in record.items() if key not in ("seal", "stream_hash")}
    record |= {"settings": identity(config), "warnings": [*record.get("warnings", ()), warning]}
    files.write_json(folder / "run.json", record, indent=2)
    checkpoint = {key: value for key, value in (read_checkpoint(folder) or {}).items() if key != "seal"}
    files.write_bytes(checkpoint_file(folder), trees.dumps(checkpoint, "checkpoint", shared=True))
