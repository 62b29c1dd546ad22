from official.cases._htfl import Federation, pfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "The global model's logits after two rounds",
        pfllib("clientprox.py", "serverprox.py", "fedoptimizer.py"),
        official=[-2.042808, -0.1927806, -3.275385, -0.6775483],
        ours=lambda: Federation("fedprox", (1, 1), method__mu=1.0).run(2).scored([0]),
        settings="method.mu=1",
    ),
]
