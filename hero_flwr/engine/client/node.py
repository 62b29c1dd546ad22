"""The client's end of a message: find the site, let it answer, and turn any failure into a reply."""

import dataclasses
import time
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from flwr.app import ConfigRecord, Context, Message, RecordDict

from hero_flwr import datasets, files, streams
from hero_flwr.carriers import records
from hero_flwr.config import Config, ModelSettings, validate
from hero_flwr.datasets import Dataset
from hero_flwr.engine import provenance
from hero_flwr.engine.client import mods
from hero_flwr.engine.client.cache import Cache
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.client.site_file import SiteFile, read_site_file
from hero_flwr.engine.common import own_data, usage
from hero_flwr.engine.common.devices import require_device
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.common.job import Job, require_same_versions
from hero_flwr.engine.common.protocol import DESCRIBE, EVAL, Failure, Request, parse
from hero_flwr.engine.experiment import require_same_data
from hero_flwr.errors import InputError
from hero_flwr.models import ModelSpec, assign
from hero_flwr.streams import ClientStream, Stream
from hero_flwr.training.divergence import Diverged, tracing


def reply_to(
    content: RecordDict,
    folder: Path,
    node_config: Mapping[str, Any],
    arrival: tuple[Message, Context] | None = None,
    durable: bool = True,
) -> RecordDict:
    """`folder` holds the job. `node_config` has `partition-id`, and in a deployment `site`, a site.yaml.

    `arrival` is the message that brought `content`, and its node's context. Mods need them. For `durable`, see `Site`.
    """
    started, client, site = time.perf_counter(), None, None
    try:
        client = int(node_config["partition-id"])
        if "site" in node_config:
            require_same_versions(
                files.read(folder / "config.yaml")["versions"]
            )  # another release may misread the rest
            site = open_site(Job.read(folder), read_site_file(Path(node_config["site"])))
        else:
            stamps = ((folder / name).read_bytes() for name in ("run.json", "config.yaml"))
            job, dataset, stream, cache = _shared(folder, *stamps)
            if int(node_config.get("num-partitions", stream.plan.clients)) < stream.plan.clients:
                raise InputError(f"the stream has {stream.plan.clients} clients, so set num-supernodes to that.")
            if client >= stream.plan.clients:
                return records.pack({"spare": True}, {})
            view = ClientStream(dataset, stream.plan, stream.shards, client)
            site = Site(job, view, folder / "state", cache=cache, durable=durable)
        with site.job.pinned():
            exchange = parse(Request, records.read_header(content)).exchange
            require_device(site.job.config.engine)
            if exchange == DESCRIBE:
                return records.pack(site.describe().plain(), {})
            if site.job.config.mods and arrival and exchange not in (EVAL, "pretrain"):
                reply = mods.through(site.job.config.mods, partial(_answer, site), *arrival)
            else:
                reply = _answer(site, content)
    except Exception as error:
        message = explain(error, site.job.config if site else None)
        failure = Failure(client=client, message=message, bad_input=isinstance(error, InputError))
        return records.pack({"failure": failure.model_dump()}, {})
    used = {"seconds": time.perf_counter() - started, "peak_memory_mb": usage.peak_memory_mb()}
    reply["usage"] = ConfigRecord({**used, "worker": usage.worker_name()})
    return reply


def _answer(site: Site, content: RecordDict) -> RecordDict:
    header, carriers = records.unpack(content)
    request = parse(Request, header)
    try:
        answer, sent = site.answer(request, carriers)
    except Diverged:
        with tracing():  # a request gives the same answer again, this time with its cause
            site.answer(request, records.unpack(content)[1])
        raise
    return records.pack(answer.plain(), sent)


def forget_job() -> None:
    """For a process that runs one job after another: the next message reads its job, and its code, anew."""
    _shared.cache_clear()


@lru_cache(maxsize=1)
def _shared(folder: Path, *stamps: bytes) -> tuple[Job, Dataset, Stream, Cache]:
    """Read once in a worker, for as long as the files that `stamps` came from stay the same."""
    job, stream = Job.read(folder), streams.load(folder / "stream")
    with job.pinned():
        dataset = datasets.load_recorded(job.config.dataset, stream.fingerprint)
    require_same_data(stream, dataset)
    return job, dataset, stream, Cache(job.config.engine.cache_mb << 20)


def open_site(job: Job, file: SiteFile, fingerprint: str | None = None) -> Site:
    """A deployed site, which reads only the data that its own file names. `fingerprint` is what a run recorded."""
    origin, facts = file.dataset_over(job.config.dataset), None
    clients = job.config.stream.clients or 0
    if file.client >= clients:
        raise InputError(f"the stream has only {clients} clients. Stop this site, or raise stream.clients.")
    if job.own_data and not origin.path:
        raise InputError("its site.yaml has no dataset.path. Set it to the site's own data.")
    if job.own_data:
        dataset = datasets.load_recorded(origin, fingerprint) if fingerprint else datasets.load(origin)
        view, facts = own_data.site_stream(job.config, dataset, datasets.reader_for(origin.name).scenario, file.client)
    else:
        stream = streams.load(job.folder / "stream")
        dataset = datasets.load_recorded(origin, stream.fingerprint)
        require_same_data(stream, dataset)
        view = ClientStream(dataset, stream.plan, stream.shards, file.client)
    model = own_model(job.config, file, clients)
    return Site(job, view, Path(file.state), file.name, model, facts, _own_code(file))


def _own_code(file: SiteFile) -> str:
    """A digest of the code that only this site has, and that the server therefore cannot record."""
    named = {key: {"name": name} for key in ("model", "dataset") if (name := getattr(file, key).get("name"))}
    digests = provenance.capture(validate(Config, named), inputs=False).digests
    return files.digest(digests) if digests else ""


def own_model(config: Config, file: SiteFile, clients: int) -> ModelSpec:
    """The site's own architecture and weights, else the experiment's. The feature width is the experiment's."""
    spec = assign(config.model, clients).of(file.client)
    if "name" in file.model:
        named = assign(ModelSettings(name=file.model["name"]), clients).of(file.client).name
        spec = ModelSpec(named, spec.feature_dim)
    return dataclasses.replace(spec, weights=file.model.get("weights", spec.weights))
