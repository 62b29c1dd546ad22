"""Everything that a site measures in an evaluation. None of it changes the client's state."""

import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr import lookup, seeds
from hero_flwr.carriers import CarrierError, Parcel, Weights
from hero_flwr.clients.base import Client
from hero_flwr.engine.client.assay_scores import AssayScores, scores_official_split
from hero_flwr.engine.client.state import ClientState
from hero_flwr.engine.common.protocol import GLOBAL_MODEL, MAX_CELLS, TRAIN, Request
from hero_flwr.errors import InputError, RunError
from hero_flwr.models import build
from hero_flwr.training import class_scores
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import all_scores, best_classes
from hero_flwr.training.losses import Columns

if TYPE_CHECKING:
    from hero_flwr.engine.client.site import Site

SCORED = "scored/"
"""What the names of state entries start with that only the evaluation needs."""
_LOCAL = f"{SCORED}local"


def keep_local_model(site: "Site", request: Request, client: Client[Any]) -> None:
    """A client of a global method forgets the model that it has trained, unless that is to be scored."""
    is_wanted = "local" in site.job.config.eval.models and site.job.method.scored == "global"
    if is_wanted and request.exchange == TRAIN and client.examples:
        client.state[_LOCAL] = Weights.of(client.model)


def sends_class_counts(site: "Site") -> bool:
    """A site with its own data sends them only if the run names a metric that needs them, and the site agrees."""
    settings = site.job.config.eval
    return not site.stream.dataset.inputs.multilabel and (not site.job.own_data or settings.names_class_metrics)


def require_fitting_metrics(site: "Site") -> None:
    """Before round 1. The user's functions are tried on the site's own labels, with random probabilities."""
    settings, inputs = site.job.config.eval, site.stream.dataset.inputs
    if inputs.multilabel and (settings.names_class_metrics or settings.task_aware or settings.future):
        raise InputError(
            "This data is multi-label, and eval.task_aware, eval.future, balanced_accuracy, macro_f1 and auroc need "
            "one class for each sample. Unset them."
        ).shareable()
    if "auroc" in settings.metrics and inputs.classes != 2:
        raise InputError(
            f"auroc is for two classes, and this data has {inputs.classes}. Take it out of eval.metrics."
        ).shareable()
    if site.job.own_data and settings.names_class_metrics and not site.allow.class_counts:
        raise InputError(
            "eval.metrics names a score that rests on counts by class, and the site does not let those out. "
            "Its operator can set allow.class_counts: true in its site.yaml."
        ).shareable()
    for split in _own_splits(site) if settings.own_metrics else ():
        shards, tasks = site.stream.shards[split], site.stream.plan.met(site.client)
        labels = site.stream.dataset.y[np.concatenate([shards.of(site.client, task) for task in tasks])]
        draws = seeds.generator(0, "trial").random((len(labels), inputs.classes))
        probabilities = draws if inputs.multilabel else draws / draws.sum(1, keepdims=True)
        for reference in settings.own_metrics.values():
            with warnings.catch_warnings(action="ignore"):
                _own_metric(reference, labels, probabilities, InputError)


def _own_splits(site: "Site") -> list[str]:
    return [split for split in ("test", "validation") if split in site.stream.shards]


def _own_metric(reference: str, labels: np.ndarray, probabilities: np.ndarray, kind: type[Exception]) -> float | None:
    function = lookup.load(reference)
    if not callable(function):
        raise InputError(f"eval.metrics holds {reference}, which is no function. Name one, as file.py:function.")
    try:
        return class_scores.own_metric(function, labels, probabilities) if len(labels) else None
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise kind(
            f"The metric {lookup.portable(reference)} fails on labels of the shape {list(labels.shape)}: "
            f"{cause.rstrip('.')}. It gets the labels, and then a row of probabilities for each sample, or the "
            "predicted classes if its second parameter is named y_pred. It may return NaN where it is not defined."
        ) from None


@dataclass
class Scoring:
    """One evaluation. Each predictor comes from a client of its own, whose state is never saved."""

    site: "Site"
    request: Request
    version: int
    assays: AssayScores
    scores: list[Any] = field(default_factory=list)
    measures: list[Any] = field(default_factory=list)
    counts: list[Any] = field(default_factory=list)
    """These three are the fields of `Answer`."""

    def run(self, carriers: Parcel, global_model: Weights | None) -> None:
        site, settings = self.site, self.site.job.config.eval
        with self._client() as client:
            predictor = client.model if self.request.private_model else client.predictor(carriers)
            for split in [*_own_splits(site), *["global"] * settings.global_test]:
                self._score(client, predictor, split)
            if scores_official_split(site.job, site.stream, self.request):
                self.assays.add("official", None, predictor, site.as_shard(site.stream.official()))
            if self.request.private_model:
                return
            if settings.task_aware:
                self._with_task_known(client, predictor, carriers)
            if settings.future and self.request.end_task:
                self._next_task(client, predictor)
        for model in settings.models:
            self._other_model(model, carriers, global_model)

    @contextmanager
    def _client(self) -> Iterator[Client[Any]]:
        state = ClientState(self.site.state_folder, self.version, self.site.cache)
        with self.site.method_client(self.request, state) as client:
            yield client

    def _shards(self, split: str) -> Iterator[tuple[int, Shard]]:
        site, stage = self.site, self.request.stage
        return ((task, site.shard(split, task, stage)) for task in site.stream.plan.met(site.client, stage))

    @property
    def _method_model(self) -> str:
        return "global" if self.site.job.method.scored == "global" else "local"

    def _score(self, client: Client[Any], predictor: nn.Module, split: str) -> None:
        plan, inputs = self.site.stream.plan, client.inputs
        seen = Columns(client.seen_classes, inputs.classes, client.device)
        is_detailed = self.request.round == plan.stages * plan.rounds and split != "global"
        needs_scores = is_detailed and bool(self.site.job.config.eval.own_metrics or inputs.classes == 2)
        labels, predicted, kept = [], [], []
        for task, shard in self._shards(split):
            scores = all_scores(predictor, shard, inputs.classes) if needs_scores else None
            if inputs.multilabel:
                self.assays.add(split, task, predictor, shard)
            else:
                best = best_classes(predictor, shard, seen) if scores is None else _best(scores, seen)
                self.scores.append((split, task, int((best == shard.y).sum()), len(shard)))
                predicted.append(best)
            labels.append(shard.y)
            if scores is not None:
                kept.append(scores if inputs.multilabel else scores.masked_fill(~seen.mask, -torch.inf))
        if is_detailed:
            self._details(split, torch.cat(labels).cpu().numpy(), predicted, kept)

    def _details(self, split: str, labels: np.ndarray, predicted: list[Tensor], kept: list[Tensor]) -> None:
        scores = torch.cat(kept).double().cpu() if kept else torch.zeros(0, 0)
        if sends_class_counts(self.site):
            tables = {"predicted": torch.cat(predicted).cpu().numpy()}
            tables |= {"bin": class_scores.margin_bins(scores.numpy())} if scores.shape[1] == 2 else {}
            rows = [(split, kind, *cell) for kind, by in tables.items() for cell in class_scores.cells(labels, by)]
            self.counts += rows if len(rows) <= MAX_CELLS else []
        for name, reference in self.site.job.config.eval.own_metrics.items():
            finite = scores.nan_to_num(posinf=1e300, neginf=-1e300)
            probabilities = finite.softmax(1) if labels.ndim == 1 else finite.sigmoid()
            value = _own_metric(reference, labels, probabilities.numpy(), RunError)
            self.measures.append((split, self._method_model, name, None, value, len(labels)))

    def _accuracy(self, client: Client[Any], predictor: nn.Module, shard: Shard, classes: Any) -> float | None:
        best = best_classes(predictor, shard, Columns(sorted(classes), client.inputs.classes, client.device))
        return 100 * int((best == shard.y).sum()) / len(shard) if len(shard) else None

    def _with_task_known(self, client: Client[Any], predictor: nn.Module, carriers: Parcel) -> None:
        tasks = self.site.stream.plan.tasks
        for split in _own_splits(self.site):
            for position, (task, shard) in enumerate(self._shards(split)):
                own = client.task_predictor(carriers, position)
                score = self._accuracy(client, predictor if own is None else own, shard, tasks[task].classes)
                self.measures.append((split, self._method_model, "task_aware", task, score, len(shard)))

    def _next_task(self, client: Client[Any], predictor: nn.Module) -> None:
        """Among that task's classes alone, beside the untrained model. A predictor may have no score for them."""
        site, stage = self.site, self.request.stage + 1
        for task in site.stream.plan.orders[site.client][stage : stage + 1]:
            classes = list(site.stream.plan.tasks[task].classes)
            untrained = build(site.model, client.inputs, site.job.config.seed)
            for split in _own_splits(site):
                shard = site.shard(split, task, stage)
                scores = all_scores(predictor, shard, client.inputs.classes)[:, classes]
                can_score = bool((scores > torch.finfo(torch.float32).min).any())
                for model, network in ((self._method_model, predictor), ("untrained", untrained)):
                    score = self._accuracy(client, network, shard, classes) if can_score else None
                    self.measures.append((split, model, "future", task, score, len(shard)))

    def _other_model(self, model: str, carriers: Parcel, global_model: Weights | None) -> None:
        """The model that the method itself predicts with is in scores.csv already."""
        make: Callable[..., nn.Module | None] = _local_model if model == "local" else _global_model
        if model == self._method_model:
            return
        with self._client() as client:
            if (predictor := make(client, carriers, global_model)) is None:
                return
            for split in _own_splits(self.site):
                for task, shard in self._shards(split):
                    if client.inputs.multilabel:
                        (assays := AssayScores()).add(split, task, predictor, shard)
                        score = assays.rows[0][2]
                    else:
                        score = self._accuracy(client, predictor, shard, client.seen_classes)
                    self.measures.append((split, model, client.inputs.metric, task, score, len(shard)))


def _best(scores: Tensor, seen: Columns) -> Tensor:
    return seen.index[seen.of(scores).argmax(1)]


def _fits(weights: Any, like: Weights) -> bool:
    with suppress(CarrierError):
        weights.check_like(like)
        return True
    return False


def _local_model(client: Client[Any], carriers: Parcel, _: Weights | None) -> nn.Module | None:
    """The method's predictor, with the model that the client last trained in the global one's place."""
    state: MutableMapping[str, Any] = client.state
    names = [name for name, carrier in carriers.items() if _LOCAL in state and _fits(carrier, state[_LOCAL])]
    return client.predictor(Parcel(carriers | {names[0]: state[_LOCAL]})) if names else None


def _global_model(client: Client[Any], _: Parcel, weights: Weights | None) -> nn.Module | None:
    if weights is None or not _fits(weights, Weights.of(client.model)):
        return None
    weights.load_into(client.model)
    return client.model


def split_off_global_model(carriers: Parcel) -> Weights | None:
    """It travels beside the method's carriers, and is not for the method's eyes."""
    weights: Weights | None = carriers.pop(GLOBAL_MODEL, None)
    return weights
