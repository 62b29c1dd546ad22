from official.cases import _core as core
from official.cases import _core_synthesis as synthesis
from official.comparison import Comparison

CODE = "zj-jayzhang/Federated-Class-Continual-Learning@78cb9c0"


def step():
    client = core.client_on("target", 2)
    client.receive(core.with_pool())
    return core.step(client)


COMPARISONS = [
    Comparison(
        synthesis.THREE_ROUNDS,
        f"{CODE} methods/target.py",
        official=[52.67266, 51.36691, 50.57258],
        ours=lambda: synthesis.losses("target"),
    ),
    Comparison(
        core.SYNTHETIC_STEP,
        f"{CODE} methods/target.py",
        official=[
            -0.0008044839,
            0.001178734,
            -0.001868069,
            0.02956152,
            -0.01651675,
            -0.01118463,
            0.003362,
            -0.003362238,
        ],
        ours=step,
        tolerance=1e-4,
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utils/data_manager.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("target", method__weighting="equal"),
        settings="method.weighting=equal",
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utils/data_manager.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("target"),
        differs=core.BY_SAMPLES,
        recorded=core.MEAN_BY_SAMPLES,
    ),
]
