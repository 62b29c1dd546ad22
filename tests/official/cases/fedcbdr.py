from official.cases import _core as core
from official.comparison import Comparison
from support import pairs, parcel
from torch import nn

from hero_flwr.carriers import Weights
from hero_flwr.training.data import Shard

CODE = "qizhuang-qz/FedCBDR@33b2754"
LOSS = {
    "method.loss": "code",
    "method.tau_old": 0.5,
    "method.tau_new": 0.5,
    "method.weight_old": 5,
    "method.weight_new": 1,
}
OPTIMIZER = {"train.lr": 0.04, "train.momentum": 0.9, "train.weight_decay": 5e-4}


def client(**keys):
    made = core.client_on("fedcbdr", 2, **keys)
    for task in (0, 1):
        made.memory.extend(Shard(*core.samples(task), nn.Identity()))
    made.receive(parcel(weights=Weights.of(core.network())))
    return made


COMPARISONS = [
    Comparison(
        "The client's loss with two old tasks",
        f"{CODE} methods/B.py",
        official=[23.203],
        ours=lambda: core.loss(client(**LOSS)),
        settings=" ".join(pairs(LOSS)),
    ),
    Comparison(
        core.STEP,
        f"{CODE} methods/B.py",
        official=[-0.1824611, -0.003146055, -0.06518739, 0.1740071, 0.02908736, 0.08473241, 0.01304841, -0.2357205],
        ours=lambda: core.step(client(**LOSS, **OPTIMIZER)),
        settings=" ".join(pairs(LOSS | OPTIMIZER)),
        tolerance=1e-4,
    ),
    Comparison(
        "The client's loss with two old tasks",
        f"{CODE} methods/B.py",
        official=[23.203],
        ours=lambda: core.loss(client()),
        differs="By default the loss and its constants are the paper's.",
        recorded=[4.741778],
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utils/data_manager.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("fedcbdr", method__weighting="equal"),
        settings="method.weighting=equal",
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utils/data_manager.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("fedcbdr"),
        differs=core.BY_SAMPLES,
        recorded=core.MEAN_BY_SAMPLES,
    ),
]
