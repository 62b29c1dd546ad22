from official.cases._extended import digest, draw, flat, network, server_step
from official.comparison import Comparison
from support import fit, make_client

from hero_flwr.carriers import Weights

SOURCE = "skydvn/FedOMG@ac53731 system/flcore/"
X, Y = draw(0, 6, 3), [0, 1, 2, 0, 1, 1]


def client_step():
    model = network(0)
    fit(make_client("fedomg", X, Y, classes=3, model=model, train__epochs=2), {"weights": Weights.of(model)})
    return digest(flat(model) - flat(network(0)))


COMPARISONS = [
    Comparison(
        "A client's update after two steps",
        SOURCE + "clients/client_OMG.py",
        official=[-0.04484032, -0.04105065, -0.02204869, 0.06890278],
        ours=client_step,
    ),
    Comparison(
        "The server's step from three clients of unequal size",
        SOURCE + "servers/server_OMG.py",
        official=[2.424803, -0.7264139, 3.466163, -1.931084],
        ours=lambda: server_step("fedomg"),
    ),
    Comparison(
        "The server's step with the settings of the domain benchmark, and a longer search",
        SOURCE + "servers/server_OMG.py",
        official=[0.2482546, -0.07248706, 0.3507608, -0.1985876],
        ours=lambda: server_step("fedomg", method__kappa=0.5, method__server_lr=0.1, method__solver_steps=70),
        tolerance=1e-3,
        settings="method.kappa=0.5 method.server_lr=0.1 method.solver_steps=70",
    ),
]
