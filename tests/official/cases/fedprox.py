from official.cases._htfl import Federation, pfllib
from official.comparison import Comparison


def global_model():
    return Federation("fedprox", (1, 1), method__mu=1.0).run(2).scored([0])


COMPARISONS = [
    Comparison(
        "The global model's logits after two rounds",
        pfllib("clientprox.py", "serverprox.py", "fedoptimizer.py"),
        official=[-2.042808, -0.1927806, -3.275385, -0.6775483],
        ours=global_model,
        settings="method.mu=1",
    ),
    Comparison(
        "The same against the authors' update rule and mean, with NumPy for TensorFlow and gradients from torch",
        "litian96/FedProx@d2a4501 pgd.py, fedbase.py",
        official=[-2.042807, -0.1927807, -3.275385, -0.6775482],
        ours=global_model,
        settings="method.mu=1",
    ),
]
