"""One client of a stream under Flower's own contract: a list of arrays in, and a list of arrays out."""

import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord, Context
from flwr.client import NumPyClient

from hero_flwr import trees
from hero_flwr.carriers import Arrays, CarrierError, Parcel, Weights
from hero_flwr.clients.families.instructed import Instructed
from hero_flwr.config.transfer import CONDITIONS
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import EVAL, TRAIN, Request
from hero_flwr.engine.experiment import method_settings
from hero_flwr.engine.server import compatibility, rounds
from hero_flwr.errors import HeroWarning, InputError, listing
from hero_flwr.flower_api.setup import Setup
from hero_flwr.methods import method_for
from hero_flwr.methods.families.instructions import instructions, round_in
from hero_flwr.streams import ClientStream
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.losses import Columns

RECORD = "hero_flwr"
"""The name of what the client keeps in a Flower context."""


@trees.storable
@dataclass
class _Progress:
    round: int = 0
    """The last one in which it trained."""
    ended: int = 0
    """How many stages it has closed."""
    begun: int = -1
    state: dict[str, Any] = field(default_factory=dict)


class WeightsClient(NumPyClient):
    """The round decides the stage, and so the task. Past the stream's last round, the client stays on its last."""

    def __init__(self, setup: Setup, client: int, context: Context | None) -> None:
        self._setup, self._context, self._saved = setup, context, b""
        experiment = setup.experiment
        assert experiment.dataset and experiment.stream
        config, self._plan = experiment.config, experiment.stream.plan
        if not isinstance(client, int | np.integer) or not 0 <= client < self._plan.clients:
            raise InputError(
                f"client={client!r} is none of the stream's, which count from 0 to {self._plan.clients - 1}."
            )
        with setup.pinned():
            method = method_for(config.method.name)
            job = Job(Path(), setup.token, False, config, method, method_settings(method, config))
        view = ClientStream(experiment.dataset, self._plan, experiment.stream.shards, int(client))
        self._site = Site(job, view, Path())

    @property
    def array_names(self) -> list[str]:
        return list(self._form.arrays)

    def initial_arrays(self) -> list[np.ndarray]:
        with self._setup.pinned(), self._site.method_client(Request(exchange=TRAIN), {}) as client:
            return list(Weights.of(client.model).arrays.values())

    def get_parameters(self, config: dict[str, Any]) -> list[np.ndarray]:
        """The first weights, in the order of the model's `state_dict`."""
        return [array.copy() for array in self._form.arrays.values()]

    def fit(
        self, parameters: Sequence[np.ndarray], config: dict[str, Any]
    ) -> tuple[list[np.ndarray], int, dict[str, Any]]:
        weights, asked = self._weights(parameters), instructions(config, "The strategy")
        with self._progress(keep=True) as progress:
            number, repeat = self._round(progress, config, weights)
            stage = self._stage(number)
            self._close_stages(progress, stage, weights)
            request = Request(exchange=TRAIN, stage=stage, round=number, repeat=repeat)
            with self._client(progress, request, instructed=bool(asked)) as client:
                client.receive(Parcel(weights=weights, **({"instructions": Arrays.of(**asked)} if asked else {})))
                client.train()
                sent = client.send()
            progress.round = number
        if sent.keys() != {"weights"}:
            raise self._refusal(f"its clients send {listing(list(sent)) or 'nothing'}")
        sent["weights"].check()
        metrics: dict[str, Any] = {"train_loss": client.metrics.get("loss", 0.0)}
        metrics |= {"norm_bit": int(client.metrics["norm_bit"])} if "clipping_norm" in asked else {}
        return list(sent["weights"].arrays.values()), client.examples, metrics

    def evaluate(self, parameters: Sequence[np.ndarray], config: dict[str, Any]) -> tuple[float, int, dict[str, Any]]:
        """The cross-entropy and the accuracy, in percent, on the test samples of the tasks that it has met."""
        weights, site = self._weights(parameters), self._site
        with self._progress(keep=False) as progress:
            told = round_in(config)
            number = progress.round if told is None else told
            stage = self._stage(number)
            self._close_stages(progress, stage + (number >= (stage + 1) * self._plan.rounds), weights)
            with site.method_client(Request(exchange=EVAL, stage=stage, round=number), progress.state) as client:
                predictor = client.predictor(Parcel(weights=weights))
                seen = Columns(client.seen_classes, client.inputs.classes, client.device)
                shards = [site.shard("test", task, stage) for task in self._plan.met(site.client, stage)]
                correct = sum(count_correct(predictor, shard, seen) for shard in shards)
                with torch.no_grad():
                    batches = (batch for shard in shards for batch in shard.in_order())
                    loss = sum(
                        float(seen.cross_entropy(predictor(batch.x), batch.y)) * len(batch.y) for batch in batches
                    )
        count = sum(map(len, shards))
        return loss / max(1, count), count, {"accuracy": 100 * correct / max(1, count)}

    @cached_property
    def _form(self) -> Weights:
        """The first weights. Raises if the method needs anything that Flower's contract cannot carry."""
        site = self._site
        if site.stream.dataset.inputs.multilabel:
            raise InputError("Assays are scored by AP, which is no mean over samples. Use hero_flwr.flower.apps.")
        if on := [name for name in CONDITIONS if name in site.job.config.model_dump()]:
            raise InputError(
                f"{on[0]}.* needs hero_flwr's own messages, and Flower's contract carries plain weights. Unset it, "
                "or use hero_flwr.flower.apps or hero_flwr.flower.strategy."
            )
        if self._plan.presence:
            raise InputError(
                "stream.join_late and stream.leave_early choose who trains, and here Flower's strategy does that. "
                "Unset them, or use hero_flwr.flower.apps or hero_flwr.flower.strategy."
            )
        if site.job.config.train.pretrain_epochs:
            raise self._refusal("train.pretrain_epochs adds an exchange")
        with self._setup.pinned():
            described = [site.describe()] * self._plan.clients
            compatibility.check(site.job, described)
            strategy = rounds.make_strategy(site.job, self._plan, described, None)[0]
            down, up = strategy.configure(site.client), strategy.expected(TRAIN)
            extra = [
                name[3:]
                for name in dir(site.job.method.client_class())
                if name.startswith("on_") and name != "on_pretrain"
            ]
        if down.keys() != {"weights"} or not up.keys() <= {"weights"}:
            carriers = [f"{name} ({type(carrier).__name__})" for name, carrier in {**down, **up}.items()]
            raise self._refusal(f"it exchanges {listing(carriers) or 'nothing'}")
        if extra:
            raise self._refusal(f"it has the further exchange {listing(extra)}")
        assert isinstance(down["weights"], Weights)
        return down["weights"]

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"A Flower strategy cannot drive a client of {self._site.job.method.name}: {reason}, and Flower's contract "
            "carries one model's weights each way. Use hero_flwr.flower.apps or hero_flwr.flower.strategy."
        )

    def _weights(self, parameters: Sequence[np.ndarray]) -> Weights:
        """In the model's own types, since Flower's strategies turn float32 and integers into float64."""
        form = self._form
        try:
            if len(parameters) != len(form.arrays):
                raise CarrierError(f"there are {len(parameters)} arrays, not {len(form.arrays)}")
            pairs = zip(form.arrays.items(), map(np.asarray, parameters), strict=True)
            weights = Weights(
                {k: (new if old.dtype.kind == "f" else np.rint(new)).astype(old.dtype) for (k, old), new in pairs}
            )
            weights.check_like(form)
            weights.check()
        except CarrierError as error:
            raise InputError(f"The arrays do not fit the model: {error}. Start from `get_parameters`.") from None
        return weights

    def _stage(self, number: int) -> int:
        return min(max(0, number - 1) // self._plan.rounds, self._plan.stages - 1)

    def _round(self, progress: _Progress, config: Mapping[str, Any], weights: Weights) -> tuple[int, int]:
        """The round, and a number that varies its draws where a client with no memory cannot tell the round."""
        told, is_new = round_in(config), self._context is None and not self._saved
        if (
            told is None
            and is_new
            and not all(map(np.array_equal, weights.arrays.values(), self._form.arrays.values()))
        ):
            if self._plan.stages > 1:
                _warn("cannot tell the round, and trains on its first task. Send server_round in the config, or")
            return 1, zlib.crc32(b"".join(array.tobytes() for array in weights.arrays.values()))
        if is_new and self._stage(told or 1) and self._site.job.config.train.has_replay:
            _warn("has no memory of earlier rounds. If it is built anew for each message,")
        return progress.round + 1 if told is None else told, 0

    def _close_stages(self, progress: _Progress, stages: int, weights: Weights) -> None:
        """Flower has no message for a stage's end, so that follows when the next message shows it to have passed."""
        for stage in range(progress.ended, stages):
            if self._plan.ends_task(self._site.client, stage):
                request = Request(exchange=EVAL, stage=stage, round=(stage + 1) * self._plan.rounds)
                with self._client(progress, request, purpose="end") as client:
                    client.end_task(Parcel(weights=weights))
            progress.ended = stage + 1

    @contextmanager
    def _client(
        self, progress: _Progress, request: Request, purpose: str = "", instructed: bool = False
    ) -> Iterator[Any]:
        site, position = self._site, self._plan.position(self._site.client, request.stage)
        if instructed and not issubclass(own := site.job.method.client_class(), Instructed):
            mixed = type(own.__name__, (Instructed, own), {"crops_kernels": False})
            site = replace(site, job=replace(site.job, method=replace(site.job.method, client=mixed)))
        with site.method_client(request, progress.state, purpose) as client:
            if progress.begun != position:
                client.begin_task()
            yield client
            client.save_kept()
        progress.begun = position

    @contextmanager
    def _progress(self, keep: bool) -> Iterator[_Progress]:
        records = self._context.state.config_records if self._context else {}
        saved: Any = records[RECORD]["progress"] if RECORD in records else self._saved
        with self._setup.pinned():
            progress = trees.loads(saved, Path("the client's state")) if saved else _Progress()
            yield progress
            if keep:
                self._saved = trees.dumps(progress)
        if keep and self._context:
            self._context.state[RECORD] = ConfigRecord({"progress": self._saved})


def _warn(words: str) -> None:
    warnings.warn(f"This client {words} pass Flower's context to hero_flwr.flower.client.", HeroWarning, stacklevel=1)
