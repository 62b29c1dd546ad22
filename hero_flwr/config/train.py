"""The `train` section."""

from typing import Literal

from hero_flwr.config.base import Settings, added_setting, setting

MAX_FACTOR = 1e30
"""Of a rate or a penalty. Optimizers scale it further, and it must stay within float32."""


class TrainSettings(Settings):
    epochs: int = setting(2, "E, the local epochs in a round.", ge=1, le=10_000)
    batch_size: int = setting(16, "Samples in a step.", ge=1)
    lr: float = setting(0.05, "The learning rate.", ge=0, le=MAX_FACTOR)
    momentum: float = setting(0.0, "SGD's momentum. Optimizers start afresh in every round.", ge=0, lt=1)
    weight_decay: float = setting(0.0, "The L2 penalty.", ge=0, le=MAX_FACTOR)
    optimizer: Literal["sgd", "adam", "adamw"] = setting("sgd", "The local optimizer.")
    schedule: Literal["constant", "cosine", "step"] = setting(
        "constant", "The rate over a stage's rounds; `step` divides it by 5 at 50%, 75% and 90%."
    )
    shuffle: bool = setting(True, "Draw a new sample order for each epoch.")
    drop_last: bool = setting(False, "Skip a short last batch, unless it is the only one.")
    augment: bool = setting(False, "Crop (padding 4) and flip images at random.")
    replay: int = setting(0, "How many samples of finished tasks each client keeps and trains on.", ge=0)
    replay_bytes: int = added_setting(
        0, "A budget in bytes for each client's [replay memory](replay.md). It takes the place of `replay`.", ge=0
    )
    replay_policy: Literal["per_class", "reservoir", "herding"] = added_setting(
        "per_class", "Which samples the [replay memory](replay.md#policies) keeps."
    )
    pretrain_epochs: int = setting(0, "Epochs that each client trains alone before round 1.", ge=0, le=10_000)

    @property
    def has_replay(self) -> bool:
        """Whether the replay memory has a budget, in samples or in bytes."""
        return bool(self.replay or self.replay_bytes)
