import numpy as np
import torch
from official.cases._htfl import CLASSES, SHARDS, WIDTH, Federation, filled, flat, htfllib, normal
from official.comparison import Comparison
from torch import nn

from hero_flwr.carriers import Arrays, Prototypes, Reply, Weights

LATENTS = 3
FRAME = torch.tensor(np.eye(CLASSES) - 1 / CLASSES, dtype=torch.float32).roll(1, 0) * (CLASSES / (CLASSES - 1)) ** 0.5
IMAGES = [(x.sigmoid().view(-1, 1, 2, 3), y) for x, y in SHARDS]
UPLOADS = [([0, 1], normal(7, 2, CLASSES)), ([1, 2, 3], normal(8, 3, CLASSES))]


class StandIn:
    """A generator whose valid latents are always the same five."""

    latent_dim = LATENTS

    def sample_latents(self, count, rng):
        return 3 * normal(9, count, LATENTS)

    def decode(self, latents):
        return latents.sigmoid().repeat(1, 2).view(-1, 1, 2, 3)


def client_step():
    carriers = {
        "etf": Arrays.of(directions=FRAME),
        "projection": Weights.of(filled(nn.Linear(WIDTH, LATENTS), 4)),
        "images": Arrays.of(images=normal(5, CLASSES, 1, 2, 3).sigmoid()),
        "latents": Arrays.of(latents=normal(6, CLASSES, LATENTS)),
    }
    federation = Federation("fedktl", shards=IMAGES, train__lr=0.01)  # the method's default
    replies = federation.exchange("train", {0: carriers, 1: carriers})
    return federation.trained() + flat(replies[0]["prototypes"].rows[0])


def server_step(**keys):
    server = Federation("fedktl", shards=IMAGES, method__server_epochs=5, **keys).server
    server._generator = StandIn()
    server.mapper = Weights.of(filled(server.restored_mapper(), 4))
    server.aggregate([Reply(k, 1, {"prototypes": Prototypes.of(*upload)}) for k, upload in enumerate(UPLOADS)])
    return server


def mapped(kernel):
    """With the batch's statistics. The running ones follow a bias that Adam moves by rounding error alone."""
    mapper = server_step(method__kernel=kernel).restored_mapper().train()
    return flat(mapper(torch.cat([rows for _, rows in UPLOADS]))[:, 0])


COMPARISONS = [
    Comparison(
        "Both clients' outputs and one uploaded prototype after a round with given images and latents",
        htfllib("clientktl.py"),
        official=[
            -2.556995,
            -0.7900969,
            -0.4261745,
            -3.009862,
            1.634028,
            -1.078232,
            1.098693,
            0.4167435,
            -0.5132738,
            -0.3653678,
            -0.3358842,
            -0.7001701,
        ],
        ours=client_step,
        tolerance=1e-4,
    ),
    Comparison(
        "Mapped prototypes after five steps of the server from equal centroids, with a stand-in for the generator",
        htfllib("serverktl_stylegan_xl.py"),
        official=[-0.05481821, 0.2145956, 0.2904311, 0.4596512, 0.1441198],
        ours=lambda: mapped("fixed"),
        tolerance=1e-4,
        settings="method.kernel=fixed method.server_epochs=5",
    ),
    Comparison(
        "The same with our default kernel",
        htfllib("serverktl_stylegan_xl.py"),
        official=[-0.05481821, 0.2145956, 0.2904311, 0.4596512, 0.1441198],
        ours=lambda: mapped("median"),
        tolerance=1e-4,
        settings="method.server_epochs=5",
        differs="The kernel's widths follow the median distance here, because HtFLlib's fixed ones underflow with "
        "long latents.",
        recorded=[-0.05473776, 0.2146083, 0.2898011, 0.458914, 0.1441962],
    ),
    Comparison(
        "The first value of each latent that is sent, when the server's rate is almost 0",
        htfllib("serverktl_stylegan_xl.py"),
        official=[0.03419277, -0.5103071, 0.5697263, -1.847325],
        ours=lambda: flat(server_step(method__server_lr=1e-9).centroids.rows[:, 0]),
        settings="method.server_epochs=5 method.server_lr=1e-9",
        differs="Both codes set the centroids to the class means of the mapped prototypes. In HtFLlib that "
        "assignment has no effect, so they stay near their random start.",
        recorded=[-0.007128775, 0.2291353, 0.4173746, 0.1002513],
    ),
]
