from official.cases._htfl import Federation, htfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "Both clients' logits after two rounds, under the averaged head",
        htfllib("clientlg.py", "serverlg.py"),
        official=[-2.002991, -0.3294559, -2.927499, -1.144091, -1.55843, 1.063346, -0.4872094, -1.111595],
        ours=lambda: Federation("lg_fedavg").run(2).scored(),
    ),
]
