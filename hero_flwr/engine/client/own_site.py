"""A deployed site, made from a job and the site's own file, and what it remembers of how it was made."""

import dataclasses
from pathlib import Path

from hero_flwr import datasets, files, streams
from hero_flwr.config import Config, ModelSettings, validate
from hero_flwr.datasets import Dataset, preprocessing
from hero_flwr.datasets.preprocessing import Preprocessing
from hero_flwr.engine import provenance
from hero_flwr.engine.client.cache import Cache
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.client.site_file import SiteFile
from hero_flwr.engine.client.state import state_folder
from hero_flwr.engine.common import own_data
from hero_flwr.engine.common.job import Job, members
from hero_flwr.engine.common.protocol import Description, site_mark
from hero_flwr.engine.experiment import require_same_data
from hero_flwr.errors import InputError
from hero_flwr.models import ModelSpec, assign
from hero_flwr.streams import ClientStream


def in_run(file: SiteFile, folder: Path) -> SiteFile | None:
    """The file with the number that its site has in the job in `folder`. None if the site is not part of that."""
    numbers = members(files.read(folder / "run.json"), files.read(folder / "config.yaml")["stream"]["clients"])
    return file.model_copy(update={"client": numbers.index(file.client)}) if file.client in numbers else None


def agreement_file(job: Job, file: SiteFile) -> Path:
    return state_folder(Path(file.state), job.id, file.client) / preprocessing.FILE


def read_data(job: Job, file: SiteFile, fingerprint: str | None = None) -> Dataset:
    """A site's own data, as its reader gives it. `fingerprint` is what a run recorded."""
    origin = file.dataset_over(job.config.dataset)
    if not origin.path:
        raise InputError("its site.yaml has no dataset.path. Set it to the site's own data.").shareable()
    return datasets.load_recorded(origin, fingerprint) if fingerprint else datasets.load(origin)


def open_site(job: Job, file: SiteFile, fingerprint: str | None = None) -> Site:
    """A deployed site, which reads only the data that its own file names. `file` comes from `in_run`."""
    origin, facts = file.dataset_over(job.config.dataset), None
    clients = job.config.stream.clients or 0
    if file.client >= clients:
        raise InputError(f"the stream has only {clients} clients. Stop this site, or raise stream.clients.").shareable()
    if job.own_data:
        dataset, agreed = read_data(job, file, fingerprint), Preprocessing.read(agreement_file(job, file))
        dataset = agreed.applied(dataset) if agreed else dataset
        view, facts = own_data.site_stream(job.config, dataset, datasets.reader_for(origin.name).scenario, file.client)
    else:
        stream = streams.load(job.folder / "stream")
        dataset = datasets.load_recorded(origin, stream.fingerprint)
        require_same_data(stream, dataset)
        view = ClientStream(job.preprocessed(dataset), stream.plan, stream.shards, file.client)
    start, cache = Path(file.model.get("weights", "")), Cache(job.config.engine.cache_mb << 20)
    weights = provenance.file_digest(start) if start.is_file() else ""
    model = model_in(job, file)
    return Site(
        job,
        view,
        Path(file.state),
        file.name,
        model,
        facts,
        own_code(file),
        cache,
        own_weights=weights,
        allow=file.allow,
    )


def own_code(file: SiteFile) -> str:
    """A digest of the code that only this site has, and that the server therefore cannot record."""
    named = {key: {"name": name} for key in ("model", "dataset") if (name := getattr(file, key).get("name"))}
    digests = provenance.capture(validate(Config, named), inputs=False).digests
    return files.digest(digests) if digests else ""


def own_model(config: Config, file: SiteFile, clients: int) -> ModelSpec:
    """The site's own architecture and weights, else the experiment's. The feature width is the experiment's."""
    spec = assign(config.model, clients).of(file.client)
    if "name" in file.model:
        named = assign(ModelSettings(name=file.model["name"]), clients).of(file.client).name
        spec = dataclasses.replace(spec, name=named, weights=None)
    return dataclasses.replace(spec, weights=file.model.get("weights", spec.weights))


def model_in(job: Job, file: SiteFile) -> ModelSpec:
    """A site that gets its whole model from the server needs no copy of the server's initial weights."""
    spec = own_model(job.config, file, job.config.stream.clients or 0)
    is_sent = not job.method.client_class().keeps_model and job.in_form(spec).send_frozen
    return dataclasses.replace(spec, weights=None) if is_sent and "weights" not in file.model else spec


def remember(site: Site, file: SiteFile) -> None:
    """Keep the settings and the preprocessing that a site joined with, since site.yaml and the data may change."""
    used = Preprocessing.of(site.stream.dataset)
    record = {"dataset": file.dataset, "model": file.model, "preprocessing": used and used.model_dump()}
    files.write_json(site.state_folder / f"site-{site.mark}.json", record)


def remembered(job: Job, file: SiteFile, joined: Description) -> tuple[SiteFile, Preprocessing | None]:
    """As `remember` kept them. For a run that kept nothing, the file as it is now."""
    mark = site_mark(joined.fingerprint, joined.model.name, joined.code)
    path = state_folder(Path(file.state), job.id, file.client) / f"site-{mark}.json"
    if not path.is_file():
        return file, None
    record = files.read(path)
    used = record["preprocessing"] and Preprocessing.model_validate(record["preprocessing"])
    return file.model_copy(update={"dataset": record["dataset"], "model": record["model"]}), used
