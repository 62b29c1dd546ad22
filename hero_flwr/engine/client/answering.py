"""A site's reply to a message's content, the same in a simulation and in a deployment."""

import time
from functools import partial

from flwr.app import ConfigRecord, Context, Message, RecordDict

from hero_flwr.carriers import records
from hero_flwr.engine.client import mods
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.common import usage
from hero_flwr.engine.common.protocol import NOT_THE_METHODS, Failure, Request, parse
from hero_flwr.errors import InputError
from hero_flwr.training.divergence import Diverged, tracing

Arrival = tuple[Message, Context]
"""The message that brought a request, and its node's context. Mods need them."""


def answer(site: Site, exchange: str, content: RecordDict, arrival: Arrival | None) -> RecordDict:
    if site.job.config.mods and arrival and exchange not in NOT_THE_METHODS:
        return mods.through(site.job.config.mods, partial(_answer, site), *arrival)
    return _answer(site, content)


def _answer(site: Site, content: RecordDict) -> RecordDict:
    header, carriers = records.unpack(content)
    request = parse(Request, header)
    try:
        found, sent = site.answer(request, carriers)
    except Diverged:
        with tracing():  # a request gives the same answer again, this time with its cause
            site.answer(request, records.unpack(content)[1])
        raise
    return records.pack(found.plain(), sent)


def with_usage(reply: RecordDict, started: float) -> RecordDict:
    used = {"seconds": time.perf_counter() - started, "peak_memory_mb": usage.peak_memory_mb()}
    reply["usage"] = ConfigRecord({**used, "worker": usage.worker_name()})
    return reply


def failure(client: int | None, error: Exception, message: str) -> RecordDict:
    found = Failure(client=client, message=message, bad_input=isinstance(error, InputError))
    return records.pack({"failure": found.model_dump()}, {})


def spare() -> RecordDict:
    """From a node that is not part of the run."""
    return records.pack({"spare": True}, {})
