from official.cases._htfl import CLASSES, WIDTH, Federation, filled, flat, htfllib, normal
from official.comparison import Comparison

from hero_flwr.carriers import Prototypes


def guided():
    federation = Federation("fedtgp", method__server_epochs=1)
    federation.server.table = Prototypes.of(range(CLASSES), normal(5, CLASSES, WIDTH) / 2)
    return federation.run(1)


def server_step(**keys):
    """The clients do not learn, so that it does not matter when they compute their means."""
    federation = Federation("fedtgp", train__lr=0.0, **keys)
    filled(federation.server.network, 4)
    server = federation.run(1).server
    return flat(server.margin, server.table.rows[:, :2])


COMPARISONS = [
    Comparison(
        "Both clients' logits after a round with given global prototypes",
        htfllib("clienttgp.py"),
        official=[-1.764443, -0.7876164, -2.356815, -0.4284052, 1.121475, 0.9701666, -0.7776726, -0.3687805],
        ours=lambda: guided().trained(),
    ),
    Comparison(
        "The margin, and the first two values of each global prototype, after the server's 100 epochs on equal uploads",
        htfllib("servertgp.py"),
        official=[
            1.960727,
            0.2017973,
            0.4662862,
            -0.06837355,
            -0.06333771,
            -0.06891273,
            0.6609095,
            -0.6367881,
            0.2280846,
        ],
        ours=server_step,
        tolerance=1e-4,
    ),
    Comparison(
        "The same prototypes with the margin at its cap",
        htfllib("servertgp.py"),
        official=[0.1943966, 0.446825, -0.08705091, -0.05632497, -0.07341251, 0.6446652, -0.6166088, 0.2256959],
        ours=lambda: server_step(method__margin_cap=1.0)[1:],
        tolerance=1e-4,
        settings="method.margin_cap=1",
    ),
    Comparison(
        "The first four values of a class mean that a client uploads",
        htfllib("clienttgp.py"),
        official=[0.2164558, 0.4444556, -0.3073168, -0.09206838],
        ours=lambda: flat(guided().replies[0]["prototypes"].rows[0, :4]),
        differs="HtFLlib computes the means with the model as it was before the round's training, and we use the "
        "trained one.",
        recorded=[0.1359257, 0.3715316, -0.05794442, -0.107049],
    ),
]
