"""Impossible combinations of method, models and sites, refused before round 1."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hero_flwr import files, lookup
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import Description, label
from hero_flwr.engine.server import coding, privacy, robustness, secure_sum_checks
from hero_flwr.engine.server.replay_needs import check_replay
from hero_flwr.errors import InputError, listing
from hero_flwr.methods import Method, methods
from hero_flwr.models import assign, build
from hero_flwr.models.frozen import backbone_facts
from hero_flwr.models.state import layout

_NEEDS: Mapping[str, tuple[str, Callable[[Description], Any]]] = {
    "same_model": ("every client to have the same model", lambda site: (site.model.shapes, site.model.backbone)),
    "same_head": ("every client to have the same head", lambda site: site.model.head),
    "same_features": ("one feature width (model.feature_dim)", lambda site: site.model.width),
    "batch_norm": ("models with BatchNorm", lambda site: site.model.batch_norm),
    "images": ("image data", lambda site: site.inputs.modality == "image"),
    "graphs": ("graph data", lambda site: site.inputs.is_graph),
    "frozen_vit": (
        "a frozen pretrained ViT, such as frozen-dinov2-small",
        lambda site: bool(site.model.backbone) and not site.model.no_frozen_vit,
    ),
}


def check(job: Job, sites: Sequence[Description]) -> None:
    _check_method_version(job, sites)
    _check_data(job, sites)
    _check_graphs(job, sites)
    _check_backbones(job, sites)
    _check_needs(job, sites)
    if job.config.train.augment and sites[0].inputs.modality != "image":
        raise InputError(f"train.augment crops images, and this is {sites[0].inputs.modality} data. Set it to false.")
    if job.config.train.pretrain_epochs and not job.method.client_class().keeps_model:
        raise InputError(f"{job.method.name} has no private models to pretrain. Set train.pretrain_epochs=0.")
    check_replay(job.method, job.config.train, sites[0].inputs)
    coding.check(job.config)
    for condition in (privacy, secure_sum_checks, robustness):
        condition.check(job, sites)
    if job.method.check:
        job.method.check(job.config, job.settings)


def check_initial_weights(job: Job, sites: Sequence[Description]) -> None:
    """A site's own weights would be overwritten by the first message, unless the server starts from the same file."""
    named = [site for site in sites if site.weights]
    if not named or (job.method.client_class().keeps_model and job.method.scored != "global"):
        return
    start = files.read(job.folder / "run.json").get("code", {}).get("inputs", {}).get("model.weights.0")
    for site in (site for site in named if site.weights != start):
        raise InputError(
            f"{label(site.client, site.site)} names model.weights in its site.yaml, but {job.method.name} starts "
            "all sites from the server's model and would overwrite them. Remove that line, or give the server the "
            "same file as model.weights.0."
        )


def _check_method_version(job: Job, sites: Sequence[Description]) -> None:
    for site in sites:
        if site.method_version != job.method.version:
            raise InputError(
                f"{label(site.client, site.site)} has version {site.method_version} of the method {job.method.name}, "
                f"and the server has {job.method.version}. Install the same version on both."
            )


def _check_data(job: Job, sites: Sequence[Description]) -> None:
    """Sites must agree on what samples and labels mean. The commonest answer is taken as the right one."""
    aspects: list[tuple[str, Callable[[Any], Any], str]] = [
        ("labels", lambda s: s.own_data.labels, "Rename its classes, or list all of them as sites.labels"),
        ("domains", lambda s: s.own_data.domains, "Rename its domains, or list all of them as sites.domains"),
        (
            "features",
            lambda s: s.own_data.features,
            "Give it the same columns or vocabulary as the others, or list dataset.features and dataset.categories. "
            "For a table of texts, set dataset.hashed=true at every site",
        ),
        ("default scenario", lambda s: s.own_data.scenario, "Set stream.scenario"),
    ]
    for site in sites:
        if job.own_data != (site.own_data is not None):
            raise InputError(f"{label(site.client, site.site)} and the server differ on who owns the data.")
    for what, read, fix in [
        *(aspects if job.own_data else []),
        ("inputs", lambda s: s.inputs, "Check its dataset settings"),
    ]:
        usual = Counter(repr(read(site)) for site in sites).most_common(1)[0][0]
        odd = [site for site in sites if repr(read(site)) != usual]
        if odd:
            raise InputError(
                f"{label(odd[0].client, odd[0].site)} has the {what} {repr(read(odd[0]))[:500]}, "
                f"but other sites have {usual[:500]}. {fix}."
            )


def _check_backbones(job: Job, sites: Sequence[Description]) -> None:
    """One name means one checkpoint, and a method that shares a model needs one whatever the names."""
    first: dict[str, Description] = {}
    for site in (site for site in sites if site.model.backbone):
        other = first.setdefault("" if "same_model" in job.method.needs else site.model.name, site)
        if site.model.backbone != other.model.backbone:
            one, two = (
                f"{label(s.client, s.site)} has {s.model.checkpoint} ({s.model.backbone})" for s in (other, site)
            )
            raise InputError(f"The frozen backbones differ: {one}, and {two}. Give both the same files and size.")


def _holds(need: str, sites: Sequence[Description]) -> bool:
    values = {_NEEDS[need][1](site) for site in sites}
    return len(values) == 1 if need.startswith("same_") else values == {True}


def _takes(method: Method, sites: Sequence[Description]) -> bool:
    if sites[0].inputs.label_matrix:
        return method.multilabel or "molecule" in method.graphs
    return not sites[0].inputs.is_graph or sites[0].inputs.modality in method.graphs


def _fitting(sites: Sequence[Description]) -> list[str]:
    fitting = (m for m in methods().values() if _takes(m, sites) and all(_holds(need, sites) for need in m.needs))
    return [method.name + " (approximation)" * (method.fidelity == "approximation") for method in fitting]


def _check_graphs(job: Job, sites: Sequence[Description]) -> None:
    if not _takes(job.method, sites):
        inputs = sites[0].inputs
        if inputs.label_matrix:
            own = " If yours needs none, declare Method(multilabel=True)." * (job.method.name not in methods())
            raise InputError(
                f"{job.method.name} needs one class for each sample, and this data is multi-label. "
                f"Use a method that would work: {', '.join(_fitting(sites))}.{own}"
            )
        why = "have a label for each assay, not one class" if inputs.multilabel else "come as a graph, not as a tensor"
        own = f' If yours can, declare Method(graphs=["{inputs.modality}"]).' * (job.method.name not in methods())
        raise InputError(
            f"{job.method.name} does not work on {inputs.modality} data, whose samples {why}. "
            f"Use a method that would work: {', '.join(_fitting(sites))}.{own}"
        )


def _check_needs(job: Job, sites: Sequence[Description]) -> None:
    for need in job.method.needs:
        if not _holds(need, sites):
            holders = defaultdict(list)
            for site in sites:
                holders[site.model.name].append(f"{site.client} ({site.site})" if site.site else site.client)
            models = "; ".join(f"{name} on clients {listing(clients, 5)}" for name, clients in holders.items())
            if need in ("same_model", "same_head") and any(site.model.frozen for site in sites):
                models += ". Frozen parameters must have the same values too, unless you set model.send_frozen=true"
            raise InputError(
                f"{job.method.name} needs {_NEEDS[need][0]}, but this run has {sites[0].inputs.modality} data and "
                f"{models}. Change model.name, or use a method that would work: {', '.join(_fitting(sites))}."
            )
    if "same_model" in job.method.needs and any(site.site for site in sites):
        spec = job.in_form(assign(job.config.model, len(sites)).of(0))
        model = build(spec, sites[0].inputs, job.config.seed)
        shapes = files.digest(layout(model))
        if (shapes, backbone_facts(model).get("backbone", "")) != (sites[0].model.shapes, sites[0].model.backbone):
            raise InputError(
                f"The sites have the model {sites[0].model.checkpoint or sites[0].model.name}, but the server would "
                f"start from {backbone_facts(model).get('checkpoint') or lookup.portable(spec.name)}. "
                "Set model.name to the sites' model."
                + " If only its frozen parameters differ, set model.send_frozen=true."
                * bool(sites[0].model.frozen)
            )
