from official.cases._htfl import Federation, pfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "The global model's logits after two rounds with clients of unequal size",
        pfllib("clientavg.py", "serveravg.py"),
        official=[-2.04144, 0.06984207, -3.578944, -0.6310474],
        ours=lambda: Federation("fedavg", (1, 1)).run(2).scored([0]),
    ),
]
