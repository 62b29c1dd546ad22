from official.cases._htfl import Federation, pfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "The global model's logits after two rounds with clients of unequal size, for a model without BatchNorm",
        pfllib("clientavg.py", "serveravg.py"),
        official=[-2.04144, 0.06984207, -3.578944, -0.6310474],
        ours=lambda: Federation("fedavg", (1, 1)).run(2).scored([0]),
    ),
    Comparison(
        "The same with a short last batch, which PFLlib and HtFLlib always drop",
        pfllib("clientavg.py", "serveravg.py"),
        official=[-2.071711, 0.3120556, -3.720237, -0.7373296],
        ours=lambda: Federation("fedavg", (1, 1), train__batch_size=6, train__drop_last=True).run(2).scored([0]),
        settings="train.drop_last=true",
    ),
]
