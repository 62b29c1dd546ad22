from official.cases._htfl import Federation, htfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "Both clients' logits after two rounds",
        htfllib("clientlocal.py", "serverlocal.py"),
        official=[-1.898614, -0.3402169, -2.715004, -1.476708, 0.5684782, 1.68042, 0.57885, -0.00978943],
        ours=lambda: Federation("local").run(2).scored(),
    ),
]
