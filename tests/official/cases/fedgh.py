from official.cases._htfl import Federation, htfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "Both clients' logits after two rounds, under the head that the server trained",
        htfllib("clientgh.py", "servergh.py"),
        official=[-2.036363, -0.5108463, -2.663477, -1.212214, -1.522588, 0.8690494, -0.1796188, -1.2208],
        ours=lambda: Federation("fedgh", method__server_lr=0.5).run(2).scored(),
        settings="method.server_lr=0.5",
    ),
]
