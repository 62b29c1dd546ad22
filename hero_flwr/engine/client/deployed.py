"""A deployed site's end of a message: admit the job, answer, check what leaves, and enter it in the ledger.

The job and the site stay in memory for as long as the files that they came from stay the same.
"""

import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from flwr.app import RecordDict

from hero_flwr import files
from hero_flwr.carriers import Statistics, records
from hero_flwr.datasets import pooling
from hero_flwr.engine.client import admission, answering, disclosure, own_site, secure_sum, site_privacy
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.client.site_file import Allow, SiteFile, read_site_file
from hero_flwr.engine.common import ledger
from hero_flwr.engine.common.devices import require_device
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.common.job import Job, require_same_versions
from hero_flwr.engine.common.protocol import DESCRIBE, MEASURE, Measurement, Request, parse


def reply_to(content: RecordDict, folder: Path, path: Path, arrival: answering.Arrival | None) -> RecordDict:
    """`folder` holds the job, and `path` is the site's site.yaml."""
    started, run, name, file, job = time.perf_counter(), "", path.parent.name, None, None
    try:
        run, name, file = _membership(folder, path, path.read_bytes())
        if file is None:
            reply = answering.spare()
        else:
            job = _admitted(folder, path.parent, file.allow.model_dump_json())
            site_privacy.require_private(job.config, file.allow)
            with job.pinned():
                reply = _reply(content, job, file, path.parent, arrival, started)
                if job.config.mods or records.read_header(content).get("exchange") not in secure_sum.HANDLERS:
                    disclosure.require_allowed_kinds(reply, file.allow)
    except Exception as error:
        text = explain(error, job.config if job else None)
        text = disclosure.error_for_server(error, text, path.parent, file.allow if file else Allow())
        reply = answering.failure(file.client if file else None, error, text)
    try:
        ledger.enter(path.parent / ledger.FILE, run, name, content, reply)
    except OSError as error:
        return answering.failure(file.client if file else None, error, f"it cannot write its ledger: {error.strerror}")
    return reply


def _reply(
    content: RecordDict, job: Job, file: SiteFile, kit: Path, arrival: answering.Arrival | None, started: float
) -> RecordDict:
    request, least = parse(Request, records.read_header(content)), file.allow.min_group
    require_device(job.config.engine)
    if request.exchange == MEASURE:
        summary = pooling.summarise(own_site.read_data(job, file), least)
        found = Measurement(
            client=file.client, form=summary and summary.form, samples=summary.samples if summary else 0
        )
        sums = () if summary is None or summary.sums is None else summary.sums
        carriers = {"statistics": Statistics(dict(zip(pooling.SUMS, sums, strict=True)))} if len(sums) else {}
        return records.pack(found.plain(), carriers)
    if request.exchange == DESCRIBE:
        _resident.clear()
        path = own_site.agreement_file(job, file)
        request.agreed.write(path) if request.agreed else path.unlink(missing_ok=True)
    key = (job.folder, kit, file.model_dump_json(exclude={"allow"}))
    if key not in _resident:
        _resident.clear()
        _resident[key] = replace(own_site.open_site(job, file), kit=kit)
    if _resident[key].allow != file.allow:
        _resident[key] = replace(_resident[key], allow=file.allow)
    site = _resident[key]
    if request.exchange == DESCRIBE:
        own_site.remember(site, file)
        return records.pack(site.describe().plain(), {})
    reply = answering.answer(site, request.exchange, content, arrival)
    reply = disclosure.without_small_groups(reply, site, request, least) if least > 1 else reply
    return answering.with_usage(reply, started)


_resident: dict[tuple[Path, Path, str], Site] = {}


@lru_cache(maxsize=1)
def _membership(folder: Path, path: Path, text: bytes) -> tuple[str, str, SiteFile | None]:
    """The run's id, the site's name, and its file if it takes part."""
    file = read_site_file(path)
    return str(files.read(folder / "run.json")["id"])[:64], file.name, own_site.in_run(file, folder)


@lru_cache(maxsize=1)
def _admitted(folder: Path, kit: Path, allow: str) -> Job:
    require_same_versions(files.read(folder / "config.yaml")["versions"])  # another release may misread the rest
    admission.require_allowed(Allow.model_validate_json(allow), folder, kit)
    return Job.read(folder)
