from official.cases._htfl import Federation, flat, htfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "Both clients' logits after two rounds, against HtFLlib as it was before 29 November 2025",
        htfllib("clientfd.py", "serverfd.py", commit="6e6f1ae"),
        official=[-1.736892, -0.561668, -2.772616, -1.443956, 0.6030777, 1.467206, 0.6729104, -0.002742529],
        ours=lambda: Federation("fd").run(2).scored(),
    ),
    Comparison(
        "The server's logits for the class that both clients hold, after two rounds",
        htfllib("clientfd.py", "serverfd.py", commit="6e6f1ae"),
        official=[-0.863717, 0.04258153, -0.9303617, -1.55186],
        ours=lambda: flat(Federation("fd").run(2).server.table.rows[1]),
    ),
    Comparison(
        "The first client's logits after two rounds, against HtFLlib since that day",
        htfllib("clientfd.py", "serverfd.py"),
        official=[-2.530472, 2.393684, -2.278293, -3.596529],
        ours=lambda: Federation("fd").run(2).scored([0]),
        differs="HtFLlib has dropped the softmax of the target, which leaves its loss with no lower bound.",
        recorded=[-1.736892, -0.561668, -2.772616, -1.443956],
    ),
]
