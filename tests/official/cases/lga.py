from official.cases import _core as core
from official.comparison import Comparison

CODE = "JiahuaDong/LGA@867988c"


def cumulative():
    return core.with_exemplars("lga", method__groups="cumulative")


COMPARISONS = [
    Comparison(
        "The client's loss with two old tasks",
        f"{CODE} LGA.py",
        official=[2.834055],
        ours=lambda: core.loss(cumulative()),
        settings="method.groups=cumulative",
    ),
    Comparison(
        core.STEP,
        f"{CODE} LGA.py",
        official=[-0.0593586, -0.2332289, -0.272492, 0.1397889, -0.3794426, -0.3193809, -0.1403916, -0.6254494],
        ours=lambda: core.step(cumulative()),
        settings="method.groups=cumulative",
        tolerance=1e-4,
    ),
    Comparison(
        "The client's loss with two old tasks",
        f"{CODE} LGA.py",
        official=[2.834055],
        ours=lambda: core.loss(core.with_exemplars("lga")),
        differs="By default every task weighs 1 on average, whereas the code gives older tasks more.",
        recorded=[2.149836],
    ),
    Comparison(
        core.PLAIN_MEAN,
        f"{CODE} Fed_utils.py",
        official=[-0.1338577, -0.2873235, -0.2385737],
        ours=lambda: core.mean("lga"),
    ),
]
