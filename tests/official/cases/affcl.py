import torch
from official.cases._extended import batch, digest, draw, filled, flat
from official.comparison import Comparison
from support import make_client
from torch import nn

from hero_flwr.methods.affcl.flow import ConditionalFlow
from hero_flwr.models import Model

SOURCE = "zaocan666/AF-FCL@b2bf13e FLAlgorithms/PreciseFCLNet/model.py"
X, Y, LATENTS = draw(0, 6, 3), torch.tensor([2, 3, 2, 3, 3, 2]), draw(1, 6, 4)
OLD, MIXED = torch.tensor([0, 1, 1, 0, 1, 0]), torch.tensor([0, 1, 2, 3, 2, 3])
ORDERS = [[3, 2, 1, 0], [3, 2, 1, 0], [2, 0, 3, 1], [1, 3, 0, 2]]


def classifier(seed):
    head = nn.Sequential(nn.Linear(4, 4), nn.LeakyReLU(), nn.Linear(4, 4))
    return filled(Model(nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU()), head, 4, 4), seed)


def flow_of(seed, labels):
    """It always draws `labels` and `LATENTS`."""
    flow = filled(ConditionalFlow(4, 4, 4, 5, 2, 0), seed, 0.3)
    for coupling, order in zip(flow.couplings, torch.tensor(ORDERS), strict=True):
        coupling.order, coupling.undo = order, order.argsort()
    flow.sample = lambda classes, count: (flow.inverse(LATENTS, labels).detach(), labels, LATENTS)
    return flow


def second_task(labels=OLD, **keys):
    client = make_client("affcl", X, Y, classes=4, model=classifier(0), **keys)
    client.teacher, client.flow, client.teacher_flow = classifier(1), flow_of(2, labels), flow_of(3, OLD)
    client.teacher.requires_grad_(False)
    client.replayed = client.distilled = client.teacher_columns = client.columns
    return client


def densities():
    client = second_task()
    features = client.model.features(X).detach()
    for _ in range(3):
        client.flow_step(features, Y)
    return client.flow.log_density(features, Y)[0].tolist()


def classifier_loss():
    return [second_task(method__replay_weight=0).loss(batch(X, Y)).item()]


def replay_update(labels, layer):
    """Under SGD at a rate of 1, so that it is the gradient."""
    client = second_task(labels, train__optimizer="sgd", train__lr=1)
    client.replay_step(client.model.features(X).detach(), Y)
    return digest(flat(client.model.head[layer]) - flat(classifier(0).head[layer]))


def whole_replay_update():
    return [*replay_update(OLD, 0)[:2], *replay_update(OLD, 2)[:2]]


COMPARISONS = [
    Comparison(
        "The flow's densities after three steps beside an old flow",
        SOURCE,
        official=[-5.164511, -5.02017, -5.67084, -4.965957, -5.021521, -5.08872],
        ours=densities,
    ),
    Comparison("The classifier's loss with a teacher", SOURCE, official=[2.015456], ours=classifier_loss),
    Comparison(
        "The replay loss's gradient in the head's hidden layer, for classes that the batch lacks",
        SOURCE,
        official=[0.010274, -0.02583092, 0.009090012, -0.01542764],
        ours=lambda: replay_update(OLD, 0),
    ),
    Comparison(
        "The same gradient, when the batch has some of the replayed classes",
        SOURCE,
        official=[0.01095269, -0.06704552, 0.07645724, 0.01572769],
        ours=lambda: replay_update(MIXED, 0),
        differs="We weigh a generated feature at its latent. The official code puts the feature itself into the "
        "Gaussian of the latents.",
        recorded=[0.04461812, -0.1818188, 0.2606968, 0.1240589],
    ),
    Comparison(
        "The replay step's update of the whole head",
        SOURCE,
        official=[0.010274, -0.02583092, 0, 0],
        ours=whole_replay_update,
        differs="Our replay also trains the output layer. The official one trains only a hidden layer.",
        recorded=[0.010274, -0.02583092, 0.01933377, -0.0002812647],
    ),
]
