"""One client's data, model and state: where a method's client is built, and where it is scored."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup, seeds
from hero_flwr.carriers import Parcel, parcels
from hero_flwr.clients.base import Client, ClientContext
from hero_flwr.engine.client.assay_scores import AssayScores, scores_local_model, scores_official_split
from hero_flwr.engine.client.cache import Cache
from hero_flwr.engine.client.earlier_state import earlier_state
from hero_flwr.engine.client.state import ClientState, prune, state_folder
from hero_flwr.engine.common.job import Job, versions
from hero_flwr.engine.common.new_classes import plan_after
from hero_flwr.engine.common.protocol import EVAL, INHERIT, Answer, Description, ModelFacts, OwnData, Request, site_mark
from hero_flwr.errors import InputError, RunError
from hero_flwr.models import ModelSpec, assign
from hero_flwr.models.state import frozen_parameters
from hero_flwr.streams import ClientStream, RawShard
from hero_flwr.training.data import Normalize, Shard
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.graph_data import GraphShard
from hero_flwr.training.losses import Columns
from hero_flwr.training.runtime import choose_device, reproducible

_model_facts: dict[Any, ModelFacts] = {}


@dataclass(frozen=True)
class Site:
    job: Job
    stream: ClientStream
    state_root: Path
    name: str = ""
    own_model: ModelSpec | None = None
    own_data: OwnData | None = None
    own_code: str = ""
    cache: Cache = field(default_factory=Cache, compare=False)
    """Holds state and shards between messages. The method's client is built anew for each, so nothing hides in it."""
    durable: bool = True
    """False where the server syncs the state's files itself, while the next clients train."""
    own_weights: str = ""
    """A digest of the initial weights that the site's own file names."""

    @property
    def client(self) -> int:
        return self.stream.client

    @cached_property
    def model(self) -> ModelSpec:
        spec = self.own_model or assign(self.job.config.model, self.stream.plan.clients).of(self.client)
        return self.job.in_form(spec)

    @cached_property
    def normalize(self) -> Normalize:
        return Normalize(self.stream.dataset)

    @cached_property
    def fingerprint(self) -> str:
        """Of the samples, and of their scaling where that does not follow from them."""
        own = self.stream.dataset.fingerprint
        return files.digest([own, self.own_data.scaling]) if self.own_data and self.job.config.sites.scaling else own

    @property
    def mark(self) -> str:
        return site_mark(self.fingerprint, lookup.portable(self.model.name), self.own_code)

    @property
    def state_folder(self) -> Path:
        return state_folder(self.state_root, self.job.id, self.client)

    def describe(self) -> Description:
        key = (self.job.id, self.job.method.name, self.model, self.stream.dataset.inputs)
        if key not in _model_facts:  # thousands of clients share a few architectures
            request = Request(exchange="describe")
            with self.method_client(request, ClientState(self.state_folder, 0)) as client:
                facts = client.describe() | self._form_facts(client)
            shapes = facts.pop("shapes")
            head = {name: shape for name, shape in shapes.items() if name.startswith("head.")}
            name = lookup.portable(self.model.name)
            _model_facts[key] = ModelFacts(name=name, shapes=files.digest(shapes), head=files.digest(head), **facts)
        return Description(
            client=self.client,
            site=self.name,
            versions=versions(),
            method_version=self.job.method.version,
            fingerprint=self.fingerprint,
            inputs=self.stream.dataset.inputs,
            model=_model_facts[key],
            samples=int(self.stream.shards["train"].sizes[self.client].sum()),
            own_data=self.own_data,
            code=self.own_code,
            weights=self.own_weights,
        )

    def _form_facts(self, client: Client[Any]) -> dict[str, Any]:
        auxiliary = self.job.config.model.auxiliary
        models = [client.model, *([client.new_auxiliary_model()] if lookup.is_reference(auxiliary or "") else [])]
        frozen = sum(parameter.numel() for parameter in set(frozen_parameters(client.model).values()))
        return {"frozen": frozen, "form_matters": any(getattr(model, "form_matters", False) for model in models)}

    def answer(self, request: Request, carriers: Parcel) -> tuple[Answer, Parcel]:
        """The same request always gives the same answer, since it names the state that it starts from."""
        if request.site != self.mark:
            raise RunError("its data or its model has changed since the run began. Restore them").shareable()
        state = ClientState(self.state_folder, request.load, self.cache)
        if request.exchange == INHERIT and request.save is not None:
            state.update(earlier_state(self.job, self.stream, self.state_root, request.whole_state))
            return Answer(state=state.save(request.save, self.durable)), Parcel()
        carriers.update({name: state[f"cached/{name}"] for name in request.recall})
        state.update({f"cached/{name}": carriers[name] for name in request.store})
        version, examples, metrics, reply, assays = request.load, 0, {}, Parcel(), AssayScores()
        if request.save is not None:
            with self.method_client(request, state, "end" if request.end_task else "") as client:
                if request.begin_task:
                    client.begin_task()
                if request.end_task:
                    client.end_task(carriers)
                    metrics = client.metrics
                elif request.exchange != EVAL:
                    arrays, layout = parcels.to_list(carriers)
                    arrays, examples, metrics = client.fit(arrays, {"exchange": request.exchange, "carriers": layout})
                    reply = parcels.from_list(arrays, metrics.pop("carriers"))
                client.save_kept()
                if examples and scores_local_model(self.job, self.stream, request):
                    assays.add(
                        "local", client.task, client.model, self._shard(self.stream.samples("test", client.task))
                    )
            version = state.save(request.save, self.durable)
            prune(self.state_folder, {request.keep, request.load, version}, below=request.save)
        scores = self._score(request, version, carriers, assays) if request.exchange == EVAL else []
        if request.end_task and assays.rows:
            metrics = metrics | {"skipped_assays": assays.skipped}
        return Answer(state=version, examples=examples, metrics=metrics, scores=scores, precisions=assays.rows), reply

    @contextmanager
    def method_client(
        self, request: Request, state: MutableMapping[str, Any], purpose: str = ""
    ) -> Iterator[Client[Any]]:
        """The method's client, under the seeds of this request."""
        if request.backbone and request.backbone != (model := self.describe().model).backbone:
            raise InputError(
                f"its frozen backbone, {model.checkpoint}, is not the run's. Restore the run's checkpoint."
            ).shareable()
        config, plan, task = self.job.config, self.stream.plan, self.stream.plan.orders[self.client][request.stage]
        seed = seeds.derive(
            config.seed, "client", self.client, request.round, request.exchange, request.repeat, purpose
        )
        context = ClientContext(
            config=config,
            settings=self.job.settings,
            inputs=self.stream.dataset.inputs,
            client=self.client,
            model=self.model,
            auxiliary=self.job.in_form(assign(config.model, plan.clients).auxiliary),
            device=choose_device(config.engine),
            state=state,
            stage=request.stage,
            round=request.round,
            task=task,
            task_classes=plan.tasks[task].classes,
            seen_classes=self.seen_classes(request.stage),
            seed=seed,
            load_shard=lambda: self.shard("train", task, None),
            stayed=request.stage - plan.position(self.client, request.stage),
        )
        with reproducible(seed, config.engine):
            yield self.job.method.client_class()(context)

    def seen_classes(self, stage: int) -> list[int]:
        return plan_after(self.job.origin, self.stream.plan).seen_classes(self.client, stage)

    def shard(self, split: str, task: int, stage: int | None) -> Shard:
        """A copy that its taker may change. A graph's shard is not kept, since it depends on the stage."""
        key = (None if split == "global" else self.client, split, task)
        if (held := self.cache.get(key)) is None:
            shard = self._shard(self.stream.samples(split, task, stage))
            held = (shard.x, shard.y)
            if type(shard) is not Shard or not self.cache.put(key, held, shard.x.nbytes + shard.y.nbytes):
                return shard
        x, y = held
        return Shard(x.clone(), y.clone(), self.normalize.to(x.device))

    def _shard(self, samples: RawShard) -> Shard:
        device = choose_device(self.job.config.engine)
        if samples.graph:
            return GraphShard.of_graph(samples.x, samples.y, samples.graph, self.normalize, device)
        return Shard.of(samples.x, samples.y, self.normalize, device)

    def _score(self, request: Request, version: int, carriers: Parcel, assays: AssayScores) -> list[Any]:
        """The predictor comes from a client of its own, whose state is never saved. APs go to `assays`."""
        splits = [split for split in ("test", "validation") if split in self.stream.shards]
        splits += ["global"] if self.job.config.eval.global_test else []
        scores = []
        with self.method_client(request, ClientState(self.state_folder, version, self.cache)) as client:
            predictor = client.model if request.private_model else client.predictor(carriers)
            seen = Columns(client.seen_classes, client.inputs.classes, client.device)
            for split in splits:
                for task in self.stream.plan.met(self.client, request.stage):
                    shard = self.shard(split, task, request.stage)
                    if client.inputs.multilabel:
                        assays.add(split, task, predictor, shard)
                    else:
                        scores.append((split, task, count_correct(predictor, shard, seen), len(shard)))
            if scores_official_split(self.job, self.stream, request):
                assays.add("official", None, predictor, self._shard(self.stream.official()))
        return scores
