from official.cases._htfl import SHARDS, Federation, flat, htfllib, normal
from official.comparison import Comparison

TWO_BATCHES = [(x[:16], y[:16]) for x, y in SHARDS]
"""So the study set is one batch, and the trial step has no choice. HtFLlib was given the same quiz."""


def outcome(guide, **keys):
    federation = Federation("fedl2g", shards=TWO_BATCHES, method__warmup_rounds=1, method__guide=guide, **keys)
    server = federation.server
    server.guides = normal(4, *server.guides.shape).numpy()
    return federation.run(3).scored() + flat(server.guides[:, 0])


COMPARISONS = [
    Comparison(
        "With guides for features, both clients' logits and the first value of each guide after a round of "
        "warm-up and two of training",
        htfllib("clientl2g_feat.py", "serverl2g_feat.py"),
        official=[
            -1.97792,
            -0.5628254,
            -2.267062,
            -1.14503,
            1.023201,
            1.746351,
            1.020645,
            -0.2068096,
            -0.5659325,
            -1.369279,
            -1.91943,
            1.482525,
        ],
        ours=lambda: outcome("features"),
        tolerance=1e-4,
        settings="method.warmup_rounds=1",
    ),
    Comparison(
        "The same with guides for logits",
        htfllib("clientl2g_logit.py", "serverl2g_logit.py"),
        official=[
            -1.994254,
            0.1950253,
            -1.809106,
            -0.240622,
            -0.1623747,
            1.526094,
            0.3885511,
            0.3937051,
            -0.3257855,
            -1.391895,
            -1.806374,
            0.2239436,
        ],
        ours=lambda: outcome("logits", method__server_lr=10.0),
        tolerance=1e-4,
        settings="method.warmup_rounds=1 method.guide=logits method.server_lr=10",
    ),
]
