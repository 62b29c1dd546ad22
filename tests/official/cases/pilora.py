import numpy as np
import torch
from frozen_support import frozen_strategy
from official.cases._extended import digest, draw
from official.comparison import Comparison
from support import fit, make_client
from torch import nn

from hero_flwr.carriers import Arrays, Prototypes, Reply, Weights
from hero_flwr.models import Model

SOURCE = "Ghy0501/PILoRA@6d1c4ef PILoRA-cifar/"
X, Y, TASK = draw(0, 12, 3, 6), torch.tensor([*range(10, 20), 10, 11]), list(range(10, 20))
QKV, TABLE = 0.5 * draw(1, 18, 6), draw(2, 20, 6)
KEYS = {"train.epochs": 3, "train.lr": 0.02, "method.adapter_lr": 0.01, "train.schedule": "constant"}


class Attention(nn.Module):
    """It stands in for the ViT."""

    def forward(self, x, changes):
        query, key, value = QKV.chunk(3)
        scores = x @ (query + changes[0, 0]).T @ (x @ key.T).mT
        return (scores.softmax(2) @ x @ (value + changes[0, 1]).T)[:, 0]


def factors(seed):
    return {"a": 0.3 * draw([seed, 0], 1, 2, 4, 6).numpy(), "b": 0.3 * draw([seed, 1], 1, 2, 6, 4).numpy()}


def client_update(earlier_b, **keys):
    client = make_client("pilora", X.flatten(1), Y, classes=20, **KEYS | keys)
    client.model, client.task_classes = Model(Attention(), nn.Identity(), 6, 6), TASK
    client.model.extractor.register_forward_pre_hook(lambda _, x: x[0].view(-1, 3, 6))
    earlier = Arrays.of(a=factors(4)["a"][None], b=earlier_b * factors(4)["b"][None])
    sent = {"factors": Weights(factors(3)), "earlier": earlier, "classifier": Prototypes.of(np.arange(20), TABLE)}
    reply = fit(client, sent)
    steps = [reply["factors"][x] - factors(3)[x] for x in "ab"] + [reply["prototypes"].rows - TABLE[10:].numpy()]
    return digest(np.concatenate([part.ravel() for part in (*steps, reply["means"].rows)]))


def upload(client):
    """The first client has no sample of the last five classes."""
    held = TASK if client else TASK[:5]
    return {
        "factors": Weights(factors(5 + client)),
        "prototypes": Prototypes.of(TASK, draw([8, client], 10, 6)),
        "means": Prototypes.of(held, draw([9, client], len(held), 6)),
    }


def aggregate():
    server = frozen_strategy("pilora")
    server.prototypes = Prototypes.of(np.arange(20), TABLE)
    server.aggregate([Reply(k, 10 * (k + 1), upload(k)) for k in range(3)])
    return digest(np.concatenate([p.ravel() for p in (*server.factors.arrays.values(), server.prototypes.rows)]))


COMPARISONS = [
    Comparison(
        "A client's factors, prototypes and class means after three steps, beside an earlier adapter whose B is 0",
        SOURCE + "update.py",
        official=[-12.5255, 0.8854246, -1.772757, 4.879286],
        ours=lambda: client_update(0, method__merge="products"),
        settings="method.merge=products",
    ),
    Comparison(
        "The same by default, beside a trained earlier adapter",
        SOURCE + "update.py",
        official=[-12.5255, 0.8854246, -1.772757, 4.879286],
        ours=lambda: client_update(1),
        differs="We train with the sum of all stages' factors. The official code trains with the current pair alone.",
        recorded=[-7.484362, -1.994758, 2.913538, 5.012939],
    ),
    Comparison(
        "The server's factors and re-weighted prototypes",
        SOURCE + "utils.py",
        official=[6.056299, 19.82699, -4.72141, 4.959328],
        ours=aggregate,
    ),
]
