from unittest.mock import patch

import torch
from official.cases._htfl import (
    CLASSES,
    WIDTH,
    Federation,
    filled,
    flat,
    htfllib,
    normal,
)
from official.comparison import Comparison

from hero_flwr.carriers import Weights
from hero_flwr.methods.fedgen.feature_generator import FeatureGenerator
from hero_flwr.training.data import Batch

DRAWN = Batch(normal(6, 8, 32).sigmoid(), torch.tensor([0, 1, 2, 3, 1, 1, 0, 2]), torch.arange(8))


def after_a_round():
    federation = Federation("fedgen", method__server_steps=5, method__hidden_dim=5)
    server = federation.server
    server.generator = Weights.of(filled(FeatureGenerator(CLASSES, 32, 5, WIDTH), 4))
    server.counts += 1  # as after round 1, which has no generated term
    with patch.object(FeatureGenerator, "draw", return_value=DRAWN):
        return federation.run(1)


def generated():
    generator = FeatureGenerator(CLASSES, 32, 5, WIDTH)
    after_a_round().server.configure(0)["generator"].load_into(generator)
    return flat(generator(DRAWN.x, DRAWN.y)[:4, 0])


COMPARISONS = [
    Comparison(
        "Both clients' logits after a round with a given generator, noise and labels, under the averaged head",
        htfllib("clientgen.py", "servergen.py"),
        official=[-2.093232, -0.7142846, -2.483046, -1.001083, -1.640062, 0.9137316, 0.07019544, -1.579602],
        ours=lambda: after_a_round().scored(),
    ),
    Comparison(
        "The shares of the labels that the generator is asked for",
        htfllib("clientgen.py", "servergen.py"),
        official=[0.1458333, 0.4583333, 0.2291667, 0.1666667],
        ours=lambda: flat(Federation("fedgen", method__server_steps=1).run(1).server.prior),
    ),
    Comparison(
        "Generated features after five steps of the server",
        htfllib("servergen.py"),
        official=[0.1019828, 0.4457755, 1.969054, 0.8664579],
        ours=generated,
        tolerance=1e-4,
        settings="method.server_steps=5",
    ),
    Comparison(
        "The same features from the generator that clients receive next",
        htfllib("servergen.py"),
        official=[0.248427, 0.3831819, 1.972567, 0.7989007],
        ours=generated,
        tolerance=1e-4,
        settings="method.server_steps=5",
        differs="HtFLlib never saves the trained generator, so its clients always receive the random one.",
        recorded=[0.1019828, 0.4457752, 1.969054, 0.8664579],
    ),
]
