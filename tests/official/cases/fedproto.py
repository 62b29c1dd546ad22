from official.cases._htfl import CLASSES, Federation, flat, htfllib, samples
from official.comparison import Comparison


def correct():
    federation, (x, y) = Federation("fedproto").run(2), samples(60, range(CLASSES), 200)
    return [int((federation.predictor(k)(x).argmax(1) == y).sum()) for k in (0, 1)]


COMPARISONS = [
    Comparison(
        "Both clients' logits after two rounds",
        htfllib("clientproto.py", "serverproto.py"),
        official=[-1.950773, -0.2657049, -2.468565, -1.442114, 0.5156617, 1.360738, 0.3595269, -0.1266741],
        ours=lambda: Federation("fedproto").run(2).trained(),
    ),
    Comparison(
        "The global prototype of the class that both clients hold, after two rounds",
        htfllib("clientproto.py", "serverproto.py"),
        official=[0.748824, -0.3582166, -0.5480504, -0.3853824, -0.3867328, 0.3024426, 0.07940236, -0.6029358],
        ours=lambda: flat(Federation("fedproto").run(2).server.table.rows[1]),
    ),
    Comparison(
        "How many of 200 new samples each client assigns to the right prototype",
        htfllib("clientproto.py"),
        official=[124, 126],
        ours=correct,
    ),
    Comparison(
        "The number of global prototypes after a round that one client missed",
        htfllib("clientproto.py", "serverproto.py"),
        official=[2],
        ours=lambda: [len(Federation("fedproto").run(1).run(1, [0]).server.table.classes)],
        differs="A class that no participant holds keeps its last prototype here, and HtFLlib drops it.",
        recorded=[4],
    ),
]
