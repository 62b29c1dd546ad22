import numpy as np
import torch
from official.cases._htfl import WIDTH, Federation, htfllib, logits, network, normal
from official.comparison import Comparison

from hero_flwr.methods.fedkd.svd_compression import compress, restore


def after(rounds, **keys):
    federation = Federation("fedkd", stream__rounds=2, **keys)
    for state in federation.states:
        state["projector"] = {"weight": normal(4, WIDTH, WIDTH) / 2}
    return federation.run(rounds)


def all_models():
    """The energies are low enough that every matrix loses rank."""
    form = {"method.kl_per_class": True, "method.detach": False, "method.compress": "weights"}
    federation = after(2, method__energy_start=0.5, method__energy_end=0.9, **form)
    auxiliary = network(0)
    auxiliary.load_state_dict({name: torch.tensor(array) for name, array in federation.server.auxiliary.arrays.items()})
    return federation.scored() + logits(auxiliary)


def compressed_norms():
    matrices = [np.diag([9.0, 1, 1, 1]), np.diag([5.0, 4, 3, 2])]
    return [float(np.linalg.norm(restore(compress(matrix, 0.95), matrix.shape))) for matrix in matrices]


COMPARISONS = [
    Comparison(
        "The logits of both private models and the compressed auxiliary model after two rounds",
        htfllib("clientkd.py", "serverkd.py"),
        official=[
            -1.963385,
            -0.5117747,
            -2.448514,
            -1.10735,
            0.8221344,
            1.268277,
            0.4647426,
            -0.1899639,
            -0.5268691,
            0.4674063,
            0.2696911,
            -0.3213697,
        ],
        ours=all_models,
        tolerance=1e-4,
        settings="method.kl_per_class=true method.detach=false method.compress=weights method.energy_start=0.5 "
        "method.energy_end=0.9",
    ),
    Comparison(
        "The energy that is kept in the second of two rounds",
        htfllib("serverkd.py"),
        official=[0.965],
        ours=lambda: [after(1).server.energy],
    ),
    Comparison(
        "The first client's logits after one round, with our defaults",
        htfllib("clientkd.py", "serverkd.py"),
        official=[-2.106753, -0.7522033, -2.083674, -0.9514782],
        ours=lambda: after(1).scored([0]),
        differs="HtFLlib divides the KL terms by the number of classes, counts the feature term twice, and lets the"
        " gradient reach the teacher and the damping.",
        recorded=[-1.987183, -0.581089, -2.368029, -1.212848],
    ),
    Comparison(
        "The norms of two matrices after compression to 95% of their energy. The second needs its full rank",
        htfllib("clientkd.py"),
        official=[9, 0],
        ours=compressed_norms,
        differs="HtFLlib zeroes a matrix that needs its full rank, and we send it whole.",
        recorded=[9, 7.348469],
    ),
]
