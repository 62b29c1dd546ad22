from unittest.mock import patch

from official.cases._htfl import (
    CLASSES,
    WIDTH,
    Federation,
    filled,
    htfllib,
    logits,
)
from official.comparison import Comparison
from torch import nn


def after_a_round():
    with patch("hero_flwr.methods.fedmrl.fusion.seeded_linear", lambda *_: filled(nn.Linear(4, CLASSES), 5)):
        federation = Federation("fedmrl", method__auxiliary_dim=4)
    for state in federation.states:
        state["projector"] = filled(nn.Linear(4 + WIDTH, WIDTH), 4).state_dict()
    return federation.run(1)


def all_models():
    federation = after_a_round()
    return federation.trained() + logits(federation.predictor(0).auxiliary)


COMPARISONS = [
    Comparison(
        "The logits of both private models and the averaged auxiliary model after one round",
        htfllib("clientmrl.py", "servermrl.py"),
        official=[
            -1.701699,
            -1.498194,
            -2.221006,
            -0.8300229,
            1.96085,
            0.5117698,
            1.051295,
            -0.1412139,
            0.38646,
            -0.6372597,
            -0.997023,
            -0.02774689,
        ],
        ours=all_models,
        settings="method.auxiliary_dim=4",
    ),
    Comparison(
        "The first client's fused logits after that round",
        htfllib("clientmrl.py", "servermrl.py"),
        official=[0.0833913, 2.372485, -1.670087, 0.4007587],
        ours=lambda: after_a_round().scored([0]),
        settings="method.auxiliary_dim=4",
        differs="HtFLlib never saves the trained projector, so it predicts with the random one.",
        recorded=[-0.04463888, 2.558486, -2.228248, -0.3231438],
    ),
]
