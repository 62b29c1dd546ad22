"""The client of LANDER (Tran et al., 2024) keeps its features near their anchors, and distils on synthetic images.

    L = w_cur·[CE + λ·L_B] + w_pre·[L_KD + MSE(a(x̂), a_F(x̂))]

CE is the cross-entropy over the current task's classes. The map a projects a sample's features into the space of the
anchors, and the bounding loss L_B holds the result within a radius of the label's anchor. On a synthetic image x̂, L_KD
distils the teacher's logits of old classes, and a_F is the teacher's projection. The two weights depend on the numbers
of old and new classes. Without old classes, the loss is the first bracket alone.

The server's half is in `strategies/lander.py`. The mathematics is in `methods/lander/losses.py`.
"""

from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.carriers import Arrays, Carriers, Parcel, Weights
from hero_flwr.clients.families.data_free import PoolClient
from hero_flwr.methods.lander import LanderSettings
from hero_flwr.methods.lander.losses import balance, bounding_loss
from hero_flwr.training.data import Batch


class LanderClient(PoolClient[LanderSettings]):
    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.anchors = self.tensor(carriers["anchors"].dense(self.inputs.classes)[0])
        self.radius = float(carriers["radius"]["radius"])
        self.projection = self.linear(carriers["projection"])
        if self.teacher is not None:
            self.teacher_projection = self.linear(carriers["teacher_projection"]).requires_grad_(False)
        self.losses: list[Tensor] = []

    def linear(self, weights: Weights) -> nn.Module:
        layer = nn.Linear(self.model.width, self.anchors.shape[1])
        weights.load_into(layer)
        return layer.to(self.device)

    def trainable(self) -> list[nn.Module]:
        return [self.model, self.projection]

    @property
    def lr(self) -> float:
        """The cosine ends at `final_lr`, not at 0."""
        first, rate = self.config.train.lr, super().lr
        if self.config.train.schedule != "cosine" or first <= self.settings.final_lr:
            return rate
        return rate + self.settings.final_lr * (1 - rate / first)

    def loss(self, batch: Batch) -> Tensor:
        features = self.model.features(batch.x)
        bound = bounding_loss(self.projection(features), self.anchors[batch.y], self.radius)
        loss = self.new.cross_entropy(self.model.head(features), batch.y) + self.settings.lam * bound
        if self.synthetic is not None:
            current, previous = balance(len(self.old.index), len(self.task_classes))
            distilled, drift = self.transfer(next(self.synthetic).x)
            loss = self.settings.w_cur * current * loss + self.settings.w_pre * previous * (distilled + drift)
        self.losses.append(loss.detach())
        return loss

    def transfer(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """L_KD and MSE(a(x̂), a_F(x̂))."""
        assert self.teacher is not None
        ours, theirs = self.model.features(images), self.teacher.features(images)
        distilled = self.distillation(self.model.head(ours), self.teacher.head(theirs))
        return distilled, functional.mse_loss(self.projection(ours), self.teacher_projection(theirs))

    def send(self) -> Carriers:
        carriers = {**super().send(), "projection": Weights.of(self.projection)}
        if self.settings.keep == "lowest_loss":
            first_epoch = self.losses[: len(self.losses) // self.config.train.epochs]
            carriers["loss"] = Arrays.of(total=float(sum(first_epoch)))
        return carriers
