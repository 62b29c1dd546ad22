"""The server of FedKTL (Zhang et al., 2024) turns the clients' prototypes into pairs of an image and a latent vector.

    L = MMD²(F(p), w) + λ·MSE(F(p), Z_y)

The network F maps an uploaded prototype p of the class y into the generator's latent space. MMD is the maximum mean
discrepancy, w is a sample of valid latents, and Z holds a trainable centroid for each class. After training, each
centroid becomes its class's mean of F(p), and the frozen generator renders it.

The client's half is in `clients/fedktl.py`. The mathematics is in `methods/fedktl/`.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carriers, ClassRows, Prototypes, Reply, Weights
from hero_flwr.config import Config
from hero_flwr.errors import InputError
from hero_flwr.methods.fedktl import FedKTLSettings
from hero_flwr.methods.fedktl.diffusers_generators import Denoising
from hero_flwr.methods.fedktl.etf import simplex_frame
from hero_flwr.methods.fedktl.image_generators import ImageGenerator, load_generator, render, sample_latents
from hero_flwr.methods.fedktl.mmd import squared_mmd
from hero_flwr.strategies.base import Strategy
from hero_flwr.training.data import Batch
from hero_flwr.training.loop import clip_each, descend
from hero_flwr.training.prototypes import ClassMeans
from hero_flwr.training.runtime import choose_device, reproducible


class FedKTL(Strategy[FedKTLSettings]):
    """The generator is loaded when a round first needs it, so a finished run can be exported without it."""

    def setup(self) -> None:
        if self.inputs.classes < 2:
            raise InputError("fedktl needs at least two classes, and the data has one. Check its labels.")
        self.etf = Arrays.of(directions=simplex_frame(self.inputs.classes, self.rng("etf")))
        self.mapper: Weights | None = None
        self.centroids: ClassRows | None = None
        self.images = ClassRows.empty(math.prod(self.inputs.shape))

    def configure(self, client: int) -> Carriers:
        if self.centroids is None:
            return self.evaluation_carriers(client)
        return {
            **self.evaluation_carriers(client),
            "projection": self._projection.cached("fixed"),
            "images": Arrays.of(images=self.images.rows.reshape(-1, *self.inputs.shape)),
            "latents": Arrays.of(latents=self.centroids.rows),
        }

    def expected(self, exchange: str) -> Carriers:
        return {"prototypes": Prototypes.empty(self.inputs.classes)}

    def needs_each_reply(self) -> str:
        return "it trains its mapping on each client's own prototypes"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        uploads = [reply["prototypes"] for reply in replies]
        prototypes = torch.from_numpy(np.concatenate([upload.rows for upload in uploads])).to(self.device)
        labels = torch.from_numpy(np.concatenate([upload.classes for upload in uploads])).to(self.device)
        if len(labels) < 2:  # the mapper's BatchNorm cannot train, so the last pairs stay
            return
        classes, positions = labels.unique(return_inverse=True)
        mapper = self.restored_mapper()
        self.record("alignment_loss", self.align(mapper, prototypes, positions))
        centroids = self.class_means(mapper, prototypes, positions)
        images = render(self._generator, centroids, self.inputs.shape, self.settings.render_batch_size)
        fresh = ClassRows.of(classes, centroids)
        self.mapper = Weights.of(mapper)
        self.centroids = fresh if self.centroids is None else self.centroids.updated(fresh)
        self.images = self.images.updated(ClassRows.of(classes, images.flatten(1)))

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"etf": self.etf.cached("fixed")}

    def restored_mapper(self) -> nn.Module:
        classes, width = self.inputs.classes, self._generator.latent_dim
        mapper = nn.Sequential(
            nn.Linear(classes, classes), nn.BatchNorm1d(classes), nn.ReLU(), nn.Linear(classes, width)
        )
        if self.mapper is not None:
            self.mapper.load_into(mapper)
        return mapper.to(self.device)

    def align(self, mapper: nn.Module, prototypes: Tensor, positions: Tensor) -> float:
        """Minimise MMD²(F(p), w) + λ·MSE(F(p), Z_y) over F and Z, where w is a fresh sample of valid latents."""
        settings, rng = self.settings, self.rng("latents")
        centroids = nn.Embedding.from_pretrained(self.class_means(mapper, prototypes, positions), freeze=False)

        def loss(batch: Batch) -> Tensor:
            mapped, valid = mapper(batch.x), sample_latents(self._generator, len(batch.y), rng, self.device)
            discrepancy = squared_mmd(mapped, valid, by_median=settings.kernel == "median")
            return discrepancy + settings.lam * functional.mse_loss(mapped, centroids(batch.y))

        modules = [mapper, centroids]
        optimizer = torch.optim.Adam([*mapper.parameters(), centroids.weight], settings.server_lr)
        batches = self.batches(prototypes, positions)
        return descend(modules, batches, loss, optimizer, lambda: clip_each(modules, settings.clip))

    def batches(self, prototypes: Tensor, positions: Tensor) -> Iterator[Batch]:
        rng = self.rng("batches")
        for _ in range(self.settings.server_epochs):
            order = torch.from_numpy(rng.permutation(len(positions))).to(self.device)
            for index in order.split(self.settings.server_batch_size):
                if len(index) > 1:
                    yield Batch(prototypes[index], positions[index], index)

    @torch.no_grad()
    def class_means(self, mapper: nn.Module, prototypes: Tensor, positions: Tensor) -> Tensor:
        means = ClassMeans(int(positions.max()) + 1, self._generator.latent_dim, self.device)
        means.add(mapper.eval()(prototypes), positions)
        return means.result()[1]

    @cached_property
    def _generator(self) -> ImageGenerator:
        generator = _load(self.config, self.settings)
        before = generator.latent_dim if self.centroids is None else self.centroids.rows.shape[1]
        if before != generator.latent_dim:
            raise InputError(
                f"method.generator has latents of {generator.latent_dim} values, and had {before} "
                "when the run began. Restore it to resume, or give --out a new folder."
            )
        return generator

    @cached_property
    def _projection(self) -> Weights:
        """The first weights of every client's ψ, in every round."""
        width = self._generator.latent_dim
        with reproducible(seeds.derive(self.config.seed, "projection"), self.config.engine):
            return Weights.of(nn.Linear(self.width, width))


def _load(config: Config, settings: FedKTLSettings) -> ImageGenerator:
    """Under a seed of its own, because a resumed run loads it in another round."""
    denoising = Denoising(settings.steps, settings.prompt, settings.guidance)
    with reproducible(seeds.derive(config.seed, "generator"), config.engine):
        return load_generator(settings.generator, settings.revision, denoising, choose_device(config.engine))


def try_generator(config: Config, settings: FedKTLSettings) -> None:
    """Load the generator and render once, in a single step, so that a bad one is refused before round 1."""
    generator = _load(config, settings.model_copy(update={"steps": 1}))
    try:
        with reproducible(config.seed, config.engine):
            latents = sample_latents(generator, 2, seeds.generator(config.seed), choose_device(config.engine))
            render(generator, latents, (1, 1, 1), settings.render_batch_size)
    except Exception as error:  # the user's own code or model
        cause = (
            error if isinstance(error, InputError) else f"It fails with {type(error).__name__}: {error}. Correct it."
        )
        raise InputError(f"method.generator={settings.generator} cannot be used. {cause}") from None
