"""The base of every method's client half: hooks with defaults around the one training loop.

In a round, a client calls `receive` with what the server sent, then `train`, and returns the result of `send`. By
default it minimises the cross-entropy on its shard, which is its training data for the current task, together with its
replay memory. The other half's base is in `strategies/base.py`.
"""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
import torch
from flwr.client import NumPyClient
from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.carriers import Carriers, Parcel, parcels
from hero_flwr.config import Config, Settings
from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError, RunError
from hero_flwr.methods.base import PrivacyBounds
from hero_flwr.models import Model, ModelSpec, build
from hero_flwr.models.frozen import backbone_facts
from hero_flwr.models.state import layout
from hero_flwr.training import loop
from hero_flwr.training.assays import Assays
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.features import mean_features
from hero_flwr.training.herding import herding_order
from hero_flwr.training.losses import Columns
from hero_flwr.training.memory import MemoryContext, ReplayMemory
from hero_flwr.training.optimizers import Optimizer, learning_rate, make_optimizer
from hero_flwr.training.prototypes import ClassMeans
from hero_flwr.training.record_privacy import RecordPrivacy
from hero_flwr.training.vectors import trainable_parameters

S = TypeVar("S", bound=Settings)
M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class ClientContext:
    """All that a client is given: no test data, and no task but the current one."""

    config: Config
    settings: Any
    inputs: Inputs
    client: int
    model: ModelSpec
    auxiliary: ModelSpec
    device: torch.device
    state: MutableMapping[str, Any]
    stage: int
    round: int
    task: int
    task_classes: Sequence[int]
    seen_classes: Sequence[int]
    seed: int
    """Differs for every client, round and exchange."""
    load_shard: Callable[[], Shard]
    stayed: int = 0
    """How many stages so far brought this client no new task."""
    record_privacy: RecordPrivacy | None = None


class Client(NumPyClient, Generic[S]):
    """Built anew for each message. Only `state`, and modules passed to `keep`, reach the next one.

    The global generators of torch and NumPy are seeded for the message.
    """

    keeps_model: ClassVar[bool] = True
    """False if every message brings the whole model, so that there is nothing to save."""
    crops_kernels: ClassVar[bool] = True
    """Whether `descend` may swap a convolution's weight for its live taps (docs/speed.md). That breaks hooks which
    pair parameters with tensors from before training, so a class outside the library must say True itself."""
    captures_steps: ClassVar[bool] = True
    """Whether `loss` and `before_step` may be recorded once and replayed without their Python code (docs/gpu.md).
    A class that overrides either, or that is outside the library, must say True itself."""
    online_memory: ClassVar[bool] = False
    """True if the method fills the replay memory with `memory.observe` and draws from it with `memory.sample`
    (docs/replay.md). The memory is then neither mixed into `training_data` nor filled by `end_task`."""
    own_memory_policy: ClassVar[bool] = False
    """True if the method chooses the memory's samples itself, so that `train.replay_policy` is refused."""
    keeps_replay_budget: ClassVar[bool] = True
    """False if the method's memory may outgrow the client's budget, so that `train.replay_bytes` is refused."""
    privacy_bounds: ClassVar[PrivacyBounds | None] = None
    """The units of [differential privacy](privacy.md#your-own-method) that can bound it. No subclass inherits this."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith("hero_flwr.") and "crops_kernels" not in vars(cls):
            cls.crops_kernels = False
        has_own_step = not cls.__module__.startswith("hero_flwr.") or vars(cls).keys() & {"loss", "before_step"}
        if has_own_step and "captures_steps" not in vars(cls):
            cls.captures_steps = False

    def __init__(self, context: ClientContext) -> None:
        self._context = context
        self._kept: dict[str, nn.Module] = {}
        self.config, self.inputs, self.device = context.config, context.inputs, context.device
        self.settings: S = context.settings
        self.id, self.stage, self.round_number, self.task = (context.client, context.stage, context.round, context.task)
        self.task_classes, self.seen_classes = list(context.task_classes), list(context.seen_classes)
        self.state = context.state
        self._load_shard = cache(context.load_shard)
        train, task_seed = self.config.train, seeds.derive(self.config.seed, "memory", self.id, self.task)
        told = MemoryContext(train, self._load_shard, context.seed, task_seed, self.online_memory)
        self.memory = ReplayMemory(self.state, train.replay, told)
        self.examples = 0
        """The size of the data trained on in this message."""
        self.metrics: dict[str, float] = {}
        """Figures for diagnostics.csv."""

    # Hooks, in the order in which they run.

    def describe(self) -> dict[str, Any]:
        """What the server must know of the model to refuse an impossible combination."""
        return {
            "shapes": layout(self.model),
            "width": self.model.width,
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "batch_norm": bool(loop.batch_norms(self.model)),
            **backbone_facts(self.model),
        }

    def begin_task(self) -> None:
        """Runs on the first contact in a task."""

    def receive(self, carriers: Parcel) -> None:
        """Take in what the strategy's `configure` sent."""

    def train(self) -> None:
        """The round's local training."""
        self.descend(self.training_data(), self.config.train.epochs)

    def trainable(self) -> list[nn.Module]:
        return [self.model]

    def optimizer(self) -> Optimizer:
        parameters = [p for module in self.trainable() for p in trainable_parameters(module)]
        return make_optimizer(parameters, self.config.train, self.lr)

    def loss(self, batch: Batch) -> Tensor:
        return self.columns.cross_entropy(self.model(batch.x), batch.y)

    def before_step(self) -> None:
        """Runs between the backward pass and the step, to clip or change gradients."""

    def send(self) -> Carriers:
        """What goes back to the strategy's `aggregate`."""
        return {}

    def end_task(self, carriers: Parcel) -> None:
        """Runs at the end of the client's last stage on a task, before evaluation, with the evaluation's carriers."""
        if self.memory.budget and not self.online_memory:
            self.memory.add(self.shard, self.exemplars(carriers))

    def exemplars(self, carriers: Parcel) -> np.ndarray:
        """Positions in `shard` that are offered to the replay memory, best first within each class."""
        if self.config.train.replay_policy == "herding":
            return herding_order(cast(Model, self.predictor(carriers)), self.shard, self.memory.budget)
        return self.rng("memory").permutation(len(self.shard))

    def predictor(self, carriers: Parcel) -> nn.Module:
        """A module from inputs to a score for every class. Whatever this changes is discarded."""
        return self.model

    def task_predictor(self, carriers: Parcel, position: int) -> nn.Module | None:
        """For `eval.task_aware`: the module for a task that the client has met, if that is not `predictor`'s.

        `position` is how many tasks the client had finished before that one.
        """
        return None

    def on_pretrain(self, carriers: Parcel) -> Carriers:
        """Train the private model alone before round 1, for `train.pretrain_epochs`."""
        epochs, loss = self.config.train.pretrain_epochs, partial(Client.loss, self)
        optimizer = make_optimizer(self.model.parameters(), self.config.train, self.config.train.lr)
        if private := self._context.record_privacy:
            private.descend([self.model], self.shard, epochs, loss, optimizer)
        else:
            self.metrics["loss"] = loop.descend([self.model], self.batches(self.shard, epochs), loss, optimizer)
        return {}

    # What hooks can use.

    @cached_property
    def model(self) -> Model:
        model = build(self._context.model, self.inputs, self.config.seed).to(self.device)
        return self.keep("model", model) if self.keeps_model else model

    def new_auxiliary_model(self) -> Model:
        return build(self._context.auxiliary, self.inputs, self.config.seed, "auxiliary").to(self.device)

    @cached_property
    def shard(self) -> Shard:
        """The training samples of the current task."""
        return self._load_shard()

    def training_data(self) -> Shard:
        """The current shard, and the replay memory unless that is an `online_memory`."""
        mixes = len(self.memory) and not self.online_memory
        return self.shard + self.memory.samples(self.shard) if mixes else self.shard

    @cached_property
    def columns(self) -> Columns:
        """The classes that the loss covers: those seen so far, or all under `model.head=full`."""
        chosen = self.seen_classes if self.config.model.head == "incremental" else list(range(self.inputs.classes))
        return (Assays if self.inputs.multilabel else Columns)(chosen, self.inputs.classes, self.device)

    @property
    def position(self) -> int:
        """How many tasks this client has finished. It equals `stage`, unless the stream is uneven."""
        return self.stage - self._context.stayed

    @property
    def in_last_stage(self) -> bool:
        """Nothing trains after this stage, so `end_task` need not prepare for it."""
        return self.stage + 1 == self.config.stream.stages

    @property
    def lr(self) -> float:
        rounds = self.config.stream.rounds
        return learning_rate(self.config.train, max(0, self.round_number - 1) % rounds / rounds)

    def keep(self, name: str, module: M) -> M:
        """Restore `module` from the client's state, if it is there, and save it after this message."""
        if name in self.state:
            module.load_state_dict(self.state[name])
        self._kept[name] = module
        return module.to(self.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator that is the same for one purpose throughout a message."""
        return seeds.generator(self._context.seed, purpose)

    @cached_property
    def _batch_rng(self) -> np.random.Generator:
        return self.rng("batches")

    def batches(self, data: Shard, epochs: int) -> Iterator[Batch]:
        if self.protects_records:
            raise self._unbounded("reads batches without noise. Train through `descend`")
        for _ in range(epochs if len(data) else 0):
            yield from data.epoch(self.config.train, self._batch_rng)

    def descend(self, data: Shard, epochs: int, loss: Callable[[Batch], Tensor] | None = None) -> None:
        """Train `trainable()` on `data`, with `self.loss` unless another is given."""
        self.examples = len(data)
        if private := self._context.record_privacy:
            if data is not self.shard:
                raise self._unbounded("trains on other data than its shard")
            private.descend(self.trainable(), data, epochs, loss or self.loss, self.optimizer(), self.before_step)
        elif len(data):
            train, modules = self.config.train, self.trainable()
            scales_alike = train.optimizer != "adam" or not train.weight_decay  # as unused taps must decay
            with fast_layers(modules, crop=self.crops_kernels and scales_alike):
                batches, capturable = self.batches(data, epochs), self.captures_steps and loss is None
                self.metrics["loss"] = loop.descend(
                    modules, batches, loss or self.loss, self.optimizer(), self.before_step, capturable
                )

    @property
    def protects_records(self) -> bool:
        """Whether `descend` is DP-SGD. Then `loss` gets one sample at a time, and must keep nothing of it."""
        return self._context.record_privacy is not None

    def mean_by_class(self, logits: bool = False) -> tuple[Tensor, Tensor]:
        """The classes of `training_data` and their mean features or logits, in evaluation mode.

        Where records are protected, both have noise.
        """
        model, classes = self.model, self.inputs.classes
        if private := self._context.record_privacy:
            network, width = (model, classes) if logits else (model.features, model.width)
            return private.class_means(model, network, self.shard, sorted(self.task_classes), width)
        if not logits:
            return mean_features(model, self.training_data(), classes)
        means = ClassMeans(classes, classes, self.device)
        with torch.no_grad():
            for batch in self.training_data().in_order():
                means.add(model.eval()(batch.x), batch.y)
        return means.result()

    def _unbounded(self, reason: str) -> InputError:
        return InputError(f"privacy.unit=record cannot bound {type(self).__name__}, because it {reason}.").shareable()

    # Flower's interface. Array names travel beside the list, under the key `carriers`.

    def fit(self, parameters: list[np.ndarray], config: dict[str, Any]) -> tuple[list[np.ndarray], int, dict[str, Any]]:
        """Answer the exchange that `config` names: `train` by default, or any other through `on_<name>`."""
        if "carriers" not in config:
            raise RunError("This client takes named carriers. For Flower's own contract, use hero_flwr.flower.client")
        carriers, name = parcels.from_list(parameters, config["carriers"]), config.get("exchange", "train")
        if name == "train":
            self.receive(carriers)
            self.train()
            answer = self.send()
        elif hasattr(self, f"on_{name}"):
            answer = getattr(self, f"on_{name}")(carriers) or {}
        else:
            raise RunError(f"{type(self).__name__} has no handler on_{name} for the exchange {name}")
        arrays, layout = parcels.to_list(answer)
        return arrays, self.examples, {**self.metrics, "carriers": layout}

    def save_kept(self) -> None:
        """Put the kept modules into `state`. The engine calls this when a message is done."""
        for name, module in self._kept.items():
            self.state[name] = dict(module.state_dict())
