"""One client's data, model and state: where a method's client is built, and where it is scored."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup, seeds
from hero_flwr.carriers import Parcel, parcels
from hero_flwr.clients.base import Client, ClientContext
from hero_flwr.engine.client import attacks, coding, privacy, secure_sum
from hero_flwr.engine.client.assay_scores import AssayScores, scores_local_model
from hero_flwr.engine.client.cache import Cache
from hero_flwr.engine.client.earlier_state import earlier_state
from hero_flwr.engine.client.outgoing import outgoing
from hero_flwr.engine.client.passage import Passage
from hero_flwr.engine.client.scoring import (
    SCORED,
    Scoring,
    keep_local_model,
    require_fitting_metrics,
    split_off_global_model,
)
from hero_flwr.engine.client.site_file import Allow
from hero_flwr.engine.client.state import ClientState, prune, state_folder
from hero_flwr.engine.common.job import Job, versions
from hero_flwr.engine.common.new_classes import plan_after
from hero_flwr.engine.common.protocol import EVAL, INHERIT, Answer, Description, ModelFacts, OwnData, Request, site_mark
from hero_flwr.errors import InputError, RunError
from hero_flwr.models import ModelSpec, assign
from hero_flwr.models.state import frozen_parameters
from hero_flwr.streams import ClientStream, RawShard
from hero_flwr.training import flops
from hero_flwr.training.data import Normalize, Shard
from hero_flwr.training.graph_data import GraphShard
from hero_flwr.training.record_privacy import RecordPrivacy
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
    allow: Allow = field(default_factory=Allow)
    """A deployed site's policy."""
    kit: Path | None = None
    """A deployed site's folder, which holds its count of ε. With it, privacy noise comes from a secret."""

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
        require_fitting_metrics(self)
        privacy.require_possible(self)
        return self._description()

    def _description(self) -> Description:
        key = (self.job.id, self.job.method.name, self.model, self.stream.dataset.inputs)
        if key not in _model_facts:  # thousands of clients share a few architectures
            request = Request(exchange="describe")
            with self.method_client(request, ClientState(self.state_folder, 0)) as client:
                facts = client.describe() | self._form_facts(client)
                privacy.require_fitting_models(self, client)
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
            privacy.inherit(self, state)
            return Answer(state=state.save(request.save, self.durable)), Parcel()
        global_model, passage, assays = (
            split_off_global_model(carriers),
            Passage(self, request, state, carriers),
            AssayScores(),
        )
        version, reply = request.load, Parcel()
        if request.save is not None:
            if request.exchange in secure_sum.HANDLERS:
                reply = secure_sum.HANDLERS[request.exchange](passage)
            else:
                reply = outgoing(self._work(passage, assays), passage)
                self._count_flops(passage, carriers)
            version = state.save(request.save, self.durable)
            prune(self.state_folder, {request.keep, request.load, version}, below=request.save)
            passage.costs |= _stored_bytes(state)
        scoring = Scoring(self, request, version, assays)
        if request.exchange == EVAL:
            scoring.run(self._opened(passage) if request.save is None else passage.received, global_model)
        skipped = {"skipped_assays": assays.skipped} if request.end_task and assays.rows else {}
        return Answer(
            state=version,
            examples=passage.examples,
            metrics=passage.metrics | skipped,
            scores=scoring.scores,
            precisions=assays.rows,
            measures=scoring.measures,
            counts=scoring.counts,
            costs=passage.costs,
        ), reply

    def _opened(self, passage: Passage) -> Parcel:
        """The request's carriers as the method gets them: decoded, and with those that the client has cached."""
        request, state = passage.request, passage.state
        carriers = Parcel(coding.decoded(secure_sum.received(passage.received, passage), passage))
        carriers.update({name: state[f"cached/{name}"] for name in request.recall})
        state.update({f"cached/{name}": carriers[name] for name in request.store})
        passage.received = carriers
        return carriers

    def _work(self, passage: Passage, assays: AssayScores, rehearsal: bool = False) -> Parcel:
        """The method's own part of a message that may change the state."""
        request, carriers, reply = passage.request, self._opened(passage), Parcel()
        privacy.begin(passage, rehearsal)
        purpose = "end" if request.end_task else ""
        with self.method_client(request, passage.state, purpose, passage.record_privacy) as client:
            if request.begin_task:
                client.begin_task()
            if request.end_task:
                client.end_task(carriers)
                passage.metrics = client.metrics
            elif request.exchange != EVAL:
                arrays, layout = parcels.to_list(carriers)
                arrays, examples, metrics = client.fit(arrays, {"exchange": request.exchange, "carriers": layout})
                reply = parcels.from_list(arrays, metrics.pop("carriers"))
                passage.examples, passage.metrics = examples, metrics
            client.save_kept()
            keep_local_model(self, request, client)
            if passage.examples and scores_local_model(self.job, self.stream, request):
                assays.add("local", client.task, client.model, self.as_shard(self.stream.samples("test", client.task)))
        return reply

    def _count_flops(self, passage: Passage, carriers: Parcel) -> None:
        """By doing the work again without the fast paths, on state that is discarded.

        So counting changes no result, and the count depends on no machine and no cache.
        """
        config = self.job.config
        if config.eval.flops or config.network.needs_flops:
            engine = config.engine.model_copy(update={"fast": False, "gpu_fast": False, "cuda_graphs": False})
            plain = replace(self, job=replace(self.job, config=config.model_copy(update={"engine": engine})))
            state = ClientState(self.state_folder, passage.request.load, self.cache)
            with flops.counting() as count:
                plain._work(Passage(plain, passage.request, state, carriers), AssayScores(), rehearsal=True)
            passage.costs["flops"] = count.total

    @contextmanager
    def method_client(
        self,
        request: Request,
        state: MutableMapping[str, Any],
        purpose: str = "",
        record_privacy: RecordPrivacy | None = None,
    ) -> Iterator[Client[Any]]:
        """The method's client, under the seeds of this request."""
        if request.backbone and request.backbone != (model := self._description().model).backbone:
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
            load_shard=lambda: attacks.mislabelled(self, self.shard("train", task, None), task),
            stayed=request.stage - plan.position(self.client, request.stage),
            record_privacy=record_privacy,
        )
        with reproducible(seed, config.engine):
            yield self.job.method.client_class()(context)

    def seen_classes(self, stage: int) -> list[int]:
        return plan_after(self.job.origin, self.stream.plan).seen_classes(self.client, stage)

    def shard(self, split: str, task: int, stage: int | None) -> Shard:
        """A copy that its taker may change. A graph's shard is not kept, since it depends on the stage."""
        key = (None if split == "global" else self.client, split, task)
        if (held := self.cache.get(key)) is None:
            shard = self.as_shard(self.stream.samples(split, task, stage))
            held = (shard.x, shard.y)
            if type(shard) is not Shard or not self.cache.put(key, held, shard.x.nbytes + shard.y.nbytes):
                return shard
        x, y = held
        return Shard(x.clone(), y.clone(), self.normalize.to(x.device))

    def as_shard(self, samples: RawShard) -> Shard:
        device = choose_device(self.job.config.engine)
        if samples.graph:
            return GraphShard.of_graph(samples.x, samples.y, samples.graph, self.normalize, device)
        return Shard.of(samples.x, samples.y, self.normalize, device)


def _stored_bytes(state: ClientState) -> dict[str, float]:
    sizes = {name: size for name, size in state.sizes().items() if not name.startswith(SCORED)}
    costs = {"stored_bytes": sum(sizes.values()), "replay_bytes": sizes.get("memory", 0)}
    return {name: size for name, size in costs.items() if size}
