from official.cases import _core as core
from official.comparison import Comparison

CODE = "conditionWang/FCIL@11e161a"


COMPARISONS = [
    Comparison(
        "The client's loss with two old tasks",
        f"{CODE} src/GLFC.py",
        official=[1.035791],
        ours=lambda: core.loss(core.with_exemplars("glfc")),
    ),
    Comparison(
        core.STEP,
        f"{CODE} src/GLFC.py",
        official=[0.02042395, -0.07797549, -0.1153938, 0.02477962, -0.1439379, -0.1176286, -0.03831565, -0.2044695],
        ours=lambda: core.step(core.with_exemplars("glfc")),
        tolerance=1e-4,
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} src/Fed_utils.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("glfc"),
    ),
]
