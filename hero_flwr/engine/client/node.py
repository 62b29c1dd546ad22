"""The client's end of a message: find the site, let it answer, and turn any failure into a reply."""

import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from flwr.app import RecordDict

from hero_flwr import datasets, streams
from hero_flwr.carriers import records
from hero_flwr.datasets import Dataset
from hero_flwr.engine.client import answering, deployed
from hero_flwr.engine.client.cache import Cache
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.common.devices import require_device
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import DESCRIBE, Request, parse
from hero_flwr.engine.experiment import require_same_data
from hero_flwr.errors import InputError
from hero_flwr.streams import ClientStream, Stream


def reply_to(
    content: RecordDict,
    folder: Path,
    node_config: Mapping[str, Any],
    arrival: answering.Arrival | None = None,
    durable: bool = True,
) -> RecordDict:
    """`folder` holds the job. `node_config` has `partition-id`, and in a deployment `site`, a site.yaml.

    For `durable`, see `Site`.
    """
    if "site" in node_config:
        return deployed.reply_to(content, folder, Path(node_config["site"]), arrival)
    started, client, site = time.perf_counter(), None, None
    try:
        client = int(node_config["partition-id"])
        stamps = ((folder / name).read_bytes() for name in ("run.json", "config.yaml"))
        job, dataset, stream, cache = _shared(folder, *stamps)
        if int(node_config.get("num-partitions", stream.plan.clients)) < stream.plan.clients:
            raise InputError(f"the stream has {stream.plan.clients} clients, so set num-supernodes to that.")
        if client >= stream.plan.clients:
            return answering.spare()
        view = ClientStream(dataset, stream.plan, stream.shards, client)
        site = Site(job, view, folder / "state", cache=cache, durable=durable)
        with job.pinned():
            exchange = parse(Request, records.read_header(content)).exchange
            require_device(job.config.engine)
            if exchange == DESCRIBE:
                return records.pack(site.describe().plain(), {})
            return answering.with_usage(answering.answer(site, exchange, content, arrival), started)
    except Exception as error:
        return answering.failure(client, error, explain(error, site.job.config if site else None))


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
    return job, job.preprocessed(dataset), stream, Cache(job.config.engine.cache_mb << 20)
