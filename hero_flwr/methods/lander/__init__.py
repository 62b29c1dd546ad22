"""LANDER (Tran et al., 2024) is data-free replay around a fixed anchor for each class, the text embedding of its name.

Clients keep a projection of their features near the anchors. After each stage, the server grows a pool of synthetic
images from the anchors, on which clients distil the last global model.

This file declares the method. Its halves are `strategies/lander.py` and `clients/lander.py`, and its own mathematics is
in this folder.
"""

import os
from typing import Literal

from pydantic import field_validator

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.data_free_settings import CODE, PoolSettings

CLIP, CLIP_RADIUS = "openai/clip-vit-base-patch32", 0.015


def is_file(anchors: str) -> bool:
    return anchors.lower().endswith((".csv", ".tsv", ".txt", ".npz")) and not os.path.isdir(anchors)


class LanderSettings(PoolSettings):
    anchors: str = setting(
        CLIP,
        "The source of each class's anchor e: a text encoder as a Hugging Face id or a folder, "
        "or a .csv, .tsv, .txt or .npz file of vectors by class name.",
        source="our choice: a CLIP text encoder with the 512 values of the official anchors",
        min_length=1,
    )
    revision: str | None = setting(None, "The commit, tag or branch of a hub id. Default: main.", source="our choice")
    prompt: str = setting("a photo of a {}", "What the encoder reads, with {} for the name.", source="our choice")
    radius: float | None = setting(
        None,
        f"r in L_B = max(0, MSE(a(x), e_y) − r). Default: {CLIP_RADIUS} for the default encoder, "
        "else the smallest MSE between two anchors.",
        source=f"{CODE} for CLIP, where it is about that smallest MSE; our choice for other anchors",
        ge=0,
    )
    lam: float = setting(5.0, "λ, the weight of L_B and of the student's projection term.", source=CODE, ge=0)
    w_cur: float = setting(
        0.2,
        "c in the weight c·(1 + 1/u)/v of CE + λ·L_B, with n = |K| + |N|, u = log₂(n/2 + 1) and v = √(|K|/n).",
        source=CODE,
        ge=0,
    )
    w_pre: float = setting(0.4, "p in the weight p·u·v of L_KD + MSE(a(x̂), a_F(x̂)).", source=CODE, ge=0)
    final_lr: float = setting(1e-3, "Where the clients' cosine schedule ends.", source=CODE, ge=0)
    keep: Literal["last", "lowest_loss"] = setting(
        "last",
        "A stage's final model: the last mean, or the one sent in the round whose summed first-epoch loss was lowest.",
        source="our choice: the official code's sums are not comparable when participants change",
    )
    pool_size: int = setting(10_000, "The newest synthetic images that are sent to clients.", source=CODE, ge=1)
    synthesis_rounds: int = setting(50, "Batches that are synthesised after a stage.", source=CODE, ge=1)
    warmup: int = setting(
        10, "The round of synthesis from which batches are kept and the student trains.", source=CODE, ge=1
    )
    synthesis_steps: int = setting(40, "The generator's steps in a round.", source=CODE, ge=1)
    noisy_group: int = setting(10, "Samples that share a noisy layer, at most one a class.", source=CODE, ge=1)
    stats_lr: float = setting(0.01, "Adam's rate for the mean and deviation that normalise x̂.", source=CODE, ge=0)
    pool_scale: Literal["raw", "learned"] = setting(
        "raw",
        "Whether the pool holds the generator's raw images, or keeps the contrast of the learned normalisation.",
        source=CODE,
    )
    w_bn: float = setting(1.0, "The weight of L_BN = Σ_layers ‖μ̂ − μ‖ + ‖v̂ − v‖.", source=CODE, ge=0)
    student_steps: int = setting(50, "The student's steps in a round.", source=CODE, ge=1)
    student_lr: float = setting(0.1, "The student's rate, for SGD with momentum 0.9.", source=CODE, gt=0)

    @field_validator("anchors")
    @classmethod
    def _means_the_same_in_any_process(cls, name: str) -> str:
        path = os.path.expanduser(name)
        return os.path.abspath(path) if is_file(path) or os.path.exists(path) or name.startswith((".", "~")) else name

    @field_validator("prompt")
    @classmethod
    def _has_a_place_for_the_name(cls, prompt: str) -> str:
        if "{}" not in prompt:
            raise ValueError("it must have {} where the class's name goes")
        return prompt


METHOD = Method(
    name="lander",
    description="LANDER: TARGET's synthetic pool, with features and images held near the text embeddings of labels",
    paper="Tran et al., 2024",
    strategy="hero_flwr.strategies.lander:Lander",
    client="hero_flwr.clients.lander:LanderClient",
    settings=LanderSettings,
    defaults={
        "train.lr": 0.04,
        "train.momentum": 0.9,
        "train.weight_decay": 5e-4,
        "train.batch_size": 128,
        "train.schedule": "cosine",
    },
    scored="global",
    needs=["same_model", "images", "batch_norm"],
    assumptions=Assumptions(
        generator=True, pretrained=True, server_information="the classes of each task, and the inputs' range"
    ),
    fidelity="adapted",
    differences="Old classes are those that any participant has trained on, less the client's current ones. "
    "Anchors are computed from class names, not read from the official tables. A stage ends with its last model, "
    "and clients are weighted by samples. Synthetic images are augmented only under train.augment. "
    "With fewer than ten classes, a noisy layer serves one sample of each.",
)
