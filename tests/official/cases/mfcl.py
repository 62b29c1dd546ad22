from types import SimpleNamespace

from official.cases import _core as core
from official.comparison import Comparison

CODE = "SaraBabakN/MFCL-NeurIPS23@8ab937b"


def step():
    client = core.client_on("mfcl", 2)
    client.receive(core.with_teacher())
    client.generator = SimpleNamespace(sample=lambda count: core.pool() * (2 / 255) - 1)
    return core.step(client)


COMPARISONS = [
    Comparison(
        core.SYNTHETIC_STEP,
        f"{CODE} clients/MFCL.py",
        official=[
            -0.01141608,
            0.008239018,
            -0.008159935,
            0.03046989,
            -0.02212852,
            -0.01314989,
            0.05425632,
            -0.04128951,
        ],
        ours=step,
        tolerance=1e-4,
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utiles.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("mfcl", method__weighting="equal"),
        settings="method.weighting=equal",
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} utiles.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("mfcl"),
        differs=core.BY_SAMPLES,
        recorded=core.MEAN_BY_SAMPLES,
    ),
]
