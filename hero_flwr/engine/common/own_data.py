"""Sites with their own files. Server and sites each derive the same plan from the settings and the labels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from hero_flwr import files
from hero_flwr.config import Config, StreamSettings
from hero_flwr.datasets import Dataset, graphs
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import Description, OwnData, label
from hero_flwr.errors import InputError, listing
from hero_flwr.streams import ClientStream, Plan, Shards, Stream, audit, generation, molecules, unreliable
from hero_flwr.streams.class_counts import data_warnings


def site_stream(config: Config, dataset: Dataset, scenario: str, client: int) -> tuple[ClientStream, OwnData]:
    """All of `dataset` as the shards of one client, and what the server is told about it."""
    renamed = grouped = site_labels(config, dataset)
    count = len(dataset.y)
    is_test = np.arange(count) >= dataset.train
    if dataset.inputs.multilabel:  # a site sees no other's scaffolds, so it groups its own
        molecules.check(config.stream, scenario := molecules.own_scenario(dataset, scenario))
        stand_in = molecules.pseudo_label(renamed, config.stream)
        grouped, is_test = stand_in.dataset, stand_in.is_test
    facts = OwnData(
        labels=list(renamed.class_names),
        domains=list(grouped.domain_names),
        features=files.digest(list(dataset.feature_names)),
        scenario=config.stream.scenario or scenario,
        warnings=len(data_warnings(dataset)),
        scaling=files.digest(
            [np.asarray(part, float).tolist() for part in (dataset.mean, dataset.std, dataset.offsets)]
        ),
    )
    settings, plan = _plan(config, facts)
    task = generation.task_of_samples(plan, grouped)
    shards = generation.split_shards(
        np.full(count, client), task, is_test, (plan.clients, len(plan.tasks)), settings, config.seed, dataset.groups
    )
    shards = generation.under_options(shards, plan, renamed.y, settings, config.seed)
    return ClientStream(renamed, plan, shards, client), facts


def server_stream(job: Job, sites: Sequence[Description]) -> Stream:
    """The plan, with empty shards. Class counts stay at the sites, so the skew is not known."""
    assert sites[0].own_data
    settings, plan = _plan(job.config, sites[0].own_data)
    empty = Shards(np.zeros(0, np.int64), np.zeros((plan.clients, len(plan.tasks)), np.int64))
    psi_pair, psi_ref = audit.order_mismatch(plan.orders)
    checks = {"h_stat": None, "psi_pair": psi_pair, "psi_ref": psi_ref, "repairs": 0}
    checks |= audit.unevenness(plan) if settings.uneven else {}
    checks |= unreliable.audit_of_presence(plan)
    fingerprint = files.digest([site.fingerprint for site in sites])
    shards, metric = {"train": empty, "test": empty}, sites[0].inputs.metric
    return Stream(job.config.seed, job.config.dataset, settings, fingerprint, plan, shards, checks, metric=metric)


def record_warnings(job: Job, sites: Sequence[Description]) -> list[str]:
    """Keep in the run's record, before it is sealed, which sites' data draws a warning."""
    found = [
        f"The data of {label(site.client, site.site)} draws a warning, so its scores may mislead. "
        "`hero data` or `hero deploy check` shows it at that site."
        for site in sites
        if site.own_data and site.own_data.warnings
    ]
    if len({site.own_data.scaling for site in sites if site.own_data}) > 1:
        fix = "Give them one reader and type of data" if job.config.sites.scaling else "Set sites.scaling=agreed"
        fix = "Start without --from, so that they agree" if job.origin else fix
        found.append(
            "Each site scales its samples in its own way, which erases real differences between sites and can cost "
            f"a shared model much of its accuracy. {fix}."
        )
    return job.record_warnings(found)


def _plan(config: Config, facts: OwnData) -> tuple[StreamSettings, Plan]:
    settings = generation.resolve_tasks(config.stream, len(facts.labels), len(facts.domains), facts.scenario)
    return settings, generation.make_plan(settings, facts.labels, facts.domains, config.seed)


def site_labels(config: Config, dataset: Dataset) -> Dataset:
    """The dataset with its classes and domains numbered as in `sites.labels` and `sites.domains`, if given."""
    if labels := config.sites.labels:
        positions = _positions("labels", dataset.class_names, labels)
        if dataset.inputs.multilabel:  # an assay that the site lacks is missing for all its molecules
            y = np.full((len(dataset.y), len(labels)), graphs.MISSING, np.int8)
            y[:, positions] = dataset.y
        else:
            y = positions[dataset.y]
        dataset = dataclasses.replace(dataset, y=y, class_names=labels)
    if (names := config.sites.domains) and dataset.domains is not None:
        domains = _positions("domains", dataset.domain_names, names)[dataset.domains]
        dataset = dataclasses.replace(dataset, domains=domains, domain_names=names)
    return dataset


def _positions(what: str, names: Sequence[str], agreed: list[str]) -> np.ndarray:
    if unknown := [name for name in names if name not in agreed]:
        raise InputError(f"The data has the {what} {listing(unknown)}, which sites.{what} lacks. Rename or add them.")
    return np.array([agreed.index(name) for name in names])
