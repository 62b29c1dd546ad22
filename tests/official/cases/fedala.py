from official.cases._htfl import Federation, pfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "Both clients' logits after three rounds and a last blend, with the blends learned on the same samples",
        pfllib("ALA.py", "clientala.py", "serverala.py"),
        official=[-1.585888, 0.3198617, -4.118104, -0.5982445, -2.160275, 0.3472959, -4.166482, -0.5465443],
        ours=lambda: Federation("fedala", (1, 1)).run(3).scored(),
    ),
]
