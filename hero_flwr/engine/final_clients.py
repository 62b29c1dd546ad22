"""The clients of a finished run, made again to give their predictors: in a simulation, at a site or at the server."""

from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import nn

from hero_flwr import datasets, files, integrity, streams
from hero_flwr.carriers import Parcel
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets import Dataset, preprocessing, tokens
from hero_flwr.datasets.io.pretrained_tokenizers import load_tokenizer
from hero_flwr.datasets.preprocessing import Preprocessing
from hero_flwr.engine import export_graphs
from hero_flwr.engine.client import own_site
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.client.site_file import read_site_file
from hero_flwr.engine.client.state import ClientState
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import EVAL, Description, Request
from hero_flwr.engine.experiment import require_same_data
from hero_flwr.engine.runner import is_finished
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.journal import read_checkpoint, read_sites
from hero_flwr.errors import InputError, RunError
from hero_flwr.models.state import with_frozen
from hero_flwr.streams import ClientStream, Stream
from hero_flwr.training.data import FromGiven, LessOffsets
from hero_flwr.training.evaluation import StandalonePredictor
from hero_flwr.training.losses import Columns

AT_A_SITE = "Export at a site, with --site and its kit."


@dataclass(frozen=True)
class FinalClient:
    """A client after the last round, with what the server would send it for scoring."""

    site: Site
    reader: DatasetSettings
    request: Request
    state: int | None
    """The version of its state, or None where that is out of reach."""
    carriers: Parcel

    def predictor(self, normalize: bool = True) -> StandalonePredictor:
        site = self.site
        try:
            state = _AbsentState() if self.state is None else ClientState(site.state_folder, self.state)
            with site.method_client(self.request, state) as client:
                seen = Columns(client.seen_classes, client.inputs.classes, torch.device("cpu"))
                kind = export_graphs.PREDICTORS.get(client.inputs.modality, StandalonePredictor)
                data = site.stream.dataset
                first: nn.Module = site.normalize if data.given_shape is None else FromGiven(data)
                first = nn.Sequential(LessOffsets(data), first) if data.offsets else first
                first = first if normalize else nn.Identity()
                return kind(first, with_frozen(client.predictor(self.carriers)), seen).cpu().eval()
        except InputError as error:
            raise InputError(f"Cannot export client {site.client}: {error}") from None
        except RunError as error:
            raise InputError(
                f"Cannot export client {site.client}: {error}. A deployed site's state needs --site."
            ) from None


class _AbsentState(MutableMapping[str, Any]):
    """Were it merely empty, a predictor that rests on a site's state would come out untrained."""

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(f"its predictor rests on state that only its site has. {AT_A_SITE}")

    __getitem__ = __setitem__ = __delitem__ = __iter__ = __len__ = _refuse


class _SiteWithoutData(Site):
    def shard(self, split: str, task: int, stage: int | None) -> NoReturn:
        raise InputError(f"its predictor needs the data that it was trained on. Restore that. {AT_A_SITE}")


@contextmanager
def finished(folder: Path) -> Iterator[tuple[Job, dict[str, Any]]]:
    """The run and its last checkpoint. Inside, the user's code is the run's."""
    if (folder / "run.json").is_file():
        integrity.require_intact(folder)
    job = Job.read(folder.absolute())
    with job.pinned():
        checkpoint = read_checkpoint(job.folder)
        if checkpoint is None or not is_finished(job):
            raise InputError(f"The run in {folder} is not finished. Repeat its command to resume it.")
        yield job, checkpoint


def final_clients(job: Job, checkpoint: dict[str, Any], site_kit: Path | None) -> list[FinalClient]:
    stream, reader = streams.load(job.folder / "stream"), job.config.dataset
    joined = [Description.model_validate(site) for site in read_sites(job.folder, checkpoint)]
    if site_kit:
        site, reader = _at_site(job, stream, joined, site_kit)
        sites = [site]
    elif job.own_data:
        sites = _at_server(job, stream, joined)
    else:
        dataset = datasets.load_recorded(job.config.dataset, stream.fingerprint)
        require_same_data(stream, dataset)
        dataset = job.preprocessed(dataset)
        views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
        sites = [Site(job, view, job.folder / "state") for view in views]
    for site in sites if site_kit or not job.own_data else ():
        if joined[site.client].code not in ("", site.own_code):
            raise InputError(f"The code that {site.name}'s site.yaml names has changed since the run. Restore it.")
    strategy, context = rounds.make_strategy(job, stream.plan, joined, checkpoint["strategy"])
    context.stage, context.round = stream.plan.stages - 1, checkpoint["round"]
    carriers, versions = rounds.evaluation_carriers(job, strategy), checkpoint["ledger"]["versions"]
    request = Request(exchange=EVAL, stage=context.stage, round=context.round)
    return [
        FinalClient(
            site,
            reader,
            request.model_copy(update={"backbone": joined[site.client].model.backbone}),
            None if job.own_data and not site_kit and versions.get(site.client) else versions.get(site.client, 0),
            Parcel(carriers[site.client]),
        )
        for site in sites
    ]


def _at_server(job: Job, stream: Stream, joined: Sequence[Description]) -> list[Site]:
    if job.method.scored != "global":
        raise InputError(f"{job.method.name} has no global model, and this run's models are at its sites. {AT_A_SITE}")
    agreed = Preprocessing.read(job.folder / preprocessing.FILE)
    if agreed is None:
        raise InputError(f"This run's sites agreed on no scaling, so only they know how to feed its model. {AT_A_SITE}")
    dataset = _without_samples(agreed, stream, joined[0], job.config.dataset)
    views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
    return [_SiteWithoutData(job, view, job.folder / "state") for view in views]


def _at_site(job: Job, stream: Stream, joined: Sequence[Description], kit: Path) -> tuple[Site, DatasetSettings]:
    """As it was in the run. Its data is needed only if it kept no record of that, or if its predictor reads it."""
    now = read_site_file(kit / "site.yaml")
    if (in_run := own_site.in_run(now, job.folder)) is None:
        raise InputError(f"{now.name} took no part in this run. Name another kit.")
    then = joined[in_run.client]
    file, used = own_site.remembered(job, in_run, then)
    reader = file.dataset_over(job.config.dataset)
    with suppress(*[InputError] if used else []):
        site = own_site.open_site(job, file, then.fingerprint)
        if site.fingerprint != then.fingerprint or (not used and site.describe().model.shapes != then.model.shapes):
            raise InputError(f"{kit / 'site.yaml'} names other data or another model than the run had. Restore them.")
        if not used or Preprocessing.of(site.stream.dataset) == used:
            return site, reader
    assert used
    view = ClientStream(_without_samples(used, stream, then, reader), stream.plan, stream.shards, file.client)
    model, code = own_site.model_in(job, file), own_site.own_code(file)
    return _SiteWithoutData(job, view, Path(file.state), file.name, model, own_code=code), reader


def _without_samples(used: Preprocessing, stream: Stream, joined: Description, reader: DatasetSettings) -> Dataset:
    """Two blank samples stand for the data. Only a hashed or pretrained vocabulary can be known without it."""
    inputs, hashed = joined.inputs, tokens.hashed_vocabulary(joined.inputs.vocabulary)
    names, tokenizer = hashed if used.names == files.digest(hashed) else used.features, None
    if inputs.tokenizer:
        name = reader.options.get("tokenizer")
        tokenizer = load_tokenizer(name) if name else None
        if tokenizer is None or tokenizer.vocabulary_digest != inputs.tokenizer:
            raise InputError(f"The run's tokenizer has changed, or only its sites name it. Restore it. {AT_A_SITE}")
        names = tokenizer.vocabulary
    return Dataset(
        np.zeros((2, *used.shape), used.dtype),
        np.zeros((2, inputs.classes) if inputs.label_matrix else 2, np.int64),
        2,
        stream.plan.class_names,
        used.modality,
        used.mean,
        used.std,
        inputs.vocabulary,
        feature_names=names,
        tokenizer=tokenizer.definition if tokenizer else None,
        offsets=used.offsets,
        columns=[column.model_dump() for column in used.columns],
    )
