import numpy as np
from official.cases import _core as core
from official.cases import _core_synthesis as synthesis
from official.comparison import Comparison

from hero_flwr.carriers import Arrays, ClassRows, Weights
from hero_flwr.methods.lander import CLIP_RADIUS

CODE = "tmtuan1307/lander@44d7acc"


def step():
    client = core.client_on("lander", 2)
    anchors = ClassRows.of(np.arange(6), core.values(40, 6, 3))
    own, teachers = (Weights.of(core.linear(seed, core.WIDTH, 3)) for seed in (41, 43))
    radius = Arrays.of(radius=CLIP_RADIUS)
    client.receive(core.with_pool(anchors=anchors, radius=radius, projection=own, teacher_projection=teachers))
    return core.step(client)


def with_projection(strategy):
    strategy.projection = Weights.of(core.linear(41, 2, 3))


def with_anchors(strategy):
    strategy.anchors, strategy.radius = core.values(40, 4, 3).numpy(), CLIP_RADIUS
    strategy.projection = Weights.of(core.linear(41, 5, 3))


COMPARISONS = [
    Comparison(
        synthesis.THREE_ROUNDS,
        f"{CODE} methods/lander.py",
        official=[20.51217, 20.37764, 18.43621],
        ours=lambda: synthesis.losses("lander", with_anchors),
    ),
    Comparison(
        core.SYNTHETIC_STEP,
        f"{CODE} methods/lander.py",
        official=[
            0.01921445,
            0.003247677,
            -0.0002094507,
            0.003075659,
            -0.00173831,
            -0.001159638,
            0.004951835,
            -0.004952729,
        ],
        ours=step,
        tolerance=1e-4,
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utils/data_manager.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("lander", with_projection, method__weighting="equal"),
        settings="method.weighting=equal",
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utils/data_manager.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("lander", with_projection),
        differs=core.BY_SAMPLES,
        recorded=core.MEAN_BY_SAMPLES,
    ),
]
