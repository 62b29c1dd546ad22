from official.cases import _core as core
from official.comparison import Comparison
from support import make_strategy, parcel

from hero_flwr.carriers import Arrays, Samples

CODE = "P0werWeirdo/TagFCL@31b8f3a"
LOGITS = 6 * core.values(50, 4, 2)


def losses():
    client = core.client_on("tagfed", 2)
    client._half_round = lambda loss, second: loss(core.whole_batch(client)).item()
    client.on_distil(parcel(logits=Arrays.of(rows=LOGITS)))
    return [*core.loss(client), client.metrics["second_half_loss"]]


def server_step():
    """A linear layer stands in for the group's model."""
    strategy, model, before = make_strategy("tagfed", method__server_epochs=1), *(core.linear(52, 5, 2) for _ in "ab")
    strategy._model = lambda task: model
    upload = Samples.of(features=core.values(51, 4, 5), logits=LOGITS, labels=core.samples(2)[1] - 4)
    strategy.train_group_model(0, [upload])
    return [*(model.weight - before.weight)[:, 0].tolist(), *(model.bias - before.bias).tolist()]


COMPARISONS = [
    Comparison(
        "The client's losses in the two halves of a round",
        f"{CODE} src/manager.py",
        official=[0.8749028, 0.8582649],
        ours=losses,
    ),
    Comparison(
        "The change of a group's model in the server's step",
        f"{CODE} src/utils/server_utils.py",
        official=[0.02988692, -0.04078162, 0.01571298, -0.01540264],
        ours=server_step,
    ),
]
