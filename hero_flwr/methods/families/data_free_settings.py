"""The settings of the data-free methods, whose server makes synthetic images of old classes without any real data.

MFCL takes `DataFreeSettings`. TARGET, CAN and LANDER send a pool of images, and take `PoolSettings`. In the
descriptions, F is the teacher, z the client's model, x̂ a synthetic image, and ŷ the label that it is made for.
"""

from typing import Literal, Self

from pydantic import model_validator

from hero_flwr.config import setting
from hero_flwr.methods.fedavg import FedAvgSettings

CODE = "the official code"


class DataFreeSettings(FedAvgSettings):
    client_mask: Literal["shared", "strict"] = setting(
        "shared",
        "Whether a client rehearses every class that the teacher knows, or only those that it has met itself.",
        source="our choice: the two are the same at ρ = 0",
    )
    generator_width: int = setting(
        64, "The channels of the generator's last block; the others have twice as many.", source=CODE, ge=1, le=1024
    )


class PoolSettings(DataFreeSettings):
    """A method adds `synthesis_steps`, `pool_size`, `w_bn`, `student_steps` and `student_lr`, and its own rounds."""

    temperature: float = setting(
        2.0, "T in L_KD = −mean Σ_K softmax(F(x̂)/T)·log softmax(z(x̂)/T), over the old classes K.", source=CODE, gt=0
    )
    synthesis_rounds: int
    warmup: int
    synthesis_batch: int = setting(256, "Images that a round of synthesis makes.", source=CODE, ge=2, le=65_536)
    noise_dim: int = setting(256, "The width of the generator's input.", source=CODE, ge=1, le=65_536)
    generator_lr: float = setting(2e-3, "Adam's rate for the generator.", source=CODE, gt=0)
    w_ce: float = setting(0.5, "The weight of CE(F(x̂), ŷ) in the generator's loss.", source=CODE, ge=0)
    w_div: float = setting(
        1.0,
        "The weight of L_div = −mean ω·KL(F(x̂) ‖ student(x̂)), with ω = 1 where both predict one class.",
        source=CODE,
        ge=0,
    )
    bn_momentum: float = setting(
        0.9, "The share of earlier rounds in the batch statistics μ̂ and v̂ of L_BN.", source=CODE, ge=0, lt=1
    )
    student_temperature: float = setting(
        20.0, "τ in the student's loss τ²·KL(softmax(F/τ) ‖ softmax(student/τ)).", source=CODE, gt=0
    )

    @model_validator(mode="after")
    def _warmup_ends(self) -> Self:
        if self.warmup > self.synthesis_rounds:
            raise ValueError(
                f"method.warmup={self.warmup} is part of method.synthesis_rounds={self.synthesis_rounds}, so lower it"
            )
        return self
