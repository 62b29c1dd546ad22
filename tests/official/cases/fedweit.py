import numpy as np
from official.cases import _core as core
from official.comparison import Comparison
from support import make_strategy, parcel

from hero_flwr.carriers import Reply, Sparse
from hero_flwr.methods.fedweit.decomposition import TaskParts

CODE = "wyjeong/FedWeIT@83c0bcd"
NAME = "extractor.1.weight"


def client(**keys):
    """In its second task, with two foreign additions, and a base that has drifted since the first."""
    rest = core.network().state_dict()
    base = rest.pop(NAME)
    masks = [{NAME: core.values(61 + t, 5)} for t in (0, 1)]
    additions = [{NAME: core.values(63 + t, 5, 16) / 3} for t in (0, 1)]
    tasks = [TaskParts(masks[t], additions[t], {NAME: core.values(65, 2)}, {}, rest, core.TASKS[t], t) for t in (0, 1)]
    anchor = tasks[0].own(NAME, base + 0.01 * core.values(60, 5, 16))
    made = core.client_on("fedweit", 1, {"tasks": tasks, "anchors": {NAME: [anchor]}}, **keys)
    foreign = Sparse.of({f"{j}:{NAME}": row for j, row in enumerate(core.values(66, 2, 80) / 3)})
    made.receive(parcel(base=Sparse.of({NAME: base}), foreign=foreign))
    return made


def differentiated(**keys):
    made = client(**keys)
    made.loss(core.whole_batch(made)).backward()
    return made.layers[0]


def gradients():
    layer = differentiated()
    return [*layer.base.grad[:3, 0].tolist(), *layer.addition.grad[:3, 0].tolist(), *layer.attention.grad.tolist()]


def sent():
    return np.isin(range(5), client().send()["base"].parts(NAME)[0]).astype(float)


def mean():
    strategy, kept = make_strategy("fedweit", clients=3), np.array([[1, 1, 0], [1, 0, 1], [1, 1, 1]], bool)
    bases = [Sparse.of({NAME: upload}, {NAME: units}) for upload, units in zip(core.uploads(), kept, strict=True)]
    strategy.aggregate([Reply(k, core.COUNTS[k], {"base": bases[k]}) for k in range(3)])
    return strategy.base.parts(NAME)[1]


COMPARISONS = [
    Comparison(
        "The client's loss in its second task",
        f"{CODE} models/fedweit/client.py",
        official=[0.4354721],
        ours=lambda: core.loss(client()),
    ),
    Comparison(
        "Its gradient for the base, the addition and the attention",
        f"{CODE} modules/train.py",
        official=[0.09944275, -0.03117122, 0.2350813, 0.05905544, -0.01822559, 0.03933129, -0.005190704, -0.01406352],
        ours=gradients,
    ),
    Comparison(
        "Its gradient for the mask",
        f"{CODE} modules/nets.py",
        official=[2.186403e-05, 4.955466e-05, 5.613947e-05, -4.242893e-05, 3.864728e-05],
        ours=lambda: differentiated(method__gate="constant").mask.grad.tolist(),
        settings="method.gate=constant",
    ),
    Comparison(
        "Its gradient for the mask",
        f"{CODE} modules/nets.py",
        official=[2.186403e-05, 4.955466e-05, 5.613947e-05, -4.242893e-05, 3.864728e-05],
        ours=lambda: differentiated().mask.grad.tolist(),
        differs="By default the gate learns from the data. In the code only the weight decay reaches the mask.",
        recorded=[-0.01178832, 0.008980462, -0.01890213, -0.0001773477, -0.01146378],
    ),
    Comparison(
        "Which of five units the client sends",
        f"{CODE} modules/federated.py",
        official=[0, 1, 1, 1, 0],
        ours=sent,
        differs="The code also leaves out the unit at the threshold.",
        recorded=[0, 1, 1, 1, 1],
    ),
    Comparison(
        "The server's mean of each unit over the clients that sent it",
        f"{CODE} modules/train.py",
        official=[-0.1338577, 0.001336493, 0.04986637],
        ours=mean,
    ),
]
