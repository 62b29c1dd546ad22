"""FedKTL (Zhang et al., 2024) passes the knowledge of a pretrained image generator to clients with different models.

Clients classify against one fixed set of class directions, so their prototypes can be compared. The server maps the
prototypes into the generator's latent space and renders an image for each class. Clients learn to predict each image's
latent vector as a side task.

This file declares the method. Its halves are `strategies/fedktl.py` and `clients/fedktl.py`, and its own mathematics is
in this folder.
"""

import os
from typing import Literal

from pydantic import field_validator

from hero_flwr import lookup
from hero_flwr.config import Config, Settings, setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import Assumptions, Method

CIFAR10_DIFFUSION = "google/ddpm-cifar10-32"
STABLE_DIFFUSION = "stable-diffusion-v1-5/stable-diffusion-v1-5"


class FedKTLSettings(Settings):
    generator: str = setting(
        CIFAR10_DIFFUSION,
        "The frozen image generator: a Hugging Face id or a folder in the diffusers format, or `file.py:factory`.",
        source="our choice: small, and trained on natural images; HtFLlib's StyleGAN-XL is a pickle",
        min_length=1,
    )
    revision: str | None = setting(None, "The commit, tag or branch of a hub id. Default: main.", source="our choice")
    mu: float = setting(
        50.0,
        "μ in the client's loss L_A + μ·MSE(ψ(f(I)), q), for generated images I and their latents q.",
        source="HtFLlib's total.sh for StyleGAN (100 for Stable Diffusion)",
        ge=0,
    )
    scale: float = setting(64.0, "s in L_A = CE(s·a, y), where a holds cosines.", source="HtFLlib's code", gt=0)
    margin: float = setting(0.5, "m in a_y = cos(θ_y + m), in radians.", source="HtFLlib's code", ge=0, le=1.5)
    lam: float = setting(
        1.0,
        "λ in the server's loss MMD²(F(p), w) + λ·MSE(F(p), Z_y), for prototypes p and valid latents w.",
        source="HtFLlib's total.sh for StyleGAN-XL (0.1 for StyleGAN3, 0.01 for Stable Diffusion)",
        ge=0,
    )
    kernel: Literal["median", "fixed"] = setting(
        "median",
        "The MMD's widths σ in exp(−‖a − b‖²/(2σ)): 10, 15, 20 and 50, scaled by the median distance or fixed.",
        source="our choice: the fixed widths underflow with a diffusion model's latents",
    )
    server_lr: float = setting(
        0.01, "Adam's rate on the server.", source="HtFLlib's total.sh for StyleGAN (0.1 for Stable Diffusion)", gt=0
    )
    server_epochs: int = setting(100, "The server's passes over a round's uploads.", source="HtFLlib's total.sh", ge=1)
    server_batch_size: int = setting(100, "Prototypes in a step of the server.", source="HtFLlib's total.sh", ge=2)
    clip: float = setting(100.0, "The largest gradient norm of each trained module.", source="HtFLlib's code", gt=0)
    steps: int = setting(50, "A diffusion model's denoising steps.", source="HtFLlib's code", ge=1, le=1000)
    prompt: str = setting("a cat", "Stable Diffusion's prompt, the same for all classes.", source="HtFLlib's code")
    guidance: float = setting(7.5, "Stable Diffusion's guidance scale.", source="HtFLlib's code", ge=0)
    render_batch_size: int = setting(4, "Images that the generator renders at once.", source="HtFLlib's code", ge=1)

    @field_validator("generator")
    @classmethod
    def _means_the_same_in_any_process(cls, name: str) -> str:
        path = os.path.expanduser(name)
        if lookup.is_reference(name) and not os.path.isdir(path):
            return lookup.anchored(name)
        return os.path.abspath(path) if os.path.exists(path) or name.startswith((".", "~")) else name


def _check(config: Config, settings: FedKTLSettings) -> None:
    if settings.generator == CIFAR10_DIFFUSION and config.dataset.name == "cifar10":
        raise InputError(
            f"{CIFAR10_DIFFUSION} was trained on CIFAR-10, so it has seen the clients' images. "
            f"Set method.generator to another model, such as {STABLE_DIFFUSION}."
        )
    lookup.load("hero_flwr.strategies.fedktl:try_generator")(config, settings)


METHOD = Method(
    name="fedktl",
    description="FedKTL: a pretrained generator turns prototypes into images, whose latents clients learn to predict",
    paper="Zhang et al., 2024",
    strategy="hero_flwr.strategies.fedktl:FedKTL",
    client="hero_flwr.clients.fedktl:FedKTLClient",
    settings=FedKTLSettings,
    defaults={"train.lr": 0.01},  # the rate that HtFLlib chose μ and s for; 0.05 is unstable with them
    needs=["images", "same_features"],
    check=_check,
    assumptions=Assumptions(
        generator=True,
        pretrained=True,
        personalization=True,
        server_information="each client's classes and mean embeddings",
    ),
    fidelity="adapted",
    differences="The default generator is none of HtFLlib's, and the MMD's widths follow the median distance; "
    "`kernel=fixed` gives HtFLlib's. Centroids are reset to class means, a step that has no effect in HtFLlib. "
    "Only uploaded classes are rendered, and an absent class keeps its last pair. Images take the clients' "
    "channels and range. A diffusion model starts from the centroid scaled to the length of Gaussian noise.",
)
