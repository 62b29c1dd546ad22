"""A run's set-up, tried before a folder is made or Ray starts, and the disk that it will need."""

import math
import shutil
import uuid
from pathlib import Path
from typing import Any

from hero_flwr import trees
from hero_flwr.datasets import Dataset
from hero_flwr.engine.client.mods import mod_for
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.common.failures import too_large
from hero_flwr.engine.common.folder import model_form_in
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import Description
from hero_flwr.engine.experiment import Experiment, method_settings
from hero_flwr.engine.server import compatibility, inheritance, rounds
from hero_flwr.engine.server.journal import checkpoint_file
from hero_flwr.errors import InputError
from hero_flwr.methods import method_for
from hero_flwr.models.assignment import MODEL_FORM
from hero_flwr.strategies.base import Strategy
from hero_flwr.streams import ClientStream
from hero_flwr.training.memory_rows import is_keyed, row_bytes


def dry_run(experiment: Experiment, folder: Path, fresh: bool = False) -> tuple[list[Description], int]:
    """Refuse what cannot work. Returns each site's description, and the disk that state will need."""
    config, dataset, stream = experiment.config, experiment.dataset, experiment.stream
    method = method_for(config.method.name)
    if dataset is None or stream is None:
        return [], 0
    for name in config.mods:
        mod_for(name)
    form, origin = MODEL_FORM if fresh else model_form_in(folder), experiment.origin
    form = min(form, model_form_in(Path(origin.folder))) if origin else form
    settings = method_settings(method, config)
    job = Job(folder, uuid.uuid4().hex, False, config, method, settings, model_form=form, origin=origin)
    dataset = job.preprocessed(dataset)
    views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
    try:
        sites = [Site(job, view, folder).describe() for view in views]
        compatibility.check(job, sites)
        _require_room_for_a_sample(job, dataset)
        strategy = rounds.make_strategy(job, stream.plan, sites, None)[0]
        if origin and (fresh or not checkpoint_file(folder).exists()):
            inheritance.inherited(job, strategy, sites)
    except Exception as error:
        if cause := too_large(error, config):
            raise InputError(f"The run cannot start: {cause}.") from None
        raise
    return sites, _state_bytes(job, strategy, sites, dataset)


def _state_bytes(job: Job, strategy: Strategy[Any], sites: list[Description], dataset: Dataset) -> int:
    """At its peak, when the checkpoint's version and the next one are both on disk."""
    models = [4 * (site.model.parameters - site.model.frozen) for site in sites]
    server = len(trees.dumps(strategy.state_dict(), type(strategy).__name__, shared=True))
    later, each = strategy.state_growth(max(models))
    private = sum(models) if job.method.client_class().keeps_model else 0
    return 2 * (server + later + private + len(sites) * each + _replay_bytes(job, sites, dataset))


def _replay_bytes(job: Job, sites: list[Description], dataset: Dataset) -> int:
    """An online memory is taken to hold logits, since its fields are not known before it trains."""
    train, online = job.config.train, job.method.client_class().online_memory
    row = dataset.x.nbytes / len(dataset.x) + 16 + 8 * is_keyed(train, online) + 4 * dataset.inputs.classes * online
    budget = math.inf if job.method.upper_bound else train.replay_bytes / row or train.replay
    return int(sum(min(budget, site.samples) for site in sites) * row)


def _require_room_for_a_sample(job: Job, dataset: Dataset) -> None:
    train = job.config.train
    own = row_bytes([], is_keyed(train, job.method.client_class().online_memory))
    if train.replay_bytes and train.replay_bytes < (least := dataset.x[0].nbytes + dataset.y[0].nbytes + own):
        raise InputError(
            f"train.replay_bytes={train.replay_bytes} holds no sample, since each takes at least {least} bytes. "
            "Raise it, or set train.replay to a number of samples."
        )


def disk_needed(experiment: Experiment, folder: Path) -> int:
    """In bytes. It raises as `dry_run` does."""
    return dry_run(experiment, folder)[1]


def require_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The run's state needs about {needed >> 20:,} MiB, and the disk of {folder} has {free >> 20:,} MiB "
            "free. Free some space, or give --out a folder on another disk."
        )
