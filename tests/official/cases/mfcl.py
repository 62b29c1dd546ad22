from types import SimpleNamespace

from official.cases import _core as core
from official.cases import _core_synthesis as synthesis
from official.comparison import Comparison

from hero_flwr.methods.mfcl import MFCLSettings
from hero_flwr.methods.mfcl.model_inversion import ModelInversion
from hero_flwr.training.losses import Columns

CODE = "SaraBabakN/MFCL-NeurIPS23@8ab937b"


def step():
    client = core.client_on("mfcl", 2)
    client.receive(core.with_teacher())
    client.generator = SimpleNamespace(sample=lambda count: core.pool() * (2 / 255) - 1)
    return core.step(client)


def generator_loss(**changes):
    s = MFCLSettings(**changes)
    inversion = ModelInversion(
        synthesis.teacher(), Columns([0, 1, 2, 3], 4, "cpu"), s.temperature, s.w_div, s.w_bn, s.w_prior
    )
    return [inversion.loss(2 * synthesis.images(0) - 1).item()]


COMPARISONS = [
    Comparison(
        "The generator's loss on given images", f"{CODE} clients/helper.py", official=[116.367], ours=generator_loss
    ),
    Comparison(
        "The generator's loss without its largest term",
        f"{CODE} clients/helper.py",
        official=[1.712067],
        ours=lambda: generator_loss(w_bn=0, w_prior=1),
        settings="method.w_bn=0 method.w_prior=1",
    ),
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
