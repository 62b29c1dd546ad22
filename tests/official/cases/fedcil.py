from unittest import mock

import torch
from official.cases._extended import batch, digest, draw, filled, flat, network
from official.comparison import Comparison
from support import make_client
from torch import nn

SOURCE = "daiqing98/FedCIL@c439de0 FLAlgorithms/generator/model.py"
X, Y = draw(0, 4, 1, 2, 2), torch.tensor([2, 3, 3, 2])


class Painter(nn.Module):
    """A generator whose noise is fixed."""

    def __init__(self, seed):
        super().__init__()
        self.images = nn.Parameter(draw(seed, 4, 1, 2, 2))

    def forward(self, labels):
        return (self.images[labels] + draw(9, 4, 1, 2, 2).repeat(2, 1, 1, 1)[: len(labels)]).sigmoid()

    def sample(self, labels):
        return self(labels).detach()


def in_turn(classes, count):
    return classes.repeat(count)[:count]


def networks():
    """The discriminator, its second head, and the client's, the old and the global generator."""
    return network(0, nn.Flatten(), inputs=4, classes=4), filled(nn.Linear(4, 1), 1), *map(Painter, (2, 3, 4))


def second_task(**keys):
    client = make_client("fedcil", X, Y, classes=4, round_number=2, method__synthetic_batch=4, **keys)
    client.model, client.realness, client.generator, client.old_generator, client.global_generator = networks()
    client.limits, client.shared = torch.tensor([[0.0], [1.0]]), torch.ones(4, dtype=torch.bool)
    client.past, client.held = torch.arange(2), torch.arange(4)
    return client


@mock.patch("hero_flwr.clients.fedcil.uniform_labels", in_turn)
def loss(**keys):
    client = second_task(**keys)
    client.optimizer()
    return client.loss(batch(X, Y)).item()


@mock.patch("hero_flwr.clients.fedcil.uniform_labels", in_turn)
def update():
    client = second_task(method__consistency=0, train__epochs=3, train__lr=0.01, method__generator_lr=0.01)
    client.train()
    return digest(flat(*client.trainable()) - flat(*networks()[:3]))


COMPARISONS = [
    Comparison(
        "The update of the discriminator and the generator after three steps with replay",
        SOURCE,
        official=[0.05908292, -0.004904381, 0.09184956, 0.1133994],
        ours=update,
        tolerance=1e-4,
        settings="method.consistency=0",
    ),
    Comparison(
        "The sum of the three consistency terms",
        SOURCE,
        official=[1.538557],
        ours=lambda: [loss() - loss(method__consistency=0)],
    ),
    Comparison(
        "The discriminator's loss by default",
        SOURCE,
        official=[4.492525],
        ours=lambda: [loss()],
        differs="Our consistency terms are on. The official code computes them and multiplies them by 0.",
        recorded=[6.031082],
    ),
]
