from official.cases._htfl import Federation, flat, pfllib
from official.comparison import Comparison


def after(rounds):
    return Federation("feddbe", (1, 1), method__momentum=0.5, method__kappa=5.0).run(rounds)


COMPARISONS = [
    Comparison(
        "The consensus mean after the warm-up",
        pfllib("clientdbe.py", "serverdbe.py"),
        official=[0.3291516, 0.1093098, -0.1869721, -0.2471488, -0.3199915, -0.03449002, -0.3225436, -0.1763982],
        ours=lambda: flat(after(1).server.consensus_mean),
        settings="method.momentum=0.5",
    ),
    Comparison(
        "Both clients' logits after two rounds, with their offsets",
        pfllib("clientdbe.py", "serverdbe.py"),
        official=[-1.937584, 0.05033678, -4.089271, -0.8227291, -2.429836, 0.2382633, -2.91853, -0.7031803],
        ours=lambda: after(2).scored(),
        settings="method.momentum=0.5 method.kappa=5",
    ),
]
