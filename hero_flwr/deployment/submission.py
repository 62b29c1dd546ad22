"""Submitting a run to the server on this machine, and following it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from hero_flwr import files, integrity
from hero_flwr.config.reading import Keys
from hero_flwr.deployment import server
from hero_flwr.deployment.bundle import bundle
from hero_flwr.deployment.kits import ServerKit
from hero_flwr.engine import runner
from hero_flwr.engine.common.job import members
from hero_flwr.engine.experiment import Experiment, prepare, prepare_for_own_data
from hero_flwr.engine.server.link import Runtime
from hero_flwr.errors import InputError, RunError

RESUME = "Finished rounds are saved, and the same command resumes."


def experiment_for(kit: ServerKit, keys: Keys, stream: Path | None, resumes: Path | None = None) -> Experiment:
    """Each of the kit's sites is one client, unless it is revoked. A run that has begun keeps its sites."""
    numbers = _members(kit, resumes) if resumes and (resumes / "config.yaml").is_file() else kit.members
    count = len(numbers)
    if keys.get("stream.clients") not in (None, count):
        raise InputError(f"stream.clients={keys['stream.clients']}, but there are {count} sites. Set it to {count}.")
    if kit.settings.data == "shared":
        return replace(prepare(keys | {"stream.clients": count}, stream, resumes), members=numbers)
    if stream:
        raise InputError("These sites have their own data, so no saved stream can describe it. Drop --stream.")
    return replace(prepare_for_own_data(keys, count, resumes), members=numbers)


def _members(kit: ServerKit, folder: Path) -> list[int]:
    integrity.require_intact(folder)
    return members(files.read(folder / "run.json"), files.read(folder / "config.yaml")["stream"]["clients"])


def _require_admitted(kit: ServerKit, experiment: Experiment, folder: Path) -> None:
    for number in sorted(set(experiment.members) - set(kit.members)):
        name = kit.settings.sites[number] if number < len(kit.settings.sites) else f"number {number}"
        raise InputError(
            f"The run in {folder} needs the site {name}, which this server does not admit. Admit it with "
            "`hero deploy renew --site`, or start a new run."
        )


def submit(
    kit: ServerKit, experiment: Experiment, folder: Path, fresh: bool = False, note: runner.Note = print
) -> bool:
    """Start or resume the run, unless it is going on already. Returns False if it had finished before."""
    folder = folder.absolute()
    with server.control(kit) as api, files.lock(kit.work / "submit.lock", "Another run is being submitted.", 60):
        current = current_run(kit)
        deadline = time.monotonic() + 30
        while current and has_ended(current) and api.is_active(int(current["run"])) and time.monotonic() < deadline:
            time.sleep(0.2)  # its process is still closing
        if current and api.is_active(int(current["run"])):
            if fresh or current["out"] != str(folder):
                raise InputError(f"The server is busy with {current['out']}. Wait, or end it with `hero deploy stop`.")
            runner.require_same_run(experiment, folder)
            return True
        require_admitted = partial(_require_admitted, kit, experiment, folder)
        with runner.opened(experiment, folder, fresh, note, require_admitted) as job:
            if runner.is_finished(job):
                runner.conclude(job)
                return False
            require_admitted()
            (folder / "status.json").unlink(missing_ok=True)
            app = bundle(job)
        files.write_json(
            kit.work / "current.json", {"run": str(api.start(app, {"out": str(folder)})), "out": str(folder)}
        )
    return True


def current_run(kit: ServerKit) -> dict[str, Any] | None:
    """The Flower run id and the folder of the run that was submitted last."""
    return files.read(kit.work / "current.json") if (kit.work / "current.json").exists() else None


def status_of(current: dict[str, Any]) -> dict[str, Any]:
    """What the run's ServerApp has published."""
    path = Path(current["out"], "status.json")
    status = files.read(path) if path.exists() else {}
    return status if status.get("run") == current["run"] else {"state": "starting", "notes": [], "progress": None}


def has_ended(current: dict[str, Any]) -> bool:
    return status_of(current)["state"] in ("done", "failed")


def follow(kit: ServerKit, runtime: Runtime, watch: Callable[[], None] = lambda: None) -> Path:
    """Wait for the last submitted run, and raise what it raised. `watch` is called about once a second."""
    current = current_run(kit)
    if current is None:
        raise InputError("No run has been submitted to this server. Start one with `hero deploy submit`.")
    folder, noted, shown, active = Path(current["out"]), 0, None, True
    while True:
        status = status_of(current)
        for text in status["notes"][noted:]:
            runtime.note(text)
        if status["progress"] not in (None, shown):
            runtime.progress(*status["progress"])
        noted, shown = len(status["notes"]), status["progress"]
        if status["state"] == "done":
            return folder
        if status["state"] == "failed":
            raise (InputError if status["exit_status"] == 2 else RunError)(status["error"])
        if not active:
            raise RunError(
                f"The run was stopped, or the server ended under it; see {kit.work / 'flower-superlink.log'}. {RESUME}"
            )
        watch()
        time.sleep(0.5)
        active = is_active(kit, int(current["run"]))


def stop(kit: ServerKit) -> Path:
    current = current_run(kit)
    with server.control(kit) as api:
        if current is None or not api.is_active(int(current["run"])):
            raise InputError("No run is going on, so there is nothing to stop.")
        api.stop(int(current["run"]))
    return Path(current["out"])


def is_active(kit: ServerKit, run: int) -> bool:
    try:
        with server.control(kit) as api:
            return api.is_active(run)
    except httpx.TimeoutException:
        return True  # busy, not gone
    except (InputError, httpx.HTTPError):
        return False
