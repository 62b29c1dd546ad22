"""A run's set-up, tried before a folder is made or Ray starts, and the disk that it will need."""

import shutil
import uuid
from pathlib import Path

from hero_flwr import trees
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.common.failures import too_large
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import Description
from hero_flwr.engine.experiment import Experiment, method_settings
from hero_flwr.engine.server import compatibility, rounds
from hero_flwr.errors import InputError
from hero_flwr.methods import method_for
from hero_flwr.streams import ClientStream


def dry_run(experiment: Experiment, folder: Path) -> tuple[list[Description], int]:
    config, dataset, stream = experiment.config, experiment.dataset, experiment.stream
    method = method_for(config.method.name)
    if dataset is None or stream is None:
        return [], 0
    job = Job(folder, uuid.uuid4().hex, False, config, method, method_settings(method, config))
    views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
    try:
        sites = [Site(job, view, folder).describe() for view in views]
        compatibility.check(job, sites)
        strategy = rounds.make_strategy(job, stream.plan, sites, None)[0]
    except Exception as error:
        if cause := too_large(error, config):
            raise InputError(f"The run cannot start: {cause}.") from None
        raise
    server = len(trees.dumps(strategy.state_dict(), type(strategy).__name__, shared=True))
    private = sum(4 * site.model.parameters for site in sites) if method.client_class().keeps_model else 0
    return sites, 2 * (server + private)  # the checkpoint's version and the next


def disk_needed(experiment: Experiment, folder: Path) -> int:
    """Refuse what cannot work before a folder is made or Ray starts. Returns the disk that state will need."""
    return dry_run(experiment, folder)[1]


def require_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The run's state needs about {needed >> 20:,} MiB, and the disk of {folder} has {free >> 20:,} MiB "
            "free. Free some space, or give --out a folder on another disk."
        )
