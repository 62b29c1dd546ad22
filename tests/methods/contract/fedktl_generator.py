"""A generator as a user would write it, small enough to be fitted whenever it is loaded."""

import torch

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings


class PrincipalDigits:
    """A Gaussian over the first principal components of the training digits."""

    latent_dim = 12

    def __init__(self, device):
        digits = datasets.load(DatasetSettings())
        pixels = torch.tensor(digits.x[: digits.train], device=device).flatten(1)
        self.mean = pixels.mean(0)
        variances, axes = torch.linalg.eigh(pixels.T.cov())
        self.axes = (axes * variances.clamp(min=0).sqrt()).T[-self.latent_dim :]

    def sample_latents(self, count, rng):
        return rng.standard_normal((count, self.latent_dim))

    def decode(self, latents):
        return (self.mean + latents @ self.axes).clamp(0, 1).view(-1, 1, 8, 8)
